"""Work on a stack a block at a time, by whichever executor it has."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .arrays import Array, moved_to, namespace, to_host
from .gaps import looks_complete, may_have_gaps
from .metadata import Metadata
from .missing import MissingPixelsError, find_gaps
from .preparation import Preparation
from .sizes import BLOCK_PIXELS, THREAD_BUDGET, is_small
from .sources import Derived, Indexed, Mapped, Repeated, Run, Source
from .stack import Stack
from .threads import blas_threads_for, thread_count

type Terms = Sequence[Array]


def blocks_of(stack: Stack, pixels: int = 0) -> list[slice]:
    """The spans of the stack's blocks, each of at least about `pixels`."""
    return stack.source.blocks(stack.source.block_size(max(pixels, stack.executor.block_pixels)))


def stream_blocks[T](
    function: Callable[[Array], T], stack: Stack
) -> AbstractContextManager[Iterator[T]]:
    """`function` of each block, in order, computed a little ahead of its reader."""
    return stack.executor.map(partial(_of_block, function), stack.source, blocks_of(stack))


def map_blocks[T](function: Callable[[Array], T], stack: Stack) -> list[T]:
    with stream_blocks(function, stack) as results:
        return list(results)


def sum_blocks(
    function: Callable[[Array], Terms], stack: Stack, result_size: int = 0, copies: bool = True
) -> list[NDArray[Any]]:
    """Add up, term by term, the new arrays that `function` gives for each block of complete images.

    `result_size` is about how many numbers a block gives: large results call for larger blocks
    and fewer threads. Blocks in memory may be larger still, unless `function` `copies` them.
    """
    most = max(1, THREAD_BUDGET // (32 * result_size + 1))
    each_thread = math.ceil(len(stack) / min(most, thread_count())) * math.prod(stack.shape[1:])
    # A block that must be read may take as much memory as its result does.
    read = max(8 * BLOCK_PIXELS, 4 * result_size // stack.dtype.itemsize)
    largest = 64 * BLOCK_PIXELS if stack.source.is_resident and not copies else read
    pixels = min(128 * result_size, each_thread, largest)
    task = partial(_complete_terms, function, stack.metadata.names)
    with blas_threads_for(result_size):
        sums = stack.executor.sum(task, _add, stack.source, blocks_of(stack, pixels), most)
    return [to_host(term) for term in sums]


def derive(
    stack: Stack,
    function: Callable[[Array], Array],
    image_shape: tuple[int, ...] | None = None,
    dtype: DTypeLike | None = None,
) -> Stack:
    """The lazy stack of `function` of every block, by default of the same shape and dtype."""
    shape = stack.shape[1:] if image_shape is None else image_shape
    dtype = stack.dtype if dtype is None else dtype
    return with_source(stack, Mapped(stack.source, partial(_ignoring_out, function), shape, dtype))


def with_source(stack: Stack, source: Source) -> Stack:
    """Images computed from the stack's, with as much of its metadata as still holds."""
    same_pixels = source.shape[1:3] == stack.shape[1:3]
    return Stack(
        source, stack.metadata if same_pixels else stack.metadata.without_geometry(), stack.executor
    )


def part_of(stack: Stack, span: slice) -> Stack:
    """A run of the images, for work that needs none of their metadata but the mask."""
    whole = span == slice(0, len(stack))
    mask = stack.metadata.missing
    metadata = Metadata(missing=mask and Run(mask, span))
    return stack if whole else Stack(Run(stack.source, span), metadata, stack.executor)


def chosen(stack: Stack, rows: NDArray[np.intp]) -> Stack:
    """A copy in memory of some of the images, with none of their metadata but the mask."""
    mask = stack.metadata.missing
    images = to_host(load(stack))[rows] if stack.source.is_resident else stack[rows]
    return Stack(Indexed(images), Metadata(missing=mask and Indexed(Stack(mask)[rows])))


def paired(first: Stack, second: Stack) -> Stack:
    """Two stacks as the `inputs` of one source, with an executor that can read both."""
    executor = max(first.executor, second.executor, key=lambda each: each.precedence)
    return Stack(
        Derived(first.shape, first.dtype, first.source, second.source), first.metadata, executor
    )


def on_host(stack: Stack) -> Stack:
    """The same images in NumPy blocks of the machine's byte order."""
    return replace(derive(stack, _native), executor=stack.executor.on_host)


def reshaped(stack: Stack, shape: tuple[int, ...]) -> Stack:
    """Each image in another shape."""
    if stack.shape[1:] == shape:
        return stack
    if mask := stack.metadata.missing:
        stack = stack.annotated(missing=None)
    if _is_contiguous(stack):
        result = with_source(stack, Indexed(_reshape(shape, load(stack))))
    else:
        result = derive(stack, partial(_reshape, shape), shape)
    return result.annotated(missing=reshaped(Stack(mask), shape).source) if mask else result


def with_channels_joined(stack: Stack) -> Stack:
    """(n, h, w, c) as (n, h, w · c), and likewise with more axes."""
    return reshaped(stack, (stack.shape[1], math.prod(stack.shape[2:])))


def prepare(stack: Stack, preparation: Preparation) -> Stack:
    """The images turned grey or resized as `preparation` asks, if they are not yet."""
    shape = preparation.shape_of(stack.shape)
    if shape == stack.shape:
        return stack
    changes: dict[str, Any] = {"preparation": preparation, "origin": stack.metadata.origin}
    y, x = np.divide(stack.shape[1:3], shape[1:3])
    changes["header"] = stack.metadata.regridded_header((x, y, 1), ((x - 1) / 2, (y - 1) / 2, 0))
    if stack.pixel_size:
        changes["pixel_size"] = np.multiply((y, x), stack.pixel_size)
    if preparation.grey:
        changes |= {"channel_names": None, "rgb": None}
    if mask := stack.metadata.missing:
        changes["missing"] = prepared_mask(mask, preparation)
        stack = stack.annotated(missing=None)
    prepared = partial(_prepared, preparation, stack.metadata.rgb is not False)
    return derive(stack, prepared, shape[1:]).annotated(**changes)


def prepared_mask(mask: Source, preparation: Preparation) -> Source:
    shape = preparation.shape_of(mask.shape)
    if isinstance(mask, Repeated):
        return Repeated(preparation.touched_by(mask.image[None])[0], shape[0])
    return derive(Stack(mask), preparation.touched_by, shape[1:]).source


def load(stack: Stack) -> Array:
    """The whole stack as one array, on the device that its images lie on."""
    if stack.source.is_resident:
        return stack.source.read(slice(0, len(stack)))
    return stack.executor.load(stack.source)


def as_user_array(stack: Stack, lazy: bool = False) -> Any:
    """A result as the user gets it: the kind of array that came in, or if `lazy` the stack."""
    if stack.source.is_resident and not lazy:
        return load(stack)
    return stack.executor.result(stack.source, stack if lazy else None)


def loaded_if_small(stack: Stack) -> Stack:
    """The stack in memory if it is small, so that it is read or computed only once."""
    if _is_contiguous(stack) or not is_small(stack.shape):
        return stack
    return Stack(
        Indexed(stack.executor.load(stack.source)), stack.metadata, stack.executor.in_process
    )


def _is_contiguous(stack: Stack) -> bool:
    """Whether the images are in memory, in an order in which they can be reshaped for free."""
    array = getattr(stack.source, "array", None)
    is_strided = (
        isinstance(array, np.ndarray) and stack.ndim > 2 and not array[:1].flags.c_contiguous
    )
    return stack.source.is_resident and not is_strided


def _complete_terms(
    function: Callable[[Array], Terms], names: Sequence[str] | None, source: Source, span: slice
) -> Terms:
    # NaN, infinity and fill values spread to the sums, which are far quicker to check.
    block = source.read(span)
    with np.errstate(invalid="ignore", over="ignore"):
        terms = function(block)
    is_suspect = may_have_gaps(source.dtype) and not looks_complete(terms[0])
    if is_suspect and find_gaps(block, span, names) is not None:
        raise MissingPixelsError("Some pixels are missing.")
    return terms


def _add(left: Terms, right: Terms) -> Terms:
    return list(map(operator.iadd, left, right, strict=True))


def _of_block[T](function: Callable[[Array], T], source: Source, span: slice) -> T:
    return function(source.read(span))


def _ignoring_out(function: Callable[[Array], Array], block: Array, out: object) -> Array:
    return function(block)


def _native(block: Array) -> NDArray[Any]:
    images = to_host(block)
    return images.astype(images.dtype.newbyteorder("="), copy=False)


def _reshape(shape: tuple[int, ...], block: Array) -> Array:
    result: Array = namespace(block).reshape(block, (block.shape[0], *shape))
    return result


def _prepared(preparation: Preparation, may_be_rgb: bool, block: Array) -> Array:
    return moved_to(preparation.apply(_native(block), may_be_rgb), block)
