"""The one rule for paths that users give, to read or to write."""

import os
from pathlib import Path

type StrPath = str | os.PathLike[str]


def as_path(path: StrPath) -> Path:
    """With a leading ~ expanded. `Path.expanduser` would refuse a file named ~draft.tif."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def real_path(path: StrPath) -> Path:
    """Where it leads, through any links."""
    return Path(os.path.realpath(as_path(path)))
