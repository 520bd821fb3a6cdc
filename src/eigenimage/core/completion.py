"""The values in an image's gaps that a basis explains best (gappy POD), by conjugate gradients."""

import numpy as np

from .arrays import Floats, to_host
from .gaps import Gaps
from .pixels import Pixels
from .projector import Projector

MOST_STEPS = 40
"""A limit on the time, for gaps that hide most of a direction."""
TOLERANCE = 1e-4
"""Of the first step's residual."""


def completed(
    mean: Floats, about_zero: Projector, ridge: float, block: Pixels, gaps: Gaps
) -> Pixels:
    """Solve (1 + ridge − P) g = P x within the gaps, for x the centred image and P the projection.

    The ridge keeps gaps that hide most of a direction from amplifying the noise.
    """
    floats = to_host(about_zero.mean).dtype

    def projected(images: Pixels) -> Pixels:
        return np.asarray(to_host(about_zero.reconstruct(images)) * gaps)

    def dots(left: Pixels, right: Pixels) -> Pixels:
        sums = np.vecdot(left.reshape(len(left), -1), right.reshape(len(left), -1))
        return np.reshape(sums, (-1, *[1] * mean.ndim))

    known = np.where(gaps, 0, block - mean)
    unit = np.abs(known).max() or 1.0  # so that no square leaves float32
    residual = projected((known / unit).astype(floats))
    guess = np.zeros_like(residual)
    direction = residual.copy()
    squares = dots(residual, residual)
    enough = TOLERANCE**2 * squares + 1e-12
    for _ in range(MOST_STEPS):
        if not (active := squares > enough).any():
            break
        change = floats.type(1 + ridge) * direction - projected(direction)
        step = np.divide(squares, dots(direction, change), out=0 * squares, where=active)
        guess += step * direction
        residual -= step * change
        before, squares = squares, dots(residual, residual)
        direction *= np.divide(squares, before, out=0 * squares, where=active)
        direction += residual
    return np.where(gaps, mean + unit * guess, block)
