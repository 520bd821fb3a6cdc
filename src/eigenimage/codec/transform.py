"""Images to tile coefficients and back. The way back is integer arithmetic, so it is exact.

Values are shaped (images, rows, columns, channels). A tile spans a few of each, and coefficients
are kept as subbands: shaped (*tile, *grid), a subband holds one coefficient of every tile.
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
"""Of a tile, as the format limits it."""
ROWS, COLUMNS, CHANNELS = 1, 2, 3

type Numbers = NDArray[Any]
type Shape = tuple[int, ...]
type Product = Callable[[Numbers, int, Numbers], Numbers]


@dataclass(frozen=True, eq=False)
class Transform:
    """A basis along each axis of a tile, and the post-filters that make it a lapped transform."""

    bases: tuple[Numbers, ...]
    """Four square integer matrices, whose columns are the basis vectors."""
    post_filters: tuple[Numbers, ...]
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
    def _inverses(self) -> list[Numbers]:
        return [
            np.linalg.inv(m / ONE).astype(np.float32) for m in (*self.bases, *self.post_filters)
        ]

    def analyse(self, values: Numbers) -> Numbers:
        """The float32 subbands whose synthesis is `values`."""
        subbands = to_subbands(values, self.tile)
        for axis, inverse in zip((ROWS, COLUMNS), self._inverses[4:], strict=True):
            subbands = lap(subbands, axis, inverse, multiply)
        for axis, inverse in enumerate(self._inverses[:4]):
            subbands = multiply(subbands, axis, inverse) if len(inverse) > 1 else subbands
        return subbands

    def synthesise(self, subbands: Numbers, shape: Shape) -> Numbers:
        """The values of integer subbands, in 1 / FINENESS of a step, as whole floats."""
        narrow = peak(subbands) < 2**24
        subbands = np.multiply(subbands, FINENESS, dtype=np.float32 if narrow else np.float64)
        for axis, basis in enumerate(self.bases):
            subbands = multiply_exactly(subbands, axis, basis) if len(basis) > 1 else subbands
        for axis, post_filter in zip((ROWS, COLUMNS), self.post_filters, strict=True):
            subbands = lap(subbands, axis, post_filter, multiply_exactly)
        return from_subbands(subbands, shape)


def even_side(size: int, longest: int) -> int:
    """The side of the fewest equal pieces, none over `longest`, that cover `size`."""
    return math.ceil(size / math.ceil(size / longest))


def to_subbands(
    values: Numbers, tile: Shape, fill: Literal["edge", "constant"] = "edge"
) -> Numbers:
    """Cut values into tiles, which may overhang: there the last values repeat, or zeros stand."""
    overhang = [(0, -size % side) for size, side in zip(values.shape, tile, strict=True)]
    if any(after for _, after in overhang):
        values = np.pad(values, overhang, fill)
    images, rows, columns, _ = values.shape
    depth, height, width, channels = tile
    cut = (images // depth, depth, rows // height, height, columns // width, width, channels)
    return values.reshape(cut).transpose(1, 3, 5, 6, 0, 2, 4).copy()


def from_subbands(subbands: Numbers, shape: Shape) -> Numbers:
    tile, grid = subbands.shape[:3], subbands.shape[4:]
    covered = [side * count for side, count in zip(tile, grid, strict=True)]
    values = subbands.transpose(4, 0, 5, 1, 6, 2, 3).reshape(*covered, -1)
    return values[: shape[0], : shape[1], : shape[2]]


def peak(values: Numbers) -> float:
    """The largest magnitude."""
    return float(max(values.max(), -values.min()))


def multiply(subbands: Numbers, axis: int, matrix: Numbers) -> Numbers:
    vectors = subbands.reshape(math.prod(subbands.shape[:axis]), len(matrix), -1)
    product: Numbers = matrix.astype(subbands.dtype) @ vectors
    return product.reshape(subbands.shape)


def multiply_exactly(subbands: Numbers, axis: int, matrix: Numbers) -> Numbers:
    """round(matrix · subbands / ONE), in floats that hold every partial sum in any order."""
    largest_sum = peak(subbands) * int(np.abs(matrix).sum(axis=1).max())
    if largest_sum >= 2**53:
        raise ValueError("its coefficients are too large")
    if largest_sum >= 2**24:
        subbands = subbands.astype(np.float64, copy=False)
    product = multiply(subbands, axis, matrix / ONE)
    return np.rint(product, out=product)


def lap(subbands: Numbers, axis: int, matrix: Numbers, product: Product) -> Numbers:
    """Multiply, in place if it can, the values on both sides of each tile's edge along an axis."""
    reach, side = len(matrix) // 2, subbands.shape[axis]
    count = subbands.shape[4 + axis]
    shift = math.prod(subbands.shape[5 + axis :])
    if not reach or count == 1:
        return subbands
    # Pairing each tile with the next in memory copies long runs. The few pairs that wrap
    # round an image's edge are put back afterwards.
    flat = subbands.reshape(math.prod(subbands.shape[:axis]), side, -1)
    ends = np.s_[:, -reach:, :-shift]
    starts = np.s_[:, :reach, shift:]
    filtered = product(np.concatenate([flat[ends], flat[starts]], axis=1), 1, matrix)
    flat = flat.astype(filtered.dtype, copy=False)
    tiles = flat.reshape(len(flat), side, -1, count, shift)
    near, far = np.s_[:, :reach, :, 0], np.s_[:, -reach:, :, -1]
    edges = tiles[near].copy(), tiles[far].copy()
    flat[ends], flat[starts] = filtered[:, :reach], filtered[:, reach:]
    tiles[near], tiles[far] = edges
    return flat.reshape(subbands.shape)
