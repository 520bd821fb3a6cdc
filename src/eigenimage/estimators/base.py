"""All that the estimators share. Each adds only its parameters and the name of its method."""

import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from ..core.arrays import Floats, Shaped
from ..core.basis import Basis, History
from ..core.blocks import handed_back, reshaped
from ..core.door import as_rows
from ..core.energy import measured_share
from ..core.pixels import Pixels
from ..core.preparation import Preparation
from ..core.recipe import Recipe
from ..core.stack import Stack
from ..io.container import check_replaceable
from ..io.model import KIND, Model
from ..io.paths import StrPath
from .inputs import is_flat, later_stack, training_stack
from .sklearn_bases import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin

Local: TypeAlias = Pixels | Stack | Sequence[ArrayLike]
"""Input for which the result is a NumPy array."""
Other = TypeVar("Other", bound=Shaped)
"""An array of PyTorch, CuPy or Dask, for which the result is another."""


class ImageTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A scikit-learn transformer of (n, h, w) or (n, h, w, c) stacks.

    Stacks may be arrays of NumPy, PyTorch, CuPy or Dask, or come from `read_stack`. Results stay on
    the input's device, and are lazy for Dask. Flat (n, h·w) input needs `image_shape`.
    """

    method: ClassVar[str]
    image_shape: tuple[int, ...] | None
    basis_: Basis
    preparation_: Preparation
    n_features_in_: int
    feature_names_in_: Pixels
    _fitted_flat: bool

    @property
    def recipe(self) -> Recipe:
        """The method and its settings, as a plain value."""
        parameters = self.get_params()
        del parameters["image_shape"]
        return Recipe(self.method, parameters)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the basis from the images `X`."""
        return self._start(X)

    @overload
    def project(self, X: Local, *, lazy: Literal[False] = ...) -> Pixels: ...
    @overload
    def project(self, X: Other, *, lazy: Literal[False] = ...) -> Other: ...
    @overload
    def project(self, X: Local | Shaped, *, lazy: Literal[True]) -> Stack: ...
    def project(self, X: Any, *, lazy: bool = False) -> Any:
        """The coefficient matrices, (n, p, q), or (n, p, q, c) in colour.

        With `lazy`, the result is computed as it is read, so `write_stack` can stream it.
        """
        return self._fitted.project(later_stack(self, X), lazy=lazy)

    @overload
    def transform(self, X: Local) -> Pixels: ...
    @overload
    def transform(self, X: Other) -> Other: ...
    def transform(self, X: Any) -> Any:
        """The coefficients of each image in one row, (n, k)."""
        return _flat(self.project(X))

    if TYPE_CHECKING:  # scikit-learn defines it

        @overload
        def fit_transform(self, X: Local, y: Any = None) -> Pixels: ...
        @overload
        def fit_transform(self, X: Other, y: Any = None) -> Other: ...
        def fit_transform(self, X: Any, y: Any = None) -> Any: ...

    @overload
    def inverse_transform(self, X: Local, *, lazy: Literal[False] = ...) -> Pixels: ...
    @overload
    def inverse_transform(self, X: Other, *, lazy: Literal[False] = ...) -> Other: ...
    @overload
    def inverse_transform(self, X: Local | Shaped, *, lazy: Literal[True]) -> Stack: ...
    def inverse_transform(self, X: Any, *, lazy: bool = False) -> Any:
        """The images that these coefficients stand for, flat if those fitted were flat."""
        shape, coefficients = self._fitted.coefficient_shape, as_rows(X)
        if coefficients.shape[1:] not in (shape, (self._n_features_out,)):
            raise ValueError(
                f"Expected coefficients shaped (n, {self._n_features_out}), "
                f"got {coefficients.shape}."
            )
        images = self.basis_.restore(reshaped(coefficients, shape), lazy=lazy)
        return _flat(images, lazy) if self._fitted_flat else images

    @overload
    def reconstruct(self, X: Local, *, lazy: Literal[False] = ...) -> Pixels: ...
    @overload
    def reconstruct(self, X: Other, *, lazy: Literal[False] = ...) -> Other: ...
    @overload
    def reconstruct(self, X: Local | Shaped, *, lazy: Literal[True]) -> Stack: ...
    def reconstruct(self, X: Any, *, lazy: bool = False) -> Any:
        """The images as the basis sees them: floats, shaped like `X`, not clipped."""
        images = self._fitted.reconstruct(later_stack(self, X), lazy=lazy)
        return _flat(images, lazy) if is_flat(X) else images

    def score(self, X: Any, y: Any = None) -> float:
        """The share of these images' variance about the fitted mean that the basis keeps."""
        return measured_share(self._fitted, self.basis_.checked(later_stack(self, X)))

    def basis_pictures(self, rows: int = 6, columns: int = 6) -> Floats:
        """What each leading coefficient stands for, shaped (rows, columns, h, w)."""
        return self._fitted.pictures(rows, columns)

    @property
    def n_components_(self) -> int | tuple[int, ...]:
        """The ranks that were kept, in the form that `n_components` takes."""
        ranks = self._fitted.ranks
        return ranks if len(ranks) > 1 else ranks[0]

    @property
    def spectrum_(self) -> dict[str, Floats]:
        """The variance along each kept direction, under "left", "right" and "second"."""
        return self._fitted.spectrum

    @property
    def kept_share_(self) -> float:
        """1 − residual / total on the images fitted; see `basis_.share_is_exact`."""
        return self._fitted.share

    @property
    def compression_ratio_(self) -> float:
        """Pixels over coefficients plus basis entries, for the images fitted."""
        return self._fitted.compression_ratio

    def save(self, path: StrPath) -> None:
        """Write the model for `load`. An existing file is replaced only if it is a model."""
        check_is_fitted(self)
        own = {
            "image_shape": self.image_shape,
            "flat": self._fitted_flat,
            "feature_names": getattr(self, "feature_names_in_", None),
        }
        model = Model(self.recipe, self.basis_, self.preparation_, own)
        check_replaceable(path, KIND)
        model.save(path, overwrite=True)

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """The fitted estimator that a saved model describes."""
        parameters = model.recipe.parameters | {"image_shape": model.estimator.get("image_shape")}
        estimator = cls(
            **{
                name: tuple(value) if isinstance(value, list) else value
                for name, value in parameters.items()
            }
        )
        estimator.basis_, estimator.preparation_ = model.basis, model.preparation
        estimator.n_features_in_ = model.basis.mean.size
        estimator._fitted_flat = model.estimator.get("flat", False)
        if names := model.estimator.get("feature_names"):
            estimator.feature_names_in_ = np.array(names, dtype=object)
        return estimator

    def _start(self, X: Any, **more: Any) -> Self:
        if self.__sklearn_is_fitted__():
            del self.basis_  # a fit that fails leaves no stale basis behind
        self.basis_ = self.recipe.fit(training_stack(self, X), **more)
        self._fitted_flat = is_flat(X)
        if not self.basis_.converged:
            warnings.warn(self.basis_.convergence_warning, ConvergenceWarning, stacklevel=3)
        return self

    @property
    def _fitted(self) -> Basis:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.basis_

    @property
    def _n_features_out(self) -> int:
        return math.prod(self._fitted.coefficient_shape)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "basis_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        tags.input_tags.two_d_array = self.image_shape is not None
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _flat(result: Any, lazy: bool = False) -> Any:
    rows = as_rows(result)
    return handed_back(reshaped(rows, (math.prod(rows.shape[1:]),)), lazy)


class OnePassTransformer(ImageTransformer):
    """A method that needs only moments, and so can learn batch by batch."""

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add images to those fitted, with the result of one `fit` on them all."""
        if not self.__sklearn_is_fitted__():
            return self._start(X, earlier=History())
        self.basis_ = self.recipe.extend(self.basis_, later_stack(self, X))
        return self


class IterativeTransformer(ImageTransformer):
    """A method that sweeps until it meets a tolerance."""

    @property
    def n_iter_(self) -> int:
        """The sweeps that were made."""
        return self._fitted.sweeps
