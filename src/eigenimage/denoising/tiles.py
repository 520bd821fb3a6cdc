"""Small blocks of pixels, a few frames deep, as columns of cosine coefficients."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Corners: TypeAlias = tuple[NDArray[np.intp], ...]
"""The first frame, row and column of each tile, as index arrays that broadcast."""

SIDE = 8
RING_ENDS = np.array([1, 4, 11, 24, 39, 54, 64]) / 64


@cache
def cosines(size: int) -> Floats:
    """The orthonormal DCT-II, a frequency a row: the limit of eigenimages of many small tiles."""
    waves = np.cos(np.pi / size * np.outer(np.arange(size), np.arange(size) + 0.5))
    return np.asarray(waves / np.linalg.norm(waves, axis=1, keepdims=True), np.float32)


@dataclass(frozen=True)
class Tiling:
    shape: tuple[int, int, int]
    """The frames, rows and columns of a tile."""

    @classmethod
    def within(cls, shape: tuple[int, ...], depth: int = 1) -> "Tiling":
        """The usual tile, cut down to fit images of this shape."""
        return cls((depth, min(SIDE, shape[-2]), min(SIDE, shape[-1])))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def frequencies(self) -> Floats:
        """Each coefficient's frequency along the three axes, (3, size), where 1 is Nyquist's."""
        return np.asarray(np.indices(self.shape).reshape(3, -1) / np.c_[list(self.shape)])

    @cached_property
    def rings(self) -> NDArray[np.intp]:
        """Each coefficient's ring of spatial frequency: 0 for a frame's mean, 6 for the finest."""
        area = self.size // self.shape[0]
        rank = np.hypot(*self.frequencies[1:, :area]).argsort(kind="stable").argsort()
        ends = np.maximum(np.rint(RING_ENDS * area), np.arange(len(RING_ENDS)) + 1)
        return np.tile(np.searchsorted(ends, rank, side="right"), self.shape[0])

    @property
    def has_rings(self) -> bool:
        """Whether there are pixels enough to tell fine frequencies from coarse ones."""
        return self.shape[1] * self.shape[2] >= 2 * len(RING_ENDS)

    @cached_property
    def basis(self) -> Floats:
        return reduce(np.kron, map(cosines, self.shape))

    @cached_property
    def window(self) -> Floats:
        """The weight of a tile's pixels: it knows those at its rim least well."""
        _, height, width = self.shape
        weights = np.outer(np.kaiser(height, 3), np.kaiser(width, 3))
        return np.broadcast_to(weights, self.shape).astype(np.float32).ravel()

    def layers(self, shape: tuple[int, ...]) -> Iterator[Corners]:
        """Eight staggered grids that each cover the volume. Tiles that overhang are pushed in."""
        for layer in range(SIDE):
            shifts = (layer // 2, layer, 3 * layer)
            starts = [
                np.unique(np.arange(-(shift % side), length, side).clip(0, length - side))
                for shift, side, length in zip(shifts, self.shape, shape[-3:], strict=True)
            ]
            yield np.ix_(*map(np.arange, shape[:-3]), *starts)

    def scatter(self, shape: tuple[int, ...], count: int) -> Corners:
        """Random tiles from volumes shaped (volumes, frames, rows, columns)."""
        room = np.subtract(shape, (1, *self.shape)) + 1
        places = np.random.default_rng(0).choice(room.prod(), min(count, room.prod()), False)
        return np.unravel_index(places, room)

    def cut(self, volume: Floats, corners: Corners) -> Floats:
        """The tiles' pixels, (tiles, size)."""
        rows = np.ascontiguousarray(self._rows(np.ascontiguousarray(volume))[corners])
        return rows.view(volume.dtype).reshape(-1, self.size)

    def paste(self, tiles: Floats, volume: Floats, corners: Corners) -> None:
        """Undo `cut`. Where tiles overlap, the last one counts."""
        rows = self._rows(volume)
        rows[corners] = tiles.view(rows.dtype).reshape(
            *np.broadcast(*corners).shape, *self.shape[:2]
        )

    def _rows(self, volume: Floats) -> NDArray[np.void]:
        # Moving a tile's row as one opaque item is twice as fast as moving its pixels.
        depth, height, width = self.shape
        rows = sliding_window_view(volume, width, -1, writeable=True)
        items = rows.view(f"V{width * volume.itemsize}")[..., 0]
        return sliding_window_view(items, (depth, height), (-3, -2), writeable=True)
