"""Pixels far outside the rest, such as hot pixels, cosmic rays and a detector's gaps.

They are kept exactly and apart, so that they set neither the range nor the step of the others.
"""

import math

import numpy as np

from ..core.arrays import to_host
from ..core.gaps import MOST_FILL_VALUES, Gaps, looks_complete
from ..core.missing import Gapped, find_gaps
from ..core.stack import Stack
from .transform import Numbers

type Fences = tuple[float, float]
NO_FENCES = -math.inf, math.inf
FAR = 4
"""Times the span of the rest. The brightest pixels of real recordings lie up to 1.5 beyond it."""
RARE, LONE = 0.001, 0.02
"""The largest share of outliers, and of those that stand alone among ordinary neighbours."""
LEAST_COUNTS = 4
"""Whole numbers span at least so much, or the tail of sparse photon counts would be far out."""


class WithOutliers(Gapped):
    """Images whose gaps are their missing pixels, infinities, and values beyond the fences."""

    def __init__(self, stack: Stack, fences: Fences = NO_FENCES) -> None:
        super().__init__(stack)
        self.fences = fences

    def read_parts(self, span: slice) -> tuple[Numbers, Gaps | None, Gaps | None]:
        """The images, their missing pixels, and their outliers."""
        block = to_host(self.read(span))
        masked = self.masked(span)
        outliers = None
        missing = masked
        if not looks_complete(block):
            outliers = np.isinf(block)
            missing = find_gaps(np.where(outliers, 0, block), span, None, masked)
        if self.fences != NO_FENCES:
            with np.errstate(over="ignore"):
                outliers = (block < self.fences[0]) | (block > self.fences[1]) | np.isinf(block)
        if outliers is not None and missing is not None:
            outliers &= ~missing
        return block, missing, outliers if outliers is not None and outliers.any() else None

    def read_with_gaps(self, span: slice) -> tuple[Numbers, Gaps | None]:
        block, *gaps = self.read_parts(span)
        return block, either(*gaps)


def either(first: Gaps | None, second: Gaps | None) -> Gaps | None:
    return second if first is None else first if second is None else first | second


def find_fences(pairs: Numbers, is_whole: bool) -> Fences:
    """From a sample of the valid pixels, each beside a neighbour: (pixels, 2)."""
    pairs = _without_marks(pairs.astype(float))
    low, high = np.quantile(pairs[:, 0], [RARE, 1 - RARE]).tolist()
    if low == high:
        return NO_FENCES
    least = LEAST_COUNTS * is_whole
    low, high = -_top(-pairs, -high, -low, least), _top(pairs, low, high, least)
    reach = FAR * max(high - low, least)
    return low - reach, high + reach


def _without_marks(pairs: Numbers) -> Numbers:
    """Leave out the few values, however common, that a wide void parts from all the others."""
    values = np.unique(pairs)
    ends = range(min(MOST_FILL_VALUES, (len(values) - 1) // 2) + 1)
    for below, above in sorted(np.ndindex(len(ends), len(ends)), key=sum, reverse=True):
        low, high = values[below], values[-1 - above]
        voids = [low - values[below - 1]] * bool(below) + [values[-above] - high] * bool(above)
        if high > low and min(voids, default=0) > FAR * (high - low):
            is_inside = ((pairs >= low) & (pairs <= high)).all(axis=1)
            if is_inside.mean() > 0.5:
                return np.asarray(pairs[is_inside])
    return pairs


def _top(pairs: Numbers, low: float, high: float, least: float) -> float:
    """The top of the ordinary pixels: lower than `high`, if many lone ones lie far above it."""
    values = pairs[:, 0]
    top = float(max(np.quantile(pairs.min(axis=1), 1 - RARE), np.quantile(values, 1 - LONE)))
    span = max(top - max(low, float(np.quantile(values, LONE))), least)
    # A long tail thins out. Hot pixels do not.
    near, far = (np.count_nonzero(values > top + times * span) for times in (1, FAR))
    return min(top, high) if span and 2 * far > near else high
