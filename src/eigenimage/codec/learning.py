"""Learn the eigenimages of tiles from a sample."""

import numpy as np

from ..core.spectrum import leading
from .transform import (
    CHANNELS,
    COLUMNS,
    ONE,
    ROWS,
    Numbers,
    Shape,
    Transform,
    lap,
    multiply,
    to_subbands,
)

LONGEST_REACH = 4
"""How far a post-filter reaches into each tile. Further, edges ring more than smoothness gains."""
STRETCH = 1.3
"""Near √2, which makes a tile's flat vector fade out smoothly."""


def learn(values: Numbers, tile: Shape, *, lapped: bool) -> Transform:
    """The transform whose bases are the eigenvectors of these centred values' tiles."""
    subbands = to_subbands(values, tile)
    post_filters = [np.eye(0)] * 3
    for axis in (ROWS, COLUMNS):
        if lapped and tile[axis] > 1 and values.shape[axis] > tile[axis]:
            post_filters[axis] = _post_filter(min(LONGEST_REACH, tile[axis] // 2))
            subbands = lap(subbands, axis, np.linalg.inv(post_filters[axis]), multiply)
    bases = [
        _even_out(_basis(subbands, axis), post_filter)
        for axis, post_filter in enumerate(post_filters)
    ]
    # The bits go on detail, whose colours differ from those of whole tiles.
    bases.append(_basis(subbands - subbands.mean(axis=(ROWS, COLUMNS), keepdims=True), CHANNELS))
    return Transform(
        tuple(map(_fixed, bases)), (_fixed(post_filters[ROWS]), _fixed(post_filters[COLUMNS]))
    )


def identity(tile: Shape) -> Transform:
    return Transform(tuple(_fixed(np.eye(side)) for side in tile), (_fixed(np.eye(0)),) * 2)


def _post_filter(reach: int) -> Numbers:
    """The post-filter of a time-domain lapped transform."""
    centres = np.arange(reach) + 0.5
    cosines = [np.cos(np.pi / reach * np.outer(k, centres)) for k in (centres - 0.5, centres)]
    dct2, dct4 = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in cosines)
    dct2[0] /= STRETCH
    same, flip = np.eye(reach), np.eye(reach)[::-1]
    butterfly = np.block([[same, flip], [flip, -same]])
    inner = np.eye(2 * reach)
    inner[reach:, reach:] = flip @ dct4.T @ dct2 @ flip
    matrix: Numbers = butterfly @ inner @ butterfly / 2
    return matrix


def _basis(subbands: Numbers, axis: int) -> Numbers:
    side = subbands.shape[axis]
    vectors = subbands.reshape(-1, side, subbands[(0,) * (axis + 1)].size)
    scatter = (vectors @ vectors.mT).sum(axis=0, dtype=np.float64)
    # Where the sample is blank, expect smooth images.
    smooth = 0.9 ** np.abs(np.subtract.outer(range(side), range(side)))
    return leading(scatter + (1e-6 * scatter.trace() / side or 1) * smooth).vectors


def _even_out(basis: Numbers, post_filter: Numbers) -> Numbers:
    """Give the vectors unit length after the post-filter, so that one step suits them all."""
    reach = len(post_filter) // 2
    far = len(basis) - reach
    spread = [
        post_filter[:, reach:] @ basis[:reach],
        basis[reach:far],
        post_filter[:, :reach] @ basis[far:],
    ]
    evened: Numbers = basis / np.linalg.norm(np.concatenate(spread), axis=0)
    return evened


def _fixed(matrix: Numbers) -> Numbers:
    return np.array(np.rint(ONE * matrix), np.int64)
