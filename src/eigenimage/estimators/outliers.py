"""The odd image out, as scikit-learn's face of a detector."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from ..core.preparation import Preparation
from ..outliers.detector import DEFAULT_RATE, Detector
from ..outliers.features import Floats
from .inputs import later_stack, training_stack
from .sklearn_bases import BaseEstimator, OutlierMixin


class OutlierDetector(OutlierMixin, BaseEstimator):
    """Find images that differ, anywhere, from a stack of good or mostly good ones.

    Principal components take out what usually changes. What is left is summed over pixels, squares
    and lines, and an image's score is its most unusual sum.

    Parameters
    ----------
    false_alarm_rate : float, default=0.01
        The share of new good images that `predict` may call outliers.
    image_shape : tuple of int, optional
        (h, w) or (h, w, c) of images that are given as flat rows. One side may be -1.

    Attributes
    ----------
    offset_ : float
        The score below which an image is an outlier.

    References
    ----------
    The method is in docs/outliers.md.

    Examples
    --------
    >>> import numpy as np
    >>> from eigenimage import OutlierDetector
    >>> parts = np.random.default_rng(0).normal(100, 4, (202, 32, 32))
    >>> parts[-1, 10, 5:25] += 15
    >>> OutlierDetector().fit(parts[:200]).predict(parts[200:])
    array([ 1, -1])
    """

    detector_: Detector
    offset_: float
    preparation_: Preparation
    n_features_in_: int

    def __init__(
        self, false_alarm_rate: float = DEFAULT_RATE, *, image_shape: tuple[int, ...] | None = None
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.image_shape = image_shape

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn what is usual. Images that are surely odd are left out.

        Parameters
        ----------
        X : stack of shape (n, h, w) or (n, h, w, c)
            At least 10 good or mostly good images.
        y : None
            Not used.

        Returns
        -------
        self
        """
        self.detector_ = Detector.fit(training_stack(self, X), self.false_alarm_rate)
        self.offset_ = -self.detector_.threshold
        return self

    def score_samples(self, X: Any) -> Floats:
        """Give how usual each image is: the lower, the odder.

        Parameters
        ----------
        X : stack
            Images of the size that was fitted.

        Returns
        -------
        ndarray of shape (n,)
        """
        check_is_fitted(self)
        return -self.detector_.scores(later_stack(self, X))

    def decision_function(self, X: Any) -> Floats:
        """Give that score less ``offset_``, so that outliers are below 0.

        Parameters
        ----------
        X : stack
            Images of the size that was fitted.

        Returns
        -------
        ndarray of shape (n,)
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> NDArray[np.int_]:
        """Give −1 for an outlier, and 1 for any other image.

        Parameters
        ----------
        X : stack
            Images of the size that was fitted.

        Returns
        -------
        ndarray of shape (n,)
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        tags.input_tags.two_d_array = self.image_shape is not None
        return tags
