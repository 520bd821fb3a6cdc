"""A chunk's missing pixels, which are kept exactly beside its bands."""

import math
import zlib
from typing import Any

import numpy as np

from ..core.gaps import Gaps
from ..core.sizes import spans
from .streams import LONGEST_PAGE, Cursor, pack_counted, pack_numbers
from .transform import Numbers, Shape


def pack_gaps(images: Numbers, gaps: Gaps | None) -> bytes:
    """Which pixels are missing, a bit each, and then the bits of their values."""
    if gaps is None or not gaps.any():
        return b""
    places = pack_counted(zlib.compress(np.packbits(gaps).tobytes()))
    bits = images[gaps].view(f"u{images.itemsize}")
    return places + b"".join(pack_numbers(bits[page]) for page in spans(len(bits), LONGEST_PAGE))


def read_gaps(cursor: Cursor, shape: Shape, dtype: np.dtype[Any]) -> tuple[Gaps, Numbers]:
    """Where they are, and their values."""
    count = math.prod(shape)
    if cursor.is_finished:
        return np.zeros(shape, bool), np.empty(0, dtype)
    try:
        places = zlib.decompressobj().decompress(cursor.counted(), -(-count // 8))
    except zlib.error as error:
        raise ValueError("its missing pixels cannot be unpacked") from error
    gaps = np.unpackbits(np.frombuffer(places, np.uint8), count=count).view(bool).reshape(shape)
    bits = np.empty(gaps.sum(), f"u{dtype.itemsize}")
    for page in spans(len(bits), LONGEST_PAGE):
        bits[page] = cursor.numbers(len(bits[page]), below=256**dtype.itemsize)
    cursor.finish()
    return gaps, bits.view(dtype)
