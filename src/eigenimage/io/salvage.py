"""The whole members of a container whose directory, at its end, is lost."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

LOCAL_HEADER = struct.Struct("<4s10x3I2H")
"""Zip's: the signature, the CRC-32, two sizes, and the lengths of the name and the extra field."""
SIGNATURE = b"PK\3\4"


def first_member(path: Path) -> str | None:
    return next((name for name, *_ in _members(path)), None)


class Salvage:
    """Reads as a `Container` does."""

    def __init__(self, path: Path) -> None:
        self.path, size = path.absolute(), path.stat().st_size
        found = _members(path)
        self._members = {name: (at, n, crc) for name, at, n, crc in found if at + n <= size}
        self.names = list(self._members)

    def read_bytes(self, name: str) -> bytes:
        if name in self._members:
            start, size, checksum = self._members[name]
            with self.path.open("rb") as file:
                file.seek(start)
                if zlib.crc32(data := file.read(size)) == checksum:
                    return data
        raise ValueError(f"{self.path} is damaged or cut short. Restore it from a copy.")


def _members(path: Path) -> Iterator[tuple[str, int, int, int]]:
    """Each one's name, start, size and checksum, by the headers that stand before them."""
    with path.open("rb") as file:
        while len(head := file.read(LOCAL_HEADER.size)) == LOCAL_HEADER.size:
            signature, checksum, size, _, name_length, extra = LOCAL_HEADER.unpack(head)
            if signature != SIGNATURE:
                return
            name = file.read(name_length).decode("latin-1")
            start = file.seek(extra, 1)
            yield name, start, size, checksum
            file.seek(size, 1)
