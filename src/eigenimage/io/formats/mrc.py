"""MRC stacks and volumes. mrcfile describes the header; we stream what it would map."""

import gzip
import math
from pathlib import Path
from typing import Any

import numpy as np
from mrcfile.dtypes import HEADER_DTYPE
from mrcfile.utils import dtype_from_mode, machine_stamp_from_byte_order, mode_from_dtype

from ...core.axes import Dimension, Shape, Stored
from ...core.metadata import Axis
from ...core.pixels import Pixels
from ...core.stack import Stack
from ..checks import check_loadable
from ..options import ReadOptions, arrange
from ..raw import RawArray
from ..registry import suffix_of
from ..stream import BlockStream

ANGSTROMS = 1e4
"""In a micrometre."""
HARMLESS_ROUNDING = 1e-3
"""Of the standard deviation."""
_IMOD_STAMP = 1146047817
_STACKS = (".mrcs", ".st", ".ali")
"""Whatever space group these claim, as many programs write 1 for any three axes."""
_VOLUME_STACK = 400
"""Added to the space group of a stack of volumes."""
_OTHER_MODES = {3: "complex", 4: "complex", 16: "RGB", 101: "4-bit"}
_CRYSTAL = ("ispg", "mx", "my", "mz", "nxstart", "nystart", "nzstart", "cellb")


def open_stack(path: Path, options: ReadOptions) -> Stack:
    is_packed = path.suffix.lower() == ".gz"
    with gzip.open(path) if is_packed else path.open("rb") as file:
        header, dtype = _parse_header(file.read(HEADER_DTYPE.itemsize))
        shape: Shape = int(header["nz"]), int(header["ny"]), int(header["nx"])
        group, depth = int(header["ispg"]), int(header["mz"])
        if (
            group > _VOLUME_STACK
            and 0 < depth < shape[0]
            and not (shape[0] % depth or options.axes)
        ):
            shape = shape[0] // depth, depth, *shape[1:]
        start = HEADER_DTYPE.itemsize + int(header["nsymbt"])
        size = math.prod(shape) * dtype.itemsize
        pixels: Stored
        if is_packed:
            check_loadable(start + size)
            file.seek(start)
            # One byte more reaches the end, where gzip verifies its checksum.
            pixels = np.frombuffer(file.read(size + 1)[:size], dtype).reshape(shape)
        else:
            pixels = RawArray(path, start, shape, dtype)
    order = [int(header[field]) for field in ("maps", "mapr", "mapc")]
    names = ["xyz"[at - 1] for at in order] if sorted(order) == [1, 2, 3] else list("zyx")
    is_volume = (group and suffix_of(path.name) not in _STACKS) or names[0] != "z"
    dimensions = [Dimension("n")] * (len(shape) - 3) + [
        _dimension(header, name) if is_volume or name != "z" else Dimension("n") for name in names
    ]
    stack = arrange(pixels, options, None, dimensions)
    crystal = {field: header[field].tolist() for field in _CRYSTAL}
    starts = dict(zip(names, (crystal[f"n{name}start"] for name in "zyx"), strict=True))
    crystal |= {f"n{name}start": start for name, start in starts.items()}
    return stack.annotated(header={"mrc": crystal}) if is_volume and not options.axes else stack


def _dimension(header: Any, name: str) -> Dimension:
    length, samples = header["cella"][name], header[f"m{name}"]
    step = np.float32(length / samples) if samples > 0 and length > 0 else None
    has_origin = any(header["origin"].tolist())
    return Dimension.of(name, step, header["origin"][name] if has_origin else None, "Å")


def _parse_header(data: bytes) -> tuple[Any, np.dtype[Any]]:
    """Many programs omit the id and the machine stamp, so sense decides the byte order."""
    headers = {order: np.frombuffer(data, HEADER_DTYPE.newbyteorder(order))[0] for order in "<>"}
    fields = ("nx", "ny", "nz", "mode")
    order: Any = min(headers, key=lambda order: sum(abs(int(headers[order][f])) for f in fields))
    header, mode = headers[order], int(headers[order]["mode"])
    if mode in _OTHER_MODES:
        raise ValueError(f"its pixels are {_OTHER_MODES[mode]} (mode {mode}), which is not read.")
    # Before 2014 bytes were often unsigned. IMOD says which they are, and others' range shows it.
    stamp, flags = np.frombuffer(data, f"{order}i4", 2, 152)
    is_unsigned = (
        not flags & 1 if stamp == _IMOD_STAMP else header["dmin"] >= 0 and header["dmax"] > 127
    )
    dtype = np.dtype("u1") if mode == 0 and is_unsigned else dtype_from_mode(mode)
    return header, dtype.newbyteorder(order)


def write(path: Path, stream: BlockStream) -> None:
    if len(stream.shape) == 4:
        raise ValueError("MRC holds no colour. Write a TIFF, or read the images with --grey.")
    if path.suffix.lower() == ".gz":
        raise ValueError(
            "A gzipped MRC file cannot be written as it is computed. Leave off the .gz."
        )
    dtype, summaries, worst = _stored_dtype(stream.dtype), [], 0.0
    with path.open("wb") as file:
        file.seek(HEADER_DTYPE.itemsize)
        for block in stream.blocks:
            stored = _converted(block, dtype)
            file.write(stored.data)
            summaries.append(_summary(stored))
            if not np.can_cast(block.dtype, dtype):
                worst = max(worst, np.nanmax(np.abs(block - stored), initial=0))
        header = _header(stream, dtype, np.array(summaries), path.suffix.lower())
        if worst > HARMLESS_ROUNDING * header.rms:
            raise ValueError(
                f"MRC holds float32, in which these {stream.dtype} images would lose their "
                "contrast. Subtract their offset or write a TIFF; dtype=float32 rounds them anyway."
            )
        file.seek(0)
        file.write(header.tobytes())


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


def _header(stream: BlockStream, dtype: np.dtype[Any], summaries: Pixels, suffix: str) -> Any:
    count, height, width = stream.shape
    sizes, lows, highs, means, variances = summaries.T
    mean = np.average(means, weights=sizes)
    depths, (y, x) = stream.times_and_depths[1], stream.sides
    is_volume = (depths.size > 1 and suffix not in _STACKS) or suffix in (".map", ".rec")
    if depths.size == 1 or not is_volume:
        depths = Axis("z", count if is_volume else 1, x.step)
    header = np.zeros((), HEADER_DTYPE).view(np.recarray)
    header.nx, header.ny, header.nz = width, height, count
    header.mx, header.my, header.mz = width, height, depths.size
    header.mapc, header.mapr, header.maps = 1, 2, 3
    header.mode, header.cellb = mode_from_dtype(dtype), (90, 90, 90)
    header.ispg = is_volume and 1 + _VOLUME_STACK * (depths.size < count)
    for field, value in (stream.metadata.header or {}).get("mrc", {}).items():
        if is_volume and field in _CRYSTAL:
            header[field] = tuple(value) if field == "cellb" else value
    sides = x, y, depths
    header.cella = tuple(ANGSTROMS * (axis.step or 0) * header[f"m{axis.name}"] for axis in sides)
    header.origin = tuple(ANGSTROMS * (axis.origin or 0) for axis in sides)
    header.dmin = lows.min()
    header.dmax = highs.max()
    header.dmean = mean
    header.rms = math.sqrt(np.average(variances + (means - mean) ** 2, weights=sizes))
    header.map = b"MAP "
    header.machst = machine_stamp_from_byte_order()
    header.nversion = 20141
    return header
