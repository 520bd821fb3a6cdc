"""The executor whose workers are Dask's. Imported only for a Dask array or a scheduler."""

import math
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from copy import copy, deepcopy
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, cast
from uuid import uuid4

import numpy as np
from dask.base import compute, persist
from dask.delayed import delayed
from numpy.typing import NDArray

from .executors import THREADS, Executor, Task
from .progress import tracked
from .sizes import spans
from .sources import Derived, Source
from .threads import MOST_THREADS, as_worker, single_blas_thread

type Key = tuple[str, int]
"""The name of a Dask array, and the number of one of its chunks."""

FAN_IN = 8
"""The results that one task adds up."""
BATCH_PIXELS = 2**23
"""For one of Dask's tasks, which costs about a millisecond to schedule."""


class Chunks(Source):
    """A Dask array. On a worker it has only the chunks that were handed over with the task."""

    def __init__(self, array: Any) -> None:
        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        if any(count > 1 for count in array.numblocks[1:]):
            array = array.rechunk(("auto", *[-1] * (array.ndim - 1)), block_size_limit=2**26)
        if 0 in array.chunks[0] and array.size:
            array = array.rechunk({0: tuple(filter(None, array.chunks[0]))})
        super().__init__(array.shape, array.dtype)
        self.array, self.name = array, array.name
        self.edges = [0, *accumulate(array.chunks[0])]
        self.handed: dict[Key, NDArray[Any]] = {}

    def keys(self, span: slice) -> list[Key]:
        numbers = range(
            bisect_right(self.edges, span.start) - 1, bisect_left(self.edges, span.stop)
        )
        return [(self.name, number) for number in numbers]

    def read(self, span: slice) -> NDArray[Any]:
        starts = ((self.handed[key], self.edges[key[1]]) for key in self.keys(span))
        parts = [chunk[max(0, span.start - start) : span.stop - start] for chunk, start in starts]
        return np.asarray(parts[0]) if len(parts) == 1 else np.concat(parts)

    def blocks(self, size: int) -> list[slice]:
        return [span for start, stop in pairwise(self.edges) for span in spans(stop, size, start)]


class Batch(NamedTuple):
    """The spans of one of Dask's tasks, and the chunks that they need."""

    spans: list[slice]
    keys: list[Key]


class Cluster(Executor):
    """Workers read files for themselves, and are handed the chunks of Dask arrays."""

    precedence = 1

    @contextmanager
    def map[T](
        self, task: Task[T], source: Source, spans: list[slice], most: int = MOST_THREADS
    ) -> Iterator[Iterator[T]]:
        with single_blas_thread(), closing(_in_waves(task, source, spans)) as results:
            yield tracked(results, len(spans))

    def sum[T](
        self, task: Task[T], add: Callable[[T, T], T], source: Source, spans: list[slice], most: int
    ) -> T:
        """Over a tree, so that no worker holds more than a few results."""
        work = _shared(partial(_work, task, partial(reduce, add), _bare(source)))
        chunks = _chunks(source)
        level = [_call(work, batch, chunks) for batch in _batches(source, spans)]
        while len(level) > 1:
            groups = range(0, len(level), FAN_IN)
            level = [delayed(partial(_merge, add))(level[at : at + FAN_IN]) for at in groups]
        with single_blas_thread():  # Dask's own threads leave BLAS's unlimited
            total = cast(T, level[0].compute())
        source.check_unchanged()
        return total

    def result(self, source: Source, lazy: object = None) -> Any:
        """For a Dask array, another that is chunked alike. It is lazy either way."""
        if not (roots := list(_roots(source, slice(0, 1)))):
            return super().result(source, lazy)
        root = roots[0][0]
        ndim = len(source.shape)
        return root.array.map_blocks(
            _chunk_of,
            _shared((_bare(source), root.name)),
            name=f"eigenimage-{uuid4().hex}",
            chunks=(root.array.chunks[0], *source.shape[1:]),
            drop_axis=list(range(ndim, root.array.ndim)),
            new_axis=list(range(root.array.ndim, ndim)) or None,
            meta=np.empty((0,) * ndim, source.dtype),
        )

    @property
    def in_process(self) -> Executor:
        return THREADS


