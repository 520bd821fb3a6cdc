"""From a path to a lazy stack, by way of the format that the path holds."""

import glob
import re
from importlib import import_module
from pathlib import Path

from .atomic import StrPath
from .checks import blame
from .layout import Layout
from .lazy import LazyStack, LoadedStack
from .pictures import HEAD_BYTES, SUFFIXES, decode, format_of

MRC_SUFFIXES = (".mrc", ".mrcs", ".map", ".rec", ".st", ".ali")
HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")

_BY_SUFFIX = {
    **dict.fromkeys(MRC_SUFFIXES, "mrc"),
    **dict.fromkeys(HDF5_SUFFIXES, "hdf5"),
    **dict.fromkeys((".npy", ".npz"), "npy"),
    **dict.fromkeys((".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg"), "video"),
    **dict.fromkeys((".ts", ".ogv", ".wmv", ".flv"), "video"),
    ".mat": "matlab",
}
_SIGNATURE = re.compile(
    rb"(?P<npy>\x93NUMPY)|(?P<matlab>MATLAB)|(?P<hdf5>\x89HDF)|(?P<zip>PK\x03\x04)"
    rb"|(?P<mrc>.{208}MAP )|(?P<idx>\0\0[\x08-\x0e][\x01-\x04]|\x1f\x8b)",
    re.DOTALL,
)


def open_stack(path: StrPath, layout: Layout | None = None) -> LazyStack:
    """Open a file, a folder or a glob of any format but our own."""
    layout, place = layout or Layout(), Path(path).expanduser().absolute()
    if not place.exists() and not glob.has_magic(str(path)):
        raise FileNotFoundError(f"There is no file or folder {path}.")
    with blame(path):
        kind = _kind(place)
        if kind in ("folder", "glob", "zip", "picture", "video") and (
            layout.key or layout.axes or layout.image_shape
        ):
            raise ValueError("--key, --axes and --image-shape are for files that hold arrays.")
        if kind in ("folder", "glob", "zip"):
            return _open_collection(kind, place, layout)
        if kind == "picture":
            stack: LazyStack = LoadedStack(decode(place.read_bytes()), place)
        else:
            stack = import_module(f"{__package__}.formats.{kind}").open_stack(place, layout)
    if len(stack) == 1 and stack.names is None and kind in ("picture", "tiff"):
        stack.names = [place.name]
    return stack


def _kind(path: Path) -> str:
    if not path.exists():
        return "glob"
    if path.is_dir():
        is_zarr = any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup"))
        return "zarr" if is_zarr else "folder"
    if not path.is_file():
        raise ValueError("it is a pipe or a device. Save the images to a file first.")
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    suffix, picture, signature = path.suffix.lower(), format_of(head), _SIGNATURE.match(head)
    if not head:
        raise ValueError("it is empty.")
    if picture:
        return "tiff" if picture == "tiff" else "picture"
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if signature:
        return str(signature.lastgroup)
    if suffix in SUFFIXES:
        return "picture"
    raise ValueError(
        "it is not an image, nor a TIFF, MRC, NumPy, MATLAB, IDX, HDF5, zip or video file."
    )


def _open_collection(kind: str, path: Path, layout: Layout) -> LazyStack:
    from .collection import PictureStack
    from .listing import Archive, Folder, expand, walk

    if kind == "zip":
        archive = Archive(path)
        return PictureStack(archive, archive.entries, layout.preparation, [path])
    if kind == "folder":
        return PictureStack(Folder(path), walk(str(path)), layout.preparation, [path])
    root, names = expand(path)
    if not names:
        raise ValueError("no file matches it.")
    return PictureStack(Folder(root), names, layout.preparation, [root / name for name in names])
