"""What is added to a decoded band: to single pixels, or to the sums of cells."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.gaps import Gaps
from .header import LARGEST_NUMBER
from .loops.sums import spread
from .predictive import decode_signed, encode_signed
from .scheme import Scheme
from .streams import Cursor, pack_count
from .transform import Numbers, Shape

PIXEL = 1, 1, 1


@dataclass(frozen=True)
class Correction:
    amounts: Numbers
    """For each cell and channel, in units."""
    unit: float
    cell: Shape = PIXEL
    """Frames, rows and columns."""
    is_dim: bool = False
    """Whether only the dim pixels of a cell share its amount."""
    seed: int = 0
    """Of the order in which they do, so that no pattern repeats from band to band."""

    def apply(self, pixels: Numbers, dim: Numbers, gaps: Gaps | None, scheme: Scheme) -> None:
        """In place, to float64 pixels."""
        amounts = np.multiply(self.amounts, self.unit, dtype=float, order="C")
        if self.cell == PIXEL:
            pixels += amounts
        else:
            members = dim if self.is_dim else np.ones_like(dim)
            members = members if gaps is None else members & ~gaps
            spread(pixels, members, amounts, self.cell, scheme.low, scheme.is_whole, self.seed)
        scheme.finished(pixels)

    def pack(self) -> bytes:
        counts = b"".join(map(pack_count, (*self.cell, int(self.is_dim), self.seed)))
        return counts + struct.pack("<d", self.unit) + encode_signed(self.amounts)

    @classmethod
    def read(cls, cursor: Cursor, shape: Shape) -> Correction:
        *cell, is_dim, seed = (cursor.count() for _ in range(5))
        (unit,) = struct.unpack("<d", cursor.take(8))
        if not (min(cell) and 0 < unit <= LARGEST_NUMBER):
            raise ValueError("a correction is impossible")
        return cls(
            decode_signed(cursor, grid_of(shape, cell)), unit, tuple(cell), bool(is_dim), seed
        )


def grid_of(shape: Shape, cell: Sequence[int]) -> Shape:
    """The cells that cover a band, and its channels."""
    return tuple(-(-size // side) for size, side in zip(shape, (*cell, 1), strict=True))
