"""An open zip archive that threads, forked processes and pickles can all share."""

import os
import zipfile
from pathlib import Path


class SharedZip:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._opened = os.getpid(), zipfile.ZipFile(path)

    def __reduce__(self) -> tuple[type[SharedZip], tuple[Path]]:
        return SharedZip, (self._path,)

    @property
    def file(self) -> zipfile.ZipFile:
        if self._opened[0] != os.getpid():  # Forked processes would share one file position.
            self._opened = os.getpid(), zipfile.ZipFile(self._path)
        return self._opened[1]
