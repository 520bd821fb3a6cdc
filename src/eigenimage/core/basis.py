"""The one fitted value of every method: coefficients = Lᵀ · fold(image − mean) · R."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import kernel
from .arrays import Array, Floats, cast_like, float_dtype
from .blocks import as_user_array, reshaped, with_source
from .completion import completed
from .conversion import as_samples
from .fold import NO_FOLD, Fold
from .gaps import Gaps, inpainted_about
from .memory import require_memory
from .missing import Filler, complete, filled
from .moments import Moments
from .pixels import Pixels
from .projector import ModeProducts, Projector, Scaling, Stage, Step
from .sizes import size_text
from .sources import Mapped
from .spectrum import Eigenpairs
from .stack import Stack
from .volumes import as_planes, as_volumes, depth_of

KERNEL_GAIN = 64
"""The kernel saves as much on projecting a pixel as on this many products of a scatter."""
KERNEL_RANK = 64
"""With more components, or folded lines, the products are large and BLAS is as fast."""
NO_VARIANCE = 1e-12
"""Of the largest variance: float32's rounding, squared. Whitening leaves the like small."""
_CACHED = ("_projectors", "_linear_part", "filler", "components")


@dataclass(frozen=True, eq=False)
class History:
    """What `partial_fit` goes on from."""

    moments: Moments | None = None
    images: NDArray[Any] | None = None
    """In place of the moments, while those would be larger."""
    batches: NDArray[Any] | None = None
    """All the images so far, while they are so few that each batch can simply be a new fit."""


