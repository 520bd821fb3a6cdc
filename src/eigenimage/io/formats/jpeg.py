"""JPEG, straight through libjpeg-turbo: on small images Pillow spends more on the header."""

import struct
from collections.abc import Iterator

import imagecodecs

from ...core.pixels import Pixels
from ..checks import check_image
from ..pixels import exif_orientation, upright

_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
"""SOF0 to SOF15, which give the image's size."""
_APP1, _SCAN = 0xE1, 0xDA


def decode(data: bytes) -> Pixels:
    channels, orientation, start = 0, 1, 0
    for marker, start, stop in _segments(data):
        if marker in _FRAME_MARKERS:
            height, width, channels = struct.unpack_from(">xHHB", data, start)
            check_image((height, width, channels))
        elif marker == _APP1 and data.startswith(b"Exif\0\0", start):
            orientation = exif_orientation(data[start:stop])
    if data.find(b"\xff\xd9", start) < 0:  # libjpeg would paint the missing part grey.
        raise ValueError("it is cut short.")
    if channels not in (1, 3):
        from . import pillow

        return pillow.decode(data)
    return upright(imagecodecs.jpeg8_decode(data)[None], orientation)


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the marker, start and stop of each segment up to the pixels."""
    position = 2
    while 0 <= (position := data.find(b"\xff", position)) <= len(data) - 4:
        marker, length = struct.unpack_from(">xBH", data, position)
        if marker in (0, 0xFF):  # Padding.
            position += 1
            continue
        yield marker, position + 4, position + 2 + length
        if marker == _SCAN:
            return
        position += 2 + length


def declares_grey(head: bytes) -> bool:
    frames = (start for marker, start, _ in _segments(head) if marker in _FRAME_MARKERS)
    return any(head[start + 5 : start + 6] == b"\1" for start in frames)
