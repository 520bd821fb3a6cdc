"""Which of a file's named arrays holds the images, and which their labels."""

import math
import re
from collections.abc import Mapping

import numpy as np

from ..core.axes import Shape
from ..core.pixels import Pixels
from ..core.stack import Stack

LABEL_WORDS = ("label", "labels", "y", "gnd", "class", "classes", "target", "targets")


def choose_images(shapes: Mapping[str, Shape], key: str | None) -> str:
    """Pick the images among a file's named arrays."""
    if key is not None or len(shapes) == 1:
        candidates = [name for name in shapes if key is None or name == key.strip("/")]
    else:
        candidates = _possible_images(shapes)
        candidates = [name for name in candidates if "mask" not in _words(name)] or candidates
    if len(candidates) == 1:
        return candidates[0]
    if not shapes:
        raise ValueError("it holds no array of numbers.")
    listing = ", ".join(f"{name} {shape}" for name, shape in list(shapes.items())[:20])
    raise ValueError(f"it holds {listing}. Name the images among these with --key.")


def _possible_images(shapes: Mapping[str, Shape]) -> list[str]:
    return [name for name in shapes if _long_axes(shapes[name]) >= 2 and not _names_labels(name)]


def _long_axes(shape: Shape) -> int:
    return sum(size > 1 for size in shape)


def choose_labels(shapes: Mapping[str, Shape], images: str) -> str | None:
    """Pick the vector that its name marks as the labels of these images: y_test for x_test."""
    vectors = [name for name, shape in shapes.items() if shape and math.prod(shape) == max(shape)]
    candidates = [name for name in vectors if _names_labels(name)]
    if len(candidates) > 1 or len(_possible_images(shapes)) > 1:
        candidates = [
            name for name in candidates if _words(name) - set(LABEL_WORDS) <= _words(images)
        ]
    return candidates[0] if len(candidates) == 1 else None


def labelled(stack: Stack, values: Pixels | None) -> Stack:
    """The stack with a vector from its file as its labels, if that has one entry an image."""
    if values is None or values.size != len(stack):
        return stack
    labels = values.ravel()
    if labels.dtype.kind == "f" and np.all((labels == np.rint(labels)) & (abs(labels) < 2**53)):
        labels = labels.astype(np.int64)
    elif labels.dtype.kind in "SOT":
        labels = np.array([x.decode() if isinstance(x, bytes) else str(x) for x in labels.tolist()])
    return stack.annotated(labels=labels)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+|\d+", name.lower()))


def _names_labels(name: str) -> bool:
    return not _words(name.rpartition("/")[2]).isdisjoint(LABEL_WORDS)
