import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from eigenimage.evaluation.comparison import compare


@pytest.fixture(scope="session")
def labelled():
    """Make smooth 8-bit images around a template for each label, noisy enough to be mistaken."""

    def labelled(labels=6, each=10, shape=(13, 11), seed=0):
        rng = np.random.default_rng(seed)
        codes = np.arange(labels * each) // each
        values = 0.6 * rng.normal(size=(labels, *shape))[codes]
        values = gaussian_filter(values + rng.normal(size=values.shape), 1, axes=(1, 2))
        return (128 + 100 * values).clip(0, 255).astype(np.uint8), codes

    return labelled


@pytest.fixture(scope="session")
def compared(labelled):
    return compare(*labelled())
