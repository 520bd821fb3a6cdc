"""Fit a user's method, as the space in which a gallery compares images."""

from contextlib import suppress
from numbers import Integral
from typing import Any

from numpy.typing import NDArray
from sklearn.base import clone

from ..core.stack import Stack
from ..recognition.distances import Distance
from ..recognition.features import Features
from ..recognition.spaces import FeatureSpace, MethodSpace, Space
from .base import ImageTransformer

CUT, MOST_CUTS = 0.9, 8
"""A fold lacks at most about a third of the images, and half of the labels."""


def fit_space(method: Any, distance: Distance, stack: Stack, labels: NDArray[Any]) -> Space:
    method = clone(method, safe=False)
    if isinstance(method, ImageTransformer) and method.transforms_by_basis:
        return MethodSpace(method.fit(stack, labels).basis_.without_history(), distance)
    return FeatureSpace(Features.fit(method, stack, labels), distance)


def fit_smaller_space(method: Any, distance: Distance, stack: Stack, labels: NDArray[Any]) -> Space:
    """For a fold, whose fewer images and labels may not give as many components."""
    parameters = method.get_params() if hasattr(method, "get_params") else {}
    ranks = {
        name: int(value)
        for name, value in parameters.items()
        if name.endswith("n_components") and isinstance(value, Integral)
    }
    for _ in range(MOST_CUTS * bool(ranks)):
        with suppress(ValueError):
            return fit_space(method, distance, stack, labels)
        ranks = {name: max(1, int(CUT * rank)) for name, rank in ranks.items()}
        method = clone(method).set_params(**ranks)
    return fit_space(method, distance, stack, labels)
