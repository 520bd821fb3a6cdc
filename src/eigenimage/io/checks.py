"""Limits on what a file may claim, and errors that name the file."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..core.sizes import MOST_VALUES, size_text

MOST_IMAGES = 10**9
MOST_LOADED_BYTES = 2**32
"""Of a file that cannot be read a part at a time."""


def check_image(shape: Sequence[int]) -> None:
    if not 0 < math.prod(shape) <= MOST_VALUES:
        raise ValueError(
            f"it claims an image of {size_text(shape)}, but an image holds from 1 value up to "
            f"the limit of {MOST_VALUES:,}."
        )


def check_stack(shape: Sequence[int]) -> None:
    check_image(shape[1:])
    if not 0 < shape[0] <= MOST_IMAGES:
        raise ValueError(f"it claims {shape[0]:,} images; the limits are 1 and {MOST_IMAGES:,}.")


def check_loadable(size: int) -> None:
    if size > MOST_LOADED_BYTES:
        raise ValueError(
            f"it claims {size:,} bytes that must be loaded at once, and the limit is "
            f"{MOST_LOADED_BYTES:,}. Unpack it, or save it as .npy, TIFF or HDF5."
        )


class UnreadableError(ValueError):
    """A fault whose message already names its file."""


@contextmanager
def blame(path: object) -> Iterator[None]:
    """Report whatever goes wrong inside as a fault of this file."""
    try:
        yield
    except Exception as error:
        raise blamed(path, error) from error


def blamed(path: object, error: Exception) -> Exception:
    """Decoders raise all manner of exceptions on bad bytes; users get a ValueError."""
    if isinstance(error, UnreadableError | ImportError | MemoryError):
        return error
    if isinstance(error, OSError) and error.filename:
        return error
    cause = str(error)
    if type(error) is not ValueError or not cause.endswith("."):
        cause = f"it is damaged or cut short ({cause or type(error).__name__})."
    return UnreadableError(f"Cannot read {path}: {cause}")
