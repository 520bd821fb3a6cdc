"""From any stack to a file or a folder, a block at a time."""

import os
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.arrays import numpy_dtype
from ..core.blocks import collect, read_blocks
from ..core.pixels import to_dtype
from ..core.stack import Stack, as_stack
from .atomic import Replaces, StrPath, atomic_output, check_output
from .folder import superseded_by, write_folder
from .lazy import annotations, check_counts
from .pictures import SUFFIXES, encode, holds
from .pixels import Pixels
from .reading import HDF5_SUFFIXES, MRC_SUFFIXES
from .stream import Stream

_BY_SUFFIX = {
    **dict.fromkeys(MRC_SUFFIXES, "mrc"),
    **dict.fromkeys(HDF5_SUFFIXES, "hdf5"),
    **dict.fromkeys((".tif", ".tiff"), "tiff"),
    ".npy": "npy",
    ".zarr": "zarr",
}


def write_stack(
    path: StrPath,
    images: Any,
    *,
    like: Any = None,
    dtype: DTypeLike | None = None,
    overwrite: bool = False,
    inputs: Iterable[StrPath] = (),
) -> None:
    """Write a stack, whole or not at all, in the format that the suffix of `path` names.

    Args:
        path: a .tif, .mrcs, .npy, .h5 or .zarr file; a folder (no suffix, or a closing slash);
            or, for a stack of one, a picture such as a .png.
        images: an array or a lazy stack, shaped (n, h, w) or (n, h, w, c).
        like: the stack that lends its names, labels and pixel size; `images` by default.
            Picture files, which hold no floats, take its dtype too.
        dtype: round and clip to this dtype.
        overwrite: replace an existing output. An input is never replaced.
        inputs: further files that the output must not replace.
    """
    stack = as_stack(images)
    like = stack if like is None else like
    notes = annotations(like)
    check_counts(stack.shape[0], **notes)
    kind = _kind(path)
    if dtype is None and kind in ("folder", "picture"):
        stack, dtype = _picture_dtype(stack, like, alone=kind == "picture")
    final = np.dtype(numpy_dtype(stack) if dtype is None else dtype).newbyteorder("=")
    shape = _stored_shape(stack, kind)
    blocks = (block.reshape(-1, *shape[1:]) for block in _blocks(stack, final))
    stream = Stream(shape, final, blocks, notes)
    inputs = [*inputs, *source_paths(images), *source_paths(like)]
    replaces = _replaces(kind, stream)
    with atomic_output(path, overwrite=overwrite, inputs=inputs, replaces=replaces) as draft:
        if kind == "folder":
            write_folder(draft, stream)
        elif kind == "picture":
            _write_picture(draft, stream)
        else:
            _format(kind).write(draft, stream)


def check_stack_output(
    path: StrPath, like: Stack, *, overwrite: bool, inputs: Iterable[StrPath] = ()
) -> None:
    """Raise what writing a stack such as `like` would, so that long work can fail early."""
    kind = _kind(path)
    stream = Stream(_stored_shape(like, kind), numpy_dtype(like), (), annotations(like))
    replaces = _replaces(kind, stream)
    check_output(
        path, overwrite=overwrite, inputs=[*inputs, *source_paths(like)], replaces=replaces
    )


def names_a_stack(path: StrPath) -> bool:
    """Whether other programs would take a file of this name for images that they can open."""
    return Path(path).suffix.lower() in {*_BY_SUFFIX, *SUFFIXES}


def _kind(path: StrPath) -> str:
    suffix = Path(path).suffix.lower()
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if not suffix or os.fspath(path).endswith(("/", os.sep)) or Path(path).is_dir():
        return "folder"
    if suffix in SUFFIXES:
        return "picture"
    raise ValueError(
        f"Cannot write {path}: {suffix} is no format for a stack. Use .tif, .mrcs, .npy, .h5 or "
        ".zarr, or name a folder with no suffix."
    )


def _stored_shape(stack: Stack, kind: str) -> tuple[int, ...]:
    """To image formats, one channel is grey."""
    shape = tuple(map(int, stack.shape))
    return shape[:3] if shape[3:] == (1,) and kind not in ("npy", "hdf5", "zarr") else shape


def _format(kind: str) -> Any:
    return import_module(f"{__package__}.formats.{kind}")


def _replaces(kind: str, stream: Stream) -> Replaces | None:
    if kind == "folder":
        return superseded_by(stream)
    return getattr(_format(kind), "replaces", None) if kind != "picture" else None


def source_paths(stack: Any) -> tuple[Path, ...]:
    """The files behind a stack, or behind the stack that it is derived from."""
    if isinstance(stack, np.memmap) and stack.filename:
        return (Path(stack.filename),)
    return (
        source_paths(stack.source)
        if hasattr(stack, "source")
        else tuple(getattr(stack, "paths", ()))
    )


def _blocks(stack: Stack, dtype: np.dtype[Any]) -> Iterator[Pixels]:
    for block in read_blocks(stack):
        if dtype.kind != "f" and block.dtype.kind == "f" and np.isnan(block).any():
            raise ValueError(f"The images hold NaN, which {dtype} cannot. Write them as floats.")
        yield np.ascontiguousarray(to_dtype(block, dtype))


def _picture_dtype(stack: Stack, like: Stack, alone: bool) -> tuple[Stack, DTypeLike | None]:
    """Floats computed from 8- or 16-bit images go back to that depth."""
    if numpy_dtype(stack).kind != "f":
        return stack, None
    if hasattr(like, "dtype") and numpy_dtype(like) in (np.uint8, np.uint16):
        return stack, numpy_dtype(like)
    if alone and stack.shape[0] == 1:
        stack = collect(stack)
        if 2 <= np.max(stack) < 512:  # Plainly meant for 0..255, overshoot and all.
            return stack, np.uint8
    return stack, None


def _write_picture(path: Path, stream: Stream) -> None:
    suffix = path.suffix.lower()
    if stream.shape[0] > 1:
        raise ValueError(
            f"A {suffix} file holds one image, not {stream.shape[0]}. Write a .tif, or a folder."
        )
    if not holds(suffix, stream.shape[1:], stream.dtype):
        raise ValueError(
            f"A {suffix} file cannot hold {stream.shape[1:]} {stream.dtype} without loss. "
            "Write a .tif, or a .png of uint8 or uint16."
        )
    (block,) = stream.blocks
    path.write_bytes(encode(block[0], suffix))
