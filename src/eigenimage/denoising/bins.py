"""The evidence for the noise: the power of the calmest tiles, in bins of brightness."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from .noise import FAINTEST, WHITE, Noise
from .tiles import Floats, Indices, Mask, Tiling

TILES = 16_000
"""Of each size. They give a bin's variance to about 1 %, which is below LEAST_ERROR."""
OVERLAPS, OVERLAPS_WORTH = 12, 2
"""So many tiles are cut for each disjoint one, and tell as much as so many disjoint ones."""
BINS = 8
"""Of brightness."""
FEWEST_TILES = 50
"""Independent ones in a bin: its calmest quarter then gives a variance to about 10 %."""
DETAIL_EXPONENT = -3
"""Near Nyquist's frequency, the power of a picture falls as this power of the frequency."""
CLEARLY_LESS = 1.1
"""A later version of the images, whose noise is less surely whole, must be so much calmer."""
DARK_SPREAD = 5
"""Standard errors of a tile's mean: from the darkest bin of pure noise to the brightest."""
LOUDEST = 4
"""Times the calm tiles' power. Noise passes it once in 10,000 tiles, but a bare ramp does."""
MOST_UNEVEN = 1.5
"""Typical tiles of noise with a little detail hold at most so much more power than calm ones."""
GRAINY, PURE = 0.1, 0.05
"""The largest shares of smooth pixels and of detail, in tiles that hold white noise alone."""
SURE = 3
"""Standard errors."""
SMOOTH = 0.01
"""A pixel is smooth if its squared mixed derivative is below this share of its tile's mean."""


@dataclass(frozen=True)
class Bin:
    """Tiles of one size and about one brightness."""

    tiling: Tiling
    brightness: float
    calm: Floats
    """The power of each cosine coefficient, in the calmest quarter of the tiles."""
    typical: Floats
    """The same in their middle half."""
    error: float
    """The relative standard error of the calm tiles' fine power."""
    smooth_share: float
    """Of the pixels. White noise gives 0.08, and lone photons and drawn shapes far more."""
    flat_share: float
    """Of the tiles, those that hold one value."""

    @property
    def is_silent(self) -> bool:
        return self.ceiling(WHITE) < FAINTEST

    @property
    def is_even(self) -> bool:
        """Whether typical tiles are about as calm as the calmest, as under noise."""
        calm, typical = (self._powers(each, WHITE)[1] for each in (self.calm, self.typical))
        return typical < calm * (MOST_UNEVEN + SURE * self.error)

    @property
    def is_grain(self) -> bool:
        """Whether even the typical tiles hold white noise alone."""
        return self.smooth_share < GRAINY and self.detail(WHITE, of_typical=True) < PURE

    @property
    def floor(self) -> float:
        """The least that the fine power can be, were there more tiles."""
        return self._powers(self.calm, WHITE)[1] * (1 - self.error)

    @property
    def coarse_tilt(self) -> float:
        """The power of the second ring over the finest: large where even calm tiles hold edges."""
        coarse, fine = (self.calm[self.tiling.rings == ring].mean() for ring in (2, 6))
        return float(coarse / max(fine, FAINTEST))

    def ceiling(self, kind: Noise) -> float:
        """The most variance that noise of this spectrum can have, as detail only adds to it."""
        return self._powers(self.calm, kind)[1] * (1 + SURE * self.error)

    def tilt(self, kind: Noise, of_typical: bool = False) -> float:
        """The power of middle frequencies over that of fine ones. Noise of this kind gives 1."""
        middle, fine = self._powers(self.typical if of_typical else self.calm, kind)
        return middle / max(fine, FAINTEST)

    def detail(self, kind: Noise, of_typical: bool = False) -> float:
        """The share of the fine power that is detail, going by the tilt."""
        radii = np.hypot(*self.tiling.frequencies[1:])
        inner, outer = (np.mean(radii[zone] ** DETAIL_EXPONENT) for zone in self.tiling.zones)
        rise = self.tilt(kind, of_typical) - 1 - self.error
        return max(0, float(rise / (inner / outer - 1)))

    def variance(self, kind: Noise) -> float:
        return self._powers(self.calm, kind)[1] * (1 - self.detail(kind))

    def _powers(self, powers: Floats, kind: Noise) -> list[float]:
        relative = powers / kind.power(*self.tiling.frequencies[1:]) * kind.variance
        return [float(relative[zone].mean()) for zone in self.tiling.zones]


