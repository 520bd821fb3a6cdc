"""NIfTI, through the optional nibabel. The first axis is the images' width, as it is stored."""

import gzip
import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from ...core.axes import Dimension
from ...core.stack import Stack
from ..checks import check_loadable
from ..options import ReadOptions, Transposed, arrange
from ..stream import BlockStream


def open_stack(path: Path, options: ReadOptions) -> Stack:
    image: Any = nibabel.load(path, mmap=False)
    header, stored = image.header, image.dataobj
    if stored.dtype.kind not in "biuf":
        raise ValueError(f"it holds {header.get_value_label('datatype')}, not real numbers.")
    if path.suffix.lower() == ".gz":  # which can only be read from its start
        check_loadable(math.prod(image.shape) * stored.dtype.itemsize)
        stored = np.asanyarray(stored)
    length, time = header.get_xyzt_units()
    units = ["mm" if length == "unknown" else length] * 3 + ["s" if time == "unknown" else time]
    origins = [*image.affine[:3, 3], None]
    dimensions = list(map(Dimension.of, "xyzt", header.get_zooms(), origins, units, strict=False))
    dimensions += [Dimension("c")] * (image.ndim - 4)
    stack = arrange(Transposed(_Scaled(stored)), options, None, dimensions[::-1])
    scale = Dimension.of("x", 1, unit=units[0]).step or 1000
    affine = np.diag([scale / 1000] * 3 + [1]) @ image.affine
    return stack if options.axes else stack.annotated(header={"nifti": affine.tolist()})


class _Scaled:
    """nibabel's proxy gives the stored dtype as its own, but reads scaled values as floats."""

    def __init__(self, stored: Any) -> None:
        self._stored, self.shape = stored, stored.shape
        self.dtype = stored[(slice(0, 1),) * len(self.shape)].dtype

    def __getitem__(self, index: tuple[slice, ...]) -> Any:
        return self._stored[index]


def write(path: Path, stream: BlockStream) -> None:
    if len(stream.shape) == 4:
        raise ValueError("NIfTI would hold channels as volumes. Write a TIFF, or pass --grey.")
    (times, depths), (y, x) = stream.times_and_depths, stream.sides
    if not stream.metadata.axes:
        times, depths = times._replace(size=1), depths._replace(size=times.size)
    space = x, y, depths
    affine = np.diag([*((axis.step or 1000) / 1000 for axis in space), 1])
    affine[:3, 3] = [(axis.origin or 0) / 1000 for axis in space]
    affine = np.array((stream.metadata.header or {}).get("nifti", affine))
    shape = [axis.size for axis in space] + [times.size] * (times.size > 1)
    header: Any = nibabel.Nifti1Header() if max(shape) < 2**15 else nibabel.Nifti2Header()
    dtype = np.dtype({"?": "u1", "e": "f4"}.get(stream.dtype.char, stream.dtype))
    header.set_data_dtype(dtype)
    header.set_data_shape(shape)
    header.set_qform(affine, "aligned")
    header.set_sform(affine, "aligned")
    header.set_xyzt_units("mm", "sec")
    header["pixdim"][4] = times.step or 0
    with gzip.open(path, "wb", 1) if path.suffix.lower() == ".gz" else path.open("wb") as file:
        header.write_to(file)
        for block in stream.blocks:
            file.write(block.astype(dtype, copy=False).data.cast("B"))
