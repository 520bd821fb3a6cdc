"""Labels that come back exactly as they were given."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from eigenimage.core.arrays import is_device_array, to_host


def as_labels(labels: Any, count: int) -> NDArray[Any]:
    """One label for each of `count` images, as a new array of text or of numbers."""
    given = to_host(labels) if is_device_array(labels) else labels
    if isinstance(given, np.ndarray) and given.dtype != object:
        array = given.copy()
    else:
        values = np.asarray(given, dtype=object).tolist()
        array = np.array(values)
        if array.tolist() != values:
            raise ValueError(
                "Labels must be all text or all numbers of one kind, with none missing."
            )
    if array.dtype.kind not in "Ubiuf" or np.any(array != array):
        raise ValueError("Labels must be all text or all numbers of one kind, with none missing.")
    if array.shape != (count,):
        raise ValueError(f"Expected one label for each of {count} images, got shape {array.shape}.")
    return array


def joined_labels(old: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
    both = np.concatenate([old, new])
    if both.tolist() != old.tolist() + new.tolist():
        raise ValueError(
            f"The gallery has labels such as {old[0].item()!r}, which cannot be kept beside "
            f"{new[0].item()!r}. Labels must be all text or all numbers of one kind."
        )
    return both
