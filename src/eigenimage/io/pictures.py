"""Picture files: known by their first bytes, and decoded to frames shaped (n, h, w[, c])."""

import re
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from .pixels import Pixels

HEAD_BYTES = 512
"""Enough of a file to know its format, and most often whether it is grey."""

_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<tiff>II[*+]\0|MM\0[*+])"
    rb"|(?P<netpbm>P[1-6]\s+[#\d]|P7\s+[#A-Z]{1,}[ :])"
    rb"|(?P<pillow>GIF8[79]a|BM.{4}\0{4}|RIFF.{4}WEBP)",
    re.DOTALL,
)

_MODULES = {
    ".png": "png",
    **dict.fromkeys([".jpg", ".jpeg", ".jpe", ".jfif"], "jpeg"),
    **dict.fromkeys([".tif", ".tiff"], "tiff"),
    **dict.fromkeys([".pgm", ".ppm", ".pbm", ".pnm", ".pam"], "netpbm"),
    **dict.fromkeys([".gif", ".bmp", ".webp"], "pillow"),
}
# Pictures that we cannot decode are listed too: passing over them would lose images unseen.
SUFFIXES = frozenset(_MODULES) | {".avif", ".dcm", ".heic", ".heif", ".jp2", ".jxl"}


class PictureFormat(Protocol):
    def decode(self, data: bytes) -> Pixels: ...
    def declares_grey(self, head: bytes) -> bool: ...


def format_of(head: bytes) -> str | None:
    match = _SIGNATURE.match(head)
    return match.lastgroup if match else None


@cache
def _module(name: str) -> PictureFormat:
    return import_module(f"{__package__}.formats.{name}")


def decode(data: bytes) -> Pixels:
    name = format_of(data)
    if name is None:
        raise ValueError(
            "it is not a PGM, PPM, PNG, JPEG, GIF, BMP, WebP or TIFF image."
            if data
            else "it is empty."
        )
    return _module(name).decode(data)


def declares_grey(head: bytes) -> bool:
    """True if a file's first bytes show it to be grey; False says nothing."""
    name = format_of(head)
    return name is not None and _module(name).declares_grey(head)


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
    module: Any = _module(_MODULES[suffix])
    if _MODULES[suffix] == "tiff":
        return bytes(module.encode(image, pixel_size))
    return bytes(module.encode(image, suffix))
