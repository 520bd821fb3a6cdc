"""scikit-learn's `X` as a stack of images."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import validate_data

from ..core.blocks import prepare, reshaped
from ..core.door import as_images, as_rows, as_stack
from ..core.executors import THREADS
from ..core.sizes import size_text
from ..core.stack import Stack


def is_flat(X: Any) -> bool:
    return len(X.shape if hasattr(X, "shape") else as_rows(X).shape) < 3


def training_stack(estimator: Any, X: Any) -> Stack:
    """Check the images that a fit begins with, and note their features and preparation."""
    stack = _stack(estimator, X, reset=True)
    estimator.n_features_in_ = math.prod(stack.shape[1:])
    estimator.preparation_ = stack.metadata.preparation
    return stack


def later_stack(estimator: Any, X: Any) -> Stack:
    """Check images given to a fitted estimator, and prepare them as its first ones were."""
    return prepare(_stack(estimator, X, reset=False), estimator.preparation_)


def _stack(estimator: Any, X: Any, *, reset: bool) -> Stack:
    if issparse(X):
        raise TypeError("Sparse input is not supported: images are dense. Pass X.toarray().")
    rows = None if hasattr(X, "columns") else as_rows(X)
    shape = X.shape if rows is None else rows.shape
    if estimator.image_shape is None or len(shape) > 2:
        if len(shape) == 2:
            raise ValueError(
                f"Expected a stack shaped (n, h, w), got {tuple(shape)}. For one image, "
                "pass image[None]; for flattened images, set image_shape=(h, w)."
            )
        stack = as_images(rows) if reset and estimator.image_shape is None else as_stack(rows)
        if reset:
            vars(estimator).pop("feature_names_in_", None)
            _check_shape(estimator.image_shape, stack.shape[1:])
        return stack

    # Its checks of the values would bring lazy and device arrays into NumPy, and name no image.
    is_plain = rows is None or (rows.executor is THREADS and rows.metadata.missing is None)
    stays = not is_plain and len(shape) == 2
    flat = validate_data(estimator, X, reset=reset, skip_check_array=stays, ensure_all_finite=False)
    return as_stack(reshaped(as_rows(flat), _resolved(estimator.image_shape, flat.shape[1])))


def _check_shape(image_shape: Any, found: tuple[int, ...]) -> None:
    if image_shape is not None and _resolved(image_shape, math.prod(found)) != found:
        raise ValueError(f"image_shape is {image_shape}, but the images are {size_text(found)}.")


def _resolved(image_shape: Any, pixels: int) -> tuple[int, ...]:
    """`image_shape` with its -1 filled in."""
    sides = list(image_shape) if np.iterable(image_shape) else []
    if len(sides) in (2, 3) and all(isinstance(side, Integral) and side for side in sides):
        known = math.prod(side for side in sides if side != -1)
        shape = tuple(int(pixels // known if side == -1 else side) for side in sides)
        if sides.count(-1) < 2 and min(shape) > 0 and math.prod(shape) == pixels:
            return shape
    raise ValueError(
        f"image_shape must be (h, w) or (h, w, channels), with at most one -1, and hold the "
        f"{pixels} feature(s) of each row; got {image_shape!r}."
    )
