"""Limits on what a file may claim, and errors that name the file."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec

from ..core.stack import size_text

MOST_VALUES = 2**28
"""In one image: 16,384 × 16,384 in grey."""
MOST_IMAGES = 10**9
MOST_LOADED_BYTES = 2**32
"""Of a file that cannot be read a part at a time."""


def check_image(shape: Sequence[int]) -> None:
    if not 0 < math.prod(shape) <= MOST_VALUES:
        raise ValueError(
            f"it claims an image of {size_text(shape)}, but an image holds from 1 value up to "
            f"the limit of {MOST_VALUES:,}."
        )


def check_loadable(size: int) -> None:
    if size > MOST_LOADED_BYTES:
        raise ValueError(
            f"it claims {size:,} bytes that must be loaded at once, and the limit is "
            f"{MOST_LOADED_BYTES:,}. Unpack it, or save it as .npy, TIFF or HDF5."
        )


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise ModuleNotFoundError(
            f"This format needs {module}. Install it with: pip install 'eigenimage[{extra}]'"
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
