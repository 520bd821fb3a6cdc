"""From any stack to a file or a folder, a block at a time."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.arrays import Array, to_host
from ..core.blocks import stream_blocks
from ..core.conversion import as_rows, as_stack
from ..core.metadata import Metadata
from ..core.missing import with_nan
from ..core.pixels import Pixels, to_dtype
from ..core.stack import Stack
from .atomic import Replaces, atomic_output, check_output
from .folder import superseded_by, write_folder
from .paths import StrPath, as_path
from .pictures import encode, holds
from .registry import BY_SUFFIX, FORMATS, PICTURE_SUFFIXES, module, suffix_of
from .stream import BlockStream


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

    Parameters
    ----------
    path : path
        A .tif, .ome.tif, .mrc, .mrcs, .nii, .npy, .h5, .zarr or .ome.zarr file; a folder, which has
        no suffix or a closing slash; or, for a stack of one, a picture such as a .png.
    images : stack of shape (n, h, w) or (n, h, w, c)
        An array, or a lazy stack, which is streamed.
    like : Stack, optional
        Lends its names, labels, axes and sizes, in place of those of `images`. Picture files,
        which hold no floats, take its dtype too.
    dtype : dtype, optional
        Round and clip to this.
    overwrite : bool, default=False
        Replace an existing output. An input is never replaced.
    inputs : list of path, optional
        Further files that the output must not replace.

    References
    ----------
    What each format keeps is in docs/files.md.

    Examples
    --------
    >>> import numpy as np
    >>> from eigenimage import read_stack, write_stack
    >>> write_stack("rounded.tif", np.full((5, 8, 8), 300.7), dtype="uint8")
    >>> int(read_stack("rounded.tif")[0].max())
    255
    """
    stack = as_stack(images)
    if isinstance(images, np.ndarray) and stack.metadata.missing:
        if stack.dtype.kind != "f":
            raise ValueError("A file holds no mask. Pass images.filled(value), or floats for NaN.")
        stack = with_nan(stack)
    model = stack if like is None else as_rows(like)
    stack = replace(stack, metadata=_lent(model.metadata, stack))
    is_implied = dtype is None and _kind(path) in ("folder", "picture") and stack.dtype.kind == "f"
    if is_implied:
        dtype = _picture_dtype(stack, model, alone=_kind(path) == "picture")
    final = np.dtype(stack.dtype if dtype is None else dtype).newbyteorder("=")
    with stream_blocks(partial(_converted, final), stack) as blocks:
        if is_implied and dtype is not None:
            blocks = _unless_flattened(blocks, stack, model)
        write_blocks(path, stack, final, blocks, overwrite=overwrite, inputs=inputs)


def write_blocks(
    path: StrPath,
    like: Stack,
    dtype: np.dtype[Any],
    blocks: Iterable[Pixels],
    *,
    overwrite: bool,
    inputs: Iterable[StrPath] = (),
) -> None:
    """Write images that are shaped and described as `like` is."""
    kind, stream = _kind(path), _stream(path, like, dtype, blocks)
    inputs = [*inputs, *like.metadata.files]
    replaces = _replaces(kind, stream)
    with atomic_output(path, overwrite=overwrite, inputs=inputs, replaces=replaces) as draft:
        if kind == "folder":
            write_folder(draft, stream)
        elif kind == "picture":
            _write_picture(draft, stream)
        else:
            module(kind).write(draft, stream)


def check_stack_output(path: StrPath, like: Stack, *, overwrite: bool) -> None:
    """Raise what writing a stack such as `like` would, so that long work can fail early."""
    replaces = _replaces(_kind(path), _stream(path, like, like.dtype, ()))
    check_output(path, overwrite=overwrite, inputs=like.metadata.files, replaces=replaces)


def names_a_stack(path: StrPath) -> bool:
    """Whether other programs would take a file of this name for images that they can open."""
    return suffix_of(Path(path).name) in {*BY_SUFFIX, *PICTURE_SUFFIXES}


def _kind(path: StrPath) -> str:
    suffix = suffix_of(Path(path).name)
    if suffix in BY_SUFFIX and FORMATS[BY_SUFFIX[suffix]].is_written and suffix != ".npz":
        return BY_SUFFIX[suffix]
    if not Path(path).suffix or os.fspath(path).endswith(("/", os.sep)) or as_path(path).is_dir():
        return "folder"
    if suffix in PICTURE_SUFFIXES:
        return "picture"
    raise ValueError(
        f"Cannot write {path}: {suffix} is no format for a stack. Use .tif, .ome.tif, .mrc, .nii, "
        ".npy, .h5, .zarr or .ome.zarr, or name a folder with no suffix."
    )


def _lent(metadata: Metadata, stack: Stack) -> Metadata:
    metadata = replace(metadata, files=(*metadata.files, *stack.metadata.files), missing=None)
    if stack.shape[3:] != (len(metadata.channel_names or ()),):
        metadata = replace(metadata, channel_names=None)
    return metadata if stack.shape[3:] == (3,) or not metadata.rgb else replace(metadata, rgb=None)


def _stream(
    path: StrPath, like: Stack, dtype: np.dtype[Any], blocks: Iterable[Pixels]
) -> BlockStream:
    shape = like.shape
    if shape[3:] == (1,) and _kind(path) not in ("npy", "hdf5", "zarr"):
        shape = shape[:3]  # to image formats, one channel is grey
    return BlockStream(shape, dtype, (b.reshape(-1, *shape[1:]) for b in blocks), like.metadata)


def _replaces(kind: str, stream: BlockStream) -> Replaces | None:
    if kind == "folder":
        return superseded_by(stream)
    return module(kind).replaces if kind == "zarr" else None


def _converted(dtype: np.dtype[Any], block: Array) -> Pixels:
    images = to_host(block)
    if dtype.kind != "f" and images.dtype.kind == "f" and np.isnan(images).any():
        raise ValueError(f"The images hold NaN, which {dtype} cannot. Write them as floats.")
    return np.ascontiguousarray(to_dtype(images, dtype))


def _picture_dtype(stack: Stack, like: Stack, alone: bool) -> DTypeLike | None:
    """Floats computed from 8- or 16-bit images go back to that depth."""
    if like.dtype in (np.uint8, np.uint16):
        return like.dtype
    # Plainly meant for 0..255, overshoot and all.
    return np.uint8 if alone and len(stack) == 1 and 2 <= stack[:].max() < 512 else None


def _unless_flattened(blocks: Iterator[Pixels], stack: Stack, like: Stack) -> Iterator[Pixels]:
    """Refuse, at the end, floats on a scale of 0 to 1 that rounding has left without contrast."""
    brightest = 0
    for block in blocks:
        brightest = max(brightest, block.max())
        yield block
    if brightest <= 1 and like[:8].max() > 3 and np.any(stack[:8] % 1):
        raise ValueError(
            f"These floats stay under 1.5, so rounding them to {like.dtype} would leave nothing. "
            "Scale them up, or pass dtype= to say which type is wanted."
        )


def _write_picture(path: Path, stream: BlockStream) -> None:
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
