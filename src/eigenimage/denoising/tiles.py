"""Small blocks of pixels, a few frames deep, as columns of cosine coefficients."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type Corners = tuple[Indices, ...]
"""The first frame, row and column of each tile, as index arrays that broadcast."""
type Shifts = tuple[tuple[int, int, int], ...]
"""Of grids of tiles, in frames, rows and columns."""

ALL = slice(None)
SIDE = 8
"""Of a tile, as in BM3D and in denoising by Gaussian mixtures of patches (EPLL)."""
RING_ENDS = np.array([1, 4, 11, 24, 39, 54, 64]) / 64
"""The share of a tile's coefficients, by rising frequency, at which each ring ends."""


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
    def within(cls, shape: tuple[int, ...], depth: int = 1, side: int = SIDE) -> Tiling:
        """The usual tile, cut down to fit images of this shape."""
        return cls((depth, min(side, shape[-2]), min(side, shape[-1])))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def one_frame(self) -> Tiling:
        return Tiling((1, *self.shape[1:]))

    @cached_property
    def frequencies(self) -> Floats:
        """Each coefficient's frequency along the three axes, (3, size), where 1 is Nyquist's."""
        return np.asarray(np.indices(self.shape).reshape(3, -1) / np.c_[list(self.shape)])

    @cached_property
    def rings(self) -> Indices:
        """The ring of each coefficient of one frame: 0 for its mean, up to 6 for the finest."""
        area = len(self.basis)
        rank = np.hypot(*self.frequencies[1:, :area]).argsort(kind="stable").argsort()
        ends = np.maximum(np.rint(RING_ENDS * area), np.arange(len(RING_ENDS)) + 1)
        return np.asarray(np.searchsorted(ends, rank, side="right"))

    @cached_property
    def zones(self) -> tuple[Mask, Mask]:
        """The coefficients of middle frequencies, and of the finest."""
        if min(self.shape[1:]) >= SIDE:
            return self.rings == 4, self.rings > 4
        order = np.add(*np.indices(self.shape[1:])).ravel()
        return (order > 0) & (order < 3), order >= 3

    @cached_property
    def basis(self) -> Floats:
        """The cosine transform of one frame of a tile."""
        return np.kron(*map(cosines, self.shape[1:]))

    @cached_property
    def window(self) -> Floats:
        """The weight of a tile's pixels: it knows those at its rim least well."""
        _, height, width = self.shape
        return np.outer(np.kaiser(height, 3), np.kaiser(width, 3)).astype(np.float32).ravel()

    def layers(
        self, shape: tuple[int, ...], frames: slice = ALL, shifts: Shifts = ((0, 0, 0),)
    ) -> Iterator[Corners]:
        """Staggered grids that each cover these frames. Tiles that overhang are pushed in."""
        lengths = shape[-3:]
        wanted = [range(lengths[0])[frames], *map(range, lengths[1:])]
        for layer in shifts:
            starts = [
                np.unique(
                    np.r_[span.start - shift % side : span.stop : side].clip(0, length - side)
                )
                for span, shift, side, length in zip(
                    wanted, layer, self.shape, lengths, strict=True
                )
            ]
            # The last tile goes first, to lie under its neighbour: every layer has the same one,
            # whose inner edge would show as a seam.
            starts[1:] = (np.roll(each, 1) for each in starts[1:])
            yield np.ix_(*map(np.arange, shape[:-3]), *starts)

    def scatter(self, shape: tuple[int, ...], count: int) -> Corners:
        """Random tiles from volumes shaped (volumes, frames, rows, columns)."""
        room = np.subtract(shape, (1, *self.shape)) + 1
        places = np.random.default_rng(0).choice(room.prod(), min(count, room.prod()), False)
        return np.unravel_index(places, room)

    def cut(self, volume: NDArray[Any], corners: Corners) -> NDArray[Any]:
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


@dataclass(frozen=True)
class WhitenedDct:
    """Between tiles' pixels, (tiles, size), and columns of coefficients with unit noise."""

    tiling: Tiling
    sigmas: Floats
    """The noise's standard deviation in each coefficient of a frame, as a column."""

    def forward(self, tiles: Floats) -> Floats:
        coefficients = (self.tiling.basis / self.sigmas) @ self._frames(tiles).mT
        return self._across_frames(cosines(len(coefficients)), coefficients).reshape(-1, len(tiles))

    def back(self, coefficients: Floats, out: Floats) -> None:
        """The inverse, times the tile's window."""
        frames = self._frames(out)
        by_frame = coefficients.reshape(len(frames), -1, len(out))
        np.matmul(
            self._across_frames(cosines(len(frames)).T, by_frame).mT, self._synthesis, out=frames
        )

    def back_to_frames(self, coefficients: Floats, frames: Indices) -> Floats:
        """The same, of just one frame of each tile."""
        depth = self.tiling.shape[0]
        by_frame = coefficients.reshape(depth, -1, len(frames))
        return np.asarray(
            np.einsum("dcn,dn->cn", by_frame, cosines(depth)[:, frames]).T @ self._synthesis
        )

    @cached_property
    def _synthesis(self) -> Floats:
        return np.asarray(self.tiling.basis * self.sigmas * self.tiling.window)

    def _frames(self, tiles: Floats) -> Floats:
        return tiles.reshape(len(tiles), self.tiling.shape[0], -1).swapaxes(0, 1)

    @staticmethod
    def _across_frames(matrix: Floats, frames: Floats) -> Floats:
        if len(frames) == 1:
            return frames
        return (matrix @ frames.reshape(len(frames), -1)).reshape(frames.shape)
