"""MATLAB files, laid out as the face benchmarks are: images last, or flattened by columns."""

import math
import os
import struct
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ...core.axes import Shape, Stored
from ...core.pixels import Pixels
from ...core.stack import Stack
from ..checks import check_loadable
from ..options import ReadOptions, Transposed, ambiguous, arrange, is_square
from ..registry import module
from ..variables import choose_images, choose_labels, labelled

_CLASSES = {"double": "f8", "single": "f4", "logical": "?"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
type Loaded = tuple[Stored, Pixels | None, Shape | None]
"""The images, their labels, and the shape of their chunks."""

_COMPRESSED, _COMPLEX, _STORAGES = 15, 0x800, (1, 2, 3, 4, 5, 6, 7, 9, 12, 13)
"""From the MAT-file format: an element's type, an array's flag, and the types of numbers."""


def open_stack(path: Path, options: ReadOptions) -> Stack:
    from scipy.io.matlab import matfile_version

    load = _load_hdf5 if matfile_version(path)[0] == 2 else _load_classic
    images, labels, chunks = load(path, options)
    count = None if labels is None else labels.size
    axes = options.axes or _axes(images, count, options.image_shape)
    return labelled(arrange(images, options, axes, chunks=chunks), labels)


def _load_classic(path: Path, options: ReadOptions) -> Loaded:
    from scipy.io import loadmat, whosmat

    variables = {name: (shape, kind) for name, shape, kind in whosmat(path)}
    shapes = {name: shape for name, (shape, kind) in variables.items() if kind in _CLASSES}
    images = choose_images(shapes, options.key)
    texts = {name: shape for name, (shape, kind) in variables.items() if kind in ("cell", "char")}
    labels = choose_labels(shapes | texts, images)
    numbers = [name for name in (images, labels) if name in shapes]
    for shape, kind in map(variables.__getitem__, numbers):
        check_loadable(math.prod(shape) * np.dtype(_CLASSES[kind]).itemsize)
    _check_storage(path, numbers)
    loaded = loadmat(path, variable_names=[images, labels or images])
    values = loaded[labels] if labels else None
    if labels in texts:
        values = _from_cells([np.ravel(cell) for cell in np.ravel(loaded[labels])])
    return loaded[images], values, None


def _from_cells(cells: list[Pixels]) -> Pixels | None:
    """Labels, if each cell holds one text or one number. The rows of a char matrix are padded."""
    if any(cell.size != 1 or cell.dtype.kind not in "biufU" for cell in cells):
        return None
    labels = np.concat(cells)
    return np.strings.rstrip(labels) if labels.dtype.kind == "U" else labels


def _check_storage(path: Path, wanted: list[str]) -> None:
    """SciPy crashes the process on a variable whose storage type is damaged."""
    with path.open("rb") as file:
        order = {b"IM": "<", b"MI": ">"}.get(file.read(128)[126:])
        while order and (tag := file.read(8)):
            kind, size = struct.unpack(f"{order}II", tag)
            head = file.read(min(size, 4096))
            file.seek(size - len(head), os.SEEK_CUR)
            if kind == _COMPRESSED:
                head = zlib.decompressobj().decompress(head, 4096)[8:]
            flags = struct.unpack_from(f"{order}I", head, 8)[0]
            _, (_, name), (storage, _) = islice(_elements(head[16:], order), 3)
            if name.decode("latin-1") in wanted and (flags & _COMPLEX or storage not in _STORAGES):
                raise ValueError(f"{name.decode('latin-1')} is damaged, or holds complex numbers.")


def _elements(data: bytes, order: str) -> Iterator[tuple[int, bytes]]:
    """Yield the type and bytes of a variable's dimensions, name and values."""
    while True:
        kind, size = struct.unpack(f"{order}II", data[:8].ljust(8))
        if kind >> 16:  # A short element shares one word between size and type.
            yield kind & 0xFFFF, data[4 : 4 + (kind >> 16)]
            size = 0
        else:
            yield kind, data[8 : 8 + size]
        data = data[8 + -(-size // 8) * 8 :]


def _load_hdf5(path: Path, options: ReadOptions) -> Loaded:
    hdf5 = module("hdf5")
    with hdf5.h5py.File(path, "r") as file:
        arrays = dict(hdf5.datasets(file, options.key))
        kinds = {name: each.attrs.get("MATLAB_class") for name, each in arrays.items()}
        texts = {
            n: arrays[n].shape[-1:] if kinds[n] == b"char" else arrays[n].shape for n in arrays
        }
        shapes = {n: arrays[n].shape or () for n in arrays if kinds[n] not in (b"char", b"cell")}
        name = choose_images(shapes, options.key)
        images, labels = arrays[name], choose_labels(texts | shapes, name)
        list(hdf5.checked_files(images, options.sparse))
        values = hdf5.load(arrays[labels]) if labels else None
        if labels and kinds[labels] == b"cell":
            values = _from_cells([_entries(file[cell]) for cell in np.ravel(arrays[labels])])
        elif labels and kinds[labels] == b"char":
            values = np.strings.rstrip(_entries(arrays[labels]))
        stored = hdf5.Dataset(path, name, images.shape, images.dtype)
        return Transposed(stored), values, images.chunks and images.chunks[::-1]


def _entries(dataset: Any) -> Pixels:
    """Its numbers or, as version 7.3 keeps text, each of its columns of UTF-16."""
    if dataset.attrs.get("MATLAB_class") != b"char":
        return np.ravel(dataset)
    return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in dataset[...].T])


def _axes(images: Stored, count: int | None, image_shape: tuple[int, int] | None) -> str:
    """Tell which axis counts the images: by the labels, by the shape, or else by the pixels."""
    shape = images.shape
    if len(shape) == 2:
        pixels = math.prod(image_shape) if image_shape else None
        fits = [size == pixels if pixels else is_square(size) for size in shape]
        first = "nwh"
        last = "whn"
        first_fits = fits[1]
        last_fits = fits[0]
    elif len(shape) == 3:
        fits = [side == tuple(image_shape or side[::-1]) for side in (shape[1:], shape[:2])]
        first, last, (first_fits, last_fits) = "nhw", "hwn", fits
    elif len(shape) == 4:
        first = "nhwc"
        last = "hwcn"
        first_fits = shape[3] <= 4
        last_fits = shape[2] <= 4
    else:
        raise ValueError(f"an array shaped {shape} is no stack, unless --axes says how to read it.")
    if (shape[0] == count) != (shape[-1] == count):
        return first if shape[0] == count else last
    if len(shape) == 3 and shape[2] == 3 and not image_shape:
        raise ambiguous(shape, hwc="one colour image", hwn="three grey ones")
    if len(shape) == 2 and not image_shape:
        first_fits, last_fits = _hold_flat_images(images)
    if len(shape) == 3 and first_fits and not image_shape:
        last_fits = last_fits or _changes_most_along_last_axis(images)
    if first_fits != last_fits:
        return first if first_fits else last
    meanings = {first: "images along the first axis", last: "along the last"}
    raise ambiguous(shape, **meanings, **({"hw": "one image"} if len(shape) == 2 else {}))


def _changes_most_along_last_axis(images: Stored) -> bool:
    """As 92 faces of 112 × 92 do, though their shape is that of 112 square images."""
    values = np.asarray(images[:64, :, :], dtype=float)
    first, last = (np.abs(np.diff(values, axis=axis)).mean() for axis in (0, 2))
    return bool(last > 1.5 * first)


def _hold_flat_images(table: Stored) -> tuple[bool, bool]:
    """Whether the rows, and whether the columns, look like flattened square images."""
    rows = np.asarray(table[:64, :], dtype=float)
    columns = np.asarray(table[:, :64], dtype=float).T
    return _looks_square(rows), _looks_square(columns)


def _looks_square(flat: Pixels) -> bool:
    """In a flattened image, pixels one side apart are neighbours, and half a side apart are not."""
    side = math.isqrt(flat.shape[1])
    if side < 4 or not is_square(flat.shape[1]):
        return False
    cast_like, apart = (np.abs(flat[:, lag:] - flat[:, :-lag]).mean() for lag in (side, side // 2))
    return bool(cast_like < 0.75 * apart)
