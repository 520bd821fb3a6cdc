"""What a format is given to write."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.axes import boxes
from ..core.metadata import Axis, Metadata
from ..core.pixels import Pixels

ATTRIBUTE = "eigenimage"
"""Under this name HDF5 and Zarr files keep our notes: all the metadata, exactly."""


@dataclass(frozen=True)
class BlockStream:
    """A stack as C-ordered blocks, to be gone through once."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    blocks: Iterable[Pixels]
    metadata: Metadata

    @property
    def grid(self) -> tuple[Axis, ...]:
        return self.metadata.axes or (Axis("n", self.shape[0]),)

    @property
    def times_and_depths(self) -> tuple[Axis, Axis]:
        """For formats with no other axes. Any others join the times, which then have no step."""
        *outer, depth = self.grid if self.grid[-1].name == "z" else (*self.grid, Axis("z", 1))
        is_time = [axis.name for axis in outer] == ["t"]
        return outer[0] if is_time else Axis("t", self.shape[0] // depth.size), depth

    @property
    def sides(self) -> tuple[Axis, Axis]:
        steps, origins = (
            x or (None, None) for x in (self.metadata.pixel_size, self.metadata.origin)
        )
        y, x = map(Axis, "yx", self.shape[1:3], steps, origins, strict=True)
        return y, x

    @property
    def array_axes(self) -> dict[str, Axis]:
        """Of an array with the grid unravelled and channels last, under names that differ."""
        axes = [*self.grid, *self.sides, *(Axis("c", size) for size in self.shape[3:])]
        names = [axis.name for axis in axes]
        return {
            name + str(index) * (name in names[index + 1 :]): axes[index]
            for index, name in enumerate(names)
        }

    @property
    def array_notes(self) -> dict[str, Any]:
        return {"axes": "n" * len(self.grid) + "hwc"[: len(self.shape) - 1], **self.metadata.notes}

    def in_boxes(self, grid: Iterable[Axis]) -> Iterator[tuple[tuple[slice, ...], Pixels]]:
        """Boxes of a grid of the images, each with its images unravelled to match."""
        counts, start = [axis.size for axis in grid], 0
        for block in self.blocks:
            done = 0
            for box in boxes(counts, start, start := start + len(block)):
                sizes = [part.stop - part.start for part in box]
                images = block[done : (done := done + math.prod(sizes))]
                yield box, images.reshape(*sizes, *self.shape[1:])
