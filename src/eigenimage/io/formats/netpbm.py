"""PBM, PGM, PPM and PAM, with values as stored: 12-bit files are not rescaled."""

import io
import math
import re

import numpy as np

from ...core.pixels import Pixels
from ..checks import check_image
from ..pixels import without_alpha

_GAP = rb"(?:\s|#[^\r\n]*+)++"
_BINARY_HEADER = re.compile(rb"P([56])%b(\d+)%b(\d+)%b(\d+)(\r\n|\s)" % (_GAP, _GAP, _GAP))


def decode(data: bytes) -> Pixels:
    header = _BINARY_HEADER.match(data)
    if header is None:
        return _decode_rarer_kinds(data)
    # Read here because libraries do not check the length, the only sign of line-end damage.
    kind, width, height, largest, line_end = header.groups()
    shape = (int(height), int(width)) if kind == b"5" else (int(height), int(width), 3)
    check_image(shape)
    dtype = np.dtype("u1" if int(largest) < 256 else ">u2")
    count = math.prod(shape)
    size = count * dtype.itemsize
    surplus = len(data) - header.end() - size
    if surplus < 0:
        raise ValueError(
            f"it lacks {-surplus:,} of its {size:,} bytes of pixels. It was cut short, or copied "
            "in text mode, which converts line ends. Get the original again."
        )
    # Several images, each under its own header.
    if surplus and len(data) % (header.end() + size) == 0:
        frames = np.frombuffer(data, np.uint8).reshape(-1, header.end() + size)
        if (frames[:, : header.end()] == frames[0, : header.end()]).all():
            return frames[:, header.end() :].copy().view(dtype).reshape(-1, *shape)
    if surplus and _BINARY_HEADER.match(data[-surplus:].lstrip()):
        raise ValueError("it holds several images, under headers that differ. Save them apart.")
    if surplus and (line_end == b"\r\n" or data[-surplus:] != b"\n"):
        raise ValueError(
            f"it has {surplus:,} bytes too many. Most likely it was copied in text mode, where "
            "line-end conversion adds bytes among the pixels. Get the original again."
        )
    return np.frombuffer(data, dtype, count, header.end()).reshape(1, *shape)


def _decode_rarer_kinds(data: bytes) -> Pixels:
    from netpbmfile import NetpbmFile

    file = NetpbmFile(io.BytesIO(data))
    shape = (file.height, file.width, file.depth) if file.depth > 1 else (file.height, file.width)
    check_image(shape)
    packed_size = file.height * math.ceil(file.width / 8)
    if file.magicnumber == "P4" and len(data) - file.dataoffset != packed_size:
        raise ValueError("its length is wrong. It was cut short, or its line ends were converted.")
    frames = file.asarray().reshape(-1, *shape)
    if frames.dtype == bool:
        return np.where(frames, np.uint8(0), np.uint8(255))  # In a PBM, 1 is black.
    return without_alpha(frames) if file.tupltype.endswith("_ALPHA") else frames


def declares_grey(head: bytes) -> bool:
    return head[1] in b"1245"


def encode(image: Pixels, suffix: str) -> bytes:
    kind = 5 if image.ndim == 2 else 6
    height, width = image.shape[:2]
    header = f"P{kind}\n{width} {height}\n{np.iinfo(image.dtype).max}\n"
    return header.encode() + image.astype(image.dtype.newbyteorder(">")).tobytes()
