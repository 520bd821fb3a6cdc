"""The one rule for paths that users give, to read or to write."""

import os
from pathlib import Path

StrPath = str | os.PathLike[str]


def as_path(path: StrPath) -> Path:
    """With a leading ~ expanded. `Path.expanduser` would refuse a file named ~draft.tif."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
