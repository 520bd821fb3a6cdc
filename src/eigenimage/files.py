"""`read_stack`: any file of images, our own compressed ones included, as one lazy stack."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from .core.blocks import prepare
from .core.conversion import as_stack
from .core.preparation import Preparation
from .core.stack import Stack
from .io.checks import blame
from .io.joining import joined, with_frames
from .io.listing import Folder, natural_order
from .io.masks import masked
from .io.options import ReadOptions
from .io.paths import StrPath, as_path
from .io.reading import open_many, open_stack


def read_stack(
    path: StrPath | Sequence[Any],
    *,
    labels: StrPath | None = None,
    label_level: int | None = None,
    label_pattern: str | None = None,
    frames: slice | None = None,
    mask: StrPath | ArrayLike | None = None,
    resize: tuple[int, int] | None = None,
    grey: bool = False,
    key: str | None = None,
    axes: str | None = None,
    image_shape: tuple[int, int] | None = None,
    sparse: bool = False,
) -> Stack:
    """Open a folder, glob, archive or file of images. Pixels are read when they are indexed.

    Parameters
    ----------
    path : path or list
        Where the images are, or the parts of one recording: paths, arrays or stacks. In a folder,
        each subfolder is a label.
    labels : path, optional
        A file with one label a line, or a CSV of file and label.
    label_level : int, optional
        Take the labels from this level of folders, where 1 is the outermost.
    label_pattern : str, optional
        Take them from each file's name, as the first group of this regular expression.
    frames : slice, optional
        The range to take: of the times in a hyperstack, and otherwise of the images.
    mask : path or array of shape (h, w) or (n, h, w), optional
        Zero (black, False) where pixels are missing.
    resize : (int, int), optional
        The height and width to give every image.
    grey : bool, default=False
        Turn colour into grey.
    key : str, optional
        The variable, dataset or series that holds the images, in a file with several.
    axes : str, optional
        What each axis of the stored array is, such as "hwn", "tzhw" or "n,2,h,w". Images are
        counted by n, by t for time and by z for depth; h is height, w width and c channels; and a
        number picks one position. A file that states its axes needs none.
    image_shape : (int, int), optional
        The height and width of flattened images that are not square.
    sparse : bool, default=False
        Accept a Zarr or HDF5 array that leaves out blank chunks.

    Returns
    -------
    Stack of shape (n, h, w) or (n, h, w, c)

    References
    ----------
    The formats and their limits are in docs/files.md.

    Examples
    --------
    >>> import numpy as np
    >>> from eigenimage import read_stack
    >>> np.save("scan.npy", np.zeros((20, 30, 8), np.uint8))
    >>> read_stack("scan.npy", axes="hwn", frames=slice(0, 5))
    <lazy stack of shape (5, 20, 30), uint8>
    """
    if not isinstance(frames, slice | None):
        raise ValueError(f"frames takes a range such as slice(0, 500), not {frames!r}.")
    if sum(each is not None for each in (labels, label_level, label_pattern)) > 1:
        raise ValueError("Take the labels from one of a file, a folder level and a pattern.")
    options = ReadOptions(key, axes, image_shape, sparse, Preparation(resize, grey))
    path = [path] if hasattr(path, "shape") else path  # one array is one part, not a list of them
    stack = (
        _open(path, options) if isinstance(path, str | os.PathLike) else _open_all(path, options)
    )
    stack = prepare(stack, options.preparation).annotated(preparation=options.preparation)
    if labels is not None:
        from .io.labels import read_labels

        file = as_path(labels)
        found = read_labels(file, len(stack), stack.names)
        stack = stack.annotated(labels=found, files=(*stack.metadata.files, file.absolute()))
    if label_level is not None or label_pattern is not None:
        from .io.name_labels import labels_from_names

        stack = stack.annotated(labels=labels_from_names(stack.names, label_level, label_pattern))
    if mask is not None:
        stack = masked(stack, mask)
    return stack if frames is None else with_frames(stack, frames)


def is_ours(path: StrPath) -> bool:
    """Whether this is a model, a gallery or a compressed stack."""
    if not as_path(path).is_file():
        return False
    with as_path(path).open("rb") as file:
        if file.read(2) != b"PK":
            return False
    from .io.container import has_manifest

    return _starts_compressed(path) or has_manifest(path)


def _starts_compressed(path: StrPath) -> bool:
    """Such a file is of use even if it was cut short."""
    from .io.salvage import first_member

    return first_member(as_path(path)) == "compressed"


def _open(path: StrPath, options: ReadOptions) -> Stack:
    if not is_ours(path):
        return open_stack(path, options)
    from .io.container import Container

    if not _starts_compressed(path):
        with Container(path) as container:
            if container.kind != "compressed":
                raise ValueError(f"{path} is a {container.kind} file, not a stack of images.")
    from .codec.reading import open_compressed

    return open_compressed(path)


def _open_all(parts: Sequence[Any], options: ReadOptions) -> Stack:
    if not len(parts):
        raise ValueError("The list of files is empty.")
    if not all(isinstance(part, str | os.PathLike) for part in parts):
        if not any(isinstance(part, str | os.PathLike) for part in parts):
            options.refuse_array_options()
        stacks = (
            _open(p, options) if isinstance(p, str | os.PathLike) else as_stack(p) for p in parts
        )
        return joined({f"Part {index}": stack for index, stack in enumerate(stacks)})
    paths = [as_path(part).absolute() for part in parts]
    if len(paths) == 1:
        return _open(parts[0], options)
    if len(set(paths)) < len(paths):
        raise ValueError(f"{next(p for p in paths if paths.count(p) > 1)} is in the list twice.")
    # A shell or `glob` lists run_10 before run_2. Other lists are in the order that was meant.
    if len({re.sub(r"\d+", "", str(path)) for path in paths}) == 1:
        paths.sort(key=lambda path: natural_order(str(path)))
    if all(path.is_file() and not is_ours(path) for path in paths):
        root = Path(os.path.commonpath([path.parent for path in paths]))
        with blame(root):
            return open_many(Folder(root), [p.relative_to(root).as_posix() for p in paths], options)
    return joined({str(p): prepare(_open(p, options), options.preparation) for p in paths})
