"""What a format is given to write."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .pixels import Pixels

ATTRIBUTE = "eigenimage"
"""Under this name TIFF, HDF5 and Zarr files keep names, labels and pixel size."""


@dataclass(frozen=True)
class Stream:
    """A stack as C-ordered blocks, to be gone through once."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    blocks: Iterable[Pixels]
    annotations: dict[str, Any]

    @property
    def notes(self) -> dict[str, Any]:
        """The annotations and the axes, for formats that have no axes of their own."""
        return {"axes": "nhwc"[: len(self.shape)], **self.annotations}
