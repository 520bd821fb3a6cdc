"""The one table of formats, for reading and writing. Their modules are imported on use.

A stack format's module has `open_stack(path, options)`, and `write(path, stream)` if it can be
written. A picture format's has `decode(data)`, `declares_grey(head)` and perhaps `encode`.
"""

import re
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

HEAD_BYTES = 512
"""Enough of a file to know its format, and most often whether it is grey."""


class Format(NamedTuple):
    suffixes: str
    signature: bytes = rb"(?!)"
    """A pattern for the file's first bytes."""
    is_picture: bool = False
    is_written: bool = False
    """Whether it is written as a stack."""
    needs: str | None = None
    """An optional package."""


FORMATS = {
    "png": Format(".png", rb"\x89PNG", is_picture=True),
    "jpeg": Format(".jpg .jpeg .jpe .jfif", rb"\xff\xd8\xff", is_picture=True),
    "netpbm": Format(
        ".pgm .ppm .pbm .pnm .pam", rb"P[1-6]\s+[#\d]|P7\s+[#A-Z]{1,}[ :]", is_picture=True
    ),
    "pillow": Format(".gif .bmp .webp", rb"GIF8[79]a|BM.{4}\0{4}|RIFF.{4}WEBP", is_picture=True),
    # A DICOM file may begin as a TIFF does.
    "dicom": Format(".dcm .dicom .ima", rb".{128}DICM", needs="pydicom"),
    "tiff": Format(".tif .tiff", rb"II[*+]\0|MM\0[*+]", is_picture=True, is_written=True),
    "npy": Format(".npy .npz", rb"\x93NUMPY", is_written=True),
    "matlab": Format(".mat", rb"MATLAB"),
    "hdf5": Format(".h5 .hdf5 .hdf .nxs", rb"\x89HDF", is_written=True, needs="h5py"),
    "zarr": Format(".zarr", is_written=True, needs="zarr"),
    "mrc": Format(".mrc .mrcs .map .rec .st .ali", rb".{208}MAP ", is_written=True),
    "nifti": Format(".nii", rb".{344}n\+1\0|.{4}n\+2\0", is_written=True, needs="nibabel"),
    "star": Format(".star", needs="starfile"),
    "video": Format(".mp4 .m4v .mov .mkv .webm .avi .mpg .mpeg .ts .ogv .wmv .flv", needs="av"),
    "idx": Format("", rb"\0\0[\x08-\x0e][\x01-\x04]|\x1f\x8b"),
}
BY_SUFFIX = {suffix: name for name, kind in FORMATS.items() for suffix in kind.suffixes.split()}
# Pictures that we cannot decode are listed too: passing over them would lose images unseen.
PICTURE_SUFFIXES = frozenset(
    [suffix for suffix, name in BY_SUFFIX.items() if FORMATS[name].is_picture]
    + [".avif", ".heic", ".heif", ".jp2", ".jxl"]
)
_SIGNATURES = re.compile(
    b"|".join(b"(?P<%b>%b)" % (name.encode(), kind.signature) for name, kind in FORMATS.items()),
    re.DOTALL,
)


def suffix_of(name: str) -> str:
    """In lower case, and behind the .gz of the formats that come gzipped."""
    name = re.sub(r"(\.nii|\.mrcs?|\.map|\.rec)\.gz$", r"\1", name.lower())
    return name[name.rfind(".") :] if "." in name else ""


def by_content(head: bytes) -> str | None:
    match = _SIGNATURES.match(head)
    return match.lastgroup if match else None


@cache
def module(name: str) -> Any:
    if (package := FORMATS[name].needs) and find_spec(package) is None:
        raise ModuleNotFoundError(f"This format needs {package}. Run: pip install {package}")
    return import_module(f"{__package__}.formats.{name}")
