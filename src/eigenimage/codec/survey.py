"""A first pass over a stack: its range and its mean."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..core.gaps import Gaps, inpainted
from ..core.missing import Filler, Gapped, filled
from ..core.pixels import to_dtype
from ..core.stack import Stack
from ..core.survey import summarise
from .header import LARGEST_MEAN, exact_range
from .transform import Array


@dataclass(frozen=True)
class Survey:
    stack: Stack
    """With stand-ins for any missing pixels."""
    gapped: Gapped | None
    """The images as they are, if any pixels are missing."""
    stand_ins: Filler
    valid_share: float
    dtype: np.dtype[Any]
    low: Any
    high: Any
    mean: Array | None
    """(1, rows, columns, channels), if a mean image could be of use."""
    whole: bool
    """Whether all pixels are whole numbers, as counts that were saved as floats are."""

    @property
    def span(self) -> float:
        return float(self.high - self.low)

    @property
    def is_ordinary(self) -> bool:
        """Whether float64 can work on these pixels. If not, they are stored verbatim."""
        lowest, highest = exact_range(self.dtype)
        return lowest <= self.low and self.high <= highest and not 0 < self.span < 1e-200

    @property
    def can_lose(self) -> bool:
        return self.is_ordinary and self.span > 0


def survey(stack: Stack) -> Survey:
    image = stack.shape[1:]
    found = summarise(stack, by_pixel=len(stack) > 1 and math.prod(image) <= LARGEST_MEAN)
    valid_share = 1 - found.missing / math.prod(stack.shape)
    low, high = (found.low, found.high) if valid_share else (0, 0)
    mean = None
    if found.total is not None and valid_share:
        # Sums of large numbers with a tiny range round to beyond that range.
        mean = np.clip(found.mean, float(low), float(high))
    stand_ins = partial(_stand_ins, mean, low, high, found.is_whole)
    return Survey(
        stack=filled(stack, stand_ins, dtype=stack.dtype)
        if found.missing
        else stack.annotated(missing=None),
        gapped=Gapped(stack) if found.missing else None,
        stand_ins=stand_ins,
        valid_share=valid_share,
        dtype=stack.dtype,
        low=low,
        high=high,
        mean=None if mean is None else mean.reshape(1, *image[:2], -1),
        whole=found.is_whole,
    )


def _stand_ins(
    mean: Array | None, low: Any, high: Any, whole: bool, block: Array, gaps: Gaps
) -> Array:
    """Values for missing pixels that cost few bits, and stay within the range of the others."""
    guess = inpainted(block, gaps) if mean is None else mean
    guess = to_dtype(np.rint(guess) + 0.0 if whole else guess, block.dtype)
    return np.where(gaps, guess.clip(low, high).astype(block.dtype), block)
