"""The one fitted value of every method: coefficients = Lᵀ · fold(image − mean) · R."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import kernel
from .arrays import (
    Array,
    Floats,
    float_dtype,
)
from .blocks import handed_back, reshaped, with_source
from .completion import completed
from .door import as_stack
from .fold import NO_FOLD, Fold
from .gaps import Gaps
from .missing import Filler, complete, filled
from .moments import Moments
from .pixels import Pixels
from .projector import Projector, Step
from .sizes import size_text
from .sources import Mapped
from .spectrum import Axes
from .stack import Stack

KERNEL_GAIN = 64
"""The kernel saves as much on projecting a pixel as on this many products of a scatter."""
_CACHED = ("_projectors", "filler")


@dataclass(frozen=True, eq=False)
class History:
    """What a fit goes on from: the moments, or the images themselves while they are smaller."""

    moments: Moments | None = None
    images: NDArray[Any] | None = None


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
    unseen: Gaps | None = None
    """The pixels that were missing in every image fitted, and so are taken as missing in any."""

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
        return replace(self, history=None)

    def checked(self, images: Any) -> Stack:
        """The images as a stack, if they have the size of those fitted."""
        return _checked(images, self.mean.shape, "images")

    def completed(self, images: Any) -> Stack:
        """The images, with what this basis expects in their missing pixels."""
        return filled(self.checked(images), self.filler, self.unseen)

    @cached_property
    def filler(self) -> Filler:
        return _Completer(self.without_history())

    def project(self, images: Any, *, lazy: bool = False) -> Any:
        """The coefficient matrices, (n, p, q), or (n, p, q, c) in colour."""
        return self._map(Projector.project, self.completed(images), self.coefficient_shape, lazy)

    def restore(self, coefficients: Any, *, lazy: bool = False) -> Any:
        """The images that these coefficient matrices stand for."""
        coefficients = complete(_checked(coefficients, self.coefficient_shape, "coefficients"))
        return self._map(Projector.restore, coefficients, self.mean.shape, lazy)

    def reconstruct(self, images: Any, *, lazy: bool = False) -> Any:
        """Project and restore: floats, not clipped."""
        return self._map(Projector.reconstruct, self.completed(images), self.mean.shape, lazy)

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

    def _about_zero(self, channels: tuple[int, ...] = ()) -> "Basis":
        second = self.second and self.second._about_zero(channels)
        mean = np.broadcast_to(0.0, (*self.mean.shape[:2], *channels))
        return replace(self, mean=mean, second=second, unseen=None)

    def projector(self, stack: Stack) -> Projector:
        """This basis in the floats, on the device and by the route that suit the stack."""
        like = stack.executor.place(np.empty(0, float_dtype(stack)))
        # With folded lines or many components, the products are large and BLAS is as fast.
        ranks = [len(axes.energies) for axes in self.sides]
        suits = self.fold.r == 1 and min(self.mean.shape[:2]) > 1 and max(ranks) <= 64
        repays = kernel.repays((len(stack), *self.mean.shape), KERNEL_GAIN)
        compiled = suits and repays and isinstance(like, np.ndarray)
        key = type(like), str(like.device), like.dtype, compiled
        if key not in self._projectors:
            self._projectors[key] = self._projector(like, compiled)
        return self._projectors[key]

    def _projector(self, like: Array, compiled: bool = False) -> Projector:
        second = self.second._projector(like) if self.second else None
        return Projector(self.mean, self.fold, self.left, self.right, second, like, compiled)

    @cached_property
    def _projectors(self) -> dict[tuple[object, ...], Projector]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        """A pickle is passed around as a model, so no training image may travel in it."""
        state = {name: value for name, value in vars(self).items() if name not in _CACHED}
        holds_images = self.history and self.history.images is not None
        return state | {"history": None} if holds_images else state

    def __deepcopy__(self, memo: object) -> "Basis":
        return self  # it never changes, and a copy must go on learning as the original does

    def _map(self, step: Step, stack: Stack, shape: tuple[int, ...], lazy: bool) -> Any:
        projector, source = self.projector(stack), stack.source
        if source.is_resident and len(stack) <= projector.piece and not lazy:
            # One piece needs no threads, whose set-up would double its time.
            result = step(projector, source.read(slice(0, len(stack))), None)
            return np.ascontiguousarray(result) if isinstance(result, np.ndarray) else result
        mapped = Mapped(
            source, partial(step, projector), shape, float_dtype(stack), projector.piece
        )
        return handed_back(with_source(stack, mapped), lazy)


@dataclass(frozen=True, eq=False)
class _Completer:
    """A basis as a `Filler`. It prepares nothing until a gap is met."""

    basis: Basis

    def __call__(self, block: Pixels, gaps: Gaps) -> Pixels:
        basis, kept = self.basis, math.prod(self.basis.coefficient_shape)
        # The variance of a pixel's noise, over that of a coefficient.
        one_sided = min(axes.energies.sum() for axes in basis.sides) / (basis.energy or 1)
        share = max(one_sided if math.isnan(basis.share) else basis.share, 0.01)
        ridge = (1 - share) / share * kept / max(1, basis.mean.size - kept)
        projector = self._about_zero.projector(as_stack(block))
        return completed(basis.mean, projector, max(ridge, 1e-6), block, gaps)

    @cached_property
    def _about_zero(self) -> Basis:
        return self.basis._about_zero(self.basis.mean.shape[2:])


def _checked(given: Any, shape: tuple[int, ...], what: str) -> Stack:
    stack = as_stack(given)
    found = tuple(stack.shape[1:])
    if found == (*shape, 1) or (*found, 1) == shape:  # most files drop a single channel's axis
        return reshaped(stack, shape)
    if found != shape:
        raise ValueError(
            f"These {what} are {size_text(found)}, "
            f"but the model takes {what} of {size_text(shape)}."
        )
    return stack
