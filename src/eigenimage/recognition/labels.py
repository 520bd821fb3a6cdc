"""Labels that come back exactly as they were given."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import to_host


def as_labels(labels: Any) -> NDArray[Any]:
    """A new array of text or of numbers. NumPy alone would turn [7, "007"] into text."""
    given = np.array(labels, dtype=object) if isinstance(labels, list | tuple) else to_host(labels)
    array = np.array(given.tolist() if given.dtype.kind in "OT" else given)
    if array.dtype.kind not in "Ubiuf" or array.tolist() != given.tolist():
        raise ValueError(
            "Unknown label type: labels must be all text or all numbers of one kind, "
            "and none may be NaN or None."
        )
    return array


def joined_labels(old: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
    # Numbers take the gallery's type where they can: int64 beside uint64 would turn into floats.
    is_numeric = "U" not in (old.dtype.kind, new.dtype.kind)
    with np.errstate(invalid="ignore"):
        fits = is_numeric and new.astype(old.dtype).tolist() == new.tolist()
    both = np.concatenate([old, new.astype(old.dtype) if fits else new])
    kind_changed = both.dtype.kind != old.dtype.kind and {both.dtype.kind, old.dtype.kind} != set(
        "iu"
    )
    if kind_changed or both.tolist() != old.tolist() + new.tolist():
        raise ValueError(
            f"The gallery has labels such as {old[0].item()!r}, which cannot be kept beside "
            f"{new[0].item()!r}. Labels must be all text or all numbers of one kind."
        )
    return both


def one_for_each(labels: NDArray[Any], count: int) -> NDArray[Any]:
    if labels.shape != (count,):
        raise ValueError(f"Expected a label for each of {count} images, got {labels.shape}.")
    return labels
