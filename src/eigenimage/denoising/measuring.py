"""Measure the noise: its level, how that follows brightness, and how neighbours share it.

Noise is what even the flattest tiles hold, and what the middling ones hold little more of. It
counts only if its spectrum is flat at the highest frequencies, or has the shape that a slight blur
gives. The fine detail of a clean image is neither steady nor so shaped.
"""

from dataclasses import dataclass, replace

import numpy as np

from .noise import FAINTEST, Noise
from .tiles import SIDE, Corners, Floats, Indices, Mask, Tiling

TILES = 16_000
STEADY = 1.5
"""At most this much more energy in middling tiles than in flat ones. Pure noise gives 1."""
FALL = 3.5
"""From the fourth ring to the sixth, the power of pictures falls so much: as frequency cubed."""
MOST_LEAK = 0.3
"""The largest share of the outermost ring that may be detail, if the rest is to count as noise."""
WIDEST = 40
"""Power that rises more than this from the fourth ring to the second is structure."""
WHITE = 1.25
"""Noise is still white with this much more power in the fourth ring than in the sixth."""
QUIET_IF_SMOOTH = 0.2
"""Correlated noise leaves a smaller share of the pixels quiet. White noise leaves 0.08."""
QUIET_IF_DRAWN = 0.4
"""Where a larger share is quiet, there are either lone photons or drawn shapes."""
CLEARLY_LESS = 1.1
"""A later version of the images is measured only if it has this much less fine detail."""
FEWEST_IN_BAND, FEWEST_FLAT = 50, 10
"""Independent tiles."""
LEAST_DOUBT = 0.02
"""No band's variance is trusted further, however many tiles it has."""
LEAST_RISE = 0.07
"""A variance that changes by less, over the usual spread of brightness, counts as constant."""
LEAST_SPREAD = 0.12
"""Images have levels of their own if the logarithms of those have a larger standard deviation."""


@dataclass(frozen=True)
class _Band:
    """The tiles of about one brightness."""

    brightness: float
    flat: Floats
    """The energy of each coefficient in the flattest quarter of the tiles."""
    rings: Floats
    """The same, by ring."""
    middling: Floats
    """By ring, in the middle half of the tiles."""
    doubt: float
    """The relative standard error of an outer ring."""

    @property
    def steadiness(self) -> float:
        return float(self.middling[-1] / self.rings[-1])

    @property
    def is_white(self) -> bool:
        """Whether even the middling tiles are white, as under noise that varies with the place."""
        return bool(self.middling[-3] < WHITE * self.middling[-1])

    @property
    def rise(self) -> float:
        """The logarithm of how much the power grows over the outer three rings."""
        return float(np.log(self.rings[-3] / self.rings[-1]))

    @property
    def edges(self) -> float:
        """The same from the second ring, which is large where even flat tiles hold an edge."""
        return max(0, float(np.log(self.rings[2] / self.rings[-1])))

    def level(self, shape: Floats) -> tuple[float, float]:
        """The variance of noise with this power by ring, and the share of detail beside it."""
        inner, middle, outer = (self.rings / shape)[-3:]
        leak = max((inner / outer - 1) / (FALL - 1) - self.doubt / 2, 0)
        return (middle / (1 + leak * (FALL**0.5 - 1)) + outer) / 2 * (1 - leak), leak


