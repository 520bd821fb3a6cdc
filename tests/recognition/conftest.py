import numpy as np
import pytest
from scipy.ndimage import gaussian_filter


@pytest.fixture(scope="session")
def people():
    """Made-up 24 × 20 portraits, shaped (12 people, 6 shots, h, w)."""
    rng = np.random.default_rng(0)
    faces = gaussian_filter(rng.normal(size=(12, 1, 24, 20)), (0, 0, 1.5, 1.5))
    moods = gaussian_filter(rng.normal(size=(12, 6, 24, 20)), (0, 0, 1.5, 1.5))
    images = (128 + 170 * (faces + 0.25 * moods)).clip(0, 255).astype(np.uint8)
    images.flags.writeable = False
    return images


@pytest.fixture(scope="session")
def members(people):
    """Four shots each of the first eight people, and their labels."""
    return people[:8, :4].reshape(-1, 24, 20), np.arange(8).repeat(4)
