"""NumPy's .npy and .npz. Nothing is ever unpickled."""

import math
import struct
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from ...core.axes import LARGEST_CHUNK, Stored
from ...core.pixels import Pixels
from ...core.stack import Stack
from ..checks import check_loadable
from ..options import ReadOptions, Transposed, arrange
from ..raw import RawArray
from ..stream import BlockStream
from ..variables import choose_images, choose_labels, labelled


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def open_stack(path: Path, options: ReadOptions) -> Stack:
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            return arrange(_in_place(path, 0), options)
    with zipfile.ZipFile(path) as archive:
        entries = {e.filename[:-4]: e for e in archive.infolist() if e.filename.endswith(".npy")}
        headers = {name: _header(archive.open(entry)) for name, entry in entries.items()}
        shapes = {name: h.shape for name, h in headers.items() if not h.dtype.hasobject}
        name = choose_images(shapes, options.key)
        entry = entries[name]
        if entry.compress_type == zipfile.ZIP_STORED and entry.file_size > LARGEST_CHUNK:
            stack = arrange(_in_place(path, _member_offset(path, entry)), options)
        else:
            stack = arrange(load(archive.open(entry)), options)
        if labels := choose_labels(shapes, name):
            return labelled(stack, load(archive.open(entries[labels])))
        return stack


def load(file: IO[bytes]) -> Pixels:
    """Read a whole array."""
    check_loadable(_header(file).size)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _header(file: IO[bytes]) -> _Header:
    old = npy.read_magic(file) == (1, 0)
    return _Header(*(npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file))


def _in_place(path: Path, offset: int) -> Stored:
    with path.open("rb") as file:
        file.seek(offset)
        shape, fortran, dtype = _header(file)
        if dtype.hasobject:
            raise ValueError("it holds pickled objects. Save one array of numbers.")
        stored = RawArray(path, file.tell(), shape[::-1] if fortran else shape, dtype)
    return Transposed(stored) if fortran else stored


def _member_offset(path: Path, entry: zipfile.ZipInfo) -> int:
    """A zip member's bytes follow a 30-byte header, its name and its extra field."""
    with path.open("rb") as file:
        file.seek(entry.header_offset)
        return entry.header_offset + 30 + int(sum(struct.unpack("<26xHH", file.read(30))))


def write(path: Path, stream: BlockStream) -> None:
    write_array(path, stream.shape, stream.dtype, stream.blocks)


def write_array(
    path: Path, shape: tuple[int, ...], dtype: np.dtype[Any], blocks: Iterable[Pixels]
) -> None:
    """Stream an array of any shape, such as an (n, k) table of features, block by block."""
    header = {
        "descr": npy.dtype_to_descr(dtype),
        "fortran_order": False,
        "shape": tuple(map(int, shape)),
    }
    with path.open("wb") as file:
        npy.write_array_header_1_0(file, header)
        for block in blocks:
            file.write(np.ascontiguousarray(block, dtype).data)
