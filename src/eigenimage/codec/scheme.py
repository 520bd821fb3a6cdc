"""What the bands of one file share, and the way from its pixels to the values that are coded."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .transform import Numbers, Transform

type Curve = tuple[tuple[float, ...], ...]

STEEPEST = 30
"""A curve's last slope over its first. Darker, quieter pixels are fixed one by one."""
THREADS = 3
"""Bands that are worked on at once. Each takes up to 80 MB."""


@dataclass(frozen=True)
class Scheme:
    dtype: np.dtype[Any]
    low: float
    high: float
    offset: float
    transform: Transform
    step: float
    """The quantiser's step for the images, or 0 if nothing is lost."""
    mean_step: float = 0
    """The step for the mean image, or 0 if there is none."""
    whole: bool = False
    """Whether floats are rounded to whole numbers, as integers always are."""
    curve: Curve = ()
    """For each channel (a, b, c): a value v stands for the pixel c + v (a + b max(v, 0)), whose
    noise has the standard deviation a + 2 b v. Without it, values are pixels."""
    undershoot: float = 0
    """The steps by which the encoder aims below black, so that clipping takes out the ringing."""

    @property
    def is_whole(self) -> bool:
        return self.whole or self.dtype.kind != "f"

    @property
    def least_slope(self) -> float:
        """The pixels to a value, where they are darkest."""
        return min((a for a, _, _ in self.curve), default=1)

    @property
    def flat_background(self) -> Numbers:
        return np.full((1, 1, 1, 1), self.offset + 0.0)  # Adding 0 turns −0 into 0.

    def to_values(self, pixels: Numbers) -> Numbers:
        """The generalised Anscombe transform, after which the noise is 1 at every brightness."""
        if not self.curve:
            return pixels
        a, b, c = np.transpose(self.curve)
        heights = pixels - c
        return np.asarray(2 * heights / (a + np.sqrt(a * a + 4 * b * heights.clip(min=0))))

    def to_pixels(self, values: Numbers) -> Numbers:
        """Undo that in place, and clip and round. They stay float64."""
        if self.curve:
            a, b, c = np.transpose(self.curve)
            values *= b * values.clip(min=0) + a
            values += c
        return self.finished(values)

    def finished(self, pixels: Numbers) -> Numbers:
        pixels.clip(self.low, self.high, out=pixels)
        return np.rint(pixels, out=pixels) if self.is_whole else pixels


@dataclass(frozen=True)
class Constraints:
    """What the encoder holds each band to, beside its sums."""

    max_error: float = math.inf
    allowed: tuple[tuple[float, float], ...] = ()
    """For each channel, the error's largest variance at `low`, and its growth with the pixel."""
    kept_error: float = 1
    """The share of the squared error that may stay."""
    forms: tuple[int, ...] = ()
    """The ways to code without loss that are worth trying."""


SUMS_ONLY = Constraints()
