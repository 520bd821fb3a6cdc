"""Wider patterns than a tile holds: the same work on images of half and a quarter the size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from .level import Level, Volume
from .tiles import SIDE, Floats, cosines

MOST_LEVELS = 3
"""A tile then spans 32 pixels at the coarsest, as a local pattern does."""


@dataclass(frozen=True)
class Pyramid:
    levels: Sequence[Level]
    """The finest first."""
    weights: Sequence[float]
    """How far each coarser level overrules those before it, from 0 to 1."""

    def noise_in(self, volume: Volume, frames: slice) -> Floats:
        pairs = zip(self.levels, octaves(volume), strict=False)
        by_level = (level.noise_in(octave, frames=frames) for level, octave in pairs)
        noise = next(by_level)
        for weights, coarse in zip(self.weights, by_level, strict=True):
            noise += weights * correction(noise, coarse)
        return noise


def octaves(volume: Volume) -> Iterator[Volume]:
    """The volume, and then its images at half the size, and so on while they outgrow a tile."""
    yield volume
    for _ in range(MOST_LEVELS - 1):
        height, width = volume.values.shape[-2:]
        if min(height, width) <= SIDE:
            return
        half = (height + 1) // 2, (width + 1) // 2
        volume = volume.map(partial(_shrunk, shape=half))
        if volume.variance is not None:  # Shrinking keeps the sum of squares, not the mean.
            volume.variance[...] *= (half[0] * half[1] / (height * width)) ** 0.5
        yield volume


def correction(fine: Floats, coarse: Floats) -> Floats:
    """What turns the low frequencies of `fine` into those of `coarse`."""
    sizes = zip(fine.shape[-2:], coarse.shape[-2:], strict=True)
    left, right = (_handover(size, smaller) for size, smaller in sizes)
    return left.T @ (coarse - _shrunk(fine, coarse.shape[-2:])) @ right


def _shrunk(volume: Floats, shape: tuple[int, ...]) -> Floats:
    left, right = map(_low_pass, volume.shape[-2:], shape, strict=True)
    return left @ (volume @ right.T)


@lru_cache(64)
def _low_pass(size: int, smaller: int) -> Floats:
    """Resample by keeping the lowest cosines. Its rows are orthonormal: white noise stays white."""
    return cosines(smaller).T @ cosines(size)[:smaller]


@lru_cache(64)
def _handover(size: int, smaller: int) -> Floats:
    """The same, fading out towards the highest frequency that is kept, so that nothing rings."""
    fade = np.cos(np.linspace(0, np.pi / 2, smaller, endpoint=False, dtype=np.float32)) ** 2
    return np.asarray((cosines(smaller).T * fade) @ cosines(size)[:smaller])
