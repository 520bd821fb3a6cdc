"""Writing a stack as a folder of picture files."""

from collections import Counter
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath

from ..core.pixels import Pixels
from ..core.threads import map_threads
from .atomic import Replaces
from .pictures import encode, holds
from .registry import PICTURE_SUFFIXES
from .stream import BlockStream


def write_folder(folder: Path, stream: BlockStream) -> None:
    names = _file_names(stream)
    for parent in {name.rpartition("/")[0] for name in names}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    write = partial(_write_files, folder, stream)
    start = 0
    for block in stream.blocks:
        files = list(zip(names[start : start + len(block)], block, strict=True))
        map_threads(write, [files[share::8] for share in range(min(8, len(files)))])
        start += len(block)


def superseded_by(stream: BlockStream) -> Replaces:
    """An old file may go if a new one takes its name, or if a file manager left it there."""
    names = set(_file_names(stream))
    return lambda name: name in names or name.rpartition("/")[2] in (".DS_Store", "Thumbs.db")


def _file_names(stream: BlockStream) -> list[str]:
    """The images' own names, with another suffix only where their format would lose data."""
    count, fallback = stream.shape[0], _fallback_suffix(stream)
    given = stream.metadata.names
    if given is None:
        return [f"{number:0{len(str(count - 1))}}{fallback}" for number in range(count)]
    unfit = {s for s in PICTURE_SUFFIXES if not holds(s, stream.shape[1:], stream.dtype)}
    paths = [_confined(name) for name in given]
    names = [str(p.with_suffix(fallback) if p.suffix.lower() in unfit else p) for p in paths]
    uses = Counter(names)
    # a.jpg beside a.png becomes a.jpg.png.
    return [
        f"{path}{fallback}" if uses[name] > 1 and name != str(path) else name
        for name, path in zip(names, paths, strict=True)
    ]


def _fallback_suffix(stream: BlockStream) -> str:
    return ".png" if holds(".png", stream.shape[1:], stream.dtype) else ".tif"


def _confined(name: str) -> PurePosixPath:
    """Names come from archives and other people's files, so they may point anywhere."""
    strictest = PureWindowsPath(name)
    if not strictest.parts or strictest.root or ".." in strictest.parts or "\0" in name:
        raise ValueError(
            f"The image name {name!r} leads outside the output folder. Write a .tif instead."
        )
    return PurePosixPath(name)


def _write_files(folder: Path, stream: BlockStream, files: list[tuple[str, Pixels]]) -> None:
    fallback = _fallback_suffix(stream)
    pixel_size = stream.metadata.pixel_size
    for name, image in files:
        path = folder / name
        if not path.is_relative_to(folder):  # A drive letter, on Windows.
            raise ValueError(f"The image name {name!r} leads outside the output folder.")
        suffix = path.suffix.lower() if path.suffix.lower() in PICTURE_SUFFIXES else fallback
        data = encode(image, suffix, pixel_size)
        try:
            with path.open("xb") as file:
                file.write(data)
        except FileExistsError:
            raise ValueError(f"Two images are named {name}. Write a .tif instead.") from None
