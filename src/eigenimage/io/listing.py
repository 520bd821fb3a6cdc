"""Which files of a folder, a glob or a zip archive are its images, and in what order."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Protocol
from zipfile import ZipInfo

from ..core.sizes import MOST_VALUES
from .checks import blame
from .pictures import format_of
from .registry import BY_SUFFIX, HEAD_BYTES, PICTURE_SUFFIXES, by_content, suffix_of
from .stamps import Stamps
from .zips import SharedZip

LARGEST_PICTURE_FILE = 8 * MOST_VALUES

_HIDDEN = re.compile(r"(?:^|/)(?:\.(?!\.?/)|(?:__MACOSX|@eaDir|\$RECYCLE\.BIN)(?:/|$))")
_READ_BINARY = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_NAMED_IN_UTF8 = 0x800
"""The flag of a zip entry."""
_SMALL_FILE = 2**16
"""Bytes that the first read asks for, which is all of most pictures."""
_SIDECARS = ("npy", "matlab", "hdf5", "zarr", "star")
_NUMBER = re.compile(r"[0-9]+")


class Store(Protocol):
    """Files by their relative names."""

    @property
    def root(self) -> Path: ...
    def size(self, name: str) -> int: ...
    def read(self, name: str, most: int = -1) -> bytes: ...
    def watch(self, names: Iterable[str]) -> Stamps:
        """From now on, reading any of these files raises if it has changed."""


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._prefix = f"{root}{os.sep}"  # Joining Paths takes as long as reading a small file.
        self._stamps = Stamps()

    def watch(self, names: Iterable[str]) -> Stamps:
        self._stamps = Stamps(self._prefix + name for name in names)
        return self._stamps

    def size(self, name: str) -> int:
        return os.path.getsize(self._prefix + name)  # noqa: PTH202

    def read(self, name: str, most: int = -1) -> bytes:
        # For a small file, the system calls that `open` adds cost as much as the decoding.
        descriptor = os.open(self._prefix + name, _READ_BINARY)
        try:
            if most >= 0:
                return os.read(descriptor, most)
            data = os.read(descriptor, _SMALL_FILE)
            status = os.fstat(descriptor)
            if len(data) < status.st_size:
                _check_size(status.st_size)
                with open(descriptor, "rb", buffering=0, closefd=False) as file:
                    data, status = data + file.readall(), os.fstat(descriptor)
            if self._prefix + name in self._stamps:
                self._stamps.check(self._prefix + name, status)
            return data
        finally:
            os.close(descriptor)


class Archive:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._zip = SharedZip(root)
        self.entries = {_name_of(entry): entry for entry in self._zip.file.infolist()}

    def watch(self, names: Iterable[str]) -> Stamps:
        return Stamps()  # the archive is watched as a whole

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


def _name_of(entry: ZipInfo) -> str:
    name = entry.filename.replace("\\", "/")  # as some Windows programs separate folders
    if not entry.flag_bits & _NAMED_IN_UTF8:
        with suppress(UnicodeError):  # Info-ZIP and macOS write UTF-8 without saying so
            name = name.encode("cp437").decode()
    return name


def _check_size(size: int) -> None:
    if size > LARGEST_PICTURE_FILE:
        raise ValueError(f"it has {size:,} bytes, and the limit is {LARGEST_PICTURE_FILE:,}.")


def is_zarr(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("zarr.json", ".zarray", ".zgroup"))


def walk(
    folder: str, links: list[Path], prefix: str = "", above: tuple[str, ...] = ()
) -> Iterator[str]:
    """Yield the relative names of all visible files, following links but not in circles.

    The links are added to `links`: where they lead is part of the input too.
    """
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not _HIDDEN.match(entry.name)]
    for entry in visible:
        if entry.is_symlink():
            links.append(Path(entry.path))
        if entry.is_dir() and not entry.name.endswith(".zarr"):
            yield from walk(entry.path, links, f"{prefix}{entry.name}/", (*above, real))
        elif entry.is_dir() or entry.is_file() or entry.is_symlink():
            yield prefix + entry.name


def expand(pattern: Path) -> tuple[Path, list[str]]:
    """Return the folder in which a glob starts, and the files that it matches there."""
    plain = list(takewhile(lambda part: not glob.has_magic(part), pattern.parts))
    root = Path(*plain).absolute()
    rest = Path(*pattern.parts[len(plain) :])
    names: set[str] = set()
    for match in glob.iglob(str(rest), root_dir=root, recursive=True):  # noqa: PTH207
        name, path = match.replace(os.sep, "/").rstrip("/"), root / match
        is_folder = path.is_dir() and not name.endswith(".zarr")
        names.update(walk(str(path), [], f"{name}/") if is_folder else [name])
    return root, list(names)


def image_files(store: Store, names: Iterable[str]) -> list[str]:
    """The files that hold the images, in natural order: all pictures, or stacks of one format."""
    kinds: dict[str, list[str]] = {}
    for name in names:
        if not (name.endswith("/") or _HIDDEN.search(name)):
            kinds.setdefault(_kind_of(store, name), []).append(name)
    others = kinds.pop("", [])
    # Arrays and tables beside images are more often their labels, masks or results.
    main = {kind: files for kind, files in kinds.items() if kind not in _SIDECARS} or kinds
    if not main:
        hint = f" If {min(others)} is a stack, name that file." if others else ""
        raise ValueError(f"it holds no picture, such as a PNG or TIFF, and no stack.{hint}")
    kind = max(main, key=lambda kind: len(main[kind]))
    rivals = [files[0] for other, files in main.items() if other != kind]
    # A video or a preview among many pictures is passed over, as any stray file is.
    if rivals and not (
        kind == "picture" and len(main[kind]) > 2 * sum(map(len, main.values())) / 3
    ):
        raise ValueError(
            f"it holds both {main[kind][0]} and {rivals[0]}. Name the files that belong together, "
            f"with a quoted pattern such as '*{suffix_of(main[kind][0])}'."
        )
    return sorted(main[kind], key=natural_order)


def _kind_of(store: Store, name: str) -> str:
    """By the suffix, or else by the first bytes. "" is for a file that holds no images."""
    suffix = name[name.rfind(".") :].lower()
    if suffix in PICTURE_SUFFIXES:
        return "picture"
    if kind := BY_SUFFIX.get(suffix_of(name)):
        return kind
    with blame(store.root / name):
        head = store.read(name, HEAD_BYTES)
    return "picture" if format_of(head) else "dicom" if by_content(head) == "dicom" else ""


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
