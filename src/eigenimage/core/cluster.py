"""Blocks as the chunks of a Dask array. Imported only when one is passed."""

import math
from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import accumulate
from typing import Any, TypeVar, cast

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
    size = block_size(stack, min(CHUNK_PIXELS, math.prod(stack.shape) // 64))
    shared = delayed(stack, traverse=False, pure=False)
    return da.concatenate(
        [
            da.from_delayed(
                delayed(read)(shared, span),
                (span.stop - span.start, *stack.shape[1:]),
                stack.dtype,
            )
            for span in spans(stack.shape[0], size)
        ]
    )


def _on_worker(function: Callable[..., Any], chunk: Any, first: int) -> Any:
    with as_worker():  # Dask's schedulers do not limit BLAS's threads
        return function(chunk, first=first)


def _each_chunk(function: Callable[..., Any], array: Any) -> list[tuple[Any, int]]:
    """A task and a count of images for each chunk."""
    # As its own node, a function and the basis inside it cross the network once to a worker.
    shared = delayed([function], traverse=False)[0]
    counts = array.chunks[0]
    chunks = zip(array.to_delayed().ravel(), accumulate(counts, initial=0), counts, strict=False)
    return [(delayed(_on_worker)(shared, chunk, first), n) for chunk, first, n in chunks]


def sum_chunks(function: Callable[..., T], add: Callable[[Any, Any], Any], array: Any) -> T:
    """Reduce `function(chunk, first=)` over a tree, so that no worker holds more than a few."""
    level = [task for task, _ in _each_chunk(function, array)]
    merge = delayed(partial(reduce, add))
    while len(level) > 1:
        level = [merge(level[span]) for span in spans(len(level), FAN_IN)]
    return cast(T, level[0].compute())


def map_chunks(
    function: Callable[..., Any], array: Any, image_shape: tuple[int, ...], dtype: DTypeLike
) -> Stack:
    """The lazy array of `function(chunk, first=)`."""
    tasks = _each_chunk(function, array)
    mapped: Stack = da.concatenate(
        [da.from_delayed(task, (count, *image_shape), dtype) for task, count in tasks]
    )
    return mapped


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
