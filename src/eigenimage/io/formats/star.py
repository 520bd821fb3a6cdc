"""RELION's lists of particles, through the optional starfile."""

from pathlib import Path
from typing import Any

import numpy as np
import starfile

from ...core.metadata import Metadata
from ...core.stack import Stack
from ..checks import blame
from ..joining import Picked, joined
from ..options import ReadOptions
from ..stamps import Guarded, Stamps
from . import mrc


def open_stack(path: Path, options: ReadOptions) -> Stack:
    options.refuse_array_options()
    # A block of one row comes as a plain dict.
    blocks: Any = starfile.read(path, always_dict=True)
    columns = {name: np.ravel(block[name]) for block in blocks.values() for name in block}
    if "rlnImageName" not in columns or not len(columns["rlnImageName"]):
        raise ValueError("it lists no particles: it has no column rlnImageName.")
    entries = [str(entry).rpartition("@") for entry in columns["rlnImageName"]]
    files = {name: _found(name, path) for name in dict.fromkeys(name for *_, name in entries)}
    stacks = {name: _particles(file) for name, file in files.items()}
    starts = dict(zip(stacks, np.cumsum([0, *map(len, stacks.values())]), strict=False))
    for number, _, name in entries:
        if not 1 <= int(number or 1) <= len(stacks[name]):
            raise ValueError(
                f"it lists particle {number} of {name}, which has {len(stacks[name])}."
            )
    positions = np.array([starts[name] + int(number or 1) - 1 for number, _, name in entries])
    whole = joined(stacks)
    sizes = set(columns.get("rlnImagePixelSize", ()))
    pixel_size = (float(min(sizes)) / mrc.ANGSTROMS,) * 2 if len(sizes) == 1 else whole.pixel_size
    metadata = Metadata(labels=columns.get("rlnClassNumber"), pixel_size=pixel_size)
    # Each read checks only the files that it touches, of what may be thousands.
    return Stack(Picked(whole.source, positions), metadata).annotated(files=tuple(files.values()))


def _particles(path: Path) -> Stack:
    stamps = Stamps([path])
    with blame(path):
        stack = mrc.open_stack(path, ReadOptions(axes="nhw"))
    return Stack(Guarded(stack.source, path, stamps), Metadata(pixel_size=stack.pixel_size))


def _found(name: str, listing: Path) -> Path:
    """Names are relative to the project's folder, in or under which the list lies."""
    for folder in (*listing.parents, Path.cwd()):
        if (folder / name).is_file():
            return folder / name
    raise ValueError(f"it lists {name}, which is neither beside it nor in a folder above it.")