@dataclass(frozen=True)
class Tiles:
    """Random tiles from where pixels vary, in several versions that hold the same noise."""

    tiling: Tiling
    versions: list[Floats]
    brightness: Floats
    independence: float
    """What one is worth, in tiles that do not overlap."""

    @classmethod
    def cut(cls, side: int, versions: list[Floats], brightness: Floats, live: Mask) -> Tiles:
        """From volumes shaped (runs, frames, h, w)."""
        tiling = Tiling.within(brightness.shape, side=side)
        disjoint = brightness.size / tiling.size
        corners = tiling.scatter(brightness.shape, min(TILES, int(OVERLAPS * disjoint)))
        run, frame, *place = corners
        independence = min(1, OVERLAPS_WORTH * disjoint / len(run))
        is_live = tiling.cut(live, (run, 0 * frame, *place)).all(axis=1)
        corners = tuple(index[is_live] for index in corners)
        tiles = [tiling.cut(version, corners) for version in versions]
        return cls(tiling, tiles, tiling.cut(brightness, corners).mean(axis=1), independence)

    @cached_property
    def is_flat(self) -> Mask:
        return np.asarray((self.versions[0] == self.versions[0][:, :1]).all(axis=1))

    def varying(self) -> Tiles:
        kept = ~self.is_flat
        versions = [version[kept] for version in self.versions]
        return Tiles(self.tiling, versions, self.brightness[kept], self.independence)

    def bins(self) -> list[Bin]:
        """The darkest first, in the version that has the least fine detail."""
        if not (len(self.brightness) and self.tiling.zones[1].any()):
            return []
        powers = [np.square(tiles @ self.tiling.basis.T) for tiles in self.versions]
        fine = self.tiling.zones[1].astype(np.float32)
        detail = [np.quantile(p @ fine, 0.25) * CLEARLY_LESS**i for i, p in enumerate(powers)]
        measure = partial(self._bin, powers[np.argmin(detail)])
        bins = list(map(measure, groups := self._groups()))
        # Read noise spreads the tiles of a black background over several bins of one variance.
        darkest = bins[0].ceiling(WHITE)
        reach = bins[0].brightness + DARK_SPREAD * np.sqrt(darkest / self.tiling.size)
        is_dark = [each.brightness <= reach and each.floor <= darkest for each in bins]
        dark = [*is_dark, False].index(False)
        return [measure(np.concat(groups[:dark])), *bins[dark:]] if dark > 1 else bins

    def _groups(self) -> list[Indices]:
        """Each spans at most an eighth of the tiles and, tiles allowing, of the range's root."""
        order = self.brightness.argsort()
        levels = self.brightness[order]
        fewest = int(FEWEST_TILES / self.independence)
        steps = np.arange(1, BINS) / BINS
        cuts = np.append(levels[0] + np.ptp(levels) * steps**2, np.quantile(levels, steps))
        edges = [0]
        for edge in np.sort(levels.searchsorted(cuts, "right")):
            if edges[-1] + fewest <= edge <= len(levels) - fewest:
                edges.append(edge)
        return np.split(order, edges[1:])

    def _bin(self, power: Floats, group: Indices) -> Bin:
        # Tiles are chosen for a coefficient by all the others, so the calmest are not the luckiest.
        power = power[group]
        total = power[:, 1:].sum(axis=1, dtype=float)
        others = total[:, None] - power * (np.arange(self.tiling.size) > 0)
        low, high = np.quantile(total, [0.25, 0.75], method="higher")
        is_calm = (others <= low) & (total <= LOUDEST * low)[:, None]
        is_typical = (others <= high) & (others >= low)
        calm, typical = (
            np.sum(power * own, 0) / own.sum(0).clip(1) for own in (is_calm, is_typical)
        )
        measured = is_calm[:, self.tiling.zones[1]].sum(axis=1)
        pixels = self.versions[0][group].reshape(-1, *self.tiling.shape[1:])
        twists = np.square(np.diff(np.diff(pixels, axis=1), axis=2))
        return Bin(
            self.tiling,
            float(np.average(self.brightness[group], weights=measured)),
            calm,
            typical,
            error=float(np.sqrt(2 / (measured.sum() * self.independence))),
            smooth_share=float(np.mean(twists <= SMOOTH * twists.mean((1, 2), keepdims=True))),
            flat_share=float(self.is_flat[group].mean()),
        )
