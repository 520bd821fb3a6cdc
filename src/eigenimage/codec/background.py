"""Tell bright objects on a dim background, which need more care, from other images."""

import numpy as np

from .transform import Numbers

CONTRAST = 64
"""Objects over their background. Faces and calcium movies have less, and so pay nothing."""
DIM_SHARE = 0.1
"""Of the pixels: those that stand for the background."""
SAMPLE = 4096
"""Pixels that tell their level well enough."""


def has_dim_background(
    pixels: Numbers, low: float, span: float, contrast: float = CONTRAST
) -> bool:
    """Of pixels, perhaps with NaN, from a stack whose values lie within `span` above `low`."""
    some = np.sort(pixels.ravel()[:: pixels.size // SAMPLE | 1])
    return (float(some[int(DIM_SHARE * len(some))]) - low) * contrast < span
