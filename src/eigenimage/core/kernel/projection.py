"""LᵀA R and L C Rᵀ, an image at a time, so that no floats travel to memory but the results."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from ..fold import Sides
from .buffers import aligned_zeros, flat_planes, rounded_up
from .compiling import compiled
from .vectors import HAS_WIDE_REGISTERS, LANES, add_outer, add_tile, height, zero_tile

WHOLE_TILES = 6
"""A multiple of every tile's rows, which wastes little on a small rank."""
STRIP = 2 * LANES if HAS_WIDE_REGISTERS else LANES
"""The columns of a step. Twelve sums in registers keep the multipliers busy."""
BAND_PIXELS = 2**14
"""The part of an image that is held as floats at once."""


class Products:
    """The products with L (h, p) and R (w, q), about a mean (c, h, w) in the floats to work in.

    Either factor may be None, the identity, which the loops know as an empty matrix.
    """

    def __init__(self, sides: Sides, duals: Sides, mean: NDArray[Any]) -> None:
        left, right = sides
        channels, self._h, self._w = mean.shape
        self._p = self._h if left is None else left.shape[1]
        self._q = self._w if right is None else right.shape[1]
        self._mean = mean.reshape(channels, -1)
        empty = np.empty((0, 0))
        self._factors = [self._padded(empty if side is None else side) for side in sides]
        self._transposed = [self._padded(empty if dual is None else dual.T) for dual in duals]
        self._band_rows = rounded_up(min(self._h, BAND_PIXELS // self._w + 1), WHOLE_TILES)

    def project(self, planes: NDArray[Any]) -> NDArray[Any]:
        """Lᵀ (planes − mean) R, from (n, c, h, w) to (n, c, p, q)."""
        out = np.empty((*planes.shape[:2], self._p, self._q), self._mean.dtype)
        band = aligned_zeros((self._band_rows, self._w), out.dtype)
        half = self._zeros(self._p * bool(len(self._factors[0])), self._w)
        whole = self._zeros(self._p, self._q)
        left, right = self._factors
        _project(flat_planes(planes), self._mean, left, right, band, half, whole, out)
        return out

    def restore(self, coefficients: NDArray[Any], out: NDArray[Any] | None = None) -> NDArray[Any]:
        """L C Rᵀ + mean, from (n, c, p, q) to (n, c, h, w). It needs both factors."""
        count, channels = coefficients.shape[:2]
        if out is None or not out.flags.c_contiguous or out.dtype != self._mean.dtype:
            out = np.empty((count, channels, self._h, self._w), self._mean.dtype)
        padded = np.zeros((count, channels, self._q, rounded_up(self._p, WHOLE_TILES)), out.dtype)
        padded[..., : self._p] = coefficients.mT
        band, half = self._zeros(self._band_rows, self._w), self._zeros(self._p, self._w)
        left_t, right_t = self._transposed
        _restore(padded, self._mean, left_t, right_t, self._p, band, half, out)
        return out

    def _zeros(self, rows: int, columns: int) -> NDArray[Any]:
        shape = rounded_up(rows, WHOLE_TILES), rounded_up(columns, STRIP)
        return aligned_zeros(shape, self._mean.dtype)

    def _padded(self, matrix: Floats) -> NDArray[Any]:
        padded = self._zeros(*matrix.shape)
        padded[: len(matrix), : matrix.shape[1]] = matrix
        return padded


@compiled
def _project(
    pixels: Any, mean: Any, left: Any, right: Any, band: Any, half: Any, whole: Any, out: Any
) -> None:
    count, channels, p, q = out.shape
    w = band.shape[1]
    flat_band = band.reshape(-1)
    corner = (np.intp(0), np.intp(0))
    for image in range(count):
        for channel in range(channels):
            half[:] = 0
            whole[:] = 0
            for start in range(0, pixels.shape[2], band.size):
                values = pixels[image, channel, start : start + band.size]
                means = mean[channel, start:]
                top = start // w
                rows = len(values) // w
                for i in range(len(values)):
                    flat_band[i] = values[i] - means[i]
                if len(left):
                    _add_product(left, (top, np.intp(0)), p, band, rows, half)
                else:
                    _add_product(band.T, corner, rows, right, w, whole[top:])
            if len(left) and len(right):
                _add_product(half.T, corner, p, right, w, whole)
            result = whole if len(right) else half
            for i in range(p):
                for j in range(q):
                    out[image, channel, i, j] = result[i, j]


@compiled
def _restore(
    matrices_t: Any, mean: Any, left_t: Any, right_t: Any, p: int, band: Any, half: Any, out: Any
) -> None:
    count, channels, h, w = out.shape
    corner = np.intp(0), np.intp(0)
    for image in range(count):
        for channel in range(channels):
            half[:] = 0
            _add_product(matrices_t[image, channel], corner, p, right_t, matrices_t.shape[2], half)
            for top in range(0, h, len(band)):
                rows = min(len(band), h - top)
                band[:] = 0
                _add_product(left_t, (np.intp(0), top), rows, half, p, band)
                for y in range(rows):
                    means = mean[channel, (top + y) * w :]
                    target = out[image, channel, top + y]
                    for x in range(w):
                        target[x] = band[y, x] + means[x]


@compiled
def _add_product(a: Any, corner: tuple[Any, Any], rows: int, b: Any, depth: int, out: Any) -> None:
    """out[:rows] += aᵀb, for `depth` rows of b, and of a from its entry at `corner`."""
    blank = zero_tile(b, WHOLE_TILES)
    for j in range(0, out.shape[1], STRIP):
        for i in range(0, rows, height(blank)):
            near = far = blank
            for k in range(depth):
                at = corner[0] + k, corner[1] + i
                near = add_outer(near, a, at, b, (k, j))
                if HAS_WIDE_REGISTERS:
                    far = add_outer(far, a, at, b, (k, j + LANES))
            add_tile(near, 1, out, (i, j))
            if HAS_WIDE_REGISTERS:
                add_tile(far, 1, out, (i, j + LANES))