def _in_waves[T](task: Task[T], source: Source, wanted: list[slice]) -> Generator[T]:
    """Keep the workers a wave ahead of the reader. A chunk that two waves need is kept for both."""
    work = _shared(partial(_work, task, list, _bare(source)))
    recipes = _chunks(source)
    chunks = dict(recipes)
    batches, begun = _batches(source, wanted), list[Any]()
    for wave in spans(len(batches), _workers()):
        calls = [_call(work, batch, chunks) for batch in batches[wave]]
        used = {key for batch in batches[wave] for key in batch.keys}
        kept = [key for batch in batches[wave.stop :][:1] for key in batch.keys if key in used]
        *launched, held = persist(*calls, [chunks[key] for key in kept], optimize_graph=False)
        chunks.update((key, recipes[key]) for key in used)  # a later wave may come back to one
        chunks.update(zip(kept, held, strict=True))
        for call in begun:
            yield from compute(call)[0]
        begun = launched
    for call in begun:
        results = compute(call)[0]
        source.check_unchanged()  # workers on other machines cannot tell
        yield from results


def _workers() -> int:
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):  # there is no client
            return max(2, sum(distributed.default_client().nthreads().values()))
    return 2  # results then wait in this process's memory


def _roots(source: Source, span: slice) -> Iterator[tuple[Chunks, slice]]:
    """The Dask arrays behind a source, and the images of each that this span depends on."""
    if isinstance(source, Chunks):
        yield source, span
    elif isinstance(source, Derived):
        for each in source.inputs:
            yield from _roots(each, source.reach(span))


def _chunks(source: Source) -> dict[Key, Any]:
    return {
        (root.name, number): chunk
        for root, _ in _roots(source, slice(0, 1))
        for number, chunk in enumerate(root.array.to_delayed().ravel())
    }


def _batches(source: Source, wanted: list[slice]) -> list[Batch]:
    # A small stack is cut only as finely as a few workers need.
    most = min(source.block_size(BATCH_PIXELS), math.ceil(source.shape[0] / 8))
    batches: list[Batch] = []
    room = 0
    for span in wanted:
        keys = [key for root, reach in _roots(source, span) for key in root.keys(reach)]
        if room <= 0 or keys != batches[-1].keys:
            batches.append(Batch([], keys))
            room = most
        batches[-1].spans.append(span)
        room -= span.stop - span.start
    return batches


def _bare(source: Source, handed: dict[Key, NDArray[Any]] | None = None) -> Source:
    """The source without Dask's graphs, as a worker has it, and with the chunks handed to it."""
    if isinstance(source, Derived):
        return source.over(*(_bare(each, handed) for each in source.inputs))
    if isinstance(source, Chunks):
        source = copy(source)
        source.array, source.handed = None, handed or {}
    return source


def _shared(value: Any) -> Any:
    """The value as a node of its own, which crosses the network once to each worker."""
    return delayed([value], name=f"shared-{uuid4().hex}", traverse=False)[0]


def _call(work: Any, batch: Batch, chunks: dict[Key, Any]) -> Any:
    return delayed(partial(_on_worker, batch))(work, *(chunks[key] for key in batch.keys))


def _on_worker[T](batch: Batch, work: Callable[..., T], *chunks: NDArray[Any]) -> T:
    return as_worker(work, batch.spans, dict(zip(batch.keys, chunks, strict=True)))


def _work[T](
    task: Task[T],
    finish: Callable[[Iterator[T]], Any],
    source: Source,
    wanted: list[slice],
    handed: dict[Key, NDArray[Any]],
) -> Any:
    return finish(map(partial(task, _bare(source, handed)), wanted))


def _merge[T](add: Callable[[T, T], T], terms: list[T]) -> T:
    return reduce(add, terms[1:], deepcopy(terms[0]))  # Dask may use its results again


def _chunk_of(chunk: Any, shared: tuple[Source, str], block_info: Any = None) -> NDArray[Any]:
    (source, name), place = shared, block_info[0]
    source = _bare(source, {(name, place["chunk-location"][0]): chunk})
    return as_worker(THREADS.take, source, np.arange(*place["array-location"][0]))
