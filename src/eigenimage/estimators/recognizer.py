"""The nearest-neighbour classifier, as scikit-learn's face of a gallery."""

import math
import warnings
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from ..core.arrays import Floats, to_host
from ..core.preparation import Preparation
from ..io.paths import StrPath
from ..recognition.calibration import DEFAULT_RATE
from ..recognition.distances import Distance, check_distance
from ..recognition.features import check_transformer
from ..recognition.gallery import TOO_SMALL, Gallery, Identification
from ..recognition.refits import Refits
from ..recognition.spaces import MethodSpace
from ..recognition.storage import load_gallery, save_gallery
from ..recognition.upkeep import spelling_clashes
from .base import ImageTransformer, with_tuples
from .inputs import ANY_ROW, labels_for, later_stack, row_shape, training_stack
from .methods import ESTIMATORS, MPCA
from .sklearn_bases import BaseEstimator, ClassifierMixin, TransformerMixin
from .spaces import fit_smaller_space, fit_space

SHARPNESS = 8
"""A label's chance falls as this power of its cosine distance: twice it of a Euclidean one."""


class Recognizer(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Name aligned images by the nearest enrolled one.

    Parameters
    ----------
    method : transformer, optional
        Whose features are compared: one of ours such as ``TwoDPCA(8)``, or any transformer or
        pipeline of scikit-learn's kind. It is fitted with the labels. By default the recogniser
        tunes itself on the training images, and makes far fewer errors.
    distance : {"euclidean", "cosine", "yang"}, default="euclidean"
        Between a method's features. "yang" is the sum of each component's Euclidean distance.
        Without a method the cosine is used.
    false_accept_rate : float, default=0.01
        The share of strangers' images to which `identify` may give a name.
    image_shape : tuple of int, optional
        (h, w) or (h, w, c) of images that are given as flat rows. One side may be -1.

    Attributes
    ----------
    classes_ : ndarray of shape (labels,)
    n_features_in_ : int
        As in scikit-learn.

    References
    ----------
    With a method, this is the classifier of the papers that `TwoDPCA` and `E2DPCA` cite. The rest
    is in docs/recognition.md.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from eigenimage import Recognizer
    >>> digits = load_digits()
    >>> reader = Recognizer().fit(digits.images[100:], digits.target[100:])
    >>> reader.predict(digits.images[:4])
    array([0, 1, 2, 3])
    """

    gallery_: Gallery
    preparation_: Preparation
    n_features_in_: int
    feature_names_in_: NDArray[Any]

    def __init__(
        self,
        method: Any = None,
        distance: Distance = "euclidean",
        *,
        false_accept_rate: float = DEFAULT_RATE,
        image_shape: tuple[int, ...] | None = None,
    ) -> None:
        self.method = method
        self.distance = distance
        self.false_accept_rate = false_accept_rate
        self.image_shape = image_shape

    def fit(self, X: Any, y: Any = None) -> Self:
        """Start a gallery.

        Parameters
        ----------
        X : stack of shape (n, h, w) or (n, h, w, c)
            The images to enroll.
        y : array of shape (n,), optional
            Labels, all text or all numbers. By default they are the stack's own.

        Returns
        -------
        self
        """
        if self.method is not None:
            check_transformer(self.method)
        check_distance(self.distance)
        if self.method is None and self.distance == "yang":
            raise ValueError(
                'distance="yang" compares a method\'s components. Give one, such as TwoDPCA(8).'
            )
        for name in ("gallery_", "feature_names_in_"):  # a fit that fails leaves nothing stale
            self.__dict__.pop(name, None)
        reader = self._reader()
        stack = training_stack(reader, X, any_axes=isinstance(self.method, MPCA))
        self.__dict__.update(
            {name: value for name, value in vars(reader).items() if name[-1] == "_"}
        )
        labels = labels_for(stack, y, self)
        space = (
            None if self.method is None else fit_space(self.method, self.distance, stack, labels)
        )
        gallery = Gallery.fit(stack, labels, space=space, false_accept_rate=self.false_accept_rate)
        if space and not (isinstance(space, MethodSpace) and space.keeps_distances):
            learn = partial(fit_smaller_space, clone(self.method, safe=False), self.distance)
            gallery = replace(gallery, refits=Refits.of(learn, stack, labels))
        self.gallery_ = gallery
        _warn(spelling_clashes(labels))
        return self

    def transform(self, X: Any) -> NDArray[Any]:
        """Give the features by which each image is compared.

        Parameters
        ----------
        X : stack
            Images of the size that was fitted.

        Returns
        -------
        ndarray of shape (n, k)
        """
        points = self._fitted.points(later_stack(self._reader(), X))
        return points.reshape(len(points), -1)

    def decision_function(self, X: Any) -> Floats:
        """Give the logarithm of `predict_proba`; for two labels, that of the second one's odds.

        Parameters
        ----------
        X : stack
            Images of the size that was fitted.

        Returns
        -------
        ndarray of shape (n, labels), or (n,) for two
        """
        scores = self._log_chances(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict_proba(self, X: Any) -> Floats:
        """Share a weight among the labels by their distances, taking each image for a member's.

        Parameters
        ----------
        X : stack
            Images of the size that was fitted.

        Returns
        -------
        ndarray of shape (n, labels)
            In the order of ``classes_``. These rank the labels, and are not calibrated.
        """
        return np.exp(self._log_chances(X))

    def _log_chances(self, X: Any) -> Floats:
        distances = self._fitted.label_distances(later_stack(self._reader(), X))
        power = SHARPNESS * (1 if self.gallery_.space.distance == "cosine" else 2)
        # Beside the typical distance, so that a copy of an enrolled image is not a certainty.
        logs = -power * np.log(distances + distances.mean(axis=1, keepdims=True) / 2 + 1e-300)
        return np.asarray(logs - np.logaddexp.reduce(logs, axis=1, keepdims=True))

    def predict(self, X: Any) -> NDArray[Any]:
        """Give the label of the nearest enrolled image, even for a stranger.

        Parameters
        ----------
        X : stack
            Images of the size that was fitted.

        Returns
        -------
        ndarray of shape (n,)
        """
        return self._fitted.predict(later_stack(self._reader(), X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the share of the images that `predict` labels rightly.

        Parameters
        ----------
        X : stack
            Images of the size that was fitted.
        y : array of shape (n,)
            Their labels.
        sample_weight : array of shape (n,), optional
            How much each counts.

        Returns
        -------
        float
        """
        return float(super().score(X, to_host(y), sample_weight))

    def identify(self, X: Any, k: int = 1, threshold: float | None = None) -> list[Identification]:
        """Name each image, or call it unknown.

        Parameters
        ----------
        X : stack
            Images of the size that was fitted.
        k : int, default=1
            The number of nearest labels to list.
        threshold : float, optional
            A plain limit on the distance, in place of the calibrated rule.

        Returns
        -------
        list of Identification
            Each has a ``label``, which is None if unknown; the ``distance`` to the nearest enrolled
            image and its ``name``; and the k ``candidates``.
        """
        found = list(self._fitted.identifying(later_stack(self._reader(), X), k, threshold))
        if threshold is None and self.threshold_ is None:
            warnings.warn(TOO_SMALL, stacklevel=2)
        return found

    def enroll(self, X: Any, y: Any = None) -> Self:
        """Add images. Those that are enrolled already are left out.

        Parameters
        ----------
        X : stack
            Images of the size that was fitted.
        y : array of shape (n,) or one label for all, optional
            By default the stack's own labels.

        Returns
        -------
        self
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, [y] * len(X) if np.isscalar(y) else y)
        stack = later_stack(self._reader(), X)
        labels = labels_for(stack, [y] * stack.shape[0] if np.isscalar(y) else y, self)
        self.gallery_ = self.gallery_.enrolled(stack, labels)
        _warn([*self.gallery_.left_out, *spelling_clashes(self.gallery_.labels)])
        return self

    def remove(self, *labels: Any, images: Iterable[int | str] = ()) -> Self:
        """Forget labels, or single images.

        Parameters
        ----------
        *labels
            Every image of these is forgotten.
        images : list of int or str, optional
            More images, each by its position or name.

        Returns
        -------
        self
        """
        self.gallery_ = self._fitted.without(
            *labels, images=[images] if isinstance(images, int | str) else images
        )
        return self

    def rename(self, old: Any, new: Any) -> Self:
        """Change a label.

        Parameters
        ----------
        old, new : label
            If `new` is enrolled too, the two are merged.

        Returns
        -------
        self
        """
        self.gallery_ = self._fitted.renamed(old, new)
        return self

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as in scikit-learn.

        Parameters
        ----------
        **params
            A new `false_accept_rate` takes effect without fitting again.

        Returns
        -------
        self
        """
        if "false_accept_rate" in params and self.__sklearn_is_fitted__():
            self.gallery_ = self.gallery_.at_rate(params["false_accept_rate"])
        return super().set_params(**params)

    @property
    def counts_(self) -> dict[Any, int]:
        """The number of images of each label."""
        return dict(self._fitted.counts)

    @property
    def members_named_(self) -> float | None:
        """The share of members' new images that `identify` is expected to name rightly."""
        calibration = self._fitted.calibration
        return calibration.members_named if calibration else None

    @property
    def look_alikes_(self) -> list[tuple[Any, Any]]:
        """The pairs of labels whose images would be named as each other."""
        return self._fitted.look_alikes

    @property
    def classes_(self) -> NDArray[Any]:
        """The enrolled labels, sorted."""
        return np.unique(self._fitted.labels)

    @property
    def threshold_(self) -> float | None:
        """The distance at which a typical image is unknown; None for too small a gallery."""
        return self._fitted.threshold

    def save(self, path: StrPath) -> None:
        """Write the gallery for `load` and the commands.

        Parameters
        ----------
        path : path
            An existing file is replaced only if it is a gallery. A new one is private.
        """
        method = None
        if isinstance(self.method, ImageTransformer):
            shape = {"image_shape": self.method.image_shape}
            method = [self.method.method, self.method.recipe.parameters | shape]
        own = {
            "method": method,
            "image_shape": self.image_shape,
            "feature_names": getattr(self, "feature_names_in_", None),
        }
        self._fitted.estimator.update(own)
        save_gallery(self.gallery_, path)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Open a gallery.

        Parameters
        ----------
        path : path
            What `save` or ``eigenimage enroll`` wrote.

        Returns
        -------
        Recognizer
        """
        gallery = load_gallery(path)
        own = with_tuples(gallery.estimator)
        people = cls(
            false_accept_rate=gallery.false_accept_rate, image_shape=own.get("image_shape")
        )
        if own.get("method"):
            name, parameters = own["method"]
            people.method = ESTIMATORS[name](**with_tuples(parameters))
            people.distance = gallery.space.distance
        if own.get("feature_names"):
            people.feature_names_in_ = np.array(own["feature_names"], dtype=object)
        people.gallery_, people.preparation_ = gallery, gallery.preparation
        people.n_features_in_ = math.prod(gallery.image_shape)
        return people

    def _reader(self) -> Self:
        """A stand-in for reading input, which takes the method's `image_shape` if it has none."""
        reader = copy(self)
        if self.image_shape is None:
            reader.image_shape = getattr(self.method, "image_shape", None)
        return reader

    def _row_shape(self, width: int) -> tuple[int, ...] | None:
        """The image in a flat row of this width, for a method that needs no `image_shape`."""
        if self.method is None or not getattr(self.method, "flattens", True):
            return None
        if not self.__sklearn_is_fitted__():
            return ANY_ROW
        fitted = self.gallery_.image_shape
        return row_shape(fitted, fitted[1:] == (1,), width)

    @property
    def _fitted(self) -> Gallery:
        check_is_fitted(self)
        return self.gallery_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "gallery_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        tags.input_tags.two_d_array = bool(self._reader().image_shape or self._row_shape(0))
        tags.transformer_tags.preserves_dtype = []
        return tags


def _warn(remarks: list[str]) -> None:
    for remark in remarks:
        warnings.warn(remark, stacklevel=3)
