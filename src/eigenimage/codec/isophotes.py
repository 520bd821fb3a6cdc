"""Group a band's pixels by how bright the scene is at each, however its objects move.

Ringing and clipping move light from bright objects to the dim pixels around them. Sums over fixed
places do not show that, but sums between isophotes do.
"""

from dataclasses import dataclass

import numpy as np

from .background import CONTRAST, DIM_SHARE, has_dim_background
from .loops.isophotes import OCTAVES, REACH, classify
from .regions import Regions
from .scheme import Scheme
from .transform import Numbers, Shape

BRIGHT_SHARE = 0.001
"""Of the pixels: those that stand for the objects."""
NO_LIGHT = 1e-6
"""Of the range. A darker background is black, and has no light to keep a share of."""
WIDE = 17
"""The side of a mean that shows an object nearby, where its skirt is too faint to see."""


@dataclass(frozen=True)
class Isophotes:
    """A `Family` of cells of pixels whose neighbours' median and means share their octaves."""

    cells: Numbers
    """The cell of each pixel."""
    total: Numbers
    counts: Numbers
    variance: Numbers
    """These three are of each cell's true pixels, the last in squared steps."""
    labellings: list[Numbers]
    ends_wide = is_dim = False

    def by_pixel(self, values: Numbers, shape: Shape) -> Numbers:
        return values.take(self.cells)

    def sums(self, regions: Regions) -> Numbers:
        errors = np.nan_to_num(regions.decoded - regions.truth, copy=False).ravel()
        error = np.bincount(self.cells.ravel(), errors, len(self.counts))
        return np.array([error, self.total, self.counts])

    def mean_noise(self, regions: Regions) -> Numbers:
        return np.asarray(self.variance / self.counts.clip(1))


def find_isophotes(truth: Numbers, scheme: Scheme) -> Isophotes | None:
    """None unless the band has bright objects on a dim background."""
    span, channels = scheme.high - scheme.low, truth.shape[3]
    if min(truth.shape[1:3]) <= REACH or not has_dim_background(truth, scheme.low, span):
        return None
    planes = np.ascontiguousarray(np.moveaxis(truth, 3, 0))
    heights = np.fmax(((planes - scheme.low) / span).astype(np.float32), 0)
    padded = np.pad(heights, [(0, 0)] * 2 + [(REACH, REACH)] * 2, "reflect")
    cells = np.empty(planes.shape, np.int16)
    sums = np.zeros((channels, OCTAVES**3, 3))
    for each in zip(padded, _wide_means(heights), planes, cells, sums, strict=True):
        classify(*each)
    count, total, variance = sums.reshape(-1, 3).T
    channel, median, mean, wide = np.indices((channels, *[OCTAVES] * 3)).reshape(4, -1)
    background = _mean_of_first(DIM_SHARE, mean, count, total)
    objects = _mean_of_first(BRIGHT_SHARE, -median, count, total)
    if not objects - scheme.low > CONTRAST * (background - scheme.low):
        return None
    if min(abs(background), background - scheme.low) < NO_LIGHT * span:
        return None
    groupings = mean * OCTAVES + wide, median * OCTAVES + mean, median, mean, wide
    return Isophotes(
        np.moveaxis(cells, 0, 3) + OCTAVES**3 * np.arange(channels),
        total,
        count,
        variance * (span / scheme.step) ** 2,
        [channel * OCTAVES**2 + keys for keys in groupings],
    )


def _wide_means(heights: Numbers) -> Numbers:
    """Without the pixel in the middle, whose noise must not choose its cell."""
    from scipy.ndimage import uniform_filter

    return np.asarray(uniform_filter(heights, WIDE, mode="mirror", axes=(2, 3)) - heights / WIDE**2)


def _mean_of_first(share: float, keys: Numbers, count: Numbers, total: Numbers) -> float:
    """The mean pixel in the cells of the lowest keys, which hold at least this share of pixels."""
    order = keys.argsort()
    is_in = keys <= keys[order[count[order].cumsum().searchsorted(share * count.sum())]]
    return float(total @ is_in / max(count @ is_in, 1))
