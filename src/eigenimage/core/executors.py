"""Who maps over a stack's blocks: threads or a device here, and a Dask cluster in `cluster.py`."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Array, moved_to, namespace, to_host
from .memory import require_memory
from .progress import tracked
from .sizes import BLOCK_PIXELS, DEVICE_PIXELS, THREAD_BUDGET, spans
from .sources import Source
from .threads import MOST_THREADS, stream_threads, thread_count

type Task[T] = Callable[[Source, slice], T]
"""Work on some images of a source. It may be sent to another process."""
type Positions = NDArray[np.intp]

TASK_BYTES = 2**23
"""Of a new array. Threads that fill shorter stretches keep clearing the same huge pages twice."""
TASKS_A_THREAD, MOST_TOGETHER = 4, 8
"""Enough for the threads to end together, and few enough blocks in each to stop soon."""


class Executor(ABC):
    block_pixels = BLOCK_PIXELS
    precedence = 0
    """Of two stacks that are read side by side, the executor with more serves both."""

    @abstractmethod
    def map[T](
        self, task: Task[T], source: Source, spans: list[slice], most: int = MOST_THREADS
    ) -> AbstractContextManager[Iterator[T]]:
        """The result for each span, in order. A process works on at most `most` at once."""

    def sum[T](
        self, task: Task[T], add: Callable[[T, T], T], source: Source, spans: list[slice], most: int
    ) -> T:
        """The results added up. `add` may change its first argument."""
        with self.map(task, source, spans, most) as results:
            return reduce(add, results)

    def take(self, source: Source, positions: Positions) -> NDArray[Any]:
        """The images at distinct, rising positions, as a new array in this process."""
        out, start = _room_for(source, len(positions)), 0
        with self.map(partial(_pick, positions), source, self._around(source, positions)) as parts:
            for part in parts:
                out[start : (start := start + len(part))] = part
        return out

    def place(self, values: NDArray[Any]) -> Array:
        """The values where this executor's blocks lie."""
        return values

    def load(self, source: Source) -> Array:
        """All the images as one array, where this executor's blocks lie."""
        return self.take(source, np.arange(source.shape[0]))

    def result(self, source: Source, lazy: object = None) -> Any:
        """All the images as the kind of array that was passed in, or `lazy` if one is offered."""
        return self.load(source) if lazy is None else lazy

    @property
    def on_host(self) -> Executor:
        """Who takes over for work that needs NumPy's arrays."""
        return self

    @property
    def in_process(self) -> Executor:
        """Who takes over once the images are loaded."""
        return self

    def _around(self, source: Source, positions: Positions) -> list[slice]:
        """From the first to the last of the positions in each block that has any."""
        size = source.block_size(self.block_pixels)
        if positions[0] // size == positions[-1] // size:
            edges = [0, len(positions)]
        else:
            stops = [span.stop for span in source.blocks(size)]
            edges = sorted({0, *np.searchsorted(positions, stops).tolist()})
        return [slice(int(positions[a]), int(positions[b - 1]) + 1) for a, b in pairwise(edges)]


class Threads(Executor):
    @contextmanager
    def map[T](
        self, task: Task[T], source: Source, spans: list[slice], most: int = MOST_THREADS
    ) -> Iterator[Iterator[T]]:
        if not source.is_resident and spans:
            block_bytes = 4 * (spans[0].stop - spans[0].start) * math.prod(source.shape[1:])
            most = min(most, source.most_threads, max(1, THREAD_BUDGET // block_bytes))
        with stream_threads(partial(task, source), spans, most) as results:
            yield tracked(results, len(spans))

    def take(self, source: Source, positions: Positions) -> NDArray[Any]:
        out = _room_for(source, len(positions))  # which the threads fill, with no copy between
        blocks = self._around(source, positions)
        tasks = max(TASKS_A_THREAD * thread_count(), out.nbytes // TASK_BYTES)
        together = min(max(1, len(blocks) // tasks), MOST_TOGETHER)
        runs = {blocks[run.start].start: blocks[run] for run in spans(len(blocks), together)}

        def fill(source: Source, first: slice) -> None:
            for block in runs[first.start]:
                _pick(positions, source, block, out)

        with self.map(fill, source, blocks[::together]) as parts:
            deque(parts, maxlen=0)
        return out


THREADS = Threads()


@dataclass(frozen=True)
class Device(Executor):
    """One large block after another, on the device of `like`."""

    like: Array
    block_pixels: int = DEVICE_PIXELS

    @contextmanager
    def map[T](
        self, task: Task[T], source: Source, spans: list[slice], most: int = MOST_THREADS
    ) -> Iterator[Iterator[T]]:
        yield tracked(map(partial(task, source), spans), len(spans))

    def place(self, values: NDArray[Any]) -> Array:
        return moved_to(values, self.like)

    def load(self, source: Source) -> Array:
        blocks = list(map(source.read, source.blocks(source.block_size(self.block_pixels))))
        return namespace(self.like).concat(blocks) if len(blocks) > 1 else blocks[0]

    @property
    def on_host(self) -> Executor:
        return THREADS


def _room_for(source: Source, count: int) -> NDArray[Any]:
    shape = (count, *source.shape[1:])
    require_memory(
        math.prod(shape) * source.dtype.itemsize,
        f"An array shaped {shape}",
        "Stream it to a file with lazy=True and write_stack, or take fewer images at a time.",
    )
    return np.empty(shape, source.dtype)


def _pick(
    positions: Positions, source: Source, span: slice, whole: NDArray[Any] | None = None
) -> NDArray[Any]:
    """Read the positions within the span: each run of neighbours, and each chunk, once."""
    places = slice(*np.searchsorted(positions, (span.start, span.stop)))
    wanted = positions[places]
    out = _room_for(source, len(wanted)) if whole is None else whole[places]
    if len(wanted) == span.stop - span.start:
        source.fill(out, span)
        return out
    gaps = (np.diff(wanted) > 1) & (np.diff(wanted // source.chunk) > 0)
    for start, stop in pairwise([0, *(np.flatnonzero(gaps) + 1).tolist(), len(wanted)]):
        run = slice(int(wanted[start]), int(wanted[stop - 1]) + 1)
        if run.stop - run.start == stop - start:
            source.fill(out[start:stop], run)
        else:
            out[start:stop] = to_host(source.read(run))[wanted[start:stop] - run.start]
    return out
