"""IDX, the format of MNIST, plain or gzipped."""

import gzip
import math
import re
import struct
from pathlib import Path

import numpy as np

from ...core.pixels import Pixels
from ...core.stack import Stack
from ..checks import blame, check_loadable
from ..options import ReadOptions, arrange
from ..raw import RawArray
from ..variables import labelled

_DTYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def open_stack(path: Path, options: ReadOptions) -> Stack:
    stack = arrange(_open_array(path), options)
    sibling = path.with_name(re.sub(r"images([-.])idx\d", r"labels\1idx1", path.name))
    if sibling == path or not sibling.is_file():
        return stack
    with blame(sibling):
        return labelled(stack, load(sibling)).annotated(files=(sibling,))


def load(path: Path) -> Pixels:
    array = _open_array(path)
    return array[(slice(None),) * len(array.shape)]


def _open_array(path: Path) -> Pixels | RawArray:
    with path.open("rb") as plain:
        packed = plain.peek(2).startswith(b"\x1f\x8b")
        file = gzip.GzipFile(fileobj=plain) if packed else plain
        zero, code, axes = struct.unpack(">HBB", file.read(4))
        if zero or code not in _DTYPES:
            raise ValueError(
                "it is gzipped, which only IDX, MRC and NIfTI files may be. Unpack it first."
            )
        shape = struct.unpack(f">{axes}I", file.read(4 * axes))
        dtype = np.dtype(_DTYPES[code])
        if not packed:
            return RawArray(path, file.tell(), shape, dtype)
        size = math.prod(shape) * dtype.itemsize
        check_loadable(size)
        # One byte more reaches the end, where gzip verifies its checksum.
        return np.frombuffer(file.read(size + 1), dtype).reshape(shape)
