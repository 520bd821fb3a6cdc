"""Coefficients to whole numbers of steps, with an eye on what each costs to store."""

import numpy as np

from .transform import Array

LARGE = 0.6
"""A coefficient of this many steps will likely be kept."""
THRESHOLD = 0.68
THRESHOLD_PER_BIT = 0.03
"""Added for each halving of the share of large coefficients in a plane."""
RELIEF = (0.09, 0.15)
"""Taken off beside one large coefficient, and beside two."""


def quantise(steps: Array) -> Array:
    """Round planes in place, but to zero where a ±1 would cost more bits than it is worth.

    A ±1 is dear in a plane that has few, and cheap next to others in its tile.
    """
    sizes = np.abs(steps)
    large = (sizes > LARGE).view(np.uint8)
    company = np.zeros_like(large)
    for axis in range(4):
        own, others = company.swapaxes(0, axis), large.swapaxes(0, axis)
        own[1:] += others[:-1]
        own[:-1] += others[1:]
    counts = large.sum(axis=(4, 5, 6), dtype=np.uint32, keepdims=True)
    rarity = np.log2(large[0, 0, 0, 0].size / (counts + 0.5), dtype=np.float32)
    threshold = THRESHOLD + THRESHOLD_PER_BIT * rarity
    keep = sizes > threshold
    for neighbours, relief in enumerate(RELIEF):
        keep |= (sizes > threshold - relief) & (company > neighbours)
    keep[0, 0, 0, 0] = True  # The first plane is stored as differences, so zeros save nothing.
    np.rint(steps, out=steps)
    steps *= keep
    return steps
