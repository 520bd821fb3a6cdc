"""Find the noise at one scale: in overlapping tiles, by one mixture."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ..core.sizes import spans
from .mixture import PIECE, Effort, Mixture, fit_mixture
from .noise import Noise
from .tiles import ALL, Corners, Floats, Shifts, Tiling, WhitenedDct

MOST_COEFFICIENTS = 2**22
"""In the tiles that one fit learns from."""
LEAST_VARIANCE = 0.02
"""Of a tile, relative to the typical variance."""
LEAST_PHOTONS = 24
"""A tile is given at least the variance of so many photons: fewer say too little of its light."""


@dataclass(frozen=True)
class Volume:
    """Pixels shaped (..., frames, h, w), with their relative noise variances if those differ."""

    values: Floats
    variance: Floats | None

    def map(self, function: Callable[[Floats], Floats]) -> Volume:
        variance = None if self.variance is None else function(self.variance)
        return Volume(function(self.values), variance)

    def __getitem__(self, index: Any) -> Volume:
        return self.map(lambda array: np.ascontiguousarray(array[index]))

    def cut(self, tiling: Tiling, corners: Corners, least: float) -> tuple[Floats, Floats | None]:
        """Tiles scaled to the typical noise, and what they were divided by."""
        tiles = tiling.cut(self.values, corners)
        if self.variance is None:
            return tiles, None
        sigmas = np.sqrt(np.maximum(self.mean_variances(tiling, corners), least))[:, None]
        tiles /= sigmas
        return tiles, sigmas

    def mean_variances(self, tiling: Tiling, corners: Corners) -> Floats:
        average = np.full(tiling.size, 1 / tiling.size, np.float32)
        return np.asarray(tiling.cut(np.asarray(self.variance), corners) @ average)


@dataclass(frozen=True)
class Level:
    transform: WhitenedDct
    mixture: Mixture
    least_variance: float
    effort: Effort

    def noise_in(self, volume: Volume, frames: slice = ALL) -> Floats:
        """The weighted mean of what overlapping tiles take for noise in these frames."""
        tiling, shape = self.transform.tiling, volume.values.shape
        pasted = tiling.one_frame if self.effort.is_causal else tiling
        find = self._causal_noise if self.effort.is_causal else self._noise
        layer = np.empty(shape, np.float32)
        wanted = layer[..., frames, :, :]
        total = np.zeros_like(wanted)
        for corners in pasted.layers(shape, frames, self.effort.shifts):
            pasted.paste(find(volume, corners), layer, corners)
            total += wanted
        total /= _coverage(tiling.one_frame, shape[-2:], self.effort.shifts)
        return total

    def _noise(self, volume: Volume, corners: Corners) -> Floats:
        tiles, sigmas = volume.cut(self.transform.tiling, corners, self.least_variance)
        for piece in spans(len(tiles), PIECE):
            noise = self.mixture.noise(self.transform.forward(tiles[piece]))
            self.transform.back(noise, out=tiles[piece])
        if sigmas is not None:
            tiles *= sigmas
        return tiles

    def _causal_noise(self, volume: Volume, corners: Corners) -> Floats:
        """Of one frame of each tile: the last, but for the frames that no tile can end in."""
        tiling, count = self.transform.tiling, volume.values.shape[-3]
        *runs, times, rows, columns = corners
        every = *runs, np.arange(count).reshape(-1, 1, 1), rows, columns
        flat = tiling.one_frame.cut(volume.values, every)
        numbers = np.arange(len(flat)).reshape(np.broadcast(*every).shape)
        starts = np.maximum(times.ravel() - tiling.shape[0] + 1, 0)
        members = np.stack([numbers[..., starts + d, :, :].ravel() for d in range(tiling.shape[0])])
        own = np.broadcast_to(times - starts[:, None, None], np.broadcast(*corners).shape).ravel()
        sigmas = np.ones(len(own), np.float32)
        if volume.variance is not None:
            variances = volume.mean_variances(tiling.one_frame, every)[members].mean(axis=0)
            sigmas = np.sqrt(np.maximum(variances, self.least_variance))
        result = np.empty((len(own), flat.shape[1]), np.float32)
        for piece in spans(len(own), PIECE):
            tiles = flat.take(members[:, piece].T, axis=0).reshape(-1, tiling.size)
            noise = self.mixture.noise(self.transform.forward(tiles) / sigmas[piece])
            result[piece] = self.transform.back_to_frames(noise, own[piece])
        return result * sigmas[:, None]


@lru_cache(32)
def _coverage(tiling: Tiling, image: tuple[int, int], shifts: Shifts) -> Floats:
    """The sum of the windows of all the tiles over each pixel."""
    layer = np.empty((1, *image), np.float32)
    total = np.zeros_like(layer)
    for corners in tiling.layers(layer.shape, shifts=shifts):
        tiling.paste(np.tile(tiling.window, np.broadcast(*corners).size), layer, corners)
        total += layer
    return total


def fit_level(runs: Volume, noise: Noise, depth: int, effort: Effort, octave: int = 0) -> Level:
    """Learn from runs shaped (runs, frames, h, w), of images that were halved `octave` times."""
    tiling = Tiling.within(runs.values.shape, depth, effort.side)
    frequencies = tiling.frequencies[1:, : len(tiling.basis), None] / 2**octave
    transform = WhitenedDct(tiling, np.sqrt(noise.power(*frequencies), dtype=np.float32))
    pixels = (tiling.one_frame if effort.is_causal else tiling).size * 4**octave
    one_photon = noise.slope**2 * noise.variance / pixels
    least = float(np.clip(LEAST_PHOTONS * one_photon, LEAST_VARIANCE, 2))
    independent = effort.overlap_worth * runs.values.size / tiling.size
    count = min(effort.tiles, int(2 * independent), MOST_COEFFICIENTS // tiling.size)
    corners = np.array(tiling.scatter(runs.values.shape, count))
    tiles = np.empty((tiling.size, corners.shape[1]), np.float32)
    for piece in spans(tiles.shape[1], 4 * PIECE):
        tiles[:, piece] = transform.forward(runs.cut(tiling, tuple(corners[:, piece]), least)[0])
    mixture = fit_mixture(tiles, min(tiles.shape[1], independent), effort)
    return Level(transform, mixture.with_rare_classes(_blobs(tiling)), least, effort)


def _blobs(tiling: Tiling) -> Floats:
    """The spectra of small events of every width, length and energy."""
    temporal, vertical, horizontal = tiling.frequencies
    shapes = np.array(
        [
            (1 + (vertical**2 + horizontal**2) * width**2) ** -3
            * (1 + (temporal * length) ** 2) ** -2
            for width in (1, 2.5, 5)
            for length in ((0.5, 2.5) if tiling.shape[0] > 1 else (0,))
        ]
    )
    shapes /= shapes.sum(axis=1, keepdims=True)
    return np.vstack([1e2 * shapes, 2e3 * shapes, np.outer([1e5, 1e9, 1e16], shapes[0])])
