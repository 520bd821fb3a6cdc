"""The checksummed zip that holds everything we save. See docs/formats/container.md."""

import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .atomic import atomic_output
from .paths import StrPath, as_path
from .zips import SharedZip

VERSION = 2
MANIFEST = "eigenimage.json"
MAX_MANIFEST_BYTES = 2**28

type Member = tuple[str, NDArray[Any] | bytes]

# What zipfile and json raise on bad bytes. RuntimeError covers "encrypted" and deep nesting.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


class NewerVersionError(ValueError):
    """The file is sound, but for a later release."""


def write_container(
    path: StrPath,
    kind: str,
    meta: Mapping[str, Any],
    members: Iterable[Member],
    *,
    overwrite: bool,
    inputs: Iterable[StrPath] = (),
    private: bool = False,
    version: int = 1,
) -> None:
    """Stream arrays and bytes into a new container.

    `meta` is written last, so a generator of members may still add to it.
    """
    with atomic_output(path, overwrite=overwrite, inputs=inputs, private=private) as draft:
        _write_archive(draft, kind, meta, members, version)


def container_size(
    kind: str, meta: Mapping[str, Any], members: Iterable[Member], version: int = 1
) -> int:
    """Return the bytes that `write_container` would write, for members that fit in memory."""
    buffer = io.BytesIO()
    _write_archive(buffer, kind, meta, members, version)
    return buffer.getbuffer().nbytes


def check_replaceable(path: StrPath, kind: str) -> None:
    """Refuse to save over any file but a sound one of the same kind."""
    if as_path(path).is_file():
        try:
            Container(path, kind).close()
        except ValueError as error:
            raise FileExistsError(f"{error} It was left as it is: choose another name.") from error


def has_manifest(path: StrPath) -> bool:
    """Tell a container, sound or not, from other zip archives."""
    with _open_archive(as_path(path), os.fspath(path)).file as archive:
        return MANIFEST in archive.NameToInfo


class Container:
    """An open container, whose members are read and verified one by one, from any thread."""

    def __init__(self, path: StrPath, kind: str | None = None) -> None:
        self.path = as_path(path).absolute()
        self._label = os.fspath(path)
        self._size = self.path.stat().st_size
        self._zip = _open_archive(self.path, self._label)
        manifest = self._manifest()
        self.version: int = manifest["version"]
        self.kind: str = manifest["kind"]
        self.meta: dict[str, Any] = manifest["meta"]
        if kind not in (None, self.kind):
            raise ValueError(f"{path} is a {self.kind} file, but a {kind} file is needed here.")

    @property
    def names(self) -> list[str]:
        """The members, in the order in which they were written."""
        return [name.removesuffix(".npy") for name in self._archive.namelist() if name != MANIFEST]

    def __contains__(self, name: str) -> bool:
        return name in self._archive.NameToInfo or f"{name}.npy" in self._archive.NameToInfo

    def __getitem__(self, name: str) -> NDArray[Any]:
        """Read a member that was written as an array."""
        data = self.read_bytes(f"{name}.npy")
        try:
            return _parse_array(data)
        except Exception as error:  # NumPy's header parser lets many kinds through.
            raise self._damaged(f"{name} is not a valid array ({error})") from error

    def read_bytes(self, name: str) -> bytes:
        """Read a member that was written as bytes."""
        # Members are stored, not deflated, so none can be larger than the file.
        return self._read(name, zipfile.ZIP_STORED, self._size)

    def verify(self, called: Callable[[str], str] = "member {}".format) -> None:
        """Check every member, and name those that are damaged."""
        damaged = []
        for name in self._archive.namelist():
            try:
                if name != MANIFEST:
                    self.read_bytes(name)
            except ValueError:
                damaged.append(called(name))
        if damaged:
            more = f" and {len(damaged) - 10} more" if len(damaged) > 10 else ""
            raise self._damaged(f"the checksum fails in {', '.join(damaged[:10])}{more}")

    def close(self) -> None:
        """Release the file."""
        self._archive.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[type[Self], tuple[Path, str]]:
        return type(self), (self.path, self.kind)

    @property
    def _archive(self) -> zipfile.ZipFile:
        return self._zip.file

    def _manifest(self) -> dict[str, Any]:
        if MANIFEST not in self:
            raise ValueError(f"{self._label} is not a file that eigenimage saved, or is damaged.")
        text = self._read(MANIFEST, zipfile.ZIP_DEFLATED, MAX_MANIFEST_BYTES)
        try:
            manifest: dict[str, Any] = json.loads(text)
        except _DAMAGE as error:
            raise self._damaged(f"{MANIFEST} is not JSON") from error
        match manifest:
            case {"version": int(version)} if version > VERSION:
                raise NewerVersionError(
                    f"{self._label} has format version {version}, but this eigenimage reads "
                    f"up to version {VERSION}. Upgrade eigenimage."
                )
            case {"version": int(), "kind": str(), "meta": dict(), "directory": int(checksum)}:
                if checksum != _directory_checksum(self._archive):
                    raise self._damaged("its list of members fails its checksum")
                return manifest
        raise self._damaged(f"{MANIFEST} lacks a required field")

    def _read(self, name: str, method: int, limit: int) -> bytes:
        entry = self._archive.NameToInfo.get(name)
        if entry is None:
            raise self._damaged(f"{name} is missing")
        if entry.compress_type != method or entry.compress_size > self._size:
            raise self._damaged(f"the directory entry of {name} is wrong")
        if entry.file_size > limit:
            raise self._damaged(f"{name} claims {entry.file_size:,} bytes; the limit is {limit:,}")
        try:
            with self._archive.open(entry) as member:
                # A count bounds what is inflated; one byte more makes zipfile check the CRC.
                return member.read(entry.file_size + 1)
        except _DAMAGE as error:
            raise self._damaged(f"{name} fails its checksum") from error

    def _damaged(self, cause: str) -> ValueError:
        return ValueError(f"{self._label} is damaged: {cause}. Restore it from a copy.")


