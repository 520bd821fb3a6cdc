"""Shrink the directions in which images of one label differ, so that the others decide."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from .search import Indices

Singles = NDArray[np.float32]


class Whitening(NamedTuple):
    """x ↦ ((x − centre) W, anchor), where W Wᵀ = (I + S / ridge)⁻¹.

    S is the within-label scatter, so a direction in which no label varies keeps its length.
    """

    centre: Singles
    matrix: Singles
    anchor: float

    def __call__(self, points: Singles) -> Singles:
        whitened = np.full((len(points), len(self.matrix) + 1), self.anchor, np.float32)
        np.matmul(points - self.centre, self.matrix, out=whitened[:, :-1])
        return whitened


def fit_whitening(points: Singles, codes: Indices, shrinkage: float) -> Whitening:
    centre = points.mean(axis=0, dtype=np.float64)
    spread = points - centre
    total = spread.T @ spread
    sums, sizes = _label_sums(spread, codes)
    within = total - sums.T @ (sums / np.maximum(sizes, 1)[:, None])
    scaled = within / ridge(shrinkage, np.trace(within), np.trace(total))
    matrix = np.linalg.inv(np.linalg.cholesky(scaled + np.eye(len(scaled)))).T
    length = anchor(matrix.T @ total @ matrix, len(points))
    return Whitening(centre.astype(np.float32), matrix.astype(np.float32), length)


def ridge(shrinkage: float, within: float, total: float) -> float:
    """What is added to the within-label scatter, which single images and copies leave at zero."""
    return shrinkage * max(within, 1e-6 * total) or 1.0


def anchor(scatter: Floats, count: int) -> float:
    """A constant last coordinate, as long as the points' spread along their typical direction.

    It counts for little among many directions. Among few, it lets a cosine tell near from far.
    The points' inner products serve as well as their scatter.
    """
    trace = np.trace(scatter)
    return math.sqrt(np.sum(scatter**2) / trace / count) if trace > 0 else 1.0


def less_label_means(rows: Floats, codes: Indices) -> Floats:
    sums, sizes = _label_sums(rows, codes)
    return np.asarray(rows - (sums / sizes[:, None])[codes])


def _label_sums(rows: Floats, codes: Indices) -> tuple[Floats, NDArray[Any]]:
    from scipy.sparse import coo_array

    members = coo_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    return np.asarray(members @ rows), np.bincount(codes)
