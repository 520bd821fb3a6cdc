"""Low rank across the stack, tile by tile: the patterns that come and go in each small region.

A cell or a diffraction spot may be too faint to see in one image, and yet plain over all of them.
Each image keeps all that it has of such a pattern, so none takes on another's, or its neighbours'.
"""

from dataclasses import dataclass
from functools import cache
from itertools import chain, product
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..core.sizes import spans
from ..core.threads import map_threads
from .boxes import Place
from .level import LEAST_VARIANCE, Volume, fit_level
from .mixture import Effort
from .noise import Noise
from .tiles import Floats, Indices, Tiling

SIDE = 32
"""Of a tile. Four grids of them, half a tile apart, cover each pixel."""
WINDOW = np.outer(*[np.sin(np.pi * (np.arange(SIDE, dtype=np.float32) + 0.5) / SIDE) ** 2] * 2)
"""The weights of a tile's pixels, which add up to 1 over the four grids."""
MOST_PATTERNS = 24
SPARE = 4
"""Directions iterated beyond those, which speed up the last of them."""
ITERATIONS = 4
ABOVE_EDGE = 1.2
"""Times the largest eigenvalue of noise alone, (√images + √pixels)² by Marchenko and Pastur.

A pattern just above that edge is mostly noise. Gavish and Donoho's threshold for the least squared
error is 1.33 times it, but drops faint cells that are really there.
"""
TILES_AT_ONCE, PATTERNS_AT_ONCE, THREADS = 8, 256, 4
EFFORT = Effort(tiles=12_000, classes=12, coupled=24, rounds=4)


class Patterns(NamedTuple):
    """At most one for each tile of one grid."""

    corners: Indices
    """(2, patterns): the first row and column, which may lie outside the image."""
    pixels: Floats
    """(patterns, SIDE, SIDE): orthonormal within a tile."""


@dataclass(frozen=True)
class LocalPatterns:
    spread: Floats
    """The noise's standard deviation at each pixel, by which images are whitened."""
    groups: list[Patterns]
    noise_kept: float
    """The share of the patterns' noise that denoising them left."""

    @property
    def rank(self) -> float:
        """The patterns of the tile around an average pixel."""
        corners = np.hstack([group.corners for group in self.groups]).T
        inside = np.minimum(corners + SIDE, self.spread.shape) - np.maximum(corners, 0)
        return float(inside.prod(axis=1).sum() / (4 * self.spread.size))

    def part_of(self, images: Floats, place: Place) -> Floats:
        """The projection of centred images, (n, h, w), that lie at this place."""
        white = _bordered(images / self.spread[place])
        found = np.zeros_like(white)
        tiles, results = (
            sliding_window_view(each, (SIDE, SIDE), (1, 2), writeable=True)
            for each in (white, found)
        )
        first = np.array([[span.start or 0] for span in place])
        for group in self.groups:
            corners = group.corners - first + SIDE
            near = np.all((corners > 0) & (corners < np.c_[list(tiles.shape[1:3])] - 1), axis=0)
            (rows, columns), patterns = corners[:, near], group.pixels[near]
            amounts = np.einsum("ntij,tij->nt", tiles[:, rows, columns], patterns)
            results[:, rows, columns] += amounts[..., None, None] * (patterns * WINDOW)
        return np.asarray(found[:, SIDE:-SIDE, SIDE:-SIDE] * self.spread[place])


def find_patterns(sketch: Floats, brightness: Floats, noise: Noise) -> LocalPatterns | None:
    """From centred images that each hold one image's noise. None if nothing stands above it."""
    variance = np.maximum(1 + noise.slope * (brightness - noise.pivot), LEAST_VARIANCE)
    spread = np.sqrt(noise.variance * variance, dtype=np.float32)
    # Correlated noise is strongest in the wide patterns that are sought.
    edge = ABOVE_EDGE * (np.sqrt(len(sketch)) + SIDE) ** 2 * noise.spectrum.max()
    height, width = spread.shape
    lines = [
        (top, np.arange(left, width, SIDE))
        for first, left in product((0, -SIDE // 2), repeat=2)
        for top in range(first, height, SIDE)
    ]

    def along(line: tuple[int, Indices]) -> list[Floats]:
        top, lefts = line
        rows = slice(max(top, 0), top + SIDE)
        band = np.zeros((len(sketch), SIDE, SIDE * len(lefts)), np.float32)
        inside = band[:, rows.start - top :, -lefts[0] :][:, : height - rows.start, :width]
        np.divide(sketch[:, rows], spread[rows], out=inside)
        tiles = band.reshape(len(sketch), SIDE, -1, SIDE).transpose(2, 0, 1, 3)
        return [x for span in spans(len(lefts), TILES_AT_ONCE) for x in _above(edge, tiles[span])]

    corners = np.array([(top, left) for top, lefts in lines for left in lefts]).T
    found = list(chain.from_iterable(map_threads(along, lines, THREADS)))
    counts = list(map(len, found))
    if not any(counts):
        return None
    patterns = np.concat(found).reshape(-1, SIDE, SIDE)
    found.clear()
    kept = _clean(patterns, counts, noise)
    corners, ranks = corners.repeat(counts, axis=1), np.concat([np.arange(n) for n in counts])
    keys = 4 * ranks + np.dot([1, 2], corners % SIDE > 0)
    members = (keys == key for key in np.unique(keys))
    groups = [Patterns(corners[:, own], patterns[own]) for own in members]
    return LocalPatterns(spread, groups, kept)


def _above(edge: float, tiles: Floats) -> list[Floats]:
    """Each tile's patterns, scaled to hold one image's noise: by subspace iteration."""
    images = tiles.reshape(*tiles.shape[:2], -1)
    count = min(MOST_PATTERNS, images.shape[1] // 4)
    vectors = _widest_cosines()[: count + SPARE].T
    for _ in range(ITERATIONS):
        amounts = np.linalg.qr(images @ vectors).Q
        vectors = images.mT @ amounts
    energies, turns = np.linalg.eigh(np.matmul(vectors.mT, vectors, dtype=np.float64))
    kept = (
        turn[:, energy > edge][:, ::-1][:, :count]
        for turn, energy in zip(turns, energies, strict=True)
    )
    return [turn.T.astype(np.float32) @ own.T for turn, own in zip(kept, vectors, strict=True)]


@cache
def _widest_cosines() -> Floats:
    """Where the iteration starts, since most patterns are smooth."""
    tiling = Tiling((1, SIDE, SIDE))
    widest = np.hypot(*tiling.frequencies[1:]).argsort()[: MOST_PATTERNS + SPARE]
    return np.asarray(tiling.basis[widest])


def _clean(patterns: Floats, counts: list[int], noise: Noise) -> float:
    """Denoise them in place, and make each tile's orthonormal. Gives the share of noise left."""
    images, removed = patterns[:, None], 0.0
    level = fit_level(Volume(images, None), Noise(1, spectrum=noise.spectrum), 1, EFFORT)
    for span in spans(len(images), PATTERNS_AT_ONCE):
        found = level.noise_in(Volume(images[span], None))
        images[span] -= found
        removed += float(np.vdot(found, found))
    for own in np.split(patterns.reshape(len(patterns), -1), np.cumsum(counts)):
        own[...] = np.linalg.qr(own.T).Q.T
    return 1 - removed / patterns.size


def _bordered(images: Floats) -> Floats:
    return np.pad(images, ((0, 0), (SIDE, SIDE), (SIDE, SIDE)))
