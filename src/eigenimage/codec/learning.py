"""Learn the eigenimages of tiles from a sample."""

import numpy as np

from ..core.spectrum import leading
from .transform import (
    CHANNELS,
    COLUMNS,
    ONE,
    ROWS,
    Array,
    Shape,
    Transform,
    filter_seams,
    multiply,
    to_planes,
)

LONGEST_REACH = 4
"""How far a seam filter reaches into each tile. Further, edges ring more than smoothness gains."""
STRETCH = 1.3
"""Near √2, which makes a tile's flat vector fade out smoothly."""


def learn(values: Array, tile: Shape, *, lapped: bool) -> Transform:
    """The transform whose bases are the eigenvectors of these centred values' tiles."""
    planes = to_planes(values, tile)
    seams = [np.eye(0)] * 3
    for axis in (ROWS, COLUMNS):
        if lapped and tile[axis] > 1 and values.shape[axis] > tile[axis]:
            seams[axis] = _seam_filter(min(LONGEST_REACH, tile[axis] // 2))
            planes = filter_seams(planes, axis, np.linalg.inv(seams[axis]), multiply)
    bases = [_even_out(_basis(planes, axis), seam) for axis, seam in enumerate(seams)]
    # The bits go on detail, whose colours differ from those of whole tiles.
    bases.append(_basis(planes - planes.mean(axis=(ROWS, COLUMNS), keepdims=True), CHANNELS))
    return Transform(tuple(map(_fixed, bases)), (_fixed(seams[ROWS]), _fixed(seams[COLUMNS])))


def identity(tile: Shape) -> Transform:
    return Transform(tuple(_fixed(np.eye(side)) for side in tile), (_fixed(np.eye(0)),) * 2)


def _seam_filter(reach: int) -> Array:
    """The post-filter of a time-domain lapped transform."""
    centres = np.arange(reach) + 0.5
    cosines = [np.cos(np.pi / reach * np.outer(k, centres)) for k in (centres - 0.5, centres)]
    dct2, dct4 = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in cosines)
    dct2[0] /= STRETCH
    same, flip = np.eye(reach), np.eye(reach)[::-1]
    butterfly = np.block([[same, flip], [flip, -same]])
    inner = np.eye(2 * reach)
    inner[reach:, reach:] = flip @ dct4.T @ dct2 @ flip
    matrix: Array = butterfly @ inner @ butterfly / 2
    return matrix


def _basis(planes: Array, axis: int) -> Array:
    side = planes.shape[axis]
    vectors = planes.reshape(-1, side, planes[(0,) * (axis + 1)].size)
    scatter = (vectors @ vectors.mT).sum(axis=0, dtype=np.float64)
    # Where the sample is blank, expect smooth images.
    smooth = 0.9 ** np.abs(np.subtract.outer(range(side), range(side)))
    return leading(scatter + (1e-6 * scatter.trace() / side or 1) * smooth).vectors


def _even_out(basis: Array, seam: Array) -> Array:
    """Give the vectors unit length after the seam filter, so that one step suits them all."""
    reach, far = len(seam) // 2, len(basis) - len(seam) // 2
    spread = [seam[:, reach:] @ basis[:reach], basis[reach:far], seam[:, :reach] @ basis[far:]]
    evened: Array = basis / np.linalg.norm(np.concatenate(spread), axis=0)
    return evened


def _fixed(matrix: Array) -> Array:
    return np.array(np.rint(ONE * matrix), np.int64)
