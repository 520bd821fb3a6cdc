"""Measure the noise: how neighbours share it, its level, and how that follows the brightness.

Noise is what even the calmest tiles hold. Tiles of 8 × 8 show its spectrum, and those of 3 × 3 fit
between sharp edges. Every bin of either size that looks like noise gives one variance, and one
line is fitted through them all. Detail can only add, so a variance is left out if the other size
shows less at that brightness.

Thresholds that are not derived were chosen with `python -m benchmarks.noise`.
"""

from dataclasses import replace

import numpy as np

from .bins import SURE, Bin, Tiles
from .by_image import allowing_for_images
from .noise import WHITE, Noise
from .spectrum import correlated_spectrum
from .tiles import SIDE, Floats, Mask

SMALL_SIDE = 3
"""The least tile that has both middle and fine frequencies."""
MOST_DETAIL = 0.3
"""The largest share of a bin's fine power that may be detail, if the rest is to count as noise."""
SMOOTH_IF_DRAWN = 0.4
"""Where a larger share of the pixels is smooth, there are either lone photons or drawn shapes."""
FLAT_IF_DRAWN = 0.02
"""Noise leaves fewer small tiles perfectly flat, unless they are black or saturated."""
AGREE = 1.4
"""Variances within this factor may be the same one, since real noise is not quite normal."""
LEAST_ERROR = 0.02
"""No bin's variance is trusted further, however many tiles it has."""
LEAST_RISE = 0.07
"""A variance that changes by less, over the usual spread of brightness, counts as constant."""
MOSTLY_LIVE = 0.9
"""With a smaller share of live pixels, an image's own level would be that of its mask."""


def measure_noise(
    versions: list[Floats], brightness: Floats, live: Mask, step: float, is_clipped: bool
) -> Noise | None:
    """The noise in volumes shaped (runs, frames, h, w), or None if there is none to be seen.

    `versions` hold the same noise under more or less of the signal, and `live` marks where pixels
    vary. `step` is the spacing of the values, if they lie evenly apart.
    """
    tiles = Tiles.cut(SIDE, versions, brightness, live).varying()
    if not len(tiles.brightness):
        return None
    weakest, is_plateau = _least_eigenvalues(tiles)
    if min(brightness.shape[-2:]) <= SIDE:  # Frequencies say little here.
        return Noise(weakest) if is_plateau else None
    # In a clipped stack, the calmest small tiles are those that lost their noise.
    small = [] if is_clipped else Tiles.cut(SMALL_SIDE, versions, brightness, live).bins()
    if counts := counted(small, step):
        return counts
    large = tiles.bins()
    fullest = min(large, key=lambda each: each.error)
    if fullest.is_grain and not fullest.is_even:  # The noise varies with the place or the image.
        large, small = ([replace(b, calm=b.typical) for b in bins] for bins in (large, small))
    kind = WHITE
    if min(brightness.shape[-2:]) >= 2 * SIDE:
        kind = correlated_spectrum(large, small) or kind
    noise = _line(_noisy(large, small, kind), kind)
    if noise and not (noise.slope or noise.is_correlated):
        noise = replace(noise, variance=min(noise.variance, weakest))
    if live.mean() < MOSTLY_LIVE:
        return noise
    pure = (each for each in small if not each.is_silent and each.detail(WHITE) < MOST_DETAIL)
    ceiling = min((AGREE * each.ceiling(WHITE) for each in pure), default=np.inf)
    return allowing_for_images(noise, versions, brightness, ceiling)


def counted(small: list[Bin], step: float) -> Noise | None:
    """The exact law of photons over black, if values `step` apart vary as counts do."""
    if not (step and small and small[0].is_silent):
        return None
    black = small[0].brightness
    lit = [b for b in small[1:] if b.detail(WHITE) < MOST_DETAIL]
    gains = [each.variance(WHITE) / (each.brightness - black) for each in lit]
    if _is_drawn(small) or not any(1 / AGREE < gain / step < AGREE for gain in gains):
        return None
    pivot = float(np.mean([each.brightness for each in lit]))
    return Noise(step * (pivot - black), 1 / (pivot - black), pivot)


