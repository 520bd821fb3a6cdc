"""What only some of the estimators have: PCA's attributes, batches, sweeps, or labels."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np

from ..core.arrays import Floats
from ..core.basis import Basis
from ..core.blocks import loaded_if_small
from ..core.sizes import is_small
from ..core.stack import Stack
from ..core.variance import measured
from ..io.paths import StrPath
from .base import ImageTransformer
from .inputs import labels_for, later_stack
from .recall import Recall

ESTIMATED = (
    "These variances are estimates from some of the images: the others were given in batches, or "
    "are no longer at hand. To measure them, take transform(images).var(axis=0, ddof=1)."
)
ROUGHLY_WHITE = (
    "After so many batches the features' variances are estimates, so whitening is only rough. "
    "fit whitens exactly, and streams a stack of any size."
)


class PrincipalTransformer(ImageTransformer):
    """An unsupervised method, with the attributes of scikit-learn's `PCA`."""

    _training: Recall | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        def fit_for_now(given: Stack) -> Basis:
            stack = loaded_if_small(samples := self.recipe.samples(given))
            basis = self.recipe.fit(stack, variances=not is_small(stack.shape))
            if basis.variances is None or not basis.variances_are_exact:
                self._training = Recall(X, stack, is_copy=stack is not samples)
            return basis

        self._training = None
        return self._start(X, fit_for_now)

    def save(self, path: StrPath) -> None:
        self._settle()
        super().save(path)

    def __getstate__(self) -> dict[str, Any]:
        self._settle()
        return super().__getstate__() | {"_training": None}

    @property
    def explained_variance_(self) -> Floats:
        """The variance of each feature over the images fitted, before any whitening: (k,).

        They are in the order of the features, which is falling only in PCA proper. The first
        use may take up to two passes over the images.
        """
        self._measure_variances()
        if self.basis_.variances is None:
            raise AttributeError("This model was saved without its variances. Fit it again.")
        if not self.basis_.variances_are_exact:
            warnings.warn(ESTIMATED, stacklevel=2)
        return self.basis_.variances.flatten()

    @property
    def explained_variance_ratio_(self) -> Floats:
        """Each feature's share of the total variance: (k,)."""
        return self.explained_variance_ / (self.basis_.total_variance or 1)

    @property
    def singular_values_(self) -> Floats:
        """The root of each feature's sum of squares, before any whitening: (k,)."""
        return np.sqrt(self.explained_variance_ * self.basis_.degrees_of_freedom)

    @property
    def noise_variance_(self) -> float:
        """The mean variance along the directions that were left out, as in probabilistic PCA."""
        most = min(self.n_samples_, self.n_features_in_) if self.flattens else self.n_features_in_
        left_out = most - self._n_features_out
        dropped = (1 - self.kept_share_) * self.basis_.total_variance
        return dropped / left_out if left_out > 0 else 0.0

    def _settle(self) -> None:
        """Before the model leaves its images behind, unless they would have to be read again."""
        if self._training and self._training.is_in_memory:
            self._measure_variances()

    def _measure_variances(self) -> None:
        basis, training, self._training = self._fitted, self._training, None
        if training and (stack := training.stack(basis, partial(later_stack, self))):
            self.basis_ = measured(basis, basis.completed(stack))


class OnePassTransformer(PrincipalTransformer):
    """A method that needs only moments, and so can learn batch by batch."""

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add images to those fitted. The directions are those of one `fit` on them all.

        Parameters
        ----------
        X : stack
            The next batch.
        y : None
            Not used.

        Returns
        -------
        self
        """
        if self.__sklearn_is_fitted__():
            self.basis_ = self.recipe.extend(self.basis_, later_stack(self, X))
        else:
            self._start(X, partial(self.recipe.extend, None))
        self._training = None
        if self.basis_.whiten and not self.basis_.variances_are_exact:
            warnings.warn(ROUGHLY_WHITE, stacklevel=2)
        return self


class IterativeTransformer(PrincipalTransformer):
    """A method that sweeps until it meets a tolerance."""

    @property
    def n_iter_(self) -> int:
        """The sweeps that were made."""
        return self._fitted.sweeps


class DiscriminantTransformer(ImageTransformer):
    """A method that learns from labels."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the directions that tell the labels apart.

        Parameters
        ----------
        X : stack of shape (n, h, w) or (n, h, w, c), or (n, h·w) given `image_shape`
            The training images.
        y : array of shape (n,), optional
            Their labels, by default the stack's own.

        Returns
        -------
        self
        """

        def fit_labelled(stack: Stack) -> Basis:
            return self.recipe.fit(stack.annotated(labels=labels_for(stack, y, self)))

        return self._start(X, fit_labelled)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
