"""A hyperstack as one time series for each depth and position, and those put together again."""

import math
from collections.abc import Sequence

import numpy as np

from ..core.arrays import to_host
from ..core.metadata import Metadata
from ..core.pixels import Pixels
from ..core.sources import Derived, Run, Source
from ..core.stack import Stack

type Grid = tuple[int, int, int]
"""The images' numbers as an array: the axes before a series' own, that axis, and those after."""


def series_grid(stack: Stack) -> Grid:
    """A series runs along time or, in a stack with none, along its innermost axis."""
    sizes = [axis.size for axis in stack.metadata.axes] or [len(stack)]
    names = [axis.name if axis.size > 1 else "" for axis in stack.metadata.axes] or ["n"]
    at = next((names.index(name) for name in "tn" if name in names), len(sizes) - 1)
    return math.prod(sizes[:at]), sizes[at], math.prod(sizes[at + 1 :])


def split(stack: Stack) -> list[Stack]:
    before, length, after = series_grid(stack)
    if before * after == 1:
        return [stack]
    mask = stack.metadata.missing
    starts = [length * after * outer + inner for outer, inner in np.ndindex(before, after)]
    names = stack.metadata.names
    return [
        Stack(
            Run(stack.source, places),
            Metadata(
                names=names and names[places],
                rgb=stack.metadata.rgb,
                missing=mask and Run(mask, places),
            ),
            stack.executor,
        )
        for places in (slice(start, start + length * after, after) for start in starts)
    ]


class Interleaved(Derived):
    """Undoes `split`."""

    def __init__(self, series: Sequence[Source], grid: Grid) -> None:
        super().__init__((math.prod(grid), *series[0].shape[1:]), series[0].dtype, *series)
        self._grid = grid
        self.chunk = grid[2] * max(each.chunk for each in series)

    block_size, blocks = Source.block_size, Source.blocks

    def reach(self, span: slice) -> slice:
        times = np.unravel_index(np.arange(span.start, span.stop), self._grid)[1]
        return slice(int(times.min()), int(times.max()) + 1)

    def read(self, span: slice) -> Pixels:
        outer, times, inner = np.unravel_index(np.arange(span.start, span.stop), self._grid)
        owners = outer * self._grid[2] + inner
        images = np.empty((len(times), *self.shape[1:]), self.dtype)
        for owner in np.unique(owners):
            own = times[owners == owner].tolist()
            images[owners == owner] = to_host(self.inputs[owner].read(slice(own[0], own[-1] + 1)))
        return images
