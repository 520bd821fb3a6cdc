"""Projection and reconstruction of a few images at a time, where they lie."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .arrays import Array, Floats, beside, centred, matmul, namespace, numpy_dtype, to_host
from .fold import Fold, from_planes, to_planes
from .pixels import Pixels
from .sizes import BLOCK_PIXELS, CACHE_PIXELS
from .threads import single_blas_thread


class Projector:
    """The arrays of a basis in the dtype, and on the device, of `like`.

    A step may be offered `out` for its result, which spares large results a copy.
    """

    def __init__(
        self,
        mean: Floats,
        fold: Fold,
        left: Floats | None,
        right: Floats | None,
        second: "Projector | None",
        like: Array,
        compiled: bool,
    ) -> None:
        self.fold, self.shape, self.second = fold, mean.shape, second
        self.left, self.right = (None if x is None else beside(x, like) for x in (left, right))
        planes = to_planes(mean[None])
        self.mean = beside(planes.astype(numpy_dtype(like), order="C"), like)
        # What float32 drops of a large mean is taken off the coefficients instead.
        held = to_host(self.mean)
        dropped = (
            np.subtract(a, b, out=np.empty_like(b))[None, None]
            for a, b in zip(planes[0], held[0], strict=True)
        )
        with single_blas_thread():
            offsets = [self._forward(beside(each, like)) for each in dropped]
        self.offset: Array = namespace(like).concat(offsets, axis=1)
        self._kernel = None
        if compiled:
            from .kernel.projection import Products

            self._kernel = Products(left, right, held[0])
        size = sum(factor.size for factor in (left, right) if factor is not None)
        self.piece = max(
            1, (BLOCK_PIXELS if compiled else max(CACHE_PIXELS, 8 * size)) // mean.size
        )
        """The images to work on at once: a cache's worth, or enough to repay a large basis."""

    def project(self, images: Array, out: Pixels | None = None) -> Array:
        planes: Array
        if self._kernel:
            planes = self._kernel.project(to_planes(to_host(images)))
        else:
            planes = self._forward(centred(to_planes(images), self.mean))
        planes -= self.offset
        coefficients = from_planes(planes, len(self.shape) == 3)
        return self.second.project(coefficients) if self.second else coefficients

    def restore(self, coefficients: Array, out: Pixels | None = None) -> Array:
        if self.second:
            coefficients = self.second.restore(coefficients)
        planes = centred(to_planes(coefficients), -self.offset)
        if self._kernel and self.left is not None and self.right is not None:
            planes = self._kernel.restore(to_host(planes), None if out is None else to_planes(out))
        else:
            planes = self._backward(planes)
        return from_planes(planes, len(self.shape) == 3)

    def reconstruct(self, images: Array, out: Pixels | None = None) -> Array:
        return self.restore(self.project(images), out)

    def _forward(self, planes: Array) -> Array:
        planes = self.fold.apply(planes)
        if self.right is not None:
            planes = _times(planes, self.right)
        return planes if self.left is None else matmul(self.left.mT, planes)

    def _backward(self, planes: Array) -> Array:
        if self.left is not None:
            planes = matmul(self.left, planes)
        if self.right is not None:
            planes = _times(planes, self.right.mT)
        planes = self.fold.undo(planes, *self.shape[:2])
        planes += self.mean
        return planes


Step: TypeAlias = Callable[[Projector, Array, Pixels | None], Array]


def _times(planes: Array, matrix: Array) -> Array:
    """planes @ matrix as one product, rather than one for each plane."""
    xp = namespace(planes)
    rows = xp.reshape(planes, (-1, planes.shape[-1]))
    return xp.reshape(matmul(rows, matrix), (*planes.shape[:-1], matrix.shape[1]))