@dataclass(frozen=True, eq=False)
class Basis:
    """What a method learns: a mean image, and the directions that it keeps.

    The coefficients of an image are Lᵀ · fold(image − mean) · R. Every estimator has one, as
    ``basis_``. Its arrays are NumPy's, in float64.

    Attributes
    ----------
    mean : ndarray, shaped like an image
    share_is_exact : bool
        Whether the estimator's ``kept_share_`` was measured, and not estimated from a sample.

    References
    ----------
    The map of each method is in docs/methods.md.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from eigenimage import Eigenimage
    >>> digits = load_digits().images
    >>> basis = Eigenimage((4, 3)).fit(digits).basis_
    >>> by_hand = basis.left.T @ (digits - basis.mean) @ basis.right
    >>> np.allclose(by_hand, basis.project(digits))
    True
    """

    mean: Floats
    count: int
    """The number of images fitted."""
    energy: float
    """Their Σ ‖image − mean‖²."""
    modes: tuple[Eigenpairs | None, ...] = (None, None)
    """Of L and R, or in MPCA of each axis. None leaves an axis as it is."""
    fold: Fold = NO_FOLD
    second: Basis | None = None
    """A second stage, which takes the coefficient matrices as its images."""
    explained_ratio: float = math.nan
    """The share of `energy` that is kept: 1 − residual / total."""
    share_is_exact: bool = True
    variances: Floats | None = None
    """Of each coefficient over the images fitted, before any whitening."""
    variances_are_exact: bool = True
    whiten: bool = False
    is_discriminant: bool = False
    """If so, the directions are not orthonormal, and their eigenvalues are Fisher's ratios."""
    sweeps: int = 0
    converged: bool = True
    history: History | None = None
    unseen: Gaps | None = None
    """The pixels that were missing in every image fitted, and so are taken as missing in any."""

    @property
    def factors(self) -> list[Floats | None]:
        """The directions of each axis, (length, rank), or None for the identity."""
        return [None if mode is None else mode.vectors for mode in self.modes]

    @property
    def left(self) -> Floats | None:
        """L, (h, p), or None for the identity."""
        return self.factors[0]

    @property
    def right(self) -> Floats | None:
        """R, (w, q), or None for the identity."""
        return self.factors[1]

    @property
    def sides(self) -> list[Eigenpairs]:
        return [mode for mode in self.modes if mode is not None]

    @property
    def ranks(self) -> tuple[int, ...]:
        """The components on each side that has any, and then those of a second stage."""
        own = tuple(len(side.values) for side in self.sides)
        return own + self.second.ranks if self.second else own

    @property
    def is_multilinear(self) -> bool:
        return len(self.modes) > 2

    @property
    def channels(self) -> tuple[int, ...]:
        """(c,) if each channel is a matrix with coefficients of its own, and otherwise ()."""
        return () if self.fold.joins_channels else self.mean.shape[2:]

    @property
    def lengths(self) -> tuple[int, ...]:
        """Of the axes that the factors multiply."""
        if self.is_multilinear:
            return self.mean.shape
        return self.fold.shape(len(self.mean), self.mean[0].size // math.prod(self.channels))

    @cached_property
    def coefficient_shape(self) -> tuple[int, ...]:
        if self.second:
            return self.second.coefficient_shape
        pairs = zip(self.modes, self.lengths, strict=True)
        return (*(len(mode.values) if mode else length for mode, length in pairs), *self.channels)

    @property
    def size(self) -> int:
        """The entries of L and R."""
        own = sum(side.vectors.size for side in self.sides)
        return own + self.second.size if self.second else own

    @property
    def compression_ratio(self) -> float:
        """Pixels over coefficients plus basis entries. As in the paper, the mean is left out."""
        stored = self.count * math.prod(self.coefficient_shape) + self.size
        return self.count * self.mean.size / stored

    @property
    def degrees_of_freedom(self) -> int:
        return max(1, self.count - 1)

    @property
    def total_variance(self) -> float:
        return self.energy / self.degrees_of_freedom

    @property
    def rounding(self) -> float:
        """How much of `energy` may be the rounding of its moments."""
        return self.history.moments.rounding if self.history and self.history.moments else 0

    @property
    def spectrum(self) -> dict[str, Floats]:
        """The variance along each kept direction, or else its Fisher ratio, by side."""
        named = dict(zip(mode_names(len(self.modes)), self.modes, strict=True))
        named["second"] = self.second.modes[1] if self.second else None
        divisor = 1 if self.is_discriminant else self.degrees_of_freedom
        return {name: mode.values / divisor for name, mode in named.items() if mode}

    @property
    def convergence_warning(self) -> str:
        return (
            f"The fit had not converged after {self.sweeps} sweep(s), "
            "so it may keep less variance than these ranks allow."
        )

    def with_mode(self, index: int, mode: Eigenpairs | None) -> Basis:
        """With the directions of one axis replaced."""
        return self.with_modes([*self.modes[:index], mode, *self.modes[index + 1 :]])

    def with_modes(self, modes: Sequence[Eigenpairs | None]) -> Basis:
        """With other directions, of which the variances are not yet known."""
        unknown: dict[str, Any] = {"explained_ratio": math.nan, "variances": None, "whiten": False}
        return replace(self, modes=tuple(modes), second=None, **unknown)

    def truncated(self, *ranks: int) -> Basis:
        """The leading directions only: a rank for each axis, or one for all."""
        pairs = zip(self.modes, ranks * len(self.modes), strict=False)
        return self.with_modes([mode and mode.first(rank) for mode, rank in pairs])

    def without_history(self) -> Basis:
        return replace(self, history=None)

    def checked(self, images: Any) -> Stack:
        """The images as a stack, if they have the size of those fitted."""
        stack = as_samples(images)
        is_planes = (depth_of(stack), *stack.shape[1:]) == self.mean.shape and self.is_multilinear
        return _checked(as_volumes(stack) if is_planes else stack, self.mean.shape, "images")

    def completed(self, images: Any) -> Stack:
        """The images, with what this basis expects in their missing pixels."""
        return filled(self.checked(images), self.filler, self.unseen)

    @cached_property
    def filler(self) -> Filler:
        if self.is_discriminant:  # its few directions say little of what an image looks like
            return partial(
                inpainted_about, self.mean, False if self.unseen is None else self.unseen
            )
        return _Completer(self.without_history())

    def project(self, images: Any, *, lazy: bool = False) -> Any:
        """The coefficient matrices, (n, p, q), or (n, p, q, c) in colour."""
        return self._map(Projector.project, self.completed(images), self.coefficient_shape, lazy)

    def restore(self, coefficients: Any, *, lazy: bool = False) -> Any:
        """The images that these coefficient matrices stand for."""
        given = complete(_checked(as_samples(coefficients), self.coefficient_shape, "coefficients"))
        return self._map(Projector.restore, given, self.mean.shape, lazy)

    def reconstruct(self, images: Any, *, lazy: bool = False) -> Any:
        """Project and restore: floats, not clipped."""
        given = as_samples(images)
        stack = self.completed(given)
        if len(stack) == len(given):
            return self._map(Projector.reconstruct, stack, self.mean.shape, lazy)
        volumes = self._map(Projector.reconstruct, stack, self.mean.shape, lazy=True)
        return as_user_array(as_planes(volumes, given.metadata), lazy)

    @cached_property
    def components(self) -> Floats:
        """A row for each coefficient, which is its product with the centred, flattened image."""
        return self.maps(range(math.prod(self.coefficient_shape))).reshape(-1, self.mean.size)

    def maps(self, features: Sequence[int]) -> Floats:
        """Those rows of `components`, each shaped like an image."""
        require_memory(
            16 * len(features) * self.mean.size,
            f"Making {len(features):,} components of {self.mean.size:,} pixels",
            "Use basis_.left and basis_.right, which hold the same in far fewer numbers.",
        )
        units = np.equal.outer(features, range(math.prod(self.coefficient_shape)))
        return np.asarray(
            self._linear_part.restore(units.reshape(-1, *self.coefficient_shape).astype(float))
        )

    def pictures(self, rows: int, columns: int) -> Floats:
        """What each leading coefficient stands for: the eigenimages l_i r_jᵀ.

        Shaped (rows, columns, h, w), with fewer where the coefficient matrices have fewer.
        """
        blank = self._about_zero()
        features = np.arange(math.prod(blank.coefficient_shape))
        corner = features.reshape(*blank.coefficient_shape[:2], -1)[:rows, :columns, 0]
        return blank.maps(corner.ravel().tolist()).reshape(*corner.shape, *blank.mean.shape)

    def patterns(self, coefficients: Floats) -> Floats:
        """What (n, p, q) coefficients add to the mean in any one channel, (n, h, w)."""
        patterns: Floats = self._about_zero().restore(coefficients)
        return patterns

    @cached_property
    def _linear_part(self) -> Basis:
        return self._about_zero(self.channels)

    def _about_zero(self, channels: tuple[int, ...] = ()) -> Basis:
        """With no mean, so that restoring is the transpose of projecting."""
        second = self.second and self.second._about_zero(channels)
        shape = self.mean.shape if self.fold.joins_channels else (*self.mean.shape[:2], *channels)
        mean = np.broadcast_to(0.0, shape)
        return Basis(mean, self.count, self.energy, self.modes, self.fold, second)

    def projector(self, stack: Stack) -> Projector:
        """This basis in the floats, on the device and by the route that suit the stack."""
        like = stack.executor.place(np.empty(0, float_dtype(stack)))
        compiled = isinstance(like, np.ndarray) and self._suits_kernel(len(stack))
        key = type(like), str(like.device), like.dtype, compiled
        if key not in self._projectors:
            self._projectors[key] = self._projector(like, compiled)
        return self._projectors[key]

    def _suits_kernel(self, count: int) -> bool:
        is_plain = self.fold == Fold(1, self.fold.direction) and min(self.lengths) > 1
        suits = is_plain and 0 < max((len(x.values) for x in self.sides), default=0) <= KERNEL_RANK
        return suits and kernel.repays((count, *self.mean.shape), KERNEL_GAIN)

    def _projector(self, like: Array, compiled: bool = False) -> Projector:
        sides = duals = self.factors
        stages: list[Stage] = [self.second._projector(like)] if self.second else []
        if self.is_multilinear:
            rest = {
                axis: cast_like(x, like) for axis, x in enumerate(sides[1:], 2) if x is not None
            }
            stages.append(ModeProducts(self.mean.shape[1:], rest))
            sides = duals = [self.left, None]
        if self.is_discriminant:
            duals = [None if x is None else x @ np.linalg.pinv(x.T @ x) for x in sides]
        if self.whiten:
            stages.append(
                Scaling(cast_like(self.deviations, like), cast_like(1 / self.deviations, like))
            )
        return Projector(self.mean, self.fold, sides, duals, stages, like, compiled)

    @property
    def deviations(self) -> Floats:
        """What each coefficient is divided by."""
        if not self.whiten or self.variances is None or not self.variances.any():
            return np.ones(self.coefficient_shape)
        largest = self.variances.max()
        return np.sqrt(np.where(self.variances > NO_VARIANCE * largest, self.variances, largest))

    @cached_property
    def _projectors(self) -> dict[tuple[object, ...], Projector]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        """A pickle is passed around as a model, so no training image may travel in it."""
        state = {name: value for name, value in vars(self).items() if name not in _CACHED}
        moments = self.history and self.history.moments
        return state | {"history": moments and History(moments)}

    def __deepcopy__(self, memo: object) -> Basis:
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
        return as_user_array(with_source(stack, mapped), lazy)


def mode_names(count: int) -> list[str]:
    return ["left", "right"] if count == 2 else [f"axis{axis + 1}" for axis in range(count)]


@dataclass(frozen=True, eq=False)
class _Completer:
    """A basis as a `Filler`. It prepares nothing until a gap is met."""

    basis: Basis

    def __call__(self, block: Pixels, gaps: Gaps) -> Pixels:
        basis, kept = self.basis, math.prod(self.basis.coefficient_shape)
        # The variance of a pixel's noise, over that of a coefficient.
        one_sided = min(side.values.sum() for side in basis.sides) / (basis.energy or 1)
        share = max(one_sided if math.isnan(basis.explained_ratio) else basis.explained_ratio, 0.01)
        ridge = (1 - share) / share * kept / max(1, basis.mean.size - kept)
        projector = basis._linear_part.projector(as_samples(block))
        return completed(basis.mean, projector, max(ridge, 1e-6), block, gaps)


def _checked(stack: Stack, shape: tuple[int, ...], what: str) -> Stack:
    given = tuple(stack.shape[1:])
    if given == (*shape, 1) or (*given, 1) == shape:  # most files drop a single channel's axis
        return reshaped(stack, shape)
    if given != shape:
        raise ValueError(
            f"These {what} are {size_text(given)}, "
            f"but the model takes {what} of {size_text(shape)}."
        )
    return stack
