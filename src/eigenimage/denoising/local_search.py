"""Find the local patterns: in each tile, the singular vectors that stand above the noise."""

from functools import cache
from itertools import product

import numpy as np

from ..core.sizes import spans
from ..core.threads import map_threads
from .level import LEAST_VARIANCE, Volume, fit_level
from .local import SIDE, LocalPatterns, Patterns
from .mixture import Effort
from .noise import Noise
from .tiles import Floats, Indices, Tiling

MOST_PATTERNS, MOST_IN_ALL = 24, 2**13
"""In a tile; and in the image, where they then take 32 MB."""
SPARE = 4
"""Directions iterated beyond those, which speed up the last of them."""
ITERATIONS = 4
"""Of the subspace. Starting from smooth cosines, few are needed."""
ABOVE_EDGE = 1.05
"""Times the largest eigenvalue of noise alone, (√images + √pixels)² by Marchenko and Pastur.

Gavish and Donoho's threshold for the least squared error is 1.33 times it, but drops faint cells
that are really there. A false pattern lets in a little noise, and a dropped one is shrunk.
"""
TILES_AT_ONCE, PATTERNS_AT_ONCE, THREADS = 8, 256, 4
"""These bound the memory."""
EFFORT = Effort(tiles=12_000, classes=12, coupled=24, rounds=4)
"""For denoising the patterns themselves."""


def find_patterns(sketch: Floats, brightness: Floats, noise: Noise) -> LocalPatterns | None:
    """From centred images that each hold one image's noise. None if nothing stands above it."""
    variance = np.maximum(noise.at(brightness), LEAST_VARIANCE)
    sigmas = np.sqrt(noise.variance * variance, dtype=np.float32)
    # Correlated noise is strongest in the wide patterns that are sought.
    edge = ABOVE_EDGE * (np.sqrt(len(sketch)) + SIDE / 2) ** 2 * noise.spectrum.max()
    height, width = sigmas.shape
    lines = [
        (top, np.arange(left, width, SIDE))
        for first, left in product((0, -SIDE // 2), repeat=2)
        for top in range(first, height, SIDE)
    ]

    def along(line: tuple[int, Indices]) -> tuple[list[Floats], bool]:
        top, lefts = line
        rows = slice(max(top, 0), top + SIDE)
        band = np.zeros((len(sketch), SIDE, SIDE * len(lefts)), np.float32)
        inside = band[:, rows.start - top :, -lefts[0] :][:, : height - rows.start, :width]
        np.divide(sketch[:, rows], sigmas[rows], out=inside)
        tiles = band.reshape(len(sketch), SIDE, -1, SIDE).transpose(2, 0, 1, 3)
        by_tile = [
            x for span in spans(len(lefts), TILES_AT_ONCE) for x in _above(edge, tiles[span])
        ]
        return _strongest(by_tile, MOST_IN_ALL // len(lines))

    corners = np.array([(top, left) for top, lefts in lines for left in lefts]).T
    by_line = map_threads(along, lines, THREADS)
    found = [x for line, _ in by_line for x in line]
    is_whole = all(whole for _, whole in by_line)
    counts = list(map(len, found))
    if not any(counts):
        return None
    patterns = np.concat(found).reshape(-1, SIDE, SIDE)
    del found, by_line
    kept = _clean(patterns, counts, noise)
    corners = corners.repeat(counts, axis=1)
    ranks = np.concat([np.arange(n) for n in counts])
    keys = 4 * ranks + np.dot([1, 2], corners % SIDE > 0)
    members = (keys == key for key in np.unique(keys))
    groups = [Patterns(corners[:, own], patterns[own]) for own in members]
    return LocalPatterns(sigmas, groups, kept, is_whole)


def _above(edge: float, tiles: Floats) -> list[Floats]:
    """Each tile's patterns, scaled to hold one image's noise: by subspace iteration.

    They are sought at half the size, which keeps most of a cell and a quarter of the noise.
    """
    rows = tiles[:, :, ::2] + tiles[:, :, 1::2]
    images = (rows[..., ::2] + rows[..., 1::2]).reshape(*tiles.shape[:2], -1) / 2
    count = min(MOST_PATTERNS, images.shape[1] // 4)
    vectors = _widest_cosines()[: count + SPARE].T
    for _ in range(ITERATIONS):
        amounts = np.linalg.qr(images @ vectors).Q
        vectors = images.mT @ amounts
    eigenvalues, rotations = np.linalg.eigh(np.matmul(vectors.mT, vectors, dtype=np.float64))
    kept = (
        rotation[:, values > edge][:, ::-1][:, :count]
        for rotation, values in zip(rotations, eigenvalues, strict=True)
    )
    whole = amounts.mT @ tiles.reshape(*tiles.shape[:2], -1)
    return [rotation.T.astype(np.float32) @ own for rotation, own in zip(kept, whole, strict=True)]


def _strongest(tiles: list[Floats], most: int) -> tuple[list[Floats], bool]:
    """At most so many of these tiles' patterns, and whether those are all."""
    squares = [np.square(own, dtype=float).sum(axis=1) for own in tiles]
    dropped = np.sort(np.concat(squares))[: -max(1, most)]
    least = dropped.max(initial=0)
    return [own[e > least] for own, e in zip(tiles, squares, strict=True)], not len(dropped)


@cache
def _widest_cosines() -> Floats:
    """Where the iteration starts, since most patterns are smooth."""
    tiling = Tiling((1, SIDE // 2, SIDE // 2))
    widest = np.hypot(*tiling.frequencies[1:]).argsort()[: MOST_PATTERNS + SPARE]
    return np.asarray(tiling.basis[widest])


def _clean(patterns: Floats, counts: list[int], noise: Noise) -> float:
    """Denoise them in place, and make each tile's orthonormal. Gives the share of noise left."""
    images, removed = patterns[:, None], 0.0
    level = fit_level(Volume(images, None), Noise(1, spectrum=noise.spectrum), 1, EFFORT)
    for span in spans(len(images), PATTERNS_AT_ONCE):
        estimate = level.noise_in(Volume(images[span], None))
        images[span] -= estimate
        removed += float(np.vdot(estimate, estimate))
    for own in np.split(patterns.reshape(len(patterns), -1), np.cumsum(counts)):
        own[...] = np.linalg.qr(own.T).Q.T
    return 1 - removed / patterns.size
