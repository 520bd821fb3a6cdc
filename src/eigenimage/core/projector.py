"""Projection and reconstruction of a few images at a time, where they lie."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from .arrays import Array, Floats, cast_like, centred, matmul, namespace, numpy_dtype, to_host
from .fold import Fold, Sides, from_planes, mode_product, to_planes
from .pixels import Pixels
from .sizes import BLOCK_PIXELS, CACHE_PIXELS
from .threads import single_blas_thread


class Stage(Protocol):
    """A further linear map, of the coefficient matrices."""

    def project(self, values: Array, /) -> Array: ...
    def restore(self, values: Array, /) -> Array: ...


class Projector:
    """The arrays of a basis in the dtype, and on the device, of `like`.

    It projects by `sides` and restores by `duals`, which are the same if they are orthonormal.
    A step may be offered `out` for its result, which spares large results a copy.
    """

    def __init__(
        self,
        mean: Floats,
        fold: Fold,
        sides: Sides,
        duals: Sides,
        stages: Sequence[Stage],
        like: Array,
        compiled: bool,
    ) -> None:
        self.fold, self._stages, self._image_shape = fold, stages, mean.shape
        self._shape = (len(mean), mean[0].size) if fold.joins_channels else mean.shape
        self._sides = [None if side is None else cast_like(side, like) for side in sides]
        self._duals = self._sides
        if duals is not sides:
            self._duals = [None if dual is None else cast_like(dual, like) for dual in duals]
        planes = to_planes(mean.reshape(1, *self._shape))
        self.mean = cast_like(planes.astype(numpy_dtype(like), order="C"), like)
        # What float32 drops of a large mean is taken off the coefficients instead.
        held = to_host(self.mean)
        dropped = (
            np.subtract(a, b, out=np.empty_like(b))[None, None]
            for a, b in zip(planes[0], held[0], strict=True)
        )
        with single_blas_thread():
            offsets = [self._forward(cast_like(each, like)) for each in dropped]
        self._offset: Array = namespace(like).concat(offsets, axis=1)
        self._kernel = None
        if compiled:
            from .kernel.projection import Products

            self._kernel = Products(sides, duals, held[0])
        size = sum(side.size for side in sides if side is not None)
        pixels = BLOCK_PIXELS if compiled else max(CACHE_PIXELS, 8 * size)
        self.piece = max(1, pixels // mean.size)
        """The images to work on at once: a cache's worth, or enough to repay a large basis."""

    def project(self, images: Array, out: Pixels | None = None) -> Array:
        planes = to_planes(_shaped(images, self._shape))
        if self._kernel:
            planes = self._kernel.project(to_host(planes))
        else:
            planes = self._forward(centred(planes, self.mean))
        planes -= self._offset
        coefficients = from_planes(planes, len(self._shape) == 3)
        for stage in self._stages:
            coefficients = stage.project(coefficients)
        return coefficients

    def restore(self, coefficients: Array, out: Pixels | None = None) -> Array:
        for stage in reversed(self._stages):
            coefficients = stage.restore(coefficients)
        planes = centred(to_planes(coefficients), -self._offset)
        if self._kernel and all(dual is not None for dual in self._duals):
            planes = self._kernel.restore(to_host(planes), None if out is None else to_planes(out))
        else:
            planes = self._backward(planes)
        return _shaped(from_planes(planes, len(self._shape) == 3), self._image_shape)

    def reconstruct(self, images: Array, out: Pixels | None = None) -> Array:
        return self.restore(self.project(images), out)

    def _forward(self, planes: Array) -> Array:
        (left, right), planes = self._sides, self.fold.apply(planes)
        if right is not None:
            planes = mode_product(planes, right, 3)
        return planes if left is None else matmul(left.mT, planes)

    def _backward(self, planes: Array) -> Array:
        left, right = self._duals
        if left is not None:
            planes = matmul(left, planes)
        if right is not None:
            planes = mode_product(planes, right.mT, 3)
        planes = self.fold.undo(planes, *self._shape[:2])
        planes += self.mean
        return planes


type Step = Callable[[Projector, Array, Pixels | None], Array]


class ModeProducts(NamedTuple):
    """MPCA's factors after the first, on matrices whose rows hold all those axes."""

    lengths: tuple[int, ...]
    factors: dict[int, Array]
    """By the axis of the block that each multiplies."""

    def project(self, matrices: Array) -> Array:
        tensors = _shaped(matrices, (matrices.shape[1], *self.lengths))
        for axis, factor in self.factors.items():
            tensors = mode_product(tensors, factor, axis)
        return tensors

    def restore(self, tensors: Array) -> Array:
        for axis, factor in reversed(self.factors.items()):
            tensors = mode_product(cast_like(tensors, factor), factor.mT, axis)
        return _shaped(tensors, (tensors.shape[1], math.prod(self.lengths)))


class Scaling(NamedTuple):
    """Whitening: each coefficient over its standard deviation."""

    deviations: Array
    inverses: Array

    def project(self, coefficients: Array) -> Array:
        return coefficients * self.inverses

    def restore(self, coefficients: Array) -> Array:
        return cast_like(coefficients, self.deviations) * self.deviations


def _shaped(block: Array, shape: tuple[int, ...]) -> Array:
    if tuple(block.shape[1:]) == shape:
        return block
    return namespace(block).reshape(block, (block.shape[0], *shape))
