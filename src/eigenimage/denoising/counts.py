"""Know photon counts by the even spacing of their values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .bins import TILES, Tiles
from .measuring import SMALL_SIDE, counted

NARROWEST, WIDEST = 0.45, 1.6
"""Times the usual gap. Rounding a gain can halve a gap, and an absent value doubles one."""


def lattice_step(pixels: NDArray[Any]) -> float:
    """The spacing of values that lie evenly apart, as counts times a gain do, or else 0."""
    some = pixels.flat[:: pixels.size // TILES | 1]
    gaps = np.diff(np.unique(some).astype(float))
    if not len(gaps):
        return 0
    usual = np.quantile(gaps, 0.25, method="lower")
    return float(gaps[gaps < WIDEST * usual].mean()) if gaps.min() > NARROWEST * usual else 0


def are_counts(runs: NDArray[Any]) -> bool:
    """Whether these are photons counted over black, whose zeros are true."""
    values = runs.astype(float) - runs.min()
    values = (values / values.max()).astype(np.float32)
    tiles = Tiles.cut(SMALL_SIDE, [values], values, np.ones_like(values[:, :1], bool))
    return counted(tiles.bins(), lattice_step(values)) is not None
