"""Projection and reconstruction of a few images at a time, where they lie."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from .arrays import Array, beside, centred, matmul, namespace, to_host
from .blocks import BLOCK_PIXELS, CACHE_PIXELS
from .fold import from_planes, to_planes
from .threads import single_blas_thread

if TYPE_CHECKING:
    from .basis import Basis


class Projector:
    """A basis with its arrays in the dtype, and on the device, of `like`."""

    def __init__(self, basis: "Basis", like: Array, compiled: bool = False) -> None:
        self.fold, self.shape = basis.fold, basis.mean.shape
        self.left = None if basis.left is None else beside(basis.left, like)
        self.right = None if basis.right is None else beside(basis.right, like)
        self.second = basis.second and Projector(basis.second, like)
        mean = np.ascontiguousarray(to_planes(basis.mean[None]))
        self.mean = beside(mean, like)
        # What float32 drops of a large mean is taken off the coefficients instead.
        with single_blas_thread():
            self.offset = self._forward(beside(mean - to_host(self.mean), like))
        self._kernel = None
        if compiled:
            from .kernel.projection import Products

            self._kernel = Products(self.left, self.right, self.mean[0])
        pixels = BLOCK_PIXELS if compiled else max(CACHE_PIXELS, 8 * basis.size)
        self.piece = max(1, pixels // mean.size)
        """The images to work on at once: a cache's worth, or enough to repay a large basis."""

    def project(self, images: Array) -> Array:
        if self._kernel:
            planes = self._kernel.project(to_planes(images))
        else:
            planes = self._forward(centred(to_planes(images), self.mean))
        planes -= self.offset
        coefficients = from_planes(planes, len(self.shape) == 3)
        return self.second.project(coefficients) if self.second else coefficients

    def restore(self, coefficients: Array) -> Array:
        if self.second:
            coefficients = self.second.restore(coefficients)
        planes = centred(to_planes(coefficients), -self.offset)
        if self._kernel and self.left is not None and self.right is not None:
            planes = self._kernel.restore(planes)
        else:
            planes = self._backward(planes)
        return from_planes(planes, len(self.shape) == 3)

    def reconstruct(self, images: Array) -> Array:
        return self.restore(self.project(images))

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


Step: TypeAlias = Callable[[Projector, Array], Array]


def _times(planes: Array, matrix: Array) -> Array:
    """planes @ matrix as one product, rather than one for each plane."""
    xp = namespace(planes)
    rows = xp.reshape(planes, (-1, planes.shape[-1]))
    return xp.reshape(matmul(rows, matrix), (*planes.shape[:-1], matrix.shape[1]))
