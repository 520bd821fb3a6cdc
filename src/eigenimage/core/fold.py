"""How images are laid out as the matrices that L and R multiply."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import cast

import numpy as np

from .arrays import Array, Floats, matmul, namespace

type Sides = Sequence[Floats | None]
"""L and R. None is the identity."""

LEAST_PRODUCT = 2**15
"""In multiplications. On a batch of smaller ones, threads mostly wait for OpenBLAS's lock."""


def to_planes[A: Array](images: A) -> A:
    """View (n, h, w) or (n, h, w, c) as (n, c, h, w): a matrix for each channel."""
    if images.ndim == 3:
        return images[:, None, ...]
    return namespace(images).permute_dims(images, (0, 3, 1, 2))


def from_planes[A: Array](planes: A, colour: bool) -> A:
    return namespace(planes).permute_dims(planes, (0, 2, 3, 1)) if colour else planes[:, 0, ...]


@dataclass(frozen=True)
class Fold:
    """Join each r adjacent rows (or columns) into one, with zeros at the end to fill the last."""

    r: int = 1
    direction: str = "rows"
    joins_channels: bool = False
    """Whether a row holds all channels of its pixels, where otherwise each channel is a matrix."""

    def __post_init__(self) -> None:
        if self.direction not in ("rows", "columns"):
            raise ValueError(f"direction must be 'rows' or 'columns', got {self.direction!r}.")
        if isinstance(self.r, bool) or not isinstance(self.r, Integral) or self.r < 1:
            raise ValueError(f"r must be a whole number, at least 1, got {self.r!r}.")

    def oriented[A: Array](self, matrices: A) -> A:
        """The matrices with the lines that are joined as their rows."""
        return matrices if self.direction == "rows" else matrices.mT

    def lines(self, h: int, w: int) -> tuple[int, int]:
        """The number and the length of the joined lines of an h × w image."""
        count, length = (h, w) if self.direction == "rows" else (w, h)
        return -(-count // self.r), self.r * length

    def shape(self, h: int, w: int) -> tuple[int, int]:
        count, length = self.lines(h, w)
        return (count, length) if self.direction == "rows" else (length, count)

    def pads(self, h: int, w: int) -> bool:
        count, length = self.lines(h, w)
        return count * length > h * w

    def apply[A: Array](self, planes: A) -> A:
        if self.r == 1:
            return planes
        xp = namespace(planes)
        lines = self.oriented(planes)
        *batch, count, length = lines.shape
        if missing := -count % self.r:
            zeros = xp.zeros((*batch, missing, length), dtype=lines.dtype, device=lines.device)
            lines = xp.concat([lines, zeros], axis=-2)
        return self.oriented(xp.reshape(lines, (*batch, -1, self.r * length)))

    def undo[A: Array](self, folded: A, h: int, w: int) -> A:
        if self.r == 1:
            return folded
        lines = self.oriented(folded)
        *batch, _, length = lines.shape
        lines = namespace(lines).reshape(lines, (*batch, -1, length // self.r))
        return self.oriented(lines)[..., :h, :w]


NO_FOLD = Fold()


def mode_product[A: Array](tensor: A, matrix: A, axis: int) -> A:
    """Multiply each line along `axis` by a matrix shaped (its length, its new length)."""
    xp, shape = namespace(tensor), tuple(tensor.shape)
    after = math.prod(shape[axis + 1 :])
    if after == 1:
        product = matmul(xp.reshape(tensor, (-1, shape[axis])), matrix)
    elif math.prod(matrix.shape) * after >= LEAST_PRODUCT:
        product = matmul(matrix.mT, xp.reshape(tensor, (-1, shape[axis], after)))
    else:
        product = matmul(matrix.mT, unfolded(tensor, axis))
        product = xp.reshape(product, (-1, *shape[:axis], *shape[axis + 1 :]))
        return xp.permute_dims(product, (*range(1, axis + 1), 0, *range(axis + 1, len(shape))))
    return xp.reshape(product, (*shape[:axis], matrix.shape[1], *shape[axis + 1 :]))


def unfolded[A: Array](tensor: A, axis: int) -> A:
    """The matrix whose columns are all the lines along `axis`."""
    xp, length = namespace(tensor), tensor.shape[axis]
    others = [other for other in range(tensor.ndim) if other != axis]
    after = math.prod(tensor.shape[axis + 1 :])
    if after == 1:
        return xp.reshape(tensor, (-1, length)).mT
    if isinstance(tensor, np.ndarray) and tensor.flags.c_contiguous and tensor.size:
        # NumPy moves a short run twice as fast if it takes it for one item.
        runs = tensor.reshape(-1, length * after).view(f"V{after * tensor.itemsize}")
        return cast(A, np.ascontiguousarray(runs.T).view(tensor.dtype))
    return xp.reshape(xp.permute_dims(tensor, (axis, *others)), (length, -1))
