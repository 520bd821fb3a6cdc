"""Zarr, through the optional zarr."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from ...core.stack import images_in
from ..checks import check_loadable, require_extra
from ..layout import Layout, arrange, attach_labels, choose_images, choose_labels
from ..lazy import LazyStack
from ..stream import ATTRIBUTE, Stream

require_extra("zarr", "zarr")
import zarr  # noqa: E402

_CHUNK_VALUES = 2**20


def open_stack(path: Path, layout: Layout) -> LazyStack:
    root = zarr.open(store=path, mode="r")
    members = [("", root)] if isinstance(root, zarr.Array) else root.members(max_depth=None)
    arrays: dict[str, Any] = {name: a for name, a in members if isinstance(a, zarr.Array)}
    shapes = {name: array.shape for name, array in arrays.items()}
    name = "" if "" in arrays else choose_images(shapes, layout.key)
    images = arrays[name]
    check_loadable(math.prod(images.chunks) * images.dtype.itemsize)
    notes = dict(images.attrs.get(ATTRIBUTE, {}))
    stack = arrange(images, path, layout, notes.pop("axes", None))
    if not layout.sparse:
        _require_every_chunk(path / name, images)
    if labels := choose_labels(shapes, name):
        check_loadable(arrays[labels].nbytes)
        attach_labels(stack, arrays[labels][...])
    if not layout.axes:
        stack.annotate(**notes)
    return stack


def _require_every_chunk(folder: Path, array: Any) -> None:
    """Zarr reads a lost chunk as blank, and nothing tells it from one that was never written."""
    grid = zip(array.shape, array.shards or array.chunks, strict=True)
    expected = math.prod(math.ceil(size / step) for size, step in grid)
    files = (file for file in folder.rglob("*") if re.fullmatch(r"(c\.)?[\d.]+", file.name))
    if (missing := expected - sum(file.is_file() for file in files)) > 0:
        raise ValueError(
            f"{missing:,} of its {expected:,} chunks are missing. Copy it again, or, if they "
            "were left out for being blank, pass --sparse."
        )


def replaces(name: str) -> bool:
    """Whether this file belongs to a Zarr array such as we write."""
    return re.fullmatch(r"zarr\.json|c(/\d+)+", name) is not None


def write(path: Path, stream: Stream) -> None:
    count = min(stream.shape[0], images_in(_CHUNK_VALUES, stream.shape))
    array = zarr.create_array(
        path,
        shape=stream.shape,
        dtype=stream.dtype,
        chunks=(count, *stream.shape[1:]),
        attributes={ATTRIBUTE: stream.notes},
        config={"write_empty_chunks": True},
    )
    start = 0
    for block in stream.blocks:
        array[start : start + len(block)] = np.asarray(block)
        start += len(block)
