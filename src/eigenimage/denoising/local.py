"""Low rank across the stack, tile by tile: the patterns that come and go in each small region.

A cell or a diffraction spot may be too faint to see in one image, and yet plain over all of them.
Each image keeps all that it has of such a pattern, so none takes on another's, or its neighbours'.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .boxes import Place
from .tiles import Floats, Indices

SIDE = 32
"""Of a tile. Four grids of them, half a tile apart, cover each pixel."""
WINDOW = np.outer(*[np.sin(np.pi * (np.arange(SIDE, dtype=np.float32) + 0.5) / SIDE) ** 2] * 2)
"""The weights of a tile's pixels, which add up to 1 over the four grids."""
TRUE_STEP = 2, 4
"""The standard deviations of χ² between which a change goes from being noise to being real."""


class Patterns(NamedTuple):
    """At most one for each tile of one grid."""

    corners: Indices
    """(2, patterns): the first row and column, which may lie outside the image."""
    pixels: Floats
    """(patterns, SIDE, SIDE): orthonormal within a tile."""

    def near(self, first: Indices, last: Indices) -> Patterns:
        touches = np.all((self.corners > first - SIDE) & (self.corners < last), axis=0)
        return Patterns(self.corners[:, touches], self.pixels[touches])


@dataclass(frozen=True)
class LocalPatterns:
    sigmas: Floats
    """The noise's standard deviation at each pixel, by which images are whitened."""
    groups: list[Patterns]
    noise_kept: float
    """The share of the patterns' noise that denoising them left."""
    is_whole: bool
    """Whether memory had room for all that were found."""

    @property
    def rank(self) -> float:
        """The patterns of the tile around an average pixel."""
        corners = np.hstack([group.corners for group in self.groups]).T
        inside = np.minimum(corners + SIDE, self.sigmas.shape) - np.maximum(corners, 0)
        return float(inside.prod(axis=1).sum() / (4 * self.sigmas.size))

    def part_of(self, images: Floats, place: Place, smoothed: bool = False) -> Floats:
        """The projection of centred images, (n, h, w), that lie at this place."""
        white = np.pad(images / self.sigmas[place], ((0, 0), (SIDE, SIDE), (SIDE, SIDE)))
        projection = np.zeros_like(white)
        tiles, results = (
            sliding_window_view(each, (SIDE, SIDE), (1, 2), writeable=True)
            for each in (white, projection)
        )
        first = np.c_[[span.start or 0 for span in place]]
        last = np.c_[list(images.shape[1:])]
        groups = [group.near(first, first + last) for group in self.groups]
        corners = [group.corners - first + SIDE for group in groups]
        amounts = [
            np.einsum("ntij,tij->nt", tiles[:, *at], group.pixels)
            for at, group in zip(corners, groups, strict=True)
        ]
        if smoothed:
            amounts = _smoothed(amounts, corners)
        for at, group, amount in zip(corners, groups, amounts, strict=True):
            results[:, *at] += amount[..., None, None] * (group.pixels * WINDOW)
        return np.asarray(projection[:, SIDE:-SIDE, SIDE:-SIDE] * self.sigmas[place])


def _smoothed(amounts: list[Floats], corners: list[Indices]) -> list[Floats]:
    """Average each image's amounts with those before it, in tiles where only noise has changed.

    That halves their noise's variance. Since it looks only back, nothing can show early.
    """
    tiles = np.unique(np.hstack(corners), axis=1, return_inverse=True)[1].ravel()
    steps = np.diff(whole := np.hstack(amounts), axis=0)
    chi_squares = np.zeros((len(steps), tiles.max(initial=0) + 1), np.float32)
    np.add.at(chi_squares.T, tiles, steps.T**2 / 2)
    freedom = np.bincount(tiles, minlength=1)
    z_scores = (chi_squares - freedom) / np.sqrt(2 * freedom.clip(1))
    whole[1:] -= steps / 2 * np.interp(z_scores, TRUE_STEP, (1, 0))[:, tiles]
    return np.hsplit(whole, np.cumsum([each.shape[1] for each in amounts])[:-1])
