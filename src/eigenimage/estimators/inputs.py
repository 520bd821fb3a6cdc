"""scikit-learn's `X` and `y` as a stack of images and its labels."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from ..core.blocks import prepare, reshaped
from ..core.conversion import as_images, as_rows, as_samples
from ..core.executors import THREADS
from ..core.sizes import size_text
from ..core.stack import Stack
from ..recognition.labels import as_labels, one_for_each

ANY_ROW = (-1, 1)
"""The `image_shape` of a row whose layout does not matter."""


def is_flat(X: Any) -> bool:
    return len(X.shape if hasattr(X, "shape") else as_rows(X).shape) < 3


def row_shape(fitted: tuple[int, ...], was_flat: bool, width: int) -> tuple[int, ...] | None:
    """The image in a flat row, for a fitted method to which the layout does not matter.

    None if the row is more likely one image, passed without its first axis.
    """
    return fitted if was_flat or width == math.prod(fitted) else None


def training_stack(estimator: Any, X: Any, *, any_axes: bool = False) -> Stack:
    """Check the images that a fit begins with, and note their features and preparation."""
    stack = _stack(estimator, X, reset=True, any_axes=any_axes)
    estimator.n_features_in_ = math.prod(stack.shape[1:])
    estimator.preparation_ = stack.metadata.preparation
    return stack


def later_stack(estimator: Any, X: Any) -> Stack:
    """Check images given to a fitted estimator, and prepare them as its first ones were."""
    return prepare(_stack(estimator, X, reset=False, any_axes=True), estimator.preparation_)


def labels_for(stack: Stack, y: Any, estimator: Any) -> NDArray[Any]:
    """`y`, or else the stack's own labels."""
    if y is None:
        y = stack.labels
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    labels = as_labels(y)
    if labels.dtype.kind == "f":
        check_classification_targets(labels)  # measurements are no labels
    return one_for_each(np.asarray(column_or_1d(labels, warn=True)), len(stack))


def _stack(estimator: Any, X: Any, *, reset: bool, any_axes: bool) -> Stack:
    if issparse(X):
        raise TypeError("Sparse input is not supported: images are dense. Pass X.toarray().")
    rows = None if hasattr(X, "columns") else as_rows(X)
    shape = X.shape if rows is None else rows.shape
    image_shape = estimator.image_shape
    if image_shape is None and len(shape) < 3 and hasattr(estimator, "_row_shape"):
        image_shape = estimator._row_shape(shape[-1] if shape else 0)
    if image_shape is None or len(shape) > 2:
        if len(shape) == 2:
            raise ValueError(
                f"Expected a stack shaped (n, h, w), got {tuple(shape)}. For one image, "
                "pass image[None]; for flattened images, set image_shape=(h, w)."
            )
        stack = as_samples(rows)
        if reset:
            vars(estimator).pop("feature_names_in_", None)
            _check_shape(image_shape, stack.shape[1:])
        is_unstated = reset and image_shape is None and (stack.ndim == 3 or not any_axes)
        return as_images(stack) if is_unstated else stack

    # Its checks of the values would bring lazy and device arrays into NumPy, and name no image.
    is_plain = rows is None or (rows.executor is THREADS and rows.metadata.missing is None)
    stays = not is_plain and len(shape) == 2
    flat = validate_data(estimator, X, reset=reset, skip_check_array=stays, ensure_all_finite=False)
    return as_samples(reshaped(as_rows(flat), _resolved(image_shape, flat.shape[1])))


def _check_shape(image_shape: Any, given: tuple[int, ...]) -> None:
    if image_shape is not None and _resolved(image_shape, math.prod(given)) != given:
        raise ValueError(f"image_shape is {image_shape}, but the images are {size_text(given)}.")


def _resolved(image_shape: Any, pixels: int) -> tuple[int, ...]:
    """`image_shape` with its -1 filled in."""
    sides = list(image_shape) if np.iterable(image_shape) else []
    if len(sides) > 1 and all(isinstance(side, Integral) and side for side in sides):
        known = math.prod(side for side in sides if side != -1)
        shape = tuple(int(pixels // known if side == -1 else side) for side in sides)
        if sides.count(-1) < 2 and min(shape) > 0 and math.prod(shape) == pixels:
            return shape
    raise ValueError(
        f"image_shape must be (h, w) or (h, w, channels), with at most one -1, and hold the "
        f"{pixels} feature(s) of each row; got {image_shape!r}."
    )
