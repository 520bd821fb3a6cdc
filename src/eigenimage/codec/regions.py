"""The regions of a band whose sums must survive, and which of them have not."""

from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy import ascontiguousarray as contiguous

from .background import has_dim_background
from .corrections import grid_of
from .loops.sums import BLOCK, COUNT, ERROR, TOTAL, add_up
from .scheme import Scheme
from .transform import Numbers, Shape

SIZEABLE, SMALLEST = 2**14, 2**10
"""Values in a region. A smaller one may be off by as much more as chance would make it."""
TOLERANCE = 0.007
"""Of a sum. It is under 1 %, since users' regions do not line up with ours."""
WIDE_SHARES = 0.6, 0.1
"""Of that and of the noise, for a whole band. Many bands that err one way must not add up."""
NOISE_SHORTFALL = 1.6
"""The nearest of four neighbours shows 0.55 of normal noise, and 0.74 of that of lone photons."""
NOISE_FRAMES, NOISE_STRIDE = 8, 4
"""The noise is judged on about so many frames of a band, at least so far apart."""
PHOTON_QUARTILES = 2
"""A photon is at most so many times the lower quartile of the gaps between unequal neighbours."""


class Family(Protocol):
    """Regions that are made of the same cells."""

    @property
    def labellings(self) -> list[Numbers]:
        """Ways to group them: the region of each cell and channel."""

    @property
    def ends_wide(self) -> bool:
        """Whether the regions of the last of those span the band."""

    @property
    def is_dim(self) -> bool:
        """Whether only the pixels that decode to little count."""

    def by_pixel(self, values: Numbers, shape: Shape) -> Numbers:
        """From a value for each cell, one for each pixel of a band."""

    def sums(self, regions: Regions) -> Numbers:
        """The ERROR, TOTAL and COUNT of each cell."""

    def mean_noise(self, regions: Regions) -> Numbers:
        """The variance of a pixel in each cell, in squared steps."""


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
        self.truth, self.decoded, self._dim, self._scheme = truth, decoded, dim, scheme
        self._unit = unit
        self.measure()

    def measure(self) -> None:
        truth = self.truth
        _, rows, columns, channels = self.truth.shape
        by_block = np.zeros((channels, *grid_of(truth.shape, (1, BLOCK, BLOCK))[:3], 2, 3))
        by_pixel = np.zeros((channels, 3, rows, columns))
        for c in range(channels):
            true, got, dim = (x[..., c] for x in (truth, self.decoded, self._dim))
            add_up(contiguous(true), contiguous(got), contiguous(dim), by_block[c], by_pixel[c])
        self.block_sums = by_block.transpose(4, 5, 1, 2, 3, 0)
        """ERROR, TOTAL and COUNT of each block: of all its pixels, and of the dim ones."""
        self.pixel_sums = np.moveaxis(by_pixel, 0, 3)
        """Those of each pixel, over the frames."""

    def excess(self, family: Family, slack: float) -> Excess | None:
        """None if no region is off by too much."""
        cells = family.sums(self)
        biases = []
        for labels in family.labellings:
            is_wide = labels is family.labellings[-1] and family.ends_wide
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
        size = np.maximum(count, min(SMALLEST, self.truth[..., 0].size))
        light = np.minimum(np.abs(total), total - count * self._scheme.low) * (size / count.clip(1))
        allowed = of_light * TOLERANCE * light * np.sqrt(np.maximum(SIZEABLE / size, 1))
        is_off = np.abs(error) > allowed + self._rounding(size)
        if is_off.any():
            variance = np.bincount(labels, (family.mean_noise(self) * cells[COUNT]).ravel())
            if self._photon is not None:
                steps = (total - count * self._scheme.low).clip(min=0) / self._scheme.step
                variance = np.minimum(variance, self._photon * steps)
            noise = np.sqrt(variance * size / count.clip(1)) * self._scheme.step
            is_off &= np.abs(error) > of_noise * NOISE_SHORTFALL * noise
        return np.asarray(error * is_off)

    def _rounding(self, size: Numbers) -> Numbers | int:
        """What a sum of floats is off by even if each is fixed: by chance, and by float64."""
        if self._scheme.is_whole:
            return 0
        largest = max(abs(self._scheme.low), abs(self._scheme.high))
        return np.asarray(self._unit * np.sqrt(size / 12) + size * 1e-15 * largest)

    @cached_property
    def noise(self) -> list[Numbers]:
        """Each pixel's variance in squared steps; and its dim part."""
        squares = np.square(self._nearest)
        dim = squares * self._dim[self._judged]
        return [each.mean(axis=0, keepdims=True) for each in (squares, dim)]

    @cached_property
    def _photon(self) -> float | None:
        """The most steps to a photon, where the slopes of bright objects would pass for noise."""
        if not has_dim_background(
            self.truth, self._scheme.low, self._scheme.high - self._scheme.low
        ):
            return None
        gaps = self._nearest[self._nearest > 0]
        return PHOTON_QUARTILES * float(np.quantile(gaps, 0.25)) if len(gaps) else 0.0

    @property
    def _judged(self) -> slice:
        return np.s_[:: max(NOISE_STRIDE, len(self.truth) // NOISE_FRAMES)]

    @cached_property
    def _nearest(self) -> Numbers:
        """In some frames, the steps from each pixel to the nearest of its four neighbours."""
        steps = ((self.truth[self._judged] - self._scheme.low) / self._scheme.step).astype(
            np.float32
        )
        least = np.full_like(steps, np.inf)
        for axis in 1, 2:
            gaps = np.abs(np.diff(steps, axis=axis)).swapaxes(0, axis)
            own = least.swapaxes(0, axis)
            np.fmin(own[1:], gaps, out=own[1:])
            np.fmin(own[:-1], gaps, out=own[:-1])
        return np.where(np.isinf(least), 0, least)
