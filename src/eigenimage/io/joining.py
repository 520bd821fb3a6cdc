"""Several stacks as one recording, and some of a stack's images as another."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

from ..core.executors import Positions
from ..core.metadata import Axis
from ..core.pixels import Pixels
from ..core.sizes import size_text
from ..core.sources import Repeated, Source
from ..core.stack import Stack
from .checks import UnreadableError


class Joined(Source):
    def __init__(self, parts: Sequence[Source]) -> None:
        self._parts = parts
        self._starts = [0, *accumulate(part.shape[0] for part in parts)]
        super().__init__((self._starts[-1], *parts[0].shape[1:]), parts[0].dtype)
        self.most_threads = min(part.most_threads for part in parts)
        if all(start % parts[0].chunk == 0 for start in self._starts[:-1]):
            self.chunk = parts[0].chunk

    def fill(self, out: Pixels, span: slice) -> None:
        at = span.start
        while at < span.stop:
            index = bisect_right(self._starts, at) - 1
            first = self._starts[index]
            stop = min(span.stop, self._starts[index + 1])
            place = out[at - span.start : stop - span.start]
            self._parts[index].fill(place, slice(at - first, stop - first))
            at = stop

    def check_unchanged(self) -> None:
        for part in self._parts:
            part.check_unchanged()


class Picked(Source):
    """The images at these positions of another source, in any order."""

    def __init__(self, source: Source, positions: Positions) -> None:
        super().__init__((len(positions), *source.shape[1:]), source.dtype)
        self._source, self._positions = source, positions
        self.most_threads = source.most_threads

    def fill(self, out: Pixels, span: slice) -> None:
        wanted = self._positions[span]
        edges = [0, *(np.flatnonzero(np.diff(wanted) != 1) + 1), len(wanted)]
        for start, stop in pairwise(edges):
            self._source.fill(out[start:stop], slice(int(wanted[start]), int(wanted[stop - 1]) + 1))

    def check_unchanged(self) -> None:
        self._source.check_unchanged()


def joined(parts: Mapping[str, Stack], labels: Sequence[str] | None = None) -> Stack:
    """The stacks end to end, by name. `labels` has one for each, for those without their own."""
    first_name, first = next(iter(parts.items()))
    stacks = list(parts.values())
    for name, part in parts.items():
        if _described(part) != _described(first):
            raise UnreadableError(
                f"{name} holds {_described(part)}, but {first_name} holds {_described(first)}, so "
                "they are not one recording. Name the files that belong together, as in run_*.tif."
            )
    if len(stacks) == 1 and labels is None:
        return first
    own = [part.labels for part in stacks if part.labels is not None]
    names = [part.names or [name] * (len(part) == 1) for name, part in parts.items()]
    if labels is not None:
        labels = np.repeat(labels, list(map(len, stacks))).tolist()
    sizes = {part.pixel_size for part in stacks}
    fields: dict[str, Any] = {
        "names": list(chain.from_iterable(names)) if all(names) else None,
        "labels": np.concat(own) if len(own) == len(stacks) else labels,
        "axes": _joined_axes([part.metadata.axes for part in stacks], sum(map(len, stacks))),
        "pixel_size": first.pixel_size if len(sizes) == 1 else None,
        "files": tuple(chain.from_iterable(part.metadata.files for part in stacks)),
        "missing": _joined_masks(stacks),
        "header": first.metadata.header if len(stacks) == 1 else first.metadata.regridded_header(),
    }
    return Stack(Joined([part.source for part in stacks]), replace(first.metadata, **fields))


def _joined_masks(stacks: list[Stack]) -> Source | None:
    masks = [part.metadata.missing for part in stacks]
    if not any(masks):
        return None
    none = np.zeros(next(filter(None, masks)).shape[1:], bool)
    return Joined([mask or Repeated(none, len(s)) for mask, s in zip(masks, stacks, strict=True)])


def _described(stack: Stack) -> str:
    """All that the parts of a recording have in common."""
    channels = stack.metadata.channel_names
    named = f" with the channels {', '.join(channels)}" if channels else ""
    return f"{size_text(stack.shape[1:])} {stack.dtype} images{named}"


def _joined_axes(grids: list[tuple[Axis, ...]], count: int) -> tuple[Axis, ...]:
    """Parts continue their outermost axis, but like volumes stand side by side."""
    first = grids[0]
    if not first or len(grids) == 1:
        return first
    inner = first if first[0].name == "z" else first[1:]
    size = math.prod(axis.size for axis in inner)

    def inner_of(grid: tuple[Axis, ...]) -> list[tuple[str, int]]:
        return [axis[:2] for axis in grid[len(grid) - len(inner) :]]

    if any(inner_of(grid) != inner_of(first) for grid in grids) or count % size:
        return ()
    outer = Axis("n", 0) if inner is first else first[0]
    steps = {grid[0].step for grid in grids if grid}
    return outer._replace(size=count // size, step=outer.step if len(steps) == 1 else None), *inner


def with_frames(stack: Stack, frames: slice) -> Stack:
    """A range of the times or, where no axis is known to be time, of the outermost axis."""
    metadata = stack.metadata
    grid = list(metadata.axes or [Axis("n", len(stack))])
    at = next((index for index, axis in enumerate(grid) if axis.name == "t"), 0)
    name, size, step, origin = grid[at]
    kept = range(size)[frames]
    if not kept or max(frames.start or 0, frames.stop or 0) > size:
        raise ValueError(
            f"The frames {frames.start or 0}:{'' if frames.stop is None else frames.stop} are not "
            f"among the {size:,} that there are. They count from 0, and the last is left out."
        )
    positions = np.arange(len(stack)).reshape([axis.size for axis in grid]).take(kept, at).ravel()
    if step is not None and (origin is not None or kept.start):
        origin = (origin or 0) + kept.start * step
    grid[at] = Axis(name, len(kept), step and step * kept.step, origin)
    header = metadata.header
    if name == "z" or not metadata.axes:
        header = metadata.regridded_header((1, 1, kept.step), (0, 0, kept.start))
    metadata = replace(
        metadata,
        names=metadata.names and tuple(metadata.names[index] for index in positions),
        labels=None if metadata.labels is None else metadata.labels[positions],
        axes=tuple(grid) if metadata.axes else (),
        missing=metadata.missing and Picked(metadata.missing, positions),
        header=header,
    )
    return Stack(Picked(stack.source, positions), metadata)
