"""Notice a file that changes after it was opened, so that no result mixes two of its versions."""

import os
import platform
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..core.arrays import Array
from ..core.pixels import Pixels
from ..core.sources import Derived, Source
from .checks import UnreadableError, blame


class Stamps:
    """What some files were like when they were first seen."""

    def __init__(self, paths: Iterable[Path | str] = ()) -> None:
        self._host = platform.node()
        self._seen: dict[str, tuple[int, int, int, int]] = {}
        for path in paths:
            self.add(os.fspath(path))

    def add(self, path: str) -> None:
        self._seen[path] = _stamp(os.stat(path))  # noqa: PTH116

    def __contains__(self, path: str) -> bool:
        return path in self._seen

    def check(self, path: str, now: os.stat_result | None = None) -> None:
        size, modified, inode, changed = self._seen[path]
        stamp = _stamp(now or os.stat(path))  # noqa: PTH116
        # chmod alters only the last, and some network drives only the third. A new file has both.
        is_same = stamp[:2] == (size, modified) and (stamp[2] == inode or stamp[3] == changed)
        # Another machine may have its own copy, of which only the size can be known.
        if not is_same and (platform.node() == self._host or stamp[0] != size):
            raise UnreadableError(f"{path} has changed since it was opened. Open it again.")

    def check_all(self) -> None:
        for path in self._seen:
            self.check(path)


def _stamp(status: os.stat_result) -> tuple[int, int, int, int]:
    return status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns


class Guarded(Derived):
    """The source of a file, whose faults name that file, and whose every read is checked."""

    def __init__(self, source: Source, path: Path, stamps: Stamps) -> None:
        super().__init__(source.shape, source.dtype, source)
        self._path, self._stamps = path, stamps

    def read(self, span: slice) -> Array:
        with self._checked():
            return self.inputs[0].read(span)

    def fill(self, out: Pixels, span: slice) -> None:
        with self._checked():
            self.inputs[0].fill(out, span)

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            with blame(self._path):
                yield
        finally:
            self._stamps.check_all()

    def check_unchanged(self) -> None:
        self._stamps.check_all()
        super().check_unchanged()
