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

    Args:
        false_alarm_rate: the share of new good images that `predict` may call outliers.
        image_shape: (h, w) or (h, w, channels) of flat (n, h·w) input; one side may be -1.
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
        """Learn what is usual. Images that are surely odd are left out."""
        self.detector_ = Detector.fit(training_stack(self, X), self.false_alarm_rate)
        self.offset_ = -self.detector_.threshold
        return self

    def score_samples(self, X: Any) -> Floats:
        """How usual each image is: the lower, the odder."""
        check_is_fitted(self)
        return -self.detector_.scores(later_stack(self, X))

    def decision_function(self, X: Any) -> Floats:
        """The same, shifted so that outliers are below 0."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> NDArray[np.int_]:
        """−1 for an outlier, and 1 for any other image."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        tags.input_tags.two_d_array = self.image_shape is not None
        return tags
