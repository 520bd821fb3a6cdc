"""PNG, through libpng: Pillow would cut 16-bit colour to 8 bits."""

import logging
import struct

import imagecodecs

from ...core.pixels import Pixels
from ..checks import check_image
from ..pixels import exif_orientation, grey_if_neutral, upright, without_alpha

_PALETTE = 3
_COLOUR_BIT = 2


def decode(data: bytes) -> Pixels:
    width, height, _, colour_type = struct.unpack_from(">IIBB", data, 16)
    check_image((height, width, 3) if colour_type & _COLOUR_BIT else (height, width))
    extras = _chunks_before_pixels(data)
    if b"acTL" in extras:
        from . import pillow

        frames = pillow.decode(data)
        return frames if colour_type & _COLOUR_BIT else grey_if_neutral(frames)
    if data[28]:  # interlaced, at which libpng logs a remark that is meant for its caller
        logging.getLogger("imagecodecs").addFilter(_is_of_note)
    frames = imagecodecs.png_decode(data)[None]
    if frames.shape[3:] in ((2,), (4,)):
        frames = without_alpha(frames)
    if colour_type == _PALETTE:
        frames = grey_if_neutral(frames)
    return upright(frames, exif_orientation(extras[b"eXIf"])) if b"eXIf" in extras else frames


def _is_of_note(record: logging.LogRecord) -> bool:
    return "Interlace handling" not in record.getMessage()


def _chunks_before_pixels(data: bytes) -> dict[bytes, bytes]:
    chunks: dict[bytes, bytes] = {}
    start = 33  # Past the signature and the header.
    while True:
        length, name = struct.unpack_from(">I4s", data, start)
        if name == b"IDAT":
            return chunks
        chunks[name] = data[start + 8 : start + 8 + length]
        start += length + 12


def declares_grey(head: bytes) -> bool:
    return head[25:26] in (b"\0", b"\4")


def encode(image: Pixels, suffix: str) -> bytes:
    return bytes(imagecodecs.png_encode(image, level=3))
