"""`read_stack`: any file of images, our own compressed ones included, as one lazy stack."""

from pathlib import Path

from .io.atomic import StrPath
from .io.layout import Layout
from .io.lazy import LazyStack
from .io.preparation import Preparation, prepare
from .io.reading import open_stack


def read_stack(
    path: StrPath,
    *,
    labels: StrPath | None = None,
    resize: tuple[int, int] | None = None,
    grey: bool = False,
    key: str | None = None,
    axes: str | None = None,
    image_shape: tuple[int, int] | None = None,
    sparse: bool = False,
) -> LazyStack:
    """Open a folder, glob, archive or file of images. Pixels are read when they are indexed.

    Args:
        path: where the images are. In a folder, each subfolder is a label.
        labels: a file with one label a line, or a CSV of file and label.
        resize: the height and width to give every image.
        grey: turn colour into grey.
        key: the variable, dataset or series that holds the images, in a file with several.
        axes: what each axis of the stored array is: n counts images, h is height, w width and
            c channels, and a number picks one position. For example "hwn" or "n,2,h,w".
        image_shape: the height and width of flattened images that are not square.
        sparse: accept a Zarr store that leaves out blank chunks.
    """
    preparation = Preparation(resize, grey)
    if is_ours(path):
        opened = _open_ours(path)
    else:
        opened = open_stack(path, Layout(key, axes, image_shape, sparse, preparation))
    stack = prepare(opened, preparation)
    stack.preparation = preparation
    if labels is not None:
        from .io.labels import read_labels

        stack.annotate(labels=read_labels(Path(labels), len(stack), stack.names))
        stack.paths += (Path(labels).absolute(),)
    return stack


def is_ours(path: StrPath) -> bool:
    """Whether this is a model, a gallery or a compressed stack."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            return False
    from .io.container import has_manifest

    return has_manifest(path)


def _open_ours(path: StrPath) -> LazyStack:
    from .io.container import Container

    with Container(path) as container:
        if container.kind != "compressed":
            raise ValueError(f"{path} is a {container.kind} file, not a stack of images.")
    from .codec import open_compressed

    return open_compressed(path)
