"""HDF5, through the optional h5py: with its links, virtual datasets and plugin filters."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ...core.axes import Dimension
from ...core.pixels import Pixels
from ...core.stack import Stack
from ..checks import check_loadable, check_stack
from ..joining import joined
from ..options import ReadOptions, arrange
from ..stream import ATTRIBUTE, BlockStream
from ..variables import choose_images, choose_labels, labelled

with suppress(ImportError):
    import hdf5plugin  # noqa: F401, registers Blosc, bitshuffle, LZ4 and others


@dataclass(frozen=True)
class Dataset:
    """A dataset that opens its file for each read, and so can be pickled."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, index: tuple[slice, ...]) -> Any:
        with h5py.File(self.path, "r") as file:
            return file[self.name][index]


def open_stack(path: Path, options: ReadOptions) -> Stack:
    with h5py.File(path, "r") as file:
        arrays = dict(datasets(file, options.key))
        shapes = {name: dataset.shape or () for name, dataset in arrays.items()}
        # A detector's master file links to the parts of its recording in one group.
        parts = [name for name in arrays if re.fullmatch(r"(.*/)?data/data_\d{6}", name)]
        if parts and options.key is None:
            return joined({name: _open(path, name, arrays[name], options) for name in parts})
        name = choose_images(shapes, options.key)
        stack = _open(path, name, arrays[name], options)
        labels = choose_labels(shapes, name)
        return labelled(stack, load(arrays[labels]) if labels and stack.labels is None else None)


def datasets(file: Any, key: str | None) -> Iterator[tuple[str, Any]]:
    """Each dataset once, through links too: under the name `key` if that is one of its names."""
    seen = {file["/"]}
    wanted = file.get(key) if key else None

    def within(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
        for name in group:
            if (member := group.get(name)) is None:
                _excuse_broken_link(group.get(name, getlink=True), prefix + name, key)
            elif member not in seen and not name.startswith("#"):  # where MATLAB keeps its cells
                seen.add(member)
                if isinstance(member, h5py.Group):
                    yield from within(member, f"{prefix}{name}/")
                elif isinstance(member, h5py.Dataset) and not member.is_scale:
                    yield key.strip("/") if key and member == wanted else prefix + name, member

    return within(file, "")


def _excuse_broken_link(link: Any, name: str, key: str | None) -> None:
    """What another file should hold may be the images, unless the user named others."""
    if isinstance(link, h5py.ExternalLink) and (key is None or key.strip("/").startswith(name)):
        raise ValueError(
            f"its link {name} leads to {link.filename}, which is missing. Put that file beside it, "
            "or name other images with --key."
        )


def _open(path: Path, name: str, dataset: Any, options: ReadOptions) -> Stack:
    attributes = dataset.attrs
    names = attributes.get("channel_names")
    stack = arrange(
        Dataset(path, name, dataset.shape, dataset.dtype),
        options,
        dimensions=_dimensions(dataset),
        notes=json.loads(attributes.get(ATTRIBUTE, "{}")),
        channel_names=None if names is None else list(map(_text, np.ravel(names))),
        chunks=dataset.chunks,
    )
    check_stack(stack.shape)
    return stack.annotated(files=tuple(checked_files(dataset, options.sparse)))


def _dimensions(dataset: Any) -> list[Dimension]:
    labels = [
        dimension.label or (dimension[0].name.rpartition("/")[2] if len(dimension) else "")
        for dimension in dataset.dims
    ]
    sizes = np.ravel(dataset.attrs.get("element_size_um", ()))[::-1]
    steps = dict(zip("xyz", sizes, strict=False))
    if not any(labels) and 2 <= dataset.ndim <= len(steps):  # the sizes then name the axes
        labels = list("zyx"[-dataset.ndim :])
    return [Dimension.of(label, steps.get(Dimension.of(label).name)) for label in labels]


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def checked_files(dataset: Any, sparse: bool) -> Iterator[Path]:
    """The files that hold a dataset's values. HDF5 would read any that are lacking as zeros."""
    path = Path(dataset.file.filename).absolute()
    yield path
    check_loadable(math.prod(dataset.chunks or ()) * dataset.dtype.itemsize)
    settings = dataset.id.get_create_plist()
    for number, *_, name in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            raise ValueError(
                f"it is compressed with the HDF5 filter {number} {_text(name)[:30]}".rstrip()
                + ", which is not installed. Run: pip install hdf5plugin."
            )
    if dataset.is_virtual:
        for part, name in dict.fromkeys(
            (s.file_name, s.dset_name) for s in dataset.virtual_sources()
        ):
            yield from _virtual_files(path if part == "." else path.parent / part, name, sparse)
    elif dataset.external:
        yield from (path.parent / name for name, *_ in dataset.external)
    elif dataset.size and not sparse:
        grid = zip(dataset.shape, dataset.chunks or dataset.shape, strict=True)
        expected = math.prod(math.ceil(size / step) for size, step in grid)
        held = (
            dataset.id.get_num_chunks() if dataset.chunks else min(1, dataset.id.get_storage_size())
        )
        if held < expected:
            raise ValueError(
                f"{expected - held:,} of the {expected:,} chunks of {dataset.name} were never "
                "written. If they were left out for being blank, pass --sparse."
            )


def _virtual_files(path: Path, name: str, sparse: bool) -> Iterator[Path]:
    if not path.is_file():
        raise ValueError(f"some of its images lie in {path}, which is missing.")
    with h5py.File(path, "r") as file:
        if name not in file:
            raise ValueError(f"some of its images should be {name} in {path}, which lacks that.")
        yield from checked_files(file[name], sparse)


def load(dataset: Any) -> Pixels:
    check_loadable(dataset.nbytes)
    return np.asarray(dataset[...])


def write(path: Path, stream: BlockStream) -> None:
    axes = stream.array_axes
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("images", [a.size for a in axes.values()], stream.dtype)
        dataset.attrs[ATTRIBUTE] = json.dumps(stream.array_notes)
        for dimension, name in zip(dataset.dims, axes, strict=True):
            dimension.label = name
        if stream.metadata.pixel_size:
            depth = stream.times_and_depths[1].step or 1
            dataset.attrs["element_size_um"] = depth, *stream.metadata.pixel_size
        if stream.metadata.channel_names:
            dataset.attrs["channel_names"] = stream.metadata.channel_names
        for box, images in stream.in_boxes(stream.grid):
            dataset[box] = images
