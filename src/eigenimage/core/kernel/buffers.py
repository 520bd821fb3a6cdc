"""Arrays as the compiled loops need them."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..arrays import float_dtype
from .compiling import compiled
from .vectors import LANES

CACHE_LINE = 64


def rounded_up(length: int, step: int = LANES) -> int:
    return -(-length // step) * step


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that begin on a cache line, and whose end two vectors may overrun."""
    size = (math.prod(shape) + 2 * LANES) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, offset=-memory.ctypes.data % CACHE_LINE)


def flat_planes(planes: NDArray[Any]) -> NDArray[Any]:
    """(n, c, h, w) as a contiguous (n, c, h·w), of one of the few types that are compiled for."""
    dtype = planes.dtype.newbyteorder("=")
    if dtype.char not in "BbHhfd":
        dtype = np.dtype(np.uint8) if dtype.kind == "b" else float_dtype(planes)
    count, channels = planes.shape[:2]
    interleaved = planes.transpose(0, 2, 3, 1)
    if channels > 1 and interleaved.flags.c_contiguous:
        pixels = _read_only(np.require(interleaved, dtype, "A").reshape(count, -1))
        planes = np.empty(planes.shape, dtype)
        _split_channels(pixels, planes.reshape(count, channels, -1))
    return _read_only(np.require(planes, dtype, ["C", "A"]).reshape(count, channels, -1))


def _read_only(view: NDArray[Any]) -> NDArray[Any]:
    view.flags.writeable = False  # Numba would compile again for the other setting
    return view


@compiled
def _split_channels(pixels: NDArray[Any], planes: NDArray[Any]) -> None:
    count, channels, size = planes.shape
    for image in range(count):
        if channels == 3:  # a constant stride lets LLVM use vector shuffles
            for i in range(size):
                for channel in range(3):
                    planes[image, channel, i] = pixels[image, 3 * i + channel]
        else:
            for channel in range(channels):
                for i in range(size):
                    planes[image, channel, i] = pixels[image, channels * i + channel]
