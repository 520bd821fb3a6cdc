"""Blocks as the chunks of a Dask array. Imported only when one is passed."""

import ctypes
import math
import os
import platform
from collections.abc import Callable, Iterator
from functools import cache, partial, reduce
from typing import Any, TypeVar, cast
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.base import compute
from dask.delayed import delayed
from numpy.typing import DTypeLike, NDArray

from .blocks import block_size
from .progress import tracked
from .stack import Stack, read, spans
from .threads import as_worker

T = TypeVar("T")

FAN_IN = 8
CHUNK_PIXELS = 2**24
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def whole_images(array: Any) -> Any:
    """The array in chunks of known size that each hold whole images."""
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    if any(count > 1 for count in array.numblocks[1:]):
        array = array.rechunk(("auto", *[-1] * (array.ndim - 1)), block_size_limit=2**26)
    if 0 in array.chunks[0] and array.size:
        array = array.rechunk({0: tuple(filter(None, array.chunks[0]))})
    return array


def from_stack(stack: Stack) -> Any:
    """A Dask array whose workers read the chunks of a picklable stack for themselves."""
    # A task costs milliseconds, so a small stack is cut only as finely as a few workers need.
    size = block_size(stack, min(CHUNK_PIXELS, math.prod(stack.shape) // 8))
    counts = tuple(span.stop - span.start for span in spans(stack.shape[0], size))
    return da.map_blocks(
        _read_chunk,
        _shared(stack),
        chunks=(counts, *stack.shape[1:]),
        meta=np.empty((0,) * len(stack.shape), stack.dtype),
    )


def _read_chunk(stack: Stack, block_info: Any = None) -> Any:
    return read(stack, slice(*block_info[None]["array-location"][0]))


def _shared(value: Any) -> Any:
    """The value as a node of its own, which crosses the network once to each worker."""
    return delayed([value], name=f"shared-{uuid4().hex}", traverse=False)[0]


@cache
def _keep_freed_pieces() -> None:
    """Let glibc reuse up to 32 MiB of freed memory.

    Dask starts workers with a setting that returns every freed array to the kernel, and faulting
    the next piece back in takes as long as multiplying it.
    """
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        for option, size in ((_M_TRIM_THRESHOLD, 2**25), (_M_MMAP_THRESHOLD, 2**24)):
            ctypes.CDLL(None).mallopt(option, size)


def _on_worker(chunk: Any, function: Callable[..., Any], block_info: Any = None) -> Any:
    _keep_freed_pieces()
    first = block_info[0]["array-location"][0][0]
    return as_worker(partial(function, chunk, first=first))  # Dask does not limit BLAS's threads


def map_chunks(
    function: Callable[..., Any], array: Any, image_shape: tuple[int, ...], dtype: DTypeLike
) -> Any:
    """The lazy array of `function(chunk, first=)`. Dask fuses it with the reading of the chunk."""
    ndim = 1 + len(image_shape)
    return array.map_blocks(
        _on_worker,
        _shared(function),
        chunks=(array.chunks[0], *image_shape),
        drop_axis=list(range(ndim, array.ndim)),
        new_axis=list(range(array.ndim, ndim)) or None,
        meta=np.empty((0,) * ndim, dtype),
    )


def sum_chunks(function: Callable[..., T], add: Callable[[Any, Any], Any], array: Any) -> T:
    """Reduce `function(chunk, first=)` over a tree, so that no worker holds more than a few."""
    level = list(map_chunks(function, array, array.shape[1:], object).to_delayed().ravel())
    merge = delayed(partial(reduce, add))
    while len(level) > 1:
        level = [merge(level[span]) for span in spans(len(level), FAN_IN)]
    return cast(T, level[0].compute())


def computed_chunks(array: Any) -> Iterator[NDArray[Any]]:
    """Yield the chunks in order, computing as many at once as fit in a few hundred megabytes."""
    chunks = whole_images(array).to_delayed().ravel()
    waves = spans(len(chunks), max(2, 2**27 * len(chunks) // array.nbytes))
    for wave in tracked(waves, len(waves)):
        yield from compute(*chunks[wave])


def error_and_extremes(images: Any, approximation: Any) -> tuple[float, ...]:
    """Σ (images − approximation)², and the least and greatest pixel."""
    images, approximation = (
        (each if isinstance(each, da.Array) else from_stack(each)).astype(np.float64)
        for each in (images, approximation)
    )
    return tuple(compute(((images - approximation) ** 2).sum(), images.min(), images.max()))
