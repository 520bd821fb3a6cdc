"""The ORL faces that both papers use, from a local copy or a download, checked by their pixels."""

import hashlib
import shutil
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from ..core.pixels import to_dtype
from ..core.sizes import size_text
from ..files import read_stack
from ..io.atomic import atomic_output


@dataclass(frozen=True)
class Faces:
    name: str
    option: str
    url: str
    file_name: str
    shape: tuple[int, int, int]
    sha256: str
    """Of the uint8 pixels in C order, which is the same however a copy was packed."""
    key: str | None = None
    """The variable with the images, as the published file holds others too."""

    def load(self, local: Path | None = None) -> NDArray[np.uint8]:
        """The images, ten of each person in turn: from `local`, or else through the cache."""
        if local is not None:
            return self._read(local, str(local))
        cached = user_cache_path("eigenimage", ensure_exists=True) / self.file_name
        if cached.exists():
            return self._read(cached, f"{cached} (delete it to download again)")
        with atomic_output(cached, overwrite=True) as draft:
            try:
                with urlopen(self.url, timeout=30) as response, draft.open("wb") as file:
                    shutil.copyfileobj(response, file)
                return self._read(draft, "The download")
            except (OSError, HTTPException, ValueError) as error:
                raise OSError(
                    f"Could not get {self.name} from {self.url} ({error}). "
                    f"Pass a copy of your own with {self.option}."
                ) from error

    def _read(self, path: Path, called: str) -> NDArray[np.uint8]:
        stack = read_stack(path, key=self.key if path.suffix.lower() == ".mat" else None)
        if stack.shape != self.shape:
            raise ValueError(
                f"{called} holds {size_text(stack.shape)} pixels, "
                f"but {self.name} is {size_text(self.shape)}."
            )
        images = to_dtype(np.asarray(stack), np.uint8)
        if hashlib.sha256(images.tobytes()).hexdigest() != self.sha256:
            raise ValueError(
                f"{called} does not have the pixels of {self.name}: it was rescaled, reordered "
                "or damaged, and would give other figures."
            )
        return images


ORL = Faces(
    "the ORL database",
    "--orl DIR",
    "https://www.cl.cam.ac.uk/Research/DTG/attarchive/pub/data/att_faces.zip",
    "att_faces.zip",
    (400, 112, 92),
    "2e4844a9f4fa4397058f69d6208047170f2e9d399cda18b55c1e8d28f0a83431",
)
CROPPED_ORL = Faces(
    "the cropped ORL database",
    "--orl64 FILE",
    "https://ndownloader.figshare.com/files/5976027",  # where scikit-learn gets it
    "olivettifaces.mat",
    (400, 64, 64),
    "a3f75007cc103363b61a63e06bec8ea4846407682ef6e7c9ae1eb9c1bd0e8a00",
    "faces",
)
