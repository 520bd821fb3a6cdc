"""Smooth over masks, borders and dead pixels, whose sharp edges would shelter the noise nearby."""

import numpy as np

from .tiles import Floats, Mask


def extended(images: Floats, live: Mask) -> Floats:
    """Replace each pixel that is not live by a mean of the live ones, the nearest counting most."""
    if live.all() or not live.any():
        return images
    left, right = map(_nearness, images.shape[-2:])
    weights = left @ live.astype(np.float32) @ right
    means = left @ (images * live) @ right / np.maximum(weights, 1e-30)
    return np.where(live, images, means)


def _nearness(size: int) -> Floats:
    places = np.arange(size, dtype=np.float32)
    return np.asarray((1 + np.square(places - places[:, None]) / 4) ** -2)