def measure_noise(versions: list[Floats], brightness: Floats, live: Mask) -> Noise | None:
    """The noise in volumes shaped (runs, frames, h, w), or None if there is none to be seen.

    `versions` hold the same noise under more or less of the signal. `live` marks where pixels vary.
    """
    tiling = Tiling.within(brightness.shape)
    # A dozen overlapping tiles for each disjoint one tell all there is: about as much as two.
    corners = tiling.scatter(brightness.shape, min(TILES, 12 * brightness.size // tiling.size))
    run, frame, *place = corners
    pixels = tiling.cut(versions[0], corners)
    is_live = tiling.cut(live, (run, 0 * frame, *place)).mean(axis=1) > 0.9
    usable = is_live & (pixels != pixels[:, :1]).any(axis=1)
    if not usable.any():
        return None
    independence = min(1, 2 * brightness.size / tiling.size / len(pixels))
    weakest, is_plateau = _weakest(pixels[usable], independence)
    side = min(brightness.shape[-2:])
    if is_plateau and side <= SIDE:  # Frequencies say little here.
        return Noise(weakest)
    if not tiling.has_rings:
        return None
    corners = tuple(index[usable] for index in corners)
    quiet = _quiet_share(pixels[usable].reshape(-1, *tiling.shape[1:]))
    bands = _bands(versions, brightness, corners, quiet, independence)
    ring = tiling.rings
    steady = [band for band in bands if band.steadiness < STEADY + 3 * band.doubt]
    if len(steady) > len(bands) / 2 and quiet.mean() < QUIET_IF_SMOOTH and side >= 2 * SIDE:
        spectrum = _correlated_spectrum(steady, ring)
        if spectrum is not None:
            noise = _line(steady, spectrum, ring)
            return noise and replace(noise, spectrum=spectrum.reshape(tiling.shape[1:]))
    noise = _line(steady or [band for band in bands if band.is_white], np.ones(tiling.size), ring)
    if noise is None or noise.slope:
        return noise
    return replace(noise, variance=min(noise.variance, weakest))


def _quiet_share(tiles: Floats) -> Floats:
    """The share of each tile that is far smoother than the rest of it."""
    twists = np.square(np.diff(np.diff(tiles, axis=1), axis=2)).reshape(len(tiles), -1)
    return np.asarray(np.mean(twists <= 0.01 * twists.mean(axis=1, keepdims=True), axis=1))


def _weakest(tiles: Floats, independence: float) -> tuple[float, bool]:
    """Bound white noise by the tiles' least eigenvalues, and say if they are level, as its are."""
    count, size = tiles.shape
    scatter = np.sqrt(size / (count * independence))
    if scatter > 0.5 or size < 4:
        return np.inf, False
    least = np.linalg.eigvalsh(np.cov(tiles.T))[: max(2, size // 4)]
    # Sampling spreads equal eigenvalues over (1 ± scatter)²: the lowest quarter average about the
    # 1.3rd power of 1 − scatter, and span less than twice the scatter.
    return float(least.mean() / (1 - scatter) ** 1.3), least[-1] < least[0] * (1.05 + 2 * scatter)


def _bands(
    versions: list[Floats], brightness: Floats, corners: Corners, quiet: Floats, independence: float
) -> list[_Band]:
    """Describe the tiles, by brightness, in the version that plainly has the least fine detail."""
    tiling = Tiling.within(brightness.shape)
    energies = [np.square(tiling.cut(version, corners) @ tiling.basis.T) for version in versions]
    is_fine = (tiling.rings > 3).astype(np.float32)
    detail = [
        np.quantile(each @ is_fine, 0.25) * CLEARLY_LESS**i for i, each in enumerate(energies)
    ]
    energy = energies[np.argmin(detail)]
    levels = tiling.cut(brightness, corners).mean(axis=1)
    groups = _by_brightness(levels, independence)
    bands = [_band(levels[group], energy[group], tiling.rings, independence) for group in groups]
    # Lone photons are white; drawn shapes have edges.
    return [
        band
        for band, group in zip(bands, groups, strict=True)
        if quiet[group].mean() < QUIET_IF_DRAWN or band.edges < 1
    ]


def _by_ring(energy: Floats, ring: Indices) -> Floats:
    return np.bincount(ring, energy) / np.bincount(ring) + FAINTEST / 100


def _by_brightness(levels: Floats, independence: float) -> list[Indices]:
    """Groups that span at most an eighth of the tiles and, tiles allowing, of the range."""
    order = levels.argsort()
    least = int(FEWEST_IN_BAND / independence)
    steps = np.arange(1, 8) / 8
    by_range = np.searchsorted(levels[order], levels.min() + np.ptp(levels) * steps**2)
    edges = [0]
    for edge in np.sort([*by_range, *(steps * len(levels)).astype(int)]):
        if edges[-1] + least <= edge <= len(levels) - least:
            edges.append(edge)
    return np.split(order, edges[1:])


def _band(levels: Floats, energy: Floats, ring: Indices, independence: float) -> _Band:
    # Half the coefficients rank the tiles and the other half are measured, so that choosing the
    # flattest does not choose the luckiest.
    half = np.arange(len(ring)) % 2 == np.arange(len(ring)) // 8 % 2
    quarter = max(len(energy) // 4, min(len(energy), int(FEWEST_FLAT / independence)))
    flat, middling, brightness = np.empty(len(ring)), np.empty(len(ring)), 0.0
    for measured in (half, ~half):
        order = (energy @ (~measured & (ring > 0)).astype(np.float32)).argsort()
        flat[measured] = energy[order[:quarter]].mean(axis=0)[measured]
        middle = order[len(order) // 4 : 3 * len(order) // 4 + 1]
        middling[measured] = energy[middle].mean(axis=0)[measured]
        brightness += float(levels[order[:quarter]].mean()) / 2
    rings = _by_ring(flat, ring)
    doubt = np.sqrt(2 / (quarter * independence * np.sum(ring == ring.max())))
    return _Band(brightness, flat, rings, _by_ring(middling, ring), doubt)


def _correlated_spectrum(bands: list[_Band], ring: Indices) -> Floats | None:
    """The spectrum of slightly blurred noise: it rises from the outside in, ever more slowly."""
    flat = np.median([band.flat / band.rings[-2:].mean() for band in bands], axis=0)
    doubt = 1 / np.sqrt(sum(band.doubt**-2 for band in bands))
    rings = _by_ring(flat, ring)
    steps = np.diff(np.log(rings[::-1]))
    # The power of pictures rises ever faster. The margins allow for sampling.
    quickens = steps[1] > 1.5 * steps[0] or steps[2] > 1.25 * steps[:2].max() + 0.05
    if steps[0] < 0.05 + 3 * doubt or quickens or rings[2] > WIDEST * rings[4]:
        return None
    # Noise is everywhere. If the tiles of some brightness are white, the others hold detail.
    if min(band.rise + 3 * band.doubt for band in bands) < steps[:2].sum() / 2:
        return None
    steps = np.clip(steps, 0, steps[:2].max())
    steps[2:] = np.minimum.accumulate(steps[2:])
    steps[-1] /= 4  # A tile's mean holds mostly signal; a blur's spectrum levels off there.
    noise = rings[-1] * np.exp(np.append(0, steps.cumsum()))[::-1]
    spectrum = flat * (noise / rings)[ring]
    return np.asarray(spectrum / spectrum.mean()).clip(min=1e-3)


def _line(bands: list[_Band], spectrum: Floats, ring: Indices) -> Noise | None:
    """Fit variance against brightness, and keep the slope only if it is plain."""
    shape = _by_ring(spectrum, ring)
    found = [(band.brightness, *band.level(shape), band.doubt, band.edges) for band in bands]
    found = [row for row in found if row[1] > FAINTEST and row[2] < MOST_LEAK]
    if not found:
        return None
    brightness, variances, leaks, doubts, edges = np.array(found).T
    doubts = np.hypot(doubts, LEAST_DOUBT + 2 * leaks)
    # Sharp edges raise a band's variance too, so a slope must hold with less faith in such bands.
    wary = doubts + 0.1 * (edges - np.log(shape[2] / shape[-1])).clip(min=0)
    if len(found) > 2 and np.ptp(brightness):
        pivot = float(brightness.mean())
        lines = [_rising_line(brightness - pivot, variances, d) for d in (doubts, wary)]
        if lines[0] and lines[1]:
            return Noise(*lines[0], pivot)
    return Noise(float(np.exp(np.average(np.log(variances), weights=doubts**-2))))


def _rising_line(x: Floats, y: Floats, doubts: Floats) -> tuple[float, float] | None:
    """The height at 0 and the relative slope, if the rise is both sure and worth allowing for."""
    line, covariance = np.polyfit(x, y, 1, w=1 / (doubts * y), cov="unscaled")
    slope, height = map(float, line)
    misfit = np.sum(((np.polyval(line, x) / y - 1) / doubts) ** 2) / (len(x) - 2)
    spread = np.sqrt(np.cov(x, aweights=doubts**-2, bias=True))
    least = max(3 * np.sqrt(covariance[0, 0] * max(1, misfit)), LEAST_RISE * height / spread)
    return (height, slope / height) if height > 0 and slope > least else None


def allowing_for_images(
    noise: Noise | None, versions: list[Floats], ceiling: float
) -> Noise | None:
    """Give each image its own level, if their finest detail differs and is all noise.

    White noise in the quietest image cannot exceed `ceiling`: levels that do are those of edges.
    """
    images = versions[0]
    if (noise and noise.slope) or min(images.shape[-2:]) < 4 * SIDE:
        return noise
    # Levels that differ widely look unsteady, and so have not been measured. Any low guess does.
    guess = noise or Noise(max(float(np.var(np.diff(images[0]))) / 100, FAINTEST))
    outer, inner = guess.image_levels(images), guess.image_levels(images, ring=4)
    if not guess.is_correlated and guess.variance * outer.min() > ceiling:
        return noise
    low, high = np.quantile(outer, [0.16, 0.84])
    # Small images differ by chance.
    differ = np.log(high / low) / 2 > max(LEAST_SPREAD, 6 / np.sqrt(images[0, 0].size))
    # Detail would add power further in, or go with what the images share. The median is used
    # because the noisiest images may have become eigenimages themselves.
    is_flat = inner.mean() < 1.08 * outer.mean()
    is_unshared = np.median(outer) < 1.2 * np.median(guess.image_levels(versions[-1]))
    if differ and is_flat and is_unshared:
        return replace(guess, variance=guess.variance * float(outer.mean()), by_image=True)
    return noise
