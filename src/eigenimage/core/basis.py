"""The one fitted value of every method: coefficients = Lᵀ · fold(image − mean) · R."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from . import kernel
from .arrays import (
    Array,
    Floats,
    float_dtype,
    is_dask,
    namespace,
)
from .blocks import collect, derive, is_on_device, reshaped
from .fold import NO_FOLD, Fold
from .moments import Moments
from .projector import Projector, Step
from .spectrum import Axes
from .stack import Stack, as_stack, read, read_finite, size_text

KERNEL_GAIN = 64
"""The kernel saves as much on projecting a pixel as on this many products of a scatter."""


@dataclass(frozen=True, eq=False)
class History:
    """What a fit goes on from: the moments, or the images themselves while they are smaller."""

    moments: Moments | None = None
    images: Array | None = None


@dataclass(frozen=True, eq=False)
class Basis:
    """A mean image, and the directions that are kept on either side of an image's matrix."""

    mean: Floats
    count: int
    """The number of images fitted."""
    energy: float
    """Their Σ ‖image − mean‖²."""
    left_axes: Axes | None = None
    right_axes: Axes | None = None
    fold: Fold = NO_FOLD
    second: "Basis | None" = None
    """A second stage, which takes the coefficient matrices as its images."""
    share: float = math.nan
    """The share of `energy` that is kept: 1 − residual / total."""
    share_is_exact: bool = True
    sweeps: int = 0
    converged: bool = True
    history: History | None = None

    @property
    def left(self) -> Floats | None:
        """L, (h, p), or None for the identity."""
        return None if self.left_axes is None else self.left_axes.vectors

    @property
    def right(self) -> Floats | None:
        """R, (w, q), or None for the identity."""
        return None if self.right_axes is None else self.right_axes.vectors

    @property
    def sides(self) -> list[Axes]:
        return [axes for axes in (self.left_axes, self.right_axes) if axes is not None]

    @property
    def ranks(self) -> tuple[int, ...]:
        """The components on each side that has any, and then those of a second stage."""
        own = tuple(len(axes.energies) for axes in self.sides)
        return own + self.second.ranks if self.second else own

    @cached_property
    def coefficient_shape(self) -> tuple[int, ...]:
        if self.second:
            return self.second.coefficient_shape
        h, w = self.fold.shape(*self.mean.shape[:2])
        p = h if self.left is None else self.left.shape[1]
        q = w if self.right is None else self.right.shape[1]
        return (p, q, *self.mean.shape[2:])

    @property
    def size(self) -> int:
        """The entries of L and R."""
        own = sum(axes.vectors.size for axes in self.sides)
        return own + self.second.size if self.second else own

    @property
    def compression_ratio(self) -> float:
        """Pixels over coefficients plus basis entries. As in the paper, the mean is left out."""
        stored = self.count * math.prod(self.coefficient_shape) + self.size
        return self.count * self.mean.size / stored

    @property
    def spectrum(self) -> dict[str, Floats]:
        """The variance along each kept direction, under "left", "right" and "second"."""
        second = self.second and self.second.right_axes
        named = {"left": self.left_axes, "right": self.right_axes, "second": second}
        return {
            name: axes.energies / max(1, self.count - 1) for name, axes in named.items() if axes
        }

    @property
    def convergence_warning(self) -> str:
        return (
            f"The fit had not converged after {self.sweeps} sweep(s), "
            "so it may keep less variance than these ranks allow."
        )

    def truncated(self, *ranks: int) -> "Basis":
        """The leading directions only, a rank for each side. Their share is not yet known."""
        left = self.left_axes and self.left_axes.first(ranks[0])
        right = self.right_axes and self.right_axes.first(ranks[-1])
        return replace(self, left_axes=left, right_axes=right, second=None, share=math.nan)

    def without_history(self) -> "Basis":
        """All that it takes to use the basis: what a cluster's workers are sent."""
        return replace(self, history=None)

    def checked(self, images: Any) -> Stack:
        """The images as a stack, if they have the size of those fitted."""
        return _checked(images, self.mean.shape, "images")

    def project(self, images: Any, *, lazy: bool = False) -> Array:
        """The coefficient matrices, (n, p, q), or (n, p, q, c) in colour."""
        return self._map(Projector.project, self.checked(images), self.coefficient_shape, lazy)

    def restore(self, coefficients: Any, *, lazy: bool = False) -> Array:
        """The images that these coefficient matrices stand for."""
        coefficients = _checked(coefficients, self.coefficient_shape, "coefficients")
        return self._map(Projector.restore, coefficients, self.mean.shape, lazy)

    def reconstruct(self, images: Any, *, lazy: bool = False) -> Array:
        """Project and restore: floats, not clipped."""
        return self._map(Projector.reconstruct, self.checked(images), self.mean.shape, lazy)

    def pictures(self, rows: int, columns: int) -> Floats:
        """What each leading coefficient stands for: the eigenimages l_i r_jᵀ.

        Shaped (rows, columns, h, w), with fewer where the coefficient matrices have fewer.
        """
        p, q = self.coefficient_shape[:2]
        rows, columns = min(rows, p), min(columns, q)
        units = np.einsum("ik,jl->ijkl", np.eye(rows, p), np.eye(columns, q))
        return self.patterns(units.reshape(-1, p, q)).reshape(rows, columns, *self.mean.shape[:2])

    def patterns(self, coefficients: Floats) -> Floats:
        """What (n, p, q) coefficients add to the mean in any one channel, (n, h, w)."""
        patterns: Floats = self._about_zero().restore(coefficients)
        return patterns

    def _about_zero(self) -> "Basis":
        second = self.second and self.second._about_zero()
        return replace(self, mean=np.zeros(self.mean.shape[:2]), second=second)

    def projector(self, stack: Stack) -> Projector:
        """This basis in the floats, on the device and by the route that suit the stack."""
        dtype = float_dtype(stack)
        if is_on_device(stack):
            first = read(stack, slice(0, 1))
            xp = namespace(first)
            return Projector(self, xp.empty(0, dtype=getattr(xp, dtype.name), device=first.device))
        shape = (stack.shape[0], *self.mean.shape)
        # With folded lines or many components, the products are large and BLAS is as fast.
        suits = (
            self.fold.r == 1
            and min(self.mean.shape[:2]) > 1
            and max(len(axes.energies) for axes in self.sides) <= 64
        )
        key = dtype, suits and kernel.repays(shape, KERNEL_GAIN)
        if key not in self._projectors:
            self._projectors[key] = Projector(self, np.empty(0, dtype), compiled=key[1])
        return self._projectors[key]

    @cached_property
    def _projectors(self) -> dict[tuple[np.dtype[Any], bool], Projector]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_projectors"}

    def _map(self, step: Step, stack: Stack, shape: tuple[int, ...], lazy: bool) -> Array:
        projector = self.projector(stack)
        if isinstance(stack, np.ndarray) and len(stack) <= projector.piece and not lazy:
            # One piece needs no threads, whose set-up would double its time.
            return np.ascontiguousarray(step(projector, read_finite(stack, slice(None))))
        mapped = derive(stack, partial(step, projector), shape, float_dtype(stack), projector.piece)
        return mapped if lazy or is_dask(mapped) else collect(mapped)


def _checked(given: Any, shape: tuple[int, ...], what: str) -> Stack:
    stack = as_stack(given)
    found = tuple(stack.shape[1:])
    if found == (*shape, 1) or (*found, 1) == shape:  # most files drop a single channel's axis
        return cast(Stack, reshaped(stack, shape))
    if found != shape:
        raise ValueError(
            f"These {what} are {size_text(found)}, "
            f"but the model takes {what} of {size_text(shape)}."
        )
    return stack
