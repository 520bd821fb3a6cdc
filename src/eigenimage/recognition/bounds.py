"""Lower bounds on the cost between every probe and every gallery row, by matrix products.

|p − g|² = |p|² + |g|² − 2 p·g is fast but cancels, so each bound is lowered by more than
rounding can have added. What a bound rules out is then truly ruled out. Bounds are shaped
(probes, cells, rows of a cell), and the last cell is filled up with infinity.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import (
    Array,
    Floats,
    cast_like,
    centred,
    in_float64,
    is_device_array,
    matmul,
    moved_to,
    namespace,
)
from ..core.sizes import BLOCK_PIXELS, CACHE_PIXELS, DEVICE_PIXELS, images_in, spans
from ..core.threads import map_threads, single_blas_thread
from .distances import Distance, as_points

SAMPLE_NUMBERS = 2**19
"""How much of the gallery its centre and leading axes are estimated from."""
FLOAT32_SQUARES = (1e-30, 1e36)
"""The squared lengths that float32 can add up without underflow or overflow."""


def cell_layout(count: int) -> tuple[int, int]:
    """Cut `count` rows into cells: many enough to choose among, and wide enough to scan fast."""
    width = min(512, math.ceil(count / 32))
    return math.ceil(count / width), width


def full_bounds(gallery: NDArray[Any], probes: Array, distance: Distance) -> Array:
    """Bounds that are tight to float64 rounding, for any distance and device."""
    xp = namespace(probes)
    points = in_float64(as_points(probes, distance))
    origin = xp.mean(points, axis=0)
    near = xp.permute_dims(points - origin, (1, 0, 2))
    keep = 1 - _rounding(near.shape[2], np.float64)
    near_squares = keep * xp.vecdot(near, near)[..., None]

    def columns(span: slice) -> Any:
        far = in_float64(as_points(moved_to(gallery[span], probes), distance)) - origin
        far = xp.permute_dims(far, (1, 0, 2))
        squares = near @ (-2 * far).mT
        squares += near_squares
        squares += keep * xp.vecdot(far, far)[:, None, :]
        if distance != "yang":
            return squares[0, ...]
        return xp.sum(xp.sqrt(xp.maximum(squares, xp.zeros_like(origin[:1, :1]))), axis=0)

    growth = max(1, near.shape[1] // near.shape[2])
    size = max(
        1,
        images_in(
            DEVICE_PIXELS // 8 if is_device_array(probes) else BLOCK_PIXELS // 4, gallery.shape
        )
        // growth,
    )
    count, layout = gallery.shape[0], cell_layout(gallery.shape[0])
    filler = cast_like(np.full((probes.shape[0], math.prod(layout) - count), np.inf), origin)
    table: Array = xp.concat([*map(columns, spans(count, size)), filler], axis=1)
    return xp.reshape(table, (-1, *layout))


class Sketch:
    """The gallery in float32, as its coordinates on a few axes and the length of the rest.

    With z the coordinates and r that length, p·g ≤ z_p·z_g + r_p r_g. Eigenimage coefficients
    have their energy in few directions, so a narrow sketch rules out nearly every row.
    """

    def __init__(self, gallery: NDArray[Any], distance: Distance, axes: int | None) -> None:
        """Sketch on this many leading axes, or with None keep every coordinate."""
        self._distance, self._count = distance, len(gallery)
        rows = max(4 * (axes or 1), images_in(SAMPLE_NUMBERS, gallery.shape))
        sample = as_points(gallery[:: math.ceil(len(gallery) / rows)], distance)[:, 0]
        self._origin = sample.mean(axis=0, dtype=np.float64)
        if np.abs(self._origin).max() ** 2 < FLOAT32_SQUARES[1]:
            # The same point then serves float32 and float64 rows alike.
            self._origin = self._origin.astype(np.float32).astype(np.float64)
        self._axes = _leading_axes(sample - self._origin, axes) if axes else None
        self._layout = cell_layout(len(gallery))
        self._rows = np.zeros((math.prod(self._layout), (axes or sample.shape[1]) + 3), np.float32)

        def fill(span: slice) -> bool:
            return self._sketch(gallery[span], out=self._rows[span])

        blocks = spans(len(gallery), images_in(4 * CACHE_PIXELS, gallery.shape))
        self._in_range = all(map_threads(fill, blocks))
        self._copies: dict[str, Array] = {}

    def bounds(self, probes: NDArray[Any], like: Array) -> Array | None:
        """The bounds on the device of `like`, or None for numbers too large for float32."""
        rows = np.empty((len(probes), self._rows.shape[1]), np.float32)
        if not (self._in_range and self._sketch(probes, out=rows)):
            return None
        rows[:, :-2] *= -2
        rows[:, -2:] = rows[:, :-3:-1]
        place = f"{type(like)} {like.device}"
        if place not in self._copies:
            self._copies[place] = moved_to(self._rows, like)
        table = matmul(moved_to(rows, like), self._copies[place].mT)
        table[:, self._count :] = np.inf
        return namespace(table).reshape(table, (-1, *self._layout))

    @np.errstate(over="ignore", invalid="ignore")
    def _sketch(self, coefficients: NDArray[Any], out: NDArray[np.float32]) -> bool:
        """Write the rows (z, r, |x|², 1), and say whether float32 could hold them."""
        points = centred(as_points(coefficients, self._distance)[:, 0], self._origin)
        points = points.astype(np.float32, copy=False)
        leading = points if self._axes is None else points @ self._axes
        squares = np.vecdot(points, points)
        slack = _rounding(points.shape[1], np.float32) * squares + FLOAT32_SQUARES[0]
        out[:, :-3] = leading
        out[:, -3] = np.sqrt(np.maximum(squares - np.vecdot(leading, leading), 0) + slack)
        out[:, -2] = squares - slack
        out[:, -1] = 1
        return bool(squares.max() < FLOAT32_SQUARES[1])


@single_blas_thread()
def _leading_axes(sample: Floats, count: int) -> NDArray[np.float32]:
    """Orthonormal axes near the principal ones. Any would do; better ones only prune more."""
    rows = (sample / (np.abs(sample).max() or 1)).astype(np.float32)
    span = rows[:: len(rows) // (2 * count)][: 2 * count].T
    span = np.linalg.qr(rows.T @ (rows @ span)).Q
    inside = rows @ span
    return np.asarray(span @ np.linalg.eigh(inside.T @ inside).eigenvectors[:, -count:])


def _rounding(length: int, dtype: type[np.floating]) -> float:
    """A generous limit on the relative error of a sum of `length` products."""
    return min(1.0, 2 * (length + 16) * float(np.finfo(dtype).eps))
