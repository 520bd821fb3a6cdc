"""Zarr and OME-Zarr, through the optional zarr."""

import math
import re
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ...core.axes import Dimension
from ...core.metadata import Axis
from ...core.sizes import images_in
from ...core.stack import Stack
from ..checks import check_loadable
from ..options import ReadOptions, arrange
from ..stamps import Stamps
from ..stream import ATTRIBUTE, BlockStream
from ..variables import choose_images, choose_labels, labelled

MOST_FILES = 10**7
_CHUNK_VALUES = 2**20
"""In a chunk that we write: one block of the stack."""
_KINDS = {"t": ("time", "second"), "c": ("channel", None)}


def open_stack(path: Path, options: ReadOptions) -> Stack:
    root = zarr.open(store=path, mode="r")
    members = {"": root} | ({} if isinstance(root, zarr.Array) else dict(root.members(None)))
    arrays: dict[str, Any] = {name: a for name, a in members.items() if isinstance(a, zarr.Array)}
    levels = {name: level for group in members.items() for name, level in _ome_levels(*group)}
    key = next((name for name in levels if name.rpartition("/")[0] == options.key), options.key)
    # Unless one is named, smaller copies of an OME image and its segmentations are passed over.
    finest = [n for n, level in levels.items() if level["is_finest"] and "labels/" not in n]
    shapes = {name: arrays[name].shape for name in (finest if finest and not key else arrays)}
    name = "" if "" in arrays else choose_images(shapes, key)
    images, stated = arrays[name], levels.get(name, {})
    check_loadable(math.prod(images.chunks) * images.dtype.itemsize)
    names = getattr(images.metadata, "dimension_names", None) or images.attrs.get(
        "_ARRAY_DIMENSIONS"
    )
    stack = arrange(
        _Watched(images, path / name, options.sparse),
        options,
        dimensions=stated.get("dimensions") or list(map(Dimension.of, names or ())),
        notes=images.attrs.get(ATTRIBUTE),
        channel_names=stated.get("channel_names"),
        chunks=images.chunks,
    )
    labels = choose_labels({n: s for n, s in shapes.items() if n not in (names or ())}, name)
    if labels and stack.labels is None:
        check_loadable(arrays[labels].nbytes)
        return labelled(stack, arrays[labels][...])
    return stack


