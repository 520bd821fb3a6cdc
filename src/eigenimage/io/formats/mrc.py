"""MRC stacks. mrcfile describes the header; the pixels are streamed, where it would map them."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from mrcfile.dtypes import HEADER_DTYPE
from mrcfile.utils import dtype_from_mode, machine_stamp_from_byte_order, mode_from_dtype

from ..layout import Layout, arrange
from ..lazy import LazyStack
from ..pixels import Pixels
from ..raw import RawArray
from ..stream import Stream

_ANGSTROMS = 1e4
"""In a micrometre."""
_IMOD_STAMP = 1146047817


def open_stack(path: Path, layout: Layout) -> LazyStack:
    header, order, unsigned = _read_header(path)
    shape = int(header["nz"]), int(header["ny"]), int(header["nx"])
    dtype = dtype_from_mode(header["mode"]).newbyteorder(order)
    dtype = np.dtype(np.uint8) if unsigned and dtype == np.int8 else dtype
    pixels = RawArray(path, HEADER_DTYPE.itemsize + int(header["nsymbt"]), shape, dtype)
    stack = arrange(pixels, path, layout, "nhw")
    if header["my"] > 0 and header["mx"] > 0 and layout.axes in (None, "nhw"):
        sides = [float(header["cella"][axis]) / int(header[f"m{axis}"]) for axis in "yx"]
        stack.annotate(pixel_size=[float(f"{side / _ANGSTROMS:.7g}") for side in sides])
    return stack


def _read_header(path: Path) -> tuple[Any, Any, bool]:
    """Many programs omit the id and the machine stamp, so sense decides the byte order."""
    with path.open("rb") as file:
        data = file.read(HEADER_DTYPE.itemsize)
    headers = {order: np.frombuffer(data, HEADER_DTYPE.newbyteorder(order))[0] for order in "<>"}
    fields = ("nx", "ny", "nz", "mode")
    order = min(headers, key=lambda order: sum(abs(int(headers[order][f])) for f in fields))
    # IMOD says here whether its bytes are signed, as the standard has them.
    stamp, flags = np.frombuffer(data, f"{order}i4", 2, 152)
    return headers[order], order, bool(stamp == _IMOD_STAMP and not flags & 1)


def write(path: Path, stream: Stream) -> None:
    if len(stream.shape) == 4:
        raise ValueError("MRC holds no colour. Write a TIFF, or read the images with --grey.")
    dtype = _stored_dtype(stream.dtype)
    summaries = []
    with path.open("wb") as file:
        file.seek(HEADER_DTYPE.itemsize)
        for block in stream.blocks:
            stored = _converted(block, dtype)
            file.write(stored.data)
            summaries.append(_summary(stored))
        file.seek(0)
        file.write(_header(stream, dtype, np.array(summaries), path.suffix.lower()).tobytes())


def _stored_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The narrowest MRC mode that holds this dtype; float32 for those that none does."""
    modes = map(np.dtype, ("i1", "u2", "i2", "f2"))
    return next((mode for mode in modes if np.can_cast(dtype, mode)), np.dtype("f4"))


def _converted(block: Pixels, dtype: np.dtype[Any]) -> Pixels:
    if np.can_cast(block.dtype, dtype):
        return block.astype(dtype, copy=False)
    largest = float(np.finfo(dtype).max) if block.dtype.kind == "f" else 2**24
    if np.any(np.isfinite(block) & (np.abs(block, dtype=float) > largest)):
        raise ValueError(f"MRC cannot hold {block.dtype} values this large. Write a TIFF.")
    return block.astype(dtype)


def _summary(block: Pixels) -> tuple[float, ...]:
    values = block.astype(float).ravel()
    mean = values.mean()
    values -= mean
    return block.size, block.min(), block.max(), mean, values @ values / block.size


def _header(stream: Stream, dtype: np.dtype[Any], summaries: Pixels, suffix: str) -> Any:
    count, height, width = stream.shape
    sizes, lows, highs, means, variances = summaries.T
    mean = np.average(means, weights=sizes)
    tall, wide = np.multiply(stream.annotations.get("pixel_size", (0, 0)), _ANGSTROMS)
    is_volume = suffix in (".map", ".rec")
    depth = count if is_volume else 1
    header = np.zeros((), HEADER_DTYPE).view(np.recarray)
    header.nx, header.ny, header.nz = width, height, count
    header.mx, header.my, header.mz = width, height, depth
    header.mapc, header.mapr, header.maps = 1, 2, 3
    header.cella, header.cellb = (wide * width, tall * height, wide * depth), (90, 90, 90)
    header.mode, header.ispg = mode_from_dtype(dtype), is_volume
    header.dmin, header.dmax, header.dmean = lows.min(), highs.max(), mean
    header.rms = math.sqrt(np.average(variances + (means - mean) ** 2, weights=sizes))
    header.map, header.machst, header.nversion = b"MAP ", machine_stamp_from_byte_order(), 20141
    return header
