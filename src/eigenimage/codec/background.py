"""Find a dim background that has light of its own, however the objects over it move."""

from typing import NamedTuple

import numpy as np

from .transform import Numbers

STRIDE = 7
"""One pixel in so many is looked at."""
VOID = 8
"""Sharp objects are so many times as bright as any of the background."""
LEVELS = 1 / 128, 1 / 64, 1 / 32, 1 / 16, 1 / 4, 1, 2, 4
"""Of the largest error: where a background may end."""
LEAST_LIT, MOST_SKIRT = 0.003, 0.3
"""The share of all pixels that are lit and under a third of a level; and of those, the share that
may lie from there up to it."""


class Background(NamedTuple):
    mask: Numbers
    level: float
    """Above the floor. Pixels that decode to more belong to the objects."""


def find_background(truth: Numbers, low: float, error: float) -> Background | None:
    """One that errors of this size could drown. Exact black has no light to keep."""
    heights = truth.ravel()[::STRIDE] - low
    dim, bright = heights[heights < error / 2], heights[heights >= error / 2]
    if not len(bright):
        return None
    if dim.any() and bright.min() > VOID * max(dim.max(), error / 16):
        return Background(truth < low + bright.min() / 2, bright.min() / 2)
    for level in error * np.array(LEVELS):
        lit = np.count_nonzero((heights > 0) & (heights < level / 3))
        skirt = np.count_nonzero((heights >= level / 3) & (heights < level))
        if lit > LEAST_LIT * len(heights) and skirt < MOST_SKIRT * lit:
            from scipy.ndimage import binary_erosion

            # Away from the skirts of soft objects, whose light would hide its bias.
            inside = binary_erosion(
                truth < low + level, np.ones((1, 3, 3, 1), bool), border_value=1
            )
            return Background(inside, max(level, error / 4))
    return None
