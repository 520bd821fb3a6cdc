"""Tell noise that neighbours share from detail, and measure its spectrum.

The power of slightly blurred noise rises from the highest frequencies inwards ever more slowly,
and that of pictures ever faster.
"""

import numpy as np

from .bins import Bin
from .noise import FAINTEST, Noise
from .tiles import Floats, Indices

SMOOTH_IF_BLURRED = 0.2
"""Correlated noise leaves a smaller share of the pixels smooth."""
LEAST_STEP = 0.05
"""A smaller rise of the log power from one ring to the next is as good as none."""
QUICKENING = 1.5, 1.25
"""The second and the third step of a blur's spectrum are at most so many times those before."""
STEEPEST = 40
"""Power that rises more than this from the fourth ring to the second is structure."""
WHITER = 0.5
"""A bin whose power rises by less than this share of the others' shows that they hold detail."""


def correlated_spectrum(large: list[Bin], small: list[Bin]) -> Noise | None:
    """Noise of unit variance, from the bins of large and small tiles. None if it is white."""
    even = [each for each in large if each.is_even]
    smooth_share = np.mean([each.smooth_share for each in large])
    if len(even) <= len(large) / 2 or smooth_share > SMOOTH_IF_BLURRED:
        return None
    tiling = even[0].tiling
    fine, ring = tiling.zones[1], tiling.rings
    calm = np.median([each.calm / (each.calm[fine].mean() + FAINTEST) for each in even], axis=0)
    error = 1 / np.sqrt(sum(each.error**-2 for each in even))
    rings = _by_ring(calm, ring)
    steps = np.diff(np.log(rings[::-1]))
    limits = np.multiply(QUICKENING, [steps[0], steps[:2].max()]) + np.array([0, LEAST_STEP])
    if steps[0] < LEAST_STEP + 5 * error or any(steps[1:3] > limits):
        return None
    rises = [_rise(_by_ring(each.calm, ring)) + 5 * each.error for each in even]
    if rings[2] > STEEPEST * rings[4] or min(rises) < WHITER * _rise(rings):
        return None
    steps = np.clip(steps, 0, steps[:2].max())
    steps[2:] = np.minimum.accumulate(steps[2:])
    steps[-1] /= 4  # A tile's mean holds mostly signal; a blur's spectrum levels off there.
    noise = rings[-1] * np.exp(np.append(0, steps.cumsum()))[::-1]
    spectrum = calm * (noise / rings)[ring]
    spectrum = (spectrum / spectrum.mean()).clip(min=1e-3)
    kind = Noise(1, spectrum=spectrum.reshape(tiling.shape[1:]))
    return None if any(each.tilt(kind) < WHITER for each in small if not each.is_silent) else kind


def _by_ring(power: Floats, ring: Indices) -> Floats:
    return np.bincount(ring, power) / np.bincount(ring) + FAINTEST / 100


def _rise(rings: Floats) -> float:
    return float(np.log(rings[-3] / rings[-1]))
