"""A first pass over a stack: its range and its mean, and which pixels to keep apart."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..core.gaps import Gaps, inpainted
from ..core.missing import Filler
from ..core.pixels import to_dtype
from ..core.sources import Derived
from ..core.stack import Stack
from ..core.survey import Summary, summarise
from .header import LARGEST_MEAN, exact_range
from .outliers import WithOutliers, find_fences
from .transform import Numbers

PAIRS = 2**15
"""Sampled to find the fences: 30 of them lie beyond the quantiles that are needed."""


@dataclass(frozen=True)
class Survey:
    stack: Stack
    """With stand-ins for missing pixels and outliers."""
    apart: WithOutliers | None
    """The images as they are, if they have any of those."""
    stand_ins: Filler
    valid_share: float
    dtype: np.dtype[Any]
    low: Any
    high: Any
    brightest: slice
    """A block of images that holds `high`."""
    mean: Numbers | None
    """(1, rows, columns, channels), if a mean image could be of use."""
    whole: bool
    """Whether all pixels are whole numbers, as counts that were saved as floats are."""

    @property
    def span(self) -> float:
        return float(self.high - self.low)

    @property
    def is_ordinary(self) -> bool:
        """Whether float64 can work on these pixels. If not, nothing of them is lost."""
        return _is_ordinary(self.dtype, self.low, self.high)

    @property
    def can_lose(self) -> bool:
        return self.is_ordinary and self.span > 0


def survey_of(stack: Stack, is_lossy: bool) -> Survey:
    image, size = stack.shape[1:], math.prod(stack.shape)
    by_pixel = len(stack) > 1 and math.prod(image) <= LARGEST_MEAN
    summary = summarise(stack, by_pixel, apart := WithOutliers(stack), is_lossy * PAIRS / size)
    if summary.pairs and _is_ordinary(stack.dtype, summary.low, summary.high):
        fences = find_fences(np.concat(summary.pairs), summary.is_whole)
        if summary.low < fences[0] or summary.high > fences[1]:
            summary = summarise(stack, by_pixel, apart := WithOutliers(stack, fences))
    low, high = (summary.low, summary.high) if summary.missing < size else (0, 0)
    mean = _mean(summary, low, high) if summary.missing < size else None
    stand_ins = partial(_stand_ins, mean, low, high, summary.is_whole)
    source = _StoodIn(apart, stand_ins) if summary.missing else stack.source
    return Survey(
        stack=Stack(source, replace(stack.metadata, missing=None), stack.executor),
        apart=apart if summary.missing else None,
        stand_ins=stand_ins,
        valid_share=1 - summary.missing / size,
        dtype=stack.dtype,
        low=low,
        high=high,
        brightest=summary.brightest,
        mean=None if mean is None else mean.reshape(1, *image[:2], -1),
        whole=summary.is_whole,
    )


def _is_ordinary(dtype: np.dtype[Any], low: Any, high: Any) -> bool:
    lowest, highest = exact_range(dtype)
    return bool(lowest <= low and high <= highest and not 0 < high - low < 1e-200)


def _mean(summary: Summary, low: Any, high: Any) -> Numbers | None:
    # Sums of large numbers with a tiny range round to beyond that range.
    return None if summary.total is None else np.clip(summary.mean, float(low), float(high))


class _StoodIn(Derived):
    def __init__(self, apart: WithOutliers, stand_ins: Filler) -> None:
        super().__init__(apart.shape, apart.dtype, apart)
        self._stand_ins = stand_ins

    def read(self, span: slice) -> Numbers:
        apart: Any = self.inputs[0]
        block, gaps = apart.read_with_gaps(span)
        return np.asarray(block if gaps is None else self._stand_ins(block, gaps))


def _stand_ins(
    mean: Numbers | None, low: Any, high: Any, whole: bool, block: Numbers, gaps: Gaps
) -> Numbers:
    """Values for missing pixels that cost few bits, and stay within the range of the others."""
    guess = inpainted(block, gaps) if mean is None else mean
    guess = to_dtype(np.rint(guess) + 0.0 if whole else guess, block.dtype)
    return np.where(gaps, guess.clip(low, high).astype(block.dtype), block)
