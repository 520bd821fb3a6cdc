"""HDF5, through the optional h5py."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..checks import check_loadable, require_extra
from ..layout import Layout, arrange, attach_labels, choose_images, choose_labels
from ..lazy import LazyStack
from ..pixels import Pixels
from ..stream import ATTRIBUTE, Stream

require_extra("h5py", "hdf5")
import h5py  # noqa: E402


@dataclass(frozen=True)
class Dataset:
    """A dataset that opens its file for each read, and so can be pickled."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...] | None
    notes: str

    def __getitem__(self, index: tuple[slice, ...]) -> Any:
        with h5py.File(self.path, "r") as file:
            return file[self.name][index]


def open_stack(path: Path, layout: Layout) -> LazyStack:
    images, labels = find_arrays(path, layout.key)
    notes = json.loads(images.notes)
    stack = arrange(images, path, layout, notes.pop("axes", None))
    if labels is not None:
        attach_labels(stack, labels)
    if not layout.axes:
        stack.annotate(**notes)
    return stack


def find_arrays(path: Path, key: str | None) -> tuple[Dataset, Pixels | None]:
    """Return the file's images and, if it has them, their labels."""
    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        shapes = {name: file[name].shape or () for name in names if hasattr(file[name], "shape")}
        name = choose_images(shapes, key)
        found = file[name]
        check_loadable(math.prod(found.chunks or ()) * found.dtype.itemsize)
        notes = found.attrs.get(ATTRIBUTE, "{}")
        images = Dataset(path, name, found.shape, found.dtype, found.chunks, notes)
        if (labels := choose_labels(shapes, name)) is None:
            return images, None
        check_loadable(file[labels].nbytes)
        return images, file[labels][...]


def write(path: Path, stream: Stream) -> None:
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("images", stream.shape, stream.dtype)
        dataset.attrs[ATTRIBUTE] = json.dumps(stream.notes)
        start = 0
        for block in stream.blocks:
            dataset[start : start + len(block)] = block
            start += len(block)
