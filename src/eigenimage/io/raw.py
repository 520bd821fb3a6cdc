"""Uncompressed arrays in files, by positioned reads: a memory map would stay resident."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..core.pixels import Pixels

_SLAB_BYTES = 2**18
"""Up to this size, reading a whole slab and slicing it beats seeking within it."""


@dataclass(frozen=True)
class RawArray:
    """A C-ordered array at `offset` in a file, indexed by one slice an axis."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __post_init__(self) -> None:
        claimed = math.prod(self.shape) * self.dtype.itemsize
        held = self.path.stat().st_size - self.offset
        if min(self.offset, *self.shape, 0) < 0 or claimed > held:
            raise ValueError(
                f"it is damaged or cut short: its header claims {self.shape} {self.dtype.name}, "
                f"or {claimed:,} bytes, and {max(held, 0):,} follow."
            )

    def __getitem__(self, index: tuple[slice, ...]) -> Pixels:
        runs = [range(length)[part] for length, part in zip(self.shape, index, strict=True)]
        values = np.empty([len(run) for run in runs], self.dtype)
        with self.path.open("rb") as file:
            self._fill(values, file, self.offset, runs)
        return values

    def fill_rows(self, out: Pixels, start: int) -> None:
        """Read consecutive entries of the first axis into a contiguous array of this dtype."""
        with self.path.open("rb") as file:
            read_into(out, file, self.offset + start * out[0].nbytes)

    def _fill(self, values: Pixels, file: BinaryIO, offset: int, runs: list[range]) -> None:
        first, *rest = runs
        inner = self.shape[len(self.shape) - len(rest) :]
        stride = math.prod(inner) * self.dtype.itemsize
        if values.shape[1:] == inner:
            read_into(values, file, offset + first.start * stride)
        elif len(first) * stride <= _SLAB_BYTES:
            slab = np.empty((len(first), *inner), self.dtype)
            read_into(slab, file, offset + first.start * stride)
            values[...] = slab[:, *(slice(run.start, run.stop) for run in rest)]
        else:
            for part, position in zip(values, first, strict=True):
                self._fill(part, file, offset + position * stride, rest)


def read_into(values: Pixels, file: Any, offset: int) -> None:
    file.seek(offset)
    if file.readinto(values.reshape(-1).view(np.uint8)) != values.nbytes:
        raise ValueError("it is cut short.")
