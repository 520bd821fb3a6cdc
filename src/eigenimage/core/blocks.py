"""Work on a stack a block at a time. Threads, devices and clusters differ only here."""

import math
import operator
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .arrays import Array, is_dask, is_device_array, namespace, require_memory, to_host
from .progress import tracked
from .stack import Stack, images_in, is_resident, read, read_finite, spans
from .threads import MOST_THREADS, blas_threads_for, stream_threads, thread_count

T = TypeVar("T")
Terms: TypeAlias = Sequence[Array]

CACHE_PIXELS = 2**18
"""A piece that stays in the cache, as floats, between one product and the next."""
BLOCK_PIXELS = 2**20
"""A block, which one thread reads and works through."""
DEVICE_PIXELS = 2**26
"""A block on a device: large enough to hide the cost of launching kernels."""
THREAD_BUDGET = 128 * 2**20
"""The bytes that all threads' blocks and results may take together."""


# glibc hands freed pieces back to the kernel, and faults them in again, at a third of a fit's time.
# It stops once it has seen a larger array freed (mallopt(3), M_MMAP_THRESHOLD).
np.empty(30 * 2**20, np.uint8)


def block_size(stack: Stack, pixels: int = BLOCK_PIXELS) -> int:
    """The images in a block: about `pixels`, and a whole number of the stack's own chunks."""
    if isinstance(stack, Derived):
        growth = math.prod(stack.shape) / math.prod(stack.source.shape)
        return block_size(stack.source, int(pixels / max(1, growth)))
    size = images_in(max(pixels, DEVICE_PIXELS) if is_device_array(stack) else pixels, stack.shape)
    chunk = getattr(stack, "chunk", None)
    if isinstance(chunk, int) and chunk > 1:  # in PyTorch and xarray it is a method
        return max(1, size // chunk) * chunk
    # Equal blocks, a power of two of them, keep the threads busy to the end.
    blocks = 1 << (math.ceil(stack.shape[0] / size) - 1).bit_length()
    return max(1, math.ceil(stack.shape[0] / blocks))


def pieces(block: Array, size: int | None = None) -> list[slice]:
    """Cut a block into runs of `size`, cache-sized by default. A device is fastest on the whole."""
    count = block.shape[0]
    return spans(
        count, count if is_device_array(block) else size or images_in(CACHE_PIXELS, block.shape)
    )


def _threads(stack: Stack, held: int) -> int:
    """As many as can each hold this many bytes."""
    most = getattr(_origin(stack), "most_threads", MOST_THREADS)
    return 1 if is_device_array(_origin(stack)) else min(most, max(1, THREAD_BUDGET // held))


def _map_spans(
    function: Callable[[slice], T], stack: Stack, size: int | None = None, held: int = 0
) -> Iterator[T]:
    size = size or block_size(stack)
    held += BLOCK_PIXELS if isinstance(stack, np.ndarray) else size * math.prod(stack.shape[1:]) * 4
    blocks = spans(stack.shape[0], size)
    with stream_threads(function, blocks, _threads(stack, held)) as results:
        yield from tracked(results, len(blocks))


def read_blocks(stack: Stack) -> Iterator[NDArray[Any]]:
    """Yield the images as NumPy blocks, in order, reading a little ahead."""
    if is_dask(stack):
        from .cluster import computed_chunks

        return computed_chunks(stack)
    return _map_spans(lambda span: to_host(read(stack, span)), stack)


def map_blocks(function: Callable[[Array], T], stack: Stack) -> Iterator[T]:
    """Yield `function(block)` for blocks of finite images, in order, on threads."""
    return _map_spans(lambda span: function(read_finite(stack, span)), stack)


def _add(left: Terms, right: Terms) -> Terms:
    return list(map(operator.add, left, right))


def _add_in_place(left: Terms, right: Terms) -> Terms:
    return list(map(operator.iadd, left, right))


def sum_blocks(
    function: Callable[[Array], Terms],
    stack: Stack,
    *,
    result_size: int = 0,
    first: int = 0,
) -> list[NDArray[Any]]:
    """Add up, term by term, the new arrays that `function` gives for each block.

    `result_size` is about how many numbers a block gives: large results call for larger blocks
    and fewer threads. `first` is the number by which errors call the first image.
    """
    if is_dask(stack):
        from .cluster import sum_chunks

        return sum_chunks(partial(sum_blocks, function, result_size=result_size), _add, stack)

    def terms(span: slice) -> Terms:
        # NaN and infinity spread to the sums, which are far quicker to check than the pixels.
        with np.errstate(invalid="ignore"):
            result = function(read(stack, span))
        xp = namespace(result[0])
        if not xp.all(xp.isfinite(result[0])):
            read_finite(stack, span, first)
        return result

    share = -(-stack.shape[0] // min(thread_count(), _threads(stack, 1 + 32 * result_size)))
    most = 64 * BLOCK_PIXELS if is_resident(stack) else 8 * BLOCK_PIXELS
    pixels = min(128 * result_size, most, share * math.prod(stack.shape[1:]))
    size = block_size(stack, max(BLOCK_PIXELS, pixels))
    results = _map_spans(terms, stack, size, held=32 * result_size)
    with blas_threads_for(result_size):
        return [to_host(term) for term in reduce(_add_in_place, results)]


@dataclass(frozen=True, eq=False)
class Derived:
    """A lazy stack whose images are `function` of the blocks of another."""

    source: Stack
    function: Callable[[Array], Array]
    image_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    piece: int | None = None
    """The most images that `function` should be given at once, for them to stay in the cache."""
    first: int = 0
    """The number by which errors call the source's first image."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.image_shape)

    def __len__(self) -> int:
        return self.source.shape[0]

    def __getitem__(self, index: int | slice) -> Array:
        if isinstance(index, slice):
            results = list(self.pieces(index))
            return namespace(results[0]).concat(results) if len(results) > 1 else results[0]
        index = range(len(self))[index]
        return self[index : index + 1][0, ...]

    def pieces(self, span: slice) -> Iterator[Array]:
        block = read_finite(self.source, span, self.first)
        if self.piece is None or is_device_array(block) or not len(block):
            yield self.function(block)
        else:
            yield from (self.function(block[part]) for part in spans(len(block), self.piece))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(to_host(collect(self)), dtype)


def derive(
    stack: Stack,
    function: Callable[[Array], Array],
    image_shape: tuple[int, ...],
    dtype: DTypeLike,
    piece: int | None = None,
) -> Stack:
    """`function` of every block, lazily: a Dask array for a Dask array, else a `Derived`."""
    lazy = partial(
        Derived, function=function, image_shape=image_shape, dtype=np.dtype(dtype), piece=piece
    )
    if is_dask(stack):
        from .cluster import map_chunks

        mapped: Stack = map_chunks(
            lambda chunk, first: collect(lazy(chunk, first=first)), stack, image_shape, dtype
        )
        return mapped
    return lazy(stack)


def _origin(stack: Stack) -> Stack:
    return _origin(stack.source) if isinstance(stack, Derived) else stack


def is_on_device(stack: Stack) -> bool:
    origin = _origin(stack)
    return is_device_array(origin) or type(origin).__name__ == "OnDevice"


def collect(stack: Stack) -> Array:
    """The whole stack as one array, on the device that its images came from."""
    if is_resident(stack):
        return stack
    if is_device_array(_origin(stack)):
        blocks = spans(stack.shape[0], block_size(stack))
        return namespace(_origin(stack)).concat([stack[span] for span in blocks])
    require_memory(
        math.prod(stack.shape) * stack.dtype.itemsize,
        f"An array shaped {stack.shape}",
        "Stream it to a file with lazy=True and write_stack, or work on fewer images at a time.",
    )
    if is_dask(stack):
        return np.asarray(stack)
    whole = np.empty(stack.shape, stack.dtype)

    def fill(span: slice) -> None:
        start = span.start
        for part in stack.pieces(span) if isinstance(stack, Derived) else [read(stack, span)]:
            whole[start : (start := start + len(part))] = to_host(part)

    deque(_map_spans(fill, stack), maxlen=0)
    return whole


def is_small(stack: Stack) -> bool:
    """Whether another pass over the stack, once it is in memory, takes mere milliseconds."""
    return math.prod(stack.shape) <= 8 * BLOCK_PIXELS


def held_if_small(stack: Stack) -> Stack:
    """The stack in memory if it is small, so that its files are read only once."""
    if hasattr(stack, "device") or not is_small(stack):
        return stack
    return cast(Stack, cast(Any, stack).persist() if is_dask(stack) else gather(stack))


def gather(stack: Stack) -> Array:
    """The stack's images, which must be finite, as one array."""
    if is_resident(stack):
        return read_finite(stack, slice(None))
    return collect(derive(stack, lambda block: block, stack.shape[1:], stack.dtype))


def reshaped(stack: Stack, shape: tuple[int, ...]) -> Array:
    """Each image in another shape, no less lazily and on the same device."""

    def reshape(block: Array) -> Array:
        return namespace(block).reshape(block, (block.shape[0], *shape))

    return reshape(stack) if is_resident(stack) else derive(stack, reshape, shape, stack.dtype)
