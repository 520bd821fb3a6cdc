"""Noise whose level differs from image to image, as in particles from many micrographs."""

from dataclasses import replace

import numpy as np

from .noise import FAINTEST, Noise
from .tiles import SIDE, Floats

LEAST_SPREAD = 0.12
"""Images have levels of their own if the logarithms of those have a larger standard deviation."""
BY_CHANCE = 6
"""Over the root of an image's pixels: about twice the spread that chance gives."""
BY_LIGHT = 0.9
"""Photon noise leaves less of that spread, once the images' brightness is allowed for."""
FLAT, UNSHARED = 1.08, 1.2
"""The most that the power may rise inwards by a ring, and fall with what the images share."""


def allowing_for_images(
    noise: Noise | None, versions: list[Floats], brightness: Floats, ceiling: float
) -> Noise | None:
    """Give each image its own level, if their finest detail differs and is all noise.

    White noise in the quietest image cannot exceed `ceiling`: levels that do are those of edges.
    """
    images = versions[0]
    if min(images.shape[-2:]) < 4 * SIDE:
        return noise
    # Levels that differ widely look uneven, and so have not been measured. Any low guess does.
    guess = noise or Noise(max(float(np.var(np.diff(images[0]))) / 100, FAINTEST))
    outer = guess.image_levels(images)
    inner = guess.image_levels(images, ring=4)
    if not guess.is_correlated and guess.variance * outer.min() > ceiling:
        return noise
    by_light = guess.at(brightness.mean(axis=(2, 3))).clip(min=FAINTEST)
    if guess.slope and _log_deviation(outer / by_light) < BY_LIGHT * _log_deviation(outer):
        return noise
    differ = _log_deviation(outer) > max(LEAST_SPREAD, BY_CHANCE / np.sqrt(images[0, 0].size))
    # The median is used because the noisiest images may have become eigenimages themselves.
    is_unshared = np.median(outer) < UNSHARED * np.median(guess.image_levels(versions[-1]))
    if differ and inner.mean() < FLAT * outer.mean() and is_unshared:
        return replace(guess, variance=guess.variance * float(outer.mean()), slope=0, by_image=True)
    return noise


def _log_deviation(levels: Floats) -> float:
    """The standard deviation of their logarithms, whatever a few of them do."""
    low, high = np.quantile(levels, [0.16, 0.84])
    return float(np.log(high / low) / 2)
