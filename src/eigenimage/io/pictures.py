"""Picture files: known by their first bytes, and decoded to frames shaped (n, h, w[, c])."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.pixels import Pixels
from .registry import BY_SUFFIX, FORMATS, by_content, module


def format_of(head: bytes) -> str | None:
    name = by_content(head)
    return name if name and FORMATS[name].is_picture else None


def decode(data: bytes) -> Pixels:
    name = format_of(data)
    if name is None:
        raise ValueError(
            "it is not a PGM, PPM, PNG, JPEG, GIF, BMP, WebP or TIFF image."
            if data
            else "it is empty."
        )
    frames: Pixels = module(name).decode(data)
    return frames


def declares_grey(head: bytes) -> bool:
    """True if a file's first bytes show it to be grey; False says nothing."""
    name = format_of(head)
    return name is not None and bool(module(name).declares_grey(head))


def holds(suffix: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    """Whether a file with this suffix can hold an image of this shape and dtype exactly."""
    grey, rgb = len(shape) == 2, shape[2:] == (3,)
    fits = {".png": grey or rgb, ".pnm": grey or rgb, ".pgm": grey, ".ppm": rgb}
    if dtype == np.uint8:
        fits |= {".bmp": grey or rgb, ".gif": grey, ".webp": rgb}
    elif dtype != np.uint16:
        fits = {}
    return fits.get(suffix, suffix in (".tif", ".tiff"))


def encode(image: Pixels, suffix: str, pixel_size: Sequence[float] | None = None) -> bytes:
    """Encode an image that `suffix` holds. Only TIFF keeps the pixel size."""
    name = BY_SUFFIX[suffix]
    return bytes(module(name).encode(image, pixel_size if name == "tiff" else suffix))
