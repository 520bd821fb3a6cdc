"""Regions in fixed places, made of boxes of one shape."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .corrections import grid_of
from .loops.sums import BLOCK, COUNT, TOTAL
from .regions import SMALLEST, Regions
from .scheme import Scheme
from .transform import Numbers, Shape

BRICK = 16**3
"""Values in a box that spans frames: a quarter of a sizeable region."""
BINS = 24
"""Of brightness, each two octaves wide."""
FEWEST_FRAMES = 8
"""With fewer, a pixel's brightness cannot be told from its noise."""


@dataclass(frozen=True)
class Boxes:
    """A `Family` whose cells the decoder can tell too, so that an amount can be spread over one."""

    cell: Shape
    labellings: list[Numbers]
    is_dim: bool = False
    ends_wide = True

    def by_pixel(self, values: Numbers, shape: Shape) -> Numbers:
        for axis in 2, 1, 0:
            values = values.take(np.arange(shape[axis]) // self.cell[axis], axis)
        return values

    def sums(self, regions: Regions) -> Numbers:
        if self.cell[1] == 1:
            return regions.pixel_sums[:, None]
        sums = regions.block_sums[int(self.is_dim)]
        for axis, side in enumerate(np.floor_divide(self.cell, (1, BLOCK, BLOCK)), start=1):
            if side > 1:
                sums = np.add.reduceat(sums, np.arange(0, sums.shape[axis], side), axis)
        return np.asarray(sums)

    def mean_noise(self, regions: Regions) -> Numbers:
        noise = regions.noise[int(self.is_dim)]
        for axis in (1, 2) if self.cell[1] > 1 else ():
            starts = np.arange(0, noise.shape[axis], self.cell[axis])
            sizes = np.diff(starts, append=noise.shape[axis]).reshape(-1, *[1] * (3 - axis))
            noise = np.add.reduceat(noise, starts, axis) / sizes
        return noise


def box_families(regions: Regions, scheme: Scheme) -> Iterator[Boxes]:
    """Bricks, pixels of one brightness over all frames, and blocks of single frames."""
    frames = (shape := regions.truth.shape)[0]
    depth = min(frames, BLOCK)
    side = BLOCK * round(math.sqrt(BRICK / depth) / BLOCK)
    yield from _each_and_all(shape, (depth, side, side), together=(1, 2, 2))
    if frames >= FEWEST_FRAMES:
        yield _by_brightness(regions, scheme)
    if frames > 1:
        yield from _each_and_all(shape, (1, 4 * BLOCK, 4 * BLOCK), together=(4, 1, 1))


def _each_and_all(shape: Shape, cell: Shape, together: Shape) -> Iterator[Boxes]:
    """Each box, the sizeable regions of so many together, and the band."""
    each = np.arange(math.prod(grid := grid_of(shape, cell))).reshape(grid)
    firsts = (np.arange(size) // n * n for size, n in zip(grid, (*together, 1), strict=True))
    labellings = [each, each[np.ix_(*firsts)], each % shape[3]]
    return (Boxes(cell, labellings, is_dim) for is_dim in (True, False))


def _by_brightness(regions: Regions, scheme: Scheme) -> Boxes:
    frames, rows, columns, channels = regions.truth.shape
    sums = regions.pixel_sums
    heights = (sums[TOTAL] / sums[COUNT].clip(1) - scheme.low) / (scheme.high - scheme.low)
    bins = (-np.frexp(heights.clip(min=1e-300))[1] // 2).clip(0, BINS - 1)
    bins = bins[None] * channels + np.arange(channels)
    y, x = np.ogrid[:rows, :columns]
    # Ringing makes the bias change within a few pixels of an edge.
    sides = max(2, round(math.sqrt(2 * SMALLEST / frames))), 2 * BLOCK
    blocks = (y // side * -(-columns // side) + x // side for side in sides)
    nearby = [bins + BINS * channels * block[..., None] for block in blocks]
    return Boxes((frames, 1, 1), [*nearby, bins])