def _open_archive(path: Path, label: str) -> SharedZip:
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            raise ValueError(f"{label} is not a file that eigenimage saved.")
    try:
        return SharedZip(path)
    except _DAMAGE as error:
        raise ValueError(f"{label} is damaged or cut short. Restore it from a copy.") from error


def _write_archive(
    file: Path | io.BytesIO,
    kind: str,
    meta: Mapping[str, Any],
    members: Iterable[Member],
    version: int,
) -> None:
    # A bare ZipInfo has a fixed date, so equal content gives equal files.
    with zipfile.ZipFile(file, "w") as archive:
        for name, value in members:
            if isinstance(value, bytes):
                archive.writestr(zipfile.ZipInfo(name), value)
            else:
                _write_array(archive, name, np.asarray(value))
        manifest = {
            "version": version,
            "kind": kind,
            "directory": _directory_checksum(archive),
            "meta": dict(meta),
        }
        archive.writestr(zipfile.ZipInfo(MANIFEST), to_json(manifest), zipfile.ZIP_DEFLATED, 9)


def to_json(fields: Mapping[str, Any]) -> str:
    text = json.dumps(fields, separators=(",", ":"), default=lambda value: value.tolist())
    if len(text) > MAX_MANIFEST_BYTES:
        raise ValueError(
            f"Names and labels take {len(text):,} bytes, but one file holds at most "
            f"{MAX_MANIFEST_BYTES:,}. Split the stack."
        )
    return text


def _write_array(archive: zipfile.ZipFile, name: str, array: NDArray[Any]) -> None:
    entry = zipfile.ZipInfo(f"{name}.npy")
    entry.file_size = array.nbytes  # Tells zipfile whether the entry needs 64-bit sizes.
    with archive.open(entry, "w") as member:
        np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def _parse_array(data: bytes) -> NDArray[Any]:
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.itemsize == 0 or math.prod(shape) * dtype.itemsize != len(data) - stream.tell():
        raise ValueError(f"its header claims {shape} {dtype}")
    values = np.frombuffer(data, dtype, offset=stream.tell())  # Refuses object arrays.
    return values.reshape(shape, order="F" if fortran else "C").copy(order="K")


def _directory_checksum(archive: zipfile.ZipFile) -> int:
    """Zip checksums contents but not names, so a flipped bit could hide a member."""
    names = (name for name in archive.namelist() if name != MANIFEST)
    return zlib.crc32("\n".join(names).encode())
