"""Writing TIFF: as an ImageJ hyperstack, as OME, or as one picture."""

import io
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ...core.pixels import Pixels
from ..stream import ATTRIBUTE, BlockStream
from .tiff_metadata import MOST_BLENDED

NOTES_TAG = 65_210
"""A private tag for our notes. Programs drop it when they save anew, so it is never stale."""
MOST_DIRECTORIES = 250_000
"""tifffile builds the pages' directories in memory, so longer stacks get one for all pages."""
CLASSIC_BYTES = 2**32 - 2**28
"""Beyond this, ImageJ too has one directory for all pages, and OME has BigTIFF."""


def write(path: Path, stream: BlockStream) -> None:
    if stream.shape[2] == 1:  # tifffile would drop that axis, and join the images.
        raise ValueError("Images one pixel wide cannot go into a TIFF stack. Write a .npy.")
    is_ome = ".ome." in path.name.lower()
    count, h, w = stream.shape[:3]
    channels = stream.shape[3:]
    dtype = _stored_dtype(stream.dtype, is_ome)
    # ImageJ opens a stack of interleaved samples only if they are 8-bit RGB.
    is_rgb = channels == (3,) and dtype == np.uint8 and stream.metadata.rgb is not False
    times, depths = stream.times_and_depths
    shape = (times.size, depths.size, *((1, h, w, 3) if is_rgb else (math.prod(channels), h, w)))
    is_large = math.prod(shape) * dtype.itemsize + 256 * math.prod(shape[:3]) > CLASSIC_BYTES
    notes = json.dumps({ATTRIBUTE: stream.metadata.notes | {"grid": stream.metadata.axes}})
    options: dict[str, Any] = {
        "photometric": "rgb" if is_rgb else "minisblack",
        "extratags": [(NOTES_TAG, "s", 0, notes, True)],
    }
    if is_ome:
        options |= {"kind": "ome", "bigtiff": is_large, "metadata": _ome(stream, shape)}
    else:
        options |= {"kind": "generic", "description": _imagej(stream, shape)}
        options |= _resolution(stream.metadata.pixel_size, "NONE")
        if stream.metadata.channel_names and not is_rgb:
            labels = {"Labels": list(stream.metadata.channel_names) * count}
            options["extratags"] += tifffile.imagej_metadata_tag(labels, "<")
        if is_large or math.prod(shape[:3]) > MOST_DIRECTORIES:
            shape = shape[3:]
    # tifffile lays out the tags around room for the pixels, which then go in a block at a time.
    room: Any = tifffile.imwrite(
        path, returnoffset=True, shape=shape, dtype=dtype, byteorder="<", **options
    )
    with path.open("r+b") as file:
        file.seek(room[0])
        for block in stream.blocks:
            planes = np.moveaxis(block, 3, 1) if channels and not is_rgb else block
            file.write(np.ascontiguousarray(planes, dtype.newbyteorder("<")).data)


def _stored_dtype(dtype: np.dtype[Any], is_ome: bool) -> np.dtype[Any]:
    if is_ome and dtype.kind in "iu" and dtype.itemsize == 8:
        raise ValueError(f"OME has no {dtype}. Pass a narrower dtype, or write a plain .tif.")
    return np.dtype({"?": "u1", "e": "f4" if is_ome else "f2"}.get(dtype.char, dtype))


def _imagej(stream: BlockStream, shape: tuple[int, ...]) -> str:
    (times, depths), (y, x) = stream.times_and_depths, stream.sides
    fields: dict[str, Any] = {"finterval": times.step, "spacing": depths.step}
    fields["unit"] = "micron" if x.step or depths.step else None
    for axis in (x, y, depths):
        fields[f"{axis.name}origin"] = (
            -axis.origin / axis.step if axis.origin and axis.step else None
        )
    # ImageJ calls the images of a plain stack slices.
    if not stream.metadata.axes and shape[2] == 1:
        shape, fields["hyperstack"] = (1, shape[0], *shape[2:]), False
    fields["mode"] = "composite" if 1 < shape[2] <= MOST_BLENDED else "grayscale"
    known = {name: value for name, value in fields.items() if value is not None}
    return tifffile.imagej_description(shape, "TZCYXS"[: len(shape)], **known)


def _ome(stream: BlockStream, shape: tuple[int, ...]) -> dict[str, Any]:
    times, depths = stream.times_and_depths
    fields: dict[str, Any] = {"axes": "TZCYXS"[: len(shape)]}
    if times.step:
        fields["TimeIncrement"] = times.step
    for axis in (depths, *stream.sides):
        letter = axis.name.upper()
        if axis.step:
            fields[f"PhysicalSize{letter}"] = abs(axis.step)
        if axis.origin is not None:
            places = np.full(shape[:3], axis.origin)
            if axis is depths:
                places += (axis.step or 0) * np.arange(axis.size)[:, None]
            plane = fields.setdefault("Plane", {})
            plane[f"Position{letter}"] = places.ravel().tolist()
            plane[f"Position{letter}Unit"] = ["µm"] * places.size
    if stream.metadata.channel_names and len(shape) == 5:
        fields["Channel"] = {"Name": list(stream.metadata.channel_names)}
    return fields


def _resolution(pixel_size: Sequence[float] | None, unit: str) -> dict[str, Any]:
    """To the centimetre or, where ImageJ's description names the unit, to the micrometre."""
    if not pixel_size:
        return {}
    length = 1e4 if unit == "CENTIMETER" else 1
    # Resolution is a fraction of 32-bit integers; our notes have the exact size.
    per_unit = [min(length / side, 2**32 - 1) for side in pixel_size[::-1]]
    return {"resolution": per_unit, "resolutionunit": unit}


def encode(image: Pixels, pixel_size: Sequence[float] | None) -> bytes:
    buffer = io.BytesIO()
    tifffile.imwrite(
        buffer,
        image.astype(_stored_dtype(image.dtype, is_ome=False), copy=False),
        metadata=None,
        photometric="rgb" if image.shape[2:] == (3,) else "minisblack",
        planarconfig="contig" if image.ndim == 3 else None,
        **_resolution(pixel_size, "CENTIMETER"),
    )
    return buffer.getvalue()
