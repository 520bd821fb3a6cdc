"""Within-class covariance normalisation (WCCN).

It shrinks the directions in which images of one label differ, so that the others decide.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.sizes import spans
from ..core.threads import map_threads, stream_threads
from .search import Indices

type Singles = NDArray[np.float32]

BLOCK_ROWS = 1024
"""Of points, for one thread to multiply."""


class Wccn(NamedTuple):
    """x ↦ ((x − centre) W, anchor), where W Wᵀ = (I + S / ridge)⁻¹.

    S is the within-label scatter, so a direction in which no label varies keeps its length.
    """

    centre: Singles
    matrix: Singles
    anchor: float

    def __call__(self, points: NDArray[np.floating]) -> Singles:
        whitened = np.full((len(points), len(self.matrix) + 1), self.anchor, np.float32)

        def fill(span: slice) -> None:
            np.matmul(points[span] - self.centre, self.matrix, out=whitened[span, :-1])

        map_threads(fill, spans(len(points), BLOCK_ROWS))
        return whitened


def fit_wccn(points: Singles, codes: Indices, shrinkage: float) -> Wccn:
    centre = points.mean(axis=0, dtype=np.float64).astype(np.float32)
    total = _scatter(points - centre)
    within = _scatter(less_label_means(points, codes))
    scaled = within / ridge(shrinkage, np.trace(within), np.trace(total))
    matrix = np.linalg.inv(np.linalg.cholesky(scaled + np.eye(len(scaled)))).T
    length = anchor(matrix.T @ total @ matrix, len(points))
    return Wccn(centre, matrix.astype(np.float32), length)


def ridge(shrinkage: float, within: float, total: float) -> float:
    """What is added to the within-label scatter, which single images and copies leave at zero."""
    return shrinkage * max(within, 1e-6 * total) or 1.0


def anchor(scatter: Floats, count: int) -> float:
    """A constant last coordinate, as long as the points' spread along their typical direction.

    It counts for little among many directions. Among few, it lets a cosine tell near from far.
    The points' inner products serve as well as their scatter.
    """
    trace = np.trace(scatter)
    return math.sqrt(np.vdot(scatter, scatter) / trace / count) if trace > 0 else 1.0


def less_label_means(rows: NDArray[Any], codes: Indices) -> NDArray[Any]:
    from scipy.sparse import coo_array

    shares = (1 / np.bincount(codes)[codes]).astype(rows.dtype)
    means = np.asarray(coo_array((shares, (codes, np.arange(len(codes))))) @ rows)[codes]
    return np.asarray(np.subtract(rows, means, out=means))


def _scatter(rows: Singles) -> Floats:
    def of_block(span: slice) -> Floats:
        return (rows[span].T @ rows[span]).astype(np.float64)

    with stream_threads(of_block, spans(len(rows), BLOCK_ROWS)) as parts:
        return sum(parts, next(parts))
