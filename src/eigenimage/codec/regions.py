"""The regions of a band whose sums must survive, and which of them have not."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy import ascontiguousarray as contiguous

from .corrections import grid_of
from .isophotes import Isophotes
from .loops.sums import BLOCK, COUNT, ERROR, TOTAL, add_up
from .scheme import Scheme
from .transform import Numbers, Shape

SIZEABLE, SMALLEST = 2**14, 2**10
"""Values in a region. A smaller one may be off by as much more as chance would make it."""
BRICK = 16**3
"""Values in a box that spans frames: a quarter of a sizeable region."""
TOLERANCE = 0.007
"""Of a sum. It is under 1 %, since users' regions do not line up with ours."""
WIDE_SHARES = 0.6, 0.1
"""Of that and of the noise, for a whole band. Many bands that err one way must not add up."""
BINS = 24
"""Of brightness, each two octaves wide."""
NOISE_SHORTFALL = 1.6
"""The nearest of four neighbours shows 0.55 of normal noise, and 0.74 of that of lone photons."""
NOISE_FRAMES, NOISE_STRIDE = 8, 4
"""The noise is judged on about so many frames of a band, at least so far apart."""
FEWEST_FRAMES = 8
"""With fewer, a pixel's brightness cannot be told from its noise."""


class Family(NamedTuple):
    """Regions that are made of the same cells, which are boxes of one shape."""

    cell: Shape
    labellings: list[Numbers]
    """Ways to group them: the region of each cell and channel. For boxes, the last is widest."""
    is_dim: bool = False
    """Whether only the pixels that decode to little count."""
    isophotes: Isophotes | None = None
    """If given, these are the cells, in place of boxes."""

    def by_pixel(self, values: Numbers, shape: Shape) -> Numbers:
        """From a value for each cell, one for each pixel of a band."""
        if self.isophotes:
            return values.take(self.isophotes.cells)
        for axis in 2, 1, 0:
            values = values.take(np.arange(shape[axis]) // self.cell[axis], axis)
        return values


class Excess(NamedTuple):
    errors: Numbers
    """Of each cell."""
    is_black: Numbers
    biases: list[tuple[Numbers, Numbers]]
    """Labels, and the error of each of their regions if that is too large, or else 0."""

    @property
    def is_off(self) -> Numbers:
        """Of each cell, whether it is in such a region."""
        return np.asarray(np.any([bias[labels] != 0 for labels, bias in self.biases], axis=0))


class Regions:
    def __init__(
        self, truth: Numbers, decoded: Numbers, dim: Numbers, scheme: Scheme, unit: float
    ) -> None:
        """From float64 pixels, with NaN for what does not count. `decoded` may then change.

        `unit` is how finely single pixels can be fixed.
        """
        self._truth, self._decoded, self._dim, self._scheme = truth, decoded, dim, scheme
        self._unit = unit
        self.measure()

    def measure(self) -> None:
        truth = self._truth
        _, rows, columns, channels = self._truth.shape
        by_block = np.zeros((channels, *grid_of(truth.shape, (1, BLOCK, BLOCK))[:3], 2, 3))
        by_pixel = np.zeros((channels, 3, rows, columns))
        for c in range(channels):
            true, got, dim = (x[..., c] for x in (truth, self._decoded, self._dim))
            add_up(contiguous(true), contiguous(got), contiguous(dim), by_block[c], by_pixel[c])
        self._tables = by_block.transpose(4, 5, 1, 2, 3, 0), np.moveaxis(by_pixel, 0, 3)

    def families(self) -> Iterator[Family]:
        """Bricks, pixels of one brightness over all frames, and blocks of single frames."""
        frames, rows, columns, channels = shape = self._truth.shape
        depth = min(frames, BLOCK)
        side = BLOCK * round(math.sqrt(BRICK / depth) / BLOCK)

        def of_cells(*cell: int) -> Iterator[Family]:
            each = np.arange(math.prod(grid := grid_of(shape, cell))).reshape(grid)
            return (Family(cell, [each, each % channels], is_dim) for is_dim in (True, False))

        yield from of_cells(depth, side, side)
        if frames >= FEWEST_FRAMES:
            sums = self._tables[1]
            span = self._scheme.high - self._scheme.low
            heights = (sums[TOTAL] / sums[COUNT].clip(1) - self._scheme.low) / span
            bins = (-np.frexp(heights.clip(min=1e-300))[1] // 2).clip(0, BINS - 1)
            bins = bins[None] * channels + np.arange(channels)
            y, x = np.ogrid[:rows, :columns]
            # Ringing makes the bias change within a few pixels of an edge.
            sides = max(2, round(math.sqrt(2 * SMALLEST / frames))), 2 * BLOCK
            blocks = (y // side * -(-columns // side) + x // side for side in sides)
            nearby = [bins + BINS * channels * block[..., None] for block in blocks]
            yield Family((frames, 1, 1), [*nearby, bins])
        if frames > 1:
            yield from of_cells(1, 4 * BLOCK, 4 * BLOCK)

    def excess(self, family: Family, slack: float) -> Excess | None:
        """None if no region is off by too much."""
        cells = self._by_cell(family)
        biases = []
        for labels in family.labellings:
            is_wide = labels is family.labellings[-1] and not family.isophotes
            shares = WIDE_SHARES if is_wide else (1, 1)
            bias = self._bias(cells, family, labels.ravel(), *(slack * x for x in shares))
            biases += [(labels, bias)] * bool(bias.any())
        is_black = cells[TOTAL] <= cells[COUNT] * self._scheme.low
        return Excess(cells[ERROR], is_black, biases) if biases else None

    def _bias(
        self, cells: Numbers, family: Family, labels: Numbers, of_light: float, of_noise: float
    ) -> Numbers:
        """The error of each region if it is beyond these shares of its tolerances, and else 0."""
        error, total, count = (np.bincount(labels, x.ravel()) for x in cells)
        # A small region counts as the whole error of a larger one that is as bright.
        size = np.maximum(count, min(SMALLEST, self._truth[..., 0].size))
        light = np.minimum(np.abs(total), total - count * self._scheme.low) * (size / count.clip(1))
        allowed = of_light * TOLERANCE * light * np.sqrt(np.maximum(SIZEABLE / size, 1))
        is_off = np.abs(error) > allowed + self._rounding(size)
        if is_off.any():
            variance = np.bincount(labels, (self._mean_noise(family) * cells[COUNT]).ravel())
            noise = np.sqrt(variance * size / count.clip(1)) * self._scheme.step
            is_off &= np.abs(error) > of_noise * NOISE_SHORTFALL * noise
        return np.asarray(error * is_off)

    def _rounding(self, size: Numbers) -> Numbers | int:
        """What a sum of floats is off by even if each is fixed: by chance, and by float64."""
        if self._scheme.is_whole:
            return 0
        largest = max(abs(self._scheme.low), abs(self._scheme.high))
        return np.asarray(self._unit * np.sqrt(size / 12) + size * 1e-12 * largest)

    @cached_property
    def _noise(self) -> list[Numbers]:
        """Each pixel's variance in squared steps, by its nearest neighbour; and its dim part."""
        some = np.s_[:: max(NOISE_STRIDE, len(self._truth) // NOISE_FRAMES)]
        steps = ((self._truth[some] - self._scheme.low) / self._scheme.step).astype(np.float32)
        least = np.full_like(steps, np.inf)
        for axis in 1, 2:
            gaps = np.abs(np.diff(steps, axis=axis)).swapaxes(0, axis)
            own = least.swapaxes(0, axis)
            np.fmin(own[1:], gaps, out=own[1:])
            np.fmin(own[:-1], gaps, out=own[:-1])
        squares = np.square(np.where(np.isinf(least), 0, least))
        return [each.mean(axis=0, keepdims=True) for each in (squares, squares * self._dim[some])]

    def _mean_noise(self, family: Family) -> Numbers:
        if family.isophotes:
            return np.asarray(family.isophotes.variance / family.isophotes.counts.clip(1))
        noise, cell = self._noise[int(family.is_dim)], family.cell
        for axis in (1, 2) if cell[1] > 1 else ():
            starts = np.arange(0, noise.shape[axis], cell[axis])
            sizes = np.diff(starts, append=noise.shape[axis]).reshape(-1, *[1] * (3 - axis))
            noise = np.add.reduceat(noise, starts, axis) / sizes
        return noise

    def _by_cell(self, family: Family) -> Numbers:
        if own := family.isophotes:
            errors = np.nan_to_num(self._decoded - self._truth, copy=False).ravel()
            return np.array(
                [np.bincount(own.cells.ravel(), errors, len(own.counts)), own.total, own.counts]
            )
        tables = self._tables
        if family.cell[1] == 1:
            return tables[1][:, None]
        sums = tables[0][int(family.is_dim)]
        for axis, side in enumerate(np.floor_divide(family.cell, (1, BLOCK, BLOCK)), start=1):
            sums = (
                np.add.reduceat(sums, np.arange(0, sums.shape[axis], side), axis)
                if side > 1
                else sums
            )
        return np.asarray(sums)
