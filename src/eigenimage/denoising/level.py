"""Find the noise at one scale: in overlapping tiles, by one mixture."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.stack import spans
from .mixture import PIECE, Effort, Mixture, fit_mixture
from .noise import Noise
from .tiles import Corners, Floats, Tiling

OVERLAP_WORTH = 6
"""Overlapping tiles tell about as much as this many times the disjoint ones."""
LEAST_VARIANCE = 0.02
"""Relative to the typical variance. It keeps tiles that no photon reached from dividing by 0."""


@dataclass(frozen=True)
class Volume:
    """Pixels shaped (..., frames, h, w), with their relative noise variances if those differ."""

    values: Floats
    variance: Floats | None

    def map(self, function: Callable[[Floats], Floats]) -> "Volume":
        variance = None if self.variance is None else function(self.variance)
        return Volume(function(self.values), variance)

    def __getitem__(self, index: Any) -> "Volume":
        return self.map(lambda array: np.ascontiguousarray(array[index]))

    def cut(self, tiling: Tiling, corners: Corners) -> tuple[Floats, Floats | None]:
        """Tiles scaled to the typical noise, and what they were divided by."""
        tiles = tiling.cut(self.values, corners)
        if self.variance is None:
            return tiles, None
        average = np.full((tiling.size, 1), 1 / tiling.size, np.float32)
        sigmas = np.sqrt(np.maximum(tiling.cut(self.variance, corners) @ average, LEAST_VARIANCE))
        tiles /= sigmas
        return tiles, sigmas


@dataclass(frozen=True)
class Level:
    tiling: Tiling
    analysis: Floats
    """From a tile's pixels to coefficients with unit noise, the strongest first."""
    synthesis: Floats
    """And back, through the tile's window."""
    mixture: Mixture

    def noise_in(self, volume: Volume) -> Floats:
        """The weighted mean of what overlapping tiles take for noise."""
        total, weight, layer = (np.zeros(volume.values.shape, np.float32) for _ in range(3))
        for corners in self.tiling.layers(total.shape):
            tiles, sigmas = volume.cut(self.tiling, corners)
            for piece in spans(len(tiles), PIECE):
                noise = self.mixture.noise(self.analysis @ tiles[piece].T)
                np.matmul(noise.T, self.synthesis, out=tiles[piece])
            if sigmas is not None:
                tiles *= sigmas
            self.tiling.paste(tiles, layer, corners)
            total += layer
            tiles[:] = self.tiling.window
            self.tiling.paste(tiles, layer, corners)
            weight += layer
        total /= weight
        return total


def fit_level(runs: Volume, noise: Noise, depth: int, effort: Effort, octave: int = 0) -> Level:
    """Learn from runs shaped (runs, frames, h, w), of images that were halved `octave` times."""
    tiling = Tiling.within(runs.values.shape, depth)
    independent = OVERLAP_WORTH * runs.values.size / tiling.size
    corners = tiling.scatter(runs.values.shape, int(min(effort.tiles, 2 * independent)))
    spread = np.sqrt(noise.power(*tiling.frequencies[1:] / 2**octave), dtype=np.float32)
    tiles = runs.cut(tiling, corners)[0] @ (tiling.basis.T / spread)
    order = np.argsort(-np.einsum("nd,nd->d", tiles, tiles))
    mixture = fit_mixture(tiles.take(order, axis=1).T, min(len(tiles), independent), effort)
    mixture = mixture.with_rare_classes(_blobs(tiling)[:, order])
    basis, spread = tiling.basis[order], spread[order, None]
    return Level(tiling, basis / spread, basis * spread * tiling.window, mixture)


def _blobs(tiling: Tiling) -> Floats:
    """The spectra of small events of every width, length and energy."""
    temporal, vertical, horizontal = tiling.frequencies
    shapes = np.array(
        [
            (1 + (vertical**2 + horizontal**2) * width**2) ** -3
            * (1 + (temporal * length) ** 2) ** -2
            for width in (0.7, 2, 5)
            for length in ((0.5, 2.5) if tiling.shape[0] > 1 else (0,))
        ]
    )
    shapes /= shapes.sum(axis=1, keepdims=True)
    return np.vstack([60 * shapes, 1e3 * shapes, np.outer([1e5, 1e9, 1e16], shapes[0])])
