"""Images to tile coefficients and back. The way back is integer arithmetic, so it is exact.

Values are shaped (images, rows, columns, channels). A tile spans a few of each, and coefficients
are kept as planes: shaped (*tile, *grid), a plane holds one coefficient of every tile.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

ONE = 2**8
"""The matrices are fixed-point numbers: this is their 1."""
FINENESS = 2**5
"""Synthesis keeps this many units to a quantiser step."""
LONGEST_SIDE = 16
ROWS, COLUMNS, CHANNELS = 1, 2, 3

Array = NDArray[Any]
Shape = tuple[int, ...]
Product = Callable[[Array, int, Array], Array]


@dataclass(frozen=True, eq=False)
class Transform:
    """A basis along each axis of a tile, and filters that smooth the seams between tiles."""

    bases: tuple[Array, ...]
    """Four square integer matrices, whose columns are the basis vectors."""
    seams: tuple[Array, ...]
    """Across rows and across columns: square integer matrices of even size, which may be 0."""

    @property
    def tile(self) -> Shape:
        return tuple(len(basis) for basis in self.bases)

    def grid(self, shape: Shape) -> Shape:
        """The tiles along the images, rows and columns that cover this shape."""
        return tuple(-(-size // side) for size, side in zip(shape[:3], self.tile, strict=False))

    def for_one_image(self) -> Self:
        return replace(self, bases=(np.array([[ONE]]), *self.bases[1:]))

    @cached_property
    def _inverses(self) -> list[Array]:
        return [np.linalg.inv(m / ONE).astype(np.float32) for m in (*self.bases, *self.seams)]

    def analyse(self, values: Array) -> Array:
        """The float32 planes whose synthesis is `values`."""
        planes = to_planes(values, self.tile)
        for axis, inverse in zip((ROWS, COLUMNS), self._inverses[4:], strict=True):
            planes = filter_seams(planes, axis, inverse, multiply)
        for axis, inverse in enumerate(self._inverses[:4]):
            planes = multiply(planes, axis, inverse) if len(inverse) > 1 else planes
        return planes

    def synthesise(self, planes: Array, shape: Shape) -> Array:
        """The values of integer planes, in 1 / FINENESS of a step, as whole floats."""
        narrow = peak(planes) < 2**24
        planes = np.multiply(planes, FINENESS, dtype=np.float32 if narrow else np.float64)
        for axis, basis in enumerate(self.bases):
            planes = multiply_exactly(planes, axis, basis) if len(basis) > 1 else planes
        for axis, seam in zip((ROWS, COLUMNS), self.seams, strict=True):
            planes = filter_seams(planes, axis, seam, multiply_exactly)
        return from_planes(planes, shape)


def even_side(size: int, longest: int) -> int:
    """The side of the fewest equal pieces, none over `longest`, that cover `size`."""
    return math.ceil(size / math.ceil(size / longest))


def to_planes(values: Array, tile: Shape, fill: Literal["edge", "constant"] = "edge") -> Array:
    """Cut values into tiles, which may overhang: there the last values repeat, or zeros stand."""
    overhang = [(0, -size % side) for size, side in zip(values.shape, tile, strict=True)]
    if any(after for _, after in overhang):
        values = np.pad(values, overhang, fill)
    images, rows, columns, _ = values.shape
    depth, height, width, channels = tile
    cut = (images // depth, depth, rows // height, height, columns // width, width, channels)
    return values.reshape(cut).transpose(1, 3, 5, 6, 0, 2, 4).copy()


def from_planes(planes: Array, shape: Shape) -> Array:
    tile, grid = planes.shape[:3], planes.shape[4:]
    covered = [side * count for side, count in zip(tile, grid, strict=True)]
    values = planes.transpose(4, 0, 5, 1, 6, 2, 3).reshape(*covered, -1)
    return values[: shape[0], : shape[1], : shape[2]]


def peak(values: Array) -> float:
    """The largest magnitude."""
    return float(max(values.max(), -values.min()))


def multiply(planes: Array, axis: int, matrix: Array) -> Array:
    vectors = planes.reshape(math.prod(planes.shape[:axis]), len(matrix), -1)
    product: Array = matrix.astype(planes.dtype) @ vectors
    return product.reshape(planes.shape)


def multiply_exactly(planes: Array, axis: int, matrix: Array) -> Array:
    """round(matrix · planes / ONE), in floats that hold every partial sum in any order."""
    largest_sum = peak(planes) * int(np.abs(matrix).sum(axis=1).max())
    if largest_sum >= 2**53:
        raise ValueError("its coefficients are too large")
    if largest_sum >= 2**24:
        planes = planes.astype(np.float64, copy=False)
    product = multiply(planes, axis, matrix / ONE)
    return np.rint(product, out=product)


def filter_seams(planes: Array, axis: int, matrix: Array, product: Product) -> Array:
    """Multiply, in place if it can, the values on both sides of each seam across an axis."""
    reach, side = len(matrix) // 2, planes.shape[axis]
    count, shift = planes.shape[4 + axis], math.prod(planes.shape[5 + axis :])
    if not reach or count == 1:
        return planes
    # Pairing each tile with the next in memory copies long runs. The few pairs that wrap
    # round an image's edge are put back afterwards.
    flat = planes.reshape(math.prod(planes.shape[:axis]), side, -1)
    ends, starts = np.s_[:, -reach:, :-shift], np.s_[:, :reach, shift:]
    filtered = product(np.concatenate([flat[ends], flat[starts]], axis=1), 1, matrix)
    flat = flat.astype(filtered.dtype, copy=False)
    tiles = flat.reshape(len(flat), side, -1, count, shift)
    near, far = np.s_[:, :reach, :, 0], np.s_[:, -reach:, :, -1]
    edges = tiles[near].copy(), tiles[far].copy()
    flat[ends], flat[starts] = filtered[:, :reach], filtered[:, reach:]
    tiles[near], tiles[far] = edges
    return flat.reshape(planes.shape)
