"""All that the estimators share. Each adds only its parameters and the name of its method."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from ..core.arrays import Floats, Shaped
from ..core.basis import Basis
from ..core.blocks import as_user_array, reshaped
from ..core.conversion import as_rows
from ..core.pixels import Pixels
from ..core.preparation import Preparation
from ..core.recipe import Recipe
from ..core.stack import Stack
from ..core.variance import measured_ratio, reconstruction_errors
from ..io.container import check_replaceable
from ..io.model import KIND, Model
from ..io.paths import StrPath
from .inputs import ANY_ROW, is_flat, later_stack, row_shape, training_stack
from .sklearn_bases import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin

type Local = Pixels | Stack | Sequence[ArrayLike]
"""Input for which the result is a NumPy array. One of PyTorch, CuPy or Dask gives another."""


class ImageTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A scikit-learn transformer of (n, h, w) or (n, h, w, c) stacks.

    Stacks may be arrays of NumPy, PyTorch, CuPy or Dask, or come from `read_stack`. Results stay on
    the input's device, and are lazy for Dask. Flat (n, h·w) input needs `image_shape`.
    """

    method: ClassVar[str]
    flattens: ClassVar[bool] = False
    """Whether the method ignores the layout of the pixels, and so takes flat rows as they are."""
    image_shape: tuple[int, ...] | None
    basis_: Basis
    preparation_: Preparation
    n_features_in_: int
    feature_names_in_: Pixels
    _fitted_flat: bool

    @property
    def recipe(self) -> Recipe:
        """The method and its settings, as a plain value."""
        defaults = Recipe(self.method, {}).settings
        return Recipe(self.method, {name: getattr(self, name, x) for name, x in defaults.items()})

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the basis.

        Parameters
        ----------
        X : stack of shape (n, h, w) or (n, h, w, c), or (n, h·w) given `image_shape`
            The training images.
        y : None
            Not used.

        Returns
        -------
        self
        """
        return self._start(X, self.recipe.fit)

    @overload
    def project(self, X: Local, *, lazy: Literal[False] = ...) -> Pixels: ...
    @overload
    def project[Other: Shaped](self, X: Other, *, lazy: Literal[False] = ...) -> Other: ...
    @overload
    def project(self, X: Local | Shaped, *, lazy: Literal[True]) -> Stack: ...
    def project(self, X: Any, *, lazy: bool = False) -> Any:
        """Give each image's matrix of coefficients.

        Parameters
        ----------
        X : stack
            Images of the size that was fitted.
        lazy : bool, default=False
            Give a `Stack` that is computed as it is read, so that `write_stack` can stream it.

        Returns
        -------
        array of shape (n, p, q), or (n, p, q, c) where each channel has its own
        """
        return self._fitted.project(later_stack(self, X), lazy=lazy)

    @overload
    def transform(self, X: Local) -> Pixels: ...
    @overload
    def transform[Other: Shaped](self, X: Other) -> Other: ...
    def transform(self, X: Any) -> Any:
        """Give each image's coefficients in one row.

        Parameters
        ----------
        X : stack
            Images of the size that was fitted.

        Returns
        -------
        array of shape (n, k)
        """
        return _flat(self.project(X))

    if TYPE_CHECKING:  # scikit-learn defines it

        @overload
        def fit_transform(self, X: Local, y: Any = None) -> Pixels: ...
        @overload
        def fit_transform[Other: Shaped](self, X: Other, y: Any = None) -> Other: ...
        def fit_transform(self, X: Any, y: Any = None) -> Any: ...

    @overload
    def inverse_transform(self, X: Local, *, lazy: Literal[False] = ...) -> Pixels: ...
    @overload
    def inverse_transform[Other: Shaped](
        self, X: Other, *, lazy: Literal[False] = ...
    ) -> Other: ...
    @overload
    def inverse_transform(self, X: Local | Shaped, *, lazy: Literal[True]) -> Stack: ...
    def inverse_transform(self, X: Any, *, lazy: bool = False) -> Any:
        """Give the images that coefficients stand for.

        Parameters
        ----------
        X : array of shape (n, k) or (n, p, q)
            What `transform` or `project` gave.
        lazy : bool, default=False
            Give a `Stack` that is computed as it is read.

        Returns
        -------
        array of floats
            Shaped like the images that were fitted, and flat if they were.
        """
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
    def reconstruct[Other: Shaped](self, X: Other, *, lazy: Literal[False] = ...) -> Other: ...
    @overload
    def reconstruct(self, X: Local | Shaped, *, lazy: Literal[True]) -> Stack: ...
    def reconstruct(self, X: Any, *, lazy: bool = False) -> Any:
        """Give the nearest images that the basis can make.

        Parameters
        ----------
        X : stack
            Images of the size that was fitted.
        lazy : bool, default=False
            Give a `Stack` that is computed as it is read.

        Returns
        -------
        array of floats, shaped like `X`
            Not clipped. Missing pixels are filled in.
        """
        images = self._fitted.reconstruct(later_stack(self, X), lazy=lazy)
        return _flat(images, lazy) if is_flat(X) else images

    def reconstruction_error(self, X: Any) -> Floats:
        """Give the mean squared error with which each image is reconstructed.

        Parameters
        ----------
        X : stack
            Images of the size that was fitted. Missing pixels do not count.

        Returns
        -------
        ndarray of shape (n,)
        """
        return reconstruction_errors(self._fitted, self.basis_.checked(later_stack(self, X)))

    def score(self, X: Any, y: Any = None) -> float:
        """Give the share of these images' variance, about the fitted mean, that the basis keeps.

        Parameters
        ----------
        X : stack
            Images of the size that was fitted.
        y : None
            Not used.

        Returns
        -------
        float
            From 0 to 1. scikit-learn's ``PCA.score`` is a log-likelihood instead.
        """
        return measured_ratio(self._fitted, self.basis_.checked(later_stack(self, X)))

    def basis_pictures(self, rows: int = 6, columns: int = 6) -> Floats:
        """Give the picture that each leading coefficient stands for.

        Parameters
        ----------
        rows, columns : int, default=6
            The corner of the coefficient matrix to show, as far as it reaches.

        Returns
        -------
        ndarray of shape (rows, columns, h, w)
            With channels too, if the method joins them.
        """
        return self._fitted.pictures(rows, columns)

    @property
    def components_(self) -> Floats:
        """A row for each feature, (k, pixels), made on first use.

        Before any whitening, ``transform(X)`` is ``(flat_X - mean_) @ components_.T``.
        """
        return self._fitted.components

    @property
    def mean_(self) -> Floats:
        """The mean image, flat: (pixels,)."""
        return self._fitted.mean.flatten()

    @property
    def n_samples_(self) -> int:
        """The number of images fitted."""
        return self._fitted.count

    @property
    def n_components_(self) -> int | tuple[int, ...]:
        """The ranks that were kept, in the form that `n_components` takes."""
        ranks = self._fitted.ranks
        return ranks if len(ranks) > 1 else ranks[0]

    @property
    def spectrum_(self) -> dict[str, Floats]:
        """The variance along each kept direction, or in LDA its Fisher ratio.

        The keys are "left", "right" and "second", or in `MPCA` "axis1", "axis2" and so on.
        """
        return self._fitted.spectrum

    @property
    def kept_share_(self) -> float:
        """1 − residual / total on the images fitted; see ``basis_.share_is_exact``."""
        return self._fitted.explained_ratio

    @property
    def compression_ratio_(self) -> float:
        """Pixels over coefficients plus basis entries, for the images fitted."""
        return self._fitted.compression_ratio

    @property
    def transforms_by_basis(self) -> bool:
        """False for a subclass with a `transform` or `project` of its own."""
        theirs = (x for x in type(self).mro() if x.__module__.partition(".")[0] != "eigenimage")
        return not any({"transform", "project"} & vars(kind).keys() for kind in theirs)

    def save(self, path: StrPath) -> None:
        """Write the model for `load` and the commands.

        Parameters
        ----------
        path : path
            An existing file is replaced only if it is a model.
        """
        check_is_fitted(self)
        if not self.transforms_by_basis:
            raise ValueError("A model file cannot hold a transform of your own. Pickle the model.")
        own = {
            "image_shape": self.image_shape,
            "flat": self._fitted_flat,
            "feature_names": getattr(self, "feature_names_in_", None),
        }
        model = Model(self.recipe, self.basis_, self.preparation_, own)
        check_replaceable(path, KIND)
        model.save(path, overwrite=True)

    @classmethod
    def _from_model(cls, model: Model) -> Self:
        parameters = model.recipe.parameters | {"image_shape": model.estimator.get("image_shape")}
        estimator = cls(**with_tuples(parameters))
        estimator.basis_, estimator.preparation_ = model.basis, model.preparation
        estimator.n_features_in_ = model.basis.mean.size
        estimator._fitted_flat = model.estimator.get("flat", False)
        if names := model.estimator.get("feature_names"):
            estimator.feature_names_in_ = np.array(names, dtype=object)
        return estimator

    def _start(self, X: Any, fit: Callable[[Stack], Basis]) -> Self:
        vars(self).pop("basis_", None)  # a fit that fails leaves no stale basis behind
        self.basis_ = fit(training_stack(self, X, any_axes=self.method == "mpca"))
        self._fitted_flat = is_flat(X)
        self.n_features_in_ = self.basis_.mean.size
        if not self.basis_.converged:
            warnings.warn(self.basis_.convergence_warning, ConvergenceWarning, stacklevel=3)
        return self

    def _row_shape(self, width: int) -> tuple[int, ...] | None:
        """The image in a flat row of this width, where no `image_shape` says."""
        if not self.flattens or not self.__sklearn_is_fitted__():
            return ANY_ROW if self.flattens else None
        return row_shape(self.basis_.mean.shape, self._fitted_flat, width)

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
        tags.input_tags.two_d_array = self.flattens or self.image_shape is not None
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def with_tuples(values: dict[str, Any]) -> dict[str, Any]:
    """JSON has only lists."""
    return {name: tuple(v) if isinstance(v, list) else v for name, v in values.items()}


def _flat(result: Any, lazy: bool = False) -> Any:
    if isinstance(result, np.ndarray):
        return result.reshape(len(result), -1)
    rows = as_rows(result)
    return as_user_array(reshaped(rows, (math.prod(rows.shape[1:]),)), lazy)