def _is_drawn(small: list[Bin]) -> bool:
    """Whether shapes are perfectly flat, other than the darkest and the brightest."""
    return any(each.flat_share > FLAT_IF_DRAWN for each in small[1:-1])


def _noisy(large: list[Bin], small: list[Bin], kind: Noise) -> list[Bin]:
    """The bins that hold mostly noise of this kind."""

    def is_pure(each: Bin, others: list[Bin]) -> bool:
        is_clear = not each.is_silent and each.detail(kind) < MOST_DETAIL
        return is_clear and each.variance(kind) < AGREE * _ceiling(each.brightness, others, kind)

    def has_edges(each: Bin) -> bool:  # Lone photons leave smooth pixels too, but are white.
        return each.smooth_share > SMOOTH_IF_DRAWN and each.coarse_tilt > np.e

    pure = [each for each in large if each.is_even and is_pure(each, small) and not has_edges(each)]
    grainy = (each for each in small if each.smooth_share < SMOOTH_IF_DRAWN)
    pure_small = [each for each in grainy if is_pure(each, large) and is_pure(each, small)]
    if _is_drawn(small) and not pure_small:
        return []
    # A few calm patches among the detail of a clean picture are no proof of noise.
    return pure + pure_small if pure or len(pure_small) > len(small) / 3 else []


def _ceiling(brightness: float, bins: list[Bin], kind: Noise) -> float:
    """The most variance that these bins leave room for at this brightness."""
    rows = [(each.brightness, each.ceiling(kind)) for each in bins if not each.is_silent]
    levels, ceilings = np.reshape(rows, (-1, 2)).T
    if not rows:
        return np.inf
    # Noise does not fall with the light. It takes two bins to say so, as one may be saturated.
    brighter = np.sort([*ceilings[levels > brightness], np.inf, np.inf])[1]
    return float(min(np.interp(brightness, levels, ceilings, right=np.inf), brighter))


def _line(bins: list[Bin], kind: Noise) -> Noise | None:
    """Fit variance against brightness, and keep the slope only if it is plain."""
    if not bins:
        return None
    rows = [(b.brightness, b.variance(kind), b.detail(kind), b.error) for b in bins]
    brightness, variances, details, errors = np.array(rows).T
    errors = np.hypot(errors, LEAST_ERROR + 2 * details)
    if len(bins) > 2 and np.ptp(brightness):
        pivot = float(brightness.mean())
        if line := _rising_line(brightness - pivot, variances, errors):
            return replace(kind, variance=line[0], slope=line[1], pivot=pivot)
    return replace(kind, variance=float(np.exp(np.average(np.log(variances), weights=errors**-2))))


def _rising_line(x: Floats, y: Floats, errors: Floats) -> tuple[float, float] | None:
    """The height at 0 and the relative slope, if the rise is both sure and worth allowing for."""
    line, covariance = np.polyfit(x, y, 1, w=1 / (errors * y), cov="unscaled")
    slope, height = map(float, line)
    misfit = np.sum(((np.polyval(line, x) / y - 1) / errors) ** 2) / (len(x) - 2)
    spread = np.sqrt(np.cov(x, aweights=errors**-2, bias=True))
    least = max(SURE * np.sqrt(covariance[0, 0] * max(1, misfit)), LEAST_RISE * height / spread)
    return (height, slope / height) if height > 0 and slope > least else None


def _least_eigenvalues(tiles: Tiles) -> tuple[float, bool]:
    """Bound white noise by the tiles' least eigenvalues, and say if they are level, as its are."""
    count, size = tiles.versions[0].shape
    scatter = np.sqrt(size / (count * tiles.independence))
    if scatter > 0.5 or size < 4:
        return np.inf, False
    least = np.linalg.eigvalsh(np.cov(tiles.versions[0].T))[: max(2, size // 4)]
    # By Marchenko and Pastur, sampling spreads equal eigenvalues over (1 ± scatter)². The lowest
    # quarter average about the 1.3rd power of 1 − scatter, and span less than twice the scatter.
    return float(least.mean() / (1 - scatter) ** 1.3), least[-1] < least[0] * (1.05 + 2 * scatter)
