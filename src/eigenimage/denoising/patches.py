"""A second opinion on the noise, from patches small enough to fit inside strokes and sharp shapes.

Where every 8 × 8 tile that is lit holds an edge, tiles take edges for noise, or see no noise at
all. Patches of 3 × 3 are less exact and know no spectrum, so they overrule tiles only when sure.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .noise import FAINTEST, Noise
from .tiles import Floats, Indices, Mask, Tiling

PATCH = Tiling((1, 3, 3))
ORDER = np.add(*np.indices((3, 3))).ravel()
COARSE, FINE = (ORDER > 0) & (ORDER < 3), ORDER >= 3
PATCHES = 24_000
BANDS = 8
FEWEST = 80
"""Patches in a band."""
CALMEST_QUARTER = 0.345
"""The mean coarse power in the calmest quarter of patches of unit white noise (χ², 5 degrees)."""
MEDIAN = 0.789
"""The fine power in the median patch of it (χ², 3 degrees)."""
PURE = 2.5
"""Patches no rougher than this hold only noise. Clean pictures mostly give 4 to 30."""
PURE_COUNTS = 3.5
"""The same, where the spacing of the values bears the measurement out."""
AGREE = 1.4
"""Variances within this factor may be the same one."""
PLAIN_RISE = 10
"""A variance that grows so many times from dark to bright follows the light."""
CONTRADICT = 2
"""Variances beyond this factor differ, even if the noise is far from normal."""


@dataclass(frozen=True)
class Patches:
    """The calmest quarter of the patches in each band of brightness, the darkest first."""

    brightness: Floats
    variance: Floats
    """Of their finest coefficients. Detail adds to it, so the noise's is at most this."""
    doubt: Floats
    """Its relative standard error."""
    typical: Floats
    """The variance in the band's median patch: more, where the noise varies with the place."""
    roughness: Floats
    """Their coarse power over the fine, which is 1 for white noise, and infinite if silent."""

    @classmethod
    def none(cls) -> "Patches":
        """No bands, and so no opinion."""
        return cls(*np.empty((5, 0)))

    @classmethod
    def of(cls, values: Floats, brightness: Floats, live: Mask | None = None) -> "Patches":
        """From volumes shaped (runs, frames, h, w). Images under 3 pixels a side give no bands."""
        rng = np.random.default_rng(0)
        room = np.subtract(values.shape, (1, *PATCH.shape)) + 1
        if room.min() < 1:
            return cls.none()
        corners = tuple(rng.integers(size, size=min(PATCHES, values.size // 2)) for size in room)
        if live is not None and not live.all():
            run, _, *place = corners
            is_live = PATCH.cut(live, (run, 0 * run, *place)).all(axis=1)
            corners = tuple(index[is_live] for index in corners)
        pixels = PATCH.cut(values, corners)
        levels = pixels if brightness is values else PATCH.cut(brightness, corners)
        levels = levels @ np.full(PATCH.size, 1 / PATCH.size, np.float32)
        # The coarse coefficients choose the patches and the fine ones are measured, without bias.
        parts = np.array([COARSE / COARSE.sum(), FINE / FINE.sum()], np.float32)
        coarse, fine = parts @ np.square(PATCH.basis @ pixels.T)
        rows = []
        for band in _bands(levels):
            calm = band[coarse[band].argpartition(len(band) // 4)[: len(band) // 4]]
            means = (each[calm].mean() for each in (levels, fine, coarse))
            rows.append((*means, np.median(fine[band]) / MEDIAN, len(calm)))
        level, variance, rough, typical, count = _one_dark_band(rows).T
        rough /= CALMEST_QUARTER * variance.clip(min=FAINTEST)
        rough[variance < FAINTEST] = np.inf
        return cls(level, variance, np.sqrt(2 / (FINE.sum() * count)), typical, rough)

    @property
    def is_drawn(self) -> bool:
        """Whether there are perfectly flat shapes, and nothing like noise beside them."""
        return bool(np.sum(self.variance < FAINTEST) > 1 and self.roughness.min() > PURE_COUNTS)

    @property
    def ceiling(self) -> float:
        """The most variance that white noise can have where it is weakest."""
        most = self.variance * (1.1 + 3 * self.doubt)
        return float(most[self.roughness < PURE].min(initial=np.inf))

    def counted(self, step: float) -> Noise | None:
        """The exact law of photons over black, if values `step` apart vary as counts do."""
        if not step or len(self.variance) < 2 or self.variance[0] > FAINTEST:
            return None
        gain, pivot = self._rise(PURE_COUNTS)
        return self._line(step, pivot) if 1 / AGREE < gain / step < AGREE else None

    def review(self, noise: Noise | None) -> Noise | None:
        """Keep what the tiles found, unless edges feigned it, or hid the noise or its rise."""
        if len(self.variance) < 2 or self.roughness[0] > PURE:
            return noise
        ratios = self.variance / self.variance[0]
        is_level = (ratios > 1 / AGREE) & (ratios < AGREE)
        white = Noise(float(np.average(self.variance, weights=is_level / self.doubt**2)))
        if noise is None:
            return white if np.sum(is_level & (self.roughness < PURE)) >= BANDS / 2 else None
        gain, pivot = self._rise(PURE)
        rise = gain * (pivot - self.brightness[0])
        if rise > (CONTRADICT - 1) * self.variance[0]:
            # Noise that varies with the place feigns a small rise, and is uneven in the dark too.
            is_sure = self.typical[0] < max(AGREE * self.variance[0], rise / PLAIN_RISE)
            is_missed = is_sure and not (noise.slope or noise.is_correlated)
            return self._line(gain, pivot) if is_missed else noise
        return white if self._contradicts(noise, is_level) else noise

    def _contradicts(self, noise: Noise, is_level: Mask) -> bool:
        """Whether this noise is smoother, stronger or steeper than the patches leave room for."""
        coarse, fine = (noise.power(*PATCH.frequencies[1:, part]).mean() for part in (COARSE, FINE))
        if coarse / fine > CONTRADICT * self.roughness[0]:
            return True
        if not noise.slope:
            return bool(fine > CONTRADICT * self.typical[0])
        claimed = fine * noise.at(self.brightness)
        return bool(np.any(is_level & (claimed > AGREE * self.variance * (1 + 2 * self.doubt))))

    def _rise(self, roughest: float) -> tuple[float, float]:
        """The least growth of variance from the darkest band, and the brightness that shows it."""
        level, variance, doubt = self.brightness[1:], self.variance[1:], self.doubt[1:]
        span = level - self.brightness[0]
        gains = (variance - self.variance[0]) / span
        least = np.min(gains + doubt * variance / span)
        weights = (self.roughness[1:] < roughest) * (gains < AGREE * least) / doubt**2
        if not weights.any():
            return 0, 0
        return float(np.average(gains, weights=weights)), float(np.average(level, weights=weights))

    def _line(self, gain: float, pivot: float) -> Noise:
        variance = float(self.variance[0] + gain * (pivot - self.brightness[0]))
        return Noise(variance, gain / variance, pivot)


def _bands(levels: Floats) -> list[Indices]:
    """The patches in equal parts of the range, less the parts that have too few."""
    if len(levels) < FEWEST:
        return []
    low, high = np.quantile(levels, [0.001, 0.999])
    edges = np.linspace(low, high, BANDS + 1)
    part = np.sum(levels > edges[1:-1, None], axis=0, dtype=np.uint8)
    bands = (np.flatnonzero(part == index) for index in range(BANDS))
    return [band for band in bands if len(band) >= FEWEST]


def _one_dark_band(rows: list[tuple[Any, ...]]) -> Floats:
    """Bands within two sigmas of the darkest differ only by their noise: keep the fullest."""
    bands = np.reshape(rows, (-1, 5))
    if not rows:
        return bands
    level, variance, *_, count = bands.T
    dark = np.sum(level <= level[0] + 2 * np.sqrt(variance[0]))
    return np.vstack([bands[count[:dark].argmax()], bands[dark:]])


def lattice_step(pixels: NDArray[Any]) -> float:
    """The spacing of values that lie evenly apart, as counts times a gain do, or else 0."""
    some = pixels.flat[:: pixels.size // PATCHES | 1]
    gaps = np.diff(np.unique(some).astype(float))
    if not len(gaps):
        return 0
    # Rounding to integers makes the gaps uneven, and a value that is absent doubles one.
    usual = np.quantile(gaps, 0.25, method="lower")
    return float(gaps[gaps < 1.6 * usual].mean()) if gaps.min() > 0.45 * usual else 0


def are_counts(runs: NDArray[Any]) -> bool:
    """Whether these are photons counted over black, whose zeros are true."""
    values = runs.astype(float) - runs.min()
    values = (values / values.max()).astype(np.float32)
    return Patches.of(values, values).counted(lattice_step(values)) is not None
