"""Projection and reconstruction of a few images at a time, where they lie."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from .arrays import Array, beside, centred, namespace, to_host
from .fold import from_planes, to_planes

if TYPE_CHECKING:
    from .basis import Basis


class Projector:
    """A basis with its arrays in the dtype, and on the device, of `like`."""

    def __init__(self, basis: "Basis", like: Array) -> None:
        self.fold, self.shape = basis.fold, basis.mean.shape
        self.left = None if basis.left is None else beside(basis.left, like)
        self.right = None if basis.right is None else beside(basis.right, like)
        self.second = basis.second and Projector(basis.second, like)
        mean = np.ascontiguousarray(to_planes(basis.mean[None]))
        self.mean = beside(mean, like)
        # What float32 drops of a large mean is taken off the coefficients instead.
        self.offset = self._forward(beside(mean - to_host(self.mean), like))

    def project(self, images: Array) -> Array:
        planes = self._forward(centred(to_planes(images), self.mean))
        planes -= self.offset
        coefficients = from_planes(planes, len(self.shape) == 3)
        return self.second.project(coefficients) if self.second else coefficients

    def restore(self, coefficients: Array) -> Array:
        if self.second:
            coefficients = self.second.restore(coefficients)
        planes = centred(to_planes(coefficients), -self.offset)
        if self.left is not None:
            planes = self.left @ planes
        if self.right is not None:
            planes = _times(planes, self.right.mT)
        planes = self.fold.undo(planes, *self.shape[:2])
        planes += self.mean
        return from_planes(planes, len(self.shape) == 3)

    def reconstruct(self, images: Array) -> Array:
        return self.restore(self.project(images))

    def _forward(self, planes: Array) -> Array:
        planes = self.fold.apply(planes)
        if self.right is not None:
            planes = _times(planes, self.right)
        return planes if self.left is None else self.left.mT @ planes


Step: TypeAlias = Callable[[Projector, Array], Array]


def _times(planes: Array, matrix: Array) -> Array:
    """planes @ matrix as one product, rather than one for each plane."""
    xp = namespace(planes)
    rows = xp.reshape(planes, (-1, planes.shape[-1]))
    return xp.reshape(rows @ matrix, (*planes.shape[:-1], matrix.shape[1]))
