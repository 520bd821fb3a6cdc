"""Which files of a folder, a glob or a zip archive are its images, and in what order."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Protocol

from .checks import MOST_VALUES, blame
from .pictures import HEAD_BYTES, SUFFIXES, format_of
from .zips import SharedZip

LARGEST_PICTURE_FILE = 8 * MOST_VALUES

_HIDDEN = re.compile(r"(?:^|/)(?:\.(?!\.?/)|(?:__MACOSX|@eaDir|\$RECYCLE\.BIN)(?:/|$))")
_READ_BINARY = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_SMALL_FILE = 2**16
_NUMBER = re.compile(r"[0-9]+")


class Store(Protocol):
    """Files by their relative names."""

    @property
    def root(self) -> Path: ...
    def size(self, name: str) -> int: ...
    def read(self, name: str, most: int = -1) -> bytes: ...


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._prefix = f"{root}{os.sep}"  # Joining Paths takes as long as reading a small file.

    def size(self, name: str) -> int:
        return os.path.getsize(self._prefix + name)  # noqa: PTH202

    def read(self, name: str, most: int = -1) -> bytes:
        # For a small file, the system calls that `open` adds cost as much as the decoding.
        descriptor = os.open(self._prefix + name, _READ_BINARY)
        try:
            if most >= 0:
                return os.read(descriptor, most)
            data = os.read(descriptor, _SMALL_FILE)
            if more := os.read(descriptor, 1):
                _check_size(os.fstat(descriptor).st_size)
                with open(descriptor, "rb", buffering=0, closefd=False) as file:
                    return data + more + file.readall()
            return data
        finally:
            os.close(descriptor)


class Archive:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._zip = SharedZip(root)
        # Some Windows programs separate folders by backslashes.
        self.entries = {
            entry.filename.replace("\\", "/"): entry for entry in self._zip.file.infolist()
        }

    def size(self, name: str) -> int:
        return self.entries[name].file_size

    def read(self, name: str, most: int = -1) -> bytes:
        entry = self.entries[name]
        if entry.flag_bits & 1:
            raise ValueError("it is encrypted. Unpack the archive first.")
        if most < 0:
            _check_size(entry.file_size)
        with self._zip.file.open(entry) as member:
            return member.read(most if most >= 0 else entry.file_size + 1)


def _check_size(size: int) -> None:
    if size > LARGEST_PICTURE_FILE:
        raise ValueError(f"it has {size:,} bytes, and the limit is {LARGEST_PICTURE_FILE:,}.")


def walk(folder: str, prefix: str = "", above: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the relative names of all visible files, following links but not in circles."""
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not _HIDDEN.match(entry.name)]
    for entry in visible:
        if entry.is_dir():
            yield from walk(entry.path, f"{prefix}{entry.name}/", (*above, real))
        elif entry.is_file() or entry.is_symlink():
            yield prefix + entry.name


def expand(pattern: Path) -> tuple[Path, list[str]]:
    """Return the folder in which a glob starts, and the files that it matches there."""
    plain = list(takewhile(lambda part: not glob.has_magic(part), pattern.parts))
    root, rest = Path(*plain).absolute(), Path(*pattern.parts[len(plain) :])
    names: set[str] = set()
    for found in glob.iglob(str(rest), root_dir=root, recursive=True):  # noqa: PTH207
        name, path = found.replace(os.sep, "/").rstrip("/"), root / found
        names.update(walk(str(path), f"{name}/") if path.is_dir() else [name])
    return root, list(names)


def picture_names(store: Store, names: Iterable[str]) -> list[str]:
    """Keep the files that their suffix, or else their first bytes, show to be pictures."""

    def is_picture(name: str) -> bool:
        if name.endswith("/") or _HIDDEN.search(name):
            return False
        if name[name.rfind(".") :].lower() in SUFFIXES:
            return True
        with blame(store.root / name):
            return format_of(store.read(name, HEAD_BYTES)) is not None

    return sorted(filter(is_picture, names), key=natural_order)


def natural_order(name: str) -> tuple[str, str]:
    """Sort 2 before 10, and a folder's files together, whatever their case."""
    padded = _NUMBER.sub(lambda number: number[0].zfill(24), name.casefold())
    return padded.replace("/", "\0"), name


def folder_labels(names: list[str]) -> list[str] | None:
    """Label each file by its first folder that not all files share, if all lie in folders."""
    parents = [name.rpartition("/")[0] for name in names]
    folders = {parent: parent.split("/") for parent in parents}
    if "" in folders:
        return None
    shared = len(
        list(takewhile(lambda level: len(set(level)) == 1, zip(*folders.values(), strict=False)))
    )
    level = shared if len(folders) > 1 else shared - 1
    if any(len(parts) <= level for parts in folders.values()):
        return None
    return [folders[parent][level] for parent in parents]
