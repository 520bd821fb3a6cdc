"""From a path to a lazy stack, by way of the format that the path holds."""

import glob
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..core.blocks import prepare
from ..core.stack import Stack
from .checks import blame, check_stack
from .joining import joined
from .listing import Archive, Folder, Store, expand, folder_labels, image_files, is_zarr, walk
from .options import ReadOptions, arrange
from .paths import StrPath, as_path
from .pictures import decode
from .registry import (
    BY_SUFFIX,
    FORMATS,
    HEAD_BYTES,
    PICTURE_SUFFIXES,
    by_content,
    module,
    suffix_of,
)
from .stamps import Guarded, Stamps


def open_stack(path: StrPath, options: ReadOptions) -> Stack:
    """Open a file, a folder or a glob of any format but our own."""
    place = as_path(path).absolute()
    if not place.exists() and not glob.has_magic(str(path)):
        raise FileNotFoundError(f"There is no file or folder {path}.")
    with blame(path):
        kind = kind_of(place)
        if kind == "glob":
            root, names = expand(place)
            if not names:
                raise ValueError("no file matches it.")
            return open_many(Folder(root), image_files(Folder(root), names), options)
        if kind == "folder":
            links: list[Path] = []
            names = image_files(Folder(place), walk(str(place), links))
            return open_many(Folder(place), names, options, [place, *links])
        stamps = Stamps([place] if place.is_file() else [])
        if kind == "zip":
            archive = Archive(place)
            stack = open_many(archive, image_files(archive, archive.entries), options, [place])
        elif kind == "picture":
            options.refuse_array_options()
            frames = decode(place.read_bytes())
            stack = arrange(frames, options, "nhwc"[: frames.ndim])
        else:
            stack = module(kind).open_stack(place, options)
        check_stack(stack.shape)
    metadata = stack.metadata
    if len(stack) == 1 and metadata.names is None and kind in ("picture", "tiff", "dicom"):
        metadata = replace(metadata, names=(place.name,))
    if kind in ("picture", "video") and stack.shape[3:] == (3,):
        metadata = replace(metadata, rgb=True)
    files = tuple(dict.fromkeys([place, *metadata.files]))
    for file in files[1:] if kind not in ("star", "zip") else ():  # those watch their own
        stamps.add(str(file))
    return Stack(Guarded(stack.source, as_path(path), stamps), replace(metadata, files=files))


def kind_of(path: Path) -> str:
    if not path.exists():
        return "glob"
    if path.is_dir():
        return "zarr" if is_zarr(path) else "folder"
    if not path.is_file():
        raise ValueError("it is a pipe or a device. Save the images to a file first.")
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if not head:
        raise ValueError("it is empty.")
    suffix, content = suffix_of(path.name), by_content(head)
    if content and FORMATS[content].is_picture:
        return "tiff" if content == "tiff" else "picture"
    if suffix in BY_SUFFIX and suffix not in PICTURE_SUFFIXES:
        return BY_SUFFIX[suffix]
    if content or head.startswith(b"PK\x03\x04"):
        return content or "zip"
    if suffix in PICTURE_SUFFIXES:
        return "picture"
    raise ValueError(
        "it is not an image, nor a TIFF, MRC, NumPy, MATLAB, IDX, HDF5, DICOM, NIfTI, STAR, zip "
        "or video file."
    )


def open_many(
    store: Store, names: list[str], options: ReadOptions, inputs: Sequence[Path] = ()
) -> Stack:
    """The images of these files, one after another. `inputs` stand for the files, if given."""
    from .collection import open_pictures

    if (stack := open_pictures(store, names, options.preparation)) is not None:
        options.refuse_array_options()
    elif isinstance(store, Archive):
        raise ValueError(f"{names[0]} in it is no single picture. Unpack the archive first.")
    else:
        stack = _open_recording(store.root, names, options)
    files = [*(inputs or (store.root / name for name in names)), *stack.metadata.files]
    return stack.annotated(files=tuple(dict.fromkeys(files)))


def _open_recording(root: Path, names: list[str], options: ReadOptions) -> Stack:
    if kind_of(root / names[0]) == "dicom":
        series: Stack = module("dicom").open_series(root, names, options)
        return series
    parts: dict[str, Stack] = {}
    covered: set[Path] = set()
    for name in names:
        if root / name not in covered:  # as one file of an OME set opens them all
            parts[name] = prepare(open_stack(root / name, options), options.preparation)
            covered.update(parts[name].metadata.files)
    stack = joined(parts, folder_labels(list(parts)))
    is_tiff = kind_of(root / names[0]) == "tiff" and not options.axes
    return module("tiff").with_volumes(stack, root / names[0]) if is_tiff else stack