def _ome_levels(name: str, group: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """What OME-NGFF, from version 0.1 to 0.5, states of each array of a group."""
    fields = group.attrs.get("ome", group.attrs)
    channels = [channel.get("label") for channel in fields.get("omero", {}).get("channels", ())]
    for image in fields.get("multiscales", ())[:1]:
        axes = [a if isinstance(a, dict) else {"name": a} for a in image.get("axes", "tczyx")]
        for number, level in enumerate(image["datasets"]):
            steps, origins = np.ones(len(axes)), np.full(len(axes), np.nan)
            key = "coordinateTransformations"
            for change in (*level.get(key, ()), *image.get(key, ())):
                steps, origins = (x * change.get("scale", 1) for x in (steps, origins))
                if "translation" in change:
                    origins = np.nan_to_num(origins) + change["translation"]
            dimensions = [
                Dimension.of(
                    axis["type"] if axis.get("type") in ("time", "channel") else axis["name"],
                    *(step, origin, axis.get("unit")),
                )
                for axis, step, origin in zip(axes, steps, origins, strict=True)
            ]
            stated = {
                "dimensions": dimensions,
                "channel_names": (all(channels) and channels) or None,
            }
            yield f"{name}/{level['path']}".lstrip("/"), stated | {"is_finest": number == 0}


class _Watched:
    """Zarr reads a lost chunk as blank, and nothing tells it from one that was never written."""

    def __init__(self, array: Any, folder: Path, sparse: bool) -> None:
        self._array, self._folder, self._stamps = array, folder, Stamps()
        self.shape, self.dtype = array.shape, array.dtype
        self._file_shape = array.shards or array.chunks
        expected = missing = 0
        for place, file in self._files(tuple(slice(None) for _ in self.shape), MOST_FILES):
            expected += 1
            if Path(file).is_file():
                self._stamps.add(file)
                missing += bool(array.shards and not sparse and self._is_part_filled(place, file))
            else:
                missing += 1
        if missing and not sparse:
            raise ValueError(
                f"{missing:,} of its {expected:,} {'shards' if array.shards else 'chunks'} are "
                "missing, in whole or in part. Copy it again, or, if they were left out for being "
                "blank, pass --sparse."
            )

    def __getitem__(self, index: tuple[slice, ...]) -> Any:
        try:
            return self._array[index]
        finally:
            for _, file in self._files(index):
                if file in self._stamps:
                    self._stamps.check(file)

    def _files(
        self, index: tuple[slice, ...], most: float = math.inf
    ) -> Iterator[tuple[tuple[int, ...], str]]:
        runs = (range(size)[part] for size, part in zip(self.shape, index, strict=True))
        ranges = [
            range(run.start // step, math.ceil(run.stop / step))
            for run, step in zip(runs, self._file_shape, strict=True)
        ]
        if (count := math.prod(map(len, ranges))) > most:
            raise ValueError(f"it claims {count:,} chunks, and the limit is {most:,}.")
        for place in product(*ranges):
            yield place, f"{self._folder}/{self._array.metadata.encode_chunk_key(place)}"

    def _is_part_filled(self, place: tuple[int, ...], file: str) -> bool:
        """A shard's index has an offset and a length for each chunk, all ones if it is absent."""
        codec = self._array.metadata.codecs[0]
        chunks = np.array(self._array.chunks)
        grid = self._file_shape // chunks
        size = 16 * int(grid.prod())
        checksum = 4 * (len(codec.index_codecs) - 1)
        at_end = codec.index_location == "end"
        start = Path(file).stat().st_size - size - checksum if at_end else 0
        lengths = np.fromfile(file, "<i8", size // 8, offset=start)[1::2].reshape(grid)
        inside = -((np.multiply(place, self._file_shape) - self.shape) // chunks)
        return bool((lengths[tuple(map(slice, inside))] == -1).any())


def replaces(name: str) -> bool:
    """Whether this file belongs to a Zarr store such as we write."""
    return re.fullmatch(r"((images|0)/)?(zarr\.json|c(/\d+)+)", name) is not None


def write(path: Path, stream: BlockStream) -> None:
    is_ome = path.name.lower().endswith(".ome.zarr")
    grid = stream.grid
    channels = [Axis("c", size) for size in stream.shape[3:]]
    axes, notes = stream.array_axes, stream.array_notes
    if is_ome:
        grid = times, depths = stream.times_and_depths
        axes = {axis.name: axis for axis in (times, *channels, depths, *stream.sides)}
        notes |= {"axes": "ncnhw" if channels else "nnhw", "grid": stream.metadata.axes}
    # A chunk holds images that lie next to each other in the stack.
    room, chunks = images_in(_CHUNK_VALUES, stream.shape), {}
    for axis in reversed(grid):
        chunks[axis] = min(axis.size, room)
        room = max(1, room // axis.size)
    # Zarr writes on threads of its own, and would go on after Ctrl-C unless it is waited for.
    with ThreadPoolExecutor(1) as writer:
        array = writer.submit(_create, path, stream, axes, chunks, notes, is_ome).result()
        for box, images in stream.in_boxes(grid):
            if is_ome and channels:
                box = (box[0], slice(None), box[1])
                images = np.moveaxis(images, 4, 1)
            writer.submit(array.__setitem__, box, images).result()


def _create(
    path: Path,
    stream: BlockStream,
    axes: dict[str, Axis],
    chunks: dict[Axis, int],
    notes: dict[str, Any],
    is_ome: bool,
) -> Any:
    """An array in a group, with its axes named, as both xarray and OME-NGFF 0.5 ask."""
    attributes = {"ome": _ome(list(axes.values()), stream)} if is_ome else {}
    array = zarr.create_group(path, attributes=attributes).create_array(
        "0" if is_ome else "images",
        shape=[axis.size for axis in axes.values()],
        dtype=stream.dtype,
        chunks=tuple(chunks.get(axis, axis.size) for axis in axes.values()),
        dimension_names=list(axes),
        attributes={ATTRIBUTE: notes},
        config={"write_empty_chunks": True},
    )
    if not is_ome:  # xarray looks for this first, and warns without it
        with warnings.catch_warnings(action="ignore"):  # that it is not yet in the specification
            zarr.consolidate_metadata(path)
    return array


def _ome(axes: list[Axis], stream: BlockStream) -> dict[str, Any]:
    def described(axis: Axis) -> dict[str, Any]:
        kind, unit = _KINDS.get(axis.name, ("space", "micrometer"))
        return {"name": axis.name, "type": kind} | ({"unit": unit} if axis.step else {})

    changes = [{"type": "scale", "scale": [axis.step or 1.0 for axis in axes]}]
    if any(axis.origin for axis in axes):
        changes += [{"type": "translation", "translation": [axis.origin or 0.0 for axis in axes]}]
    level = {"path": "0", "coordinateTransformations": changes}
    fields = {
        "version": "0.5",
        "multiscales": [{"axes": list(map(described, axes)), "datasets": [level]}],
    }
    top = np.iinfo(stream.dtype).max if stream.dtype.kind in "iu" else 1
    window = {"min": 0, "max": top, "start": 0, "end": top}
    channels = [
        {"label": name, "color": "FFFFFF", "window": window}
        for name in stream.metadata.channel_names or ()
    ]
    return fields | ({"omero": {"channels": channels}} if channels else {})
