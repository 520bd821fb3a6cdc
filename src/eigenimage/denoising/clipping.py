"""Noise that was cut off at black or white, as saving to 8 bits does.

Left so, it would turn a black background grey. A clipped pixel is therefore moved past the limit,
to where it lay on average, and the denoised image is clipped again.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .counts import are_counts
from .tiles import Floats

SPECKLED = 5e-4
"""Below this share of lone pixels at a limit, and of lone pixels off it, noise was not clipped."""
FEWEST = 16
"""Such pixels, however small the stack."""
CLIPPED_SHARES = 0.1, 0.5
"""The bounds of the share that is cut off: half, where the scene lies at the limit itself."""
FINEST_STEP = 1 / 3
"""In sigmas. Values spaced more coarsely are counts, whose zeros are true."""


@dataclass(frozen=True)
class Clipping:
    """Each channel's limits, infinite where there is none, and how far pixels lay beyond them."""

    low: Floats
    below: Floats
    high: Floats
    above: Floats

    def undo(self, pixels: NDArray[Any]) -> Floats:
        beyond = (pixels == self.high) * self.above - (pixels == self.low) * self.below
        return np.asarray(pixels + beyond)


def find_clipping(runs: NDArray[Any]) -> Clipping | None:
    ends = []
    for channel in np.moveaxis(runs, -1, 0):
        low, high = channel.min(), channel.max()
        below, above = _overshoot(channel, low), _overshoot(channel, high)
        if below and are_counts(channel):
            below = 0
        ends.append([low if below else -np.inf, below, high if above else np.inf, above])
    clipping = Clipping(*np.array(ends, np.result_type(runs, np.float32)).T)
    return clipping if clipping.below.any() or clipping.above.any() else None


def _overshoot(images: NDArray[Any], limit: float) -> float:
    """How far beyond the limit the clipped pixels lay, or 0 if noise was not clipped there."""
    at = images == limit
    enough = max(FEWEST, SPECKLED * at.size)
    if np.count_nonzero(at) < enough:
        return 0
    sides = at[..., :-2, 1:-1], at[..., 2:, 1:-1], at[..., 1:-1, :-2], at[..., 1:-1, 2:]
    neighbours = np.sum(sides, axis=0, dtype=np.uint8)
    at = at[..., 1:-1, 1:-1]
    crowded = neighbours == 3  # All four would be the inside of a solid patch.
    distances = np.abs(images[..., 1:-1, 1:-1][crowded & ~at] - np.float64(limit))
    if len(distances) < enough or np.count_nonzero(at & (neighbours == 0)) < enough:
        return 0
    # Among clipped neighbours the scene lies near the limit, and what is left of the noise there
    # shows what was cut off. Solid patches, which may be true black, say nothing.
    clipped = float(np.clip(at[crowded].mean(), *CLIPPED_SHARES))
    normal = NormalDist()
    margin = -normal.inv_cdf(clipped)
    sigma = float(np.median(distances)) / (margin + normal.inv_cdf((1 + clipped) / 2))
    if distances.min() > FINEST_STEP * sigma:
        return 0
    return sigma * (normal.pdf(margin) / clipped - margin)
