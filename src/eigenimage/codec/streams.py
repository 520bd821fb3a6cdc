"""Arrays of unsigned integers as bytes, entropy-coded by pcodec."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pcodec import ChunkConfig, DeltaSpec, ModeSpec, PagingSpec
from pcodec.wrapped import FileCompressor, FileDecompressor

# The version of Pco that the format names. pcodec promises to read it for ever.
PCO_HEADER = bytes([4, 1])
# Pco's other modes and deltas would let a bad stream ask for large tables.
PLAIN_PCO = b"\0"
LONGEST_PAGE = 2**24
"""Numbers in one stream: the most that Pco puts in a chunk."""


def pack_count(count: int) -> bytes:
    """Seven bits a byte, lowest first; the top bit says that more follow."""
    low, high = count & 127, count >> 7
    return bytes([low | 128]) + pack_count(high) if high else bytes([low])


def pack_signed(number: int) -> bytes:
    return pack_count(2 * number if number >= 0 else -2 * number - 1)


def pack_counted(data: bytes) -> bytes:
    return pack_count(len(data)) + data


def pack_numbers(numbers: NDArray[Any]) -> bytes:
    """Code non-negative integers, whose count the reader must know."""
    config = ChunkConfig(
        mode_spec=ModeSpec.classic(),
        delta_spec=DeltaSpec.no_op(),
        paging_spec=PagingSpec.equal_pages_up_to(LONGEST_PAGE),
        enable_8_bit=True,
    )
    # Pco spells out each bin at full width, so narrow types give short tables.
    narrow = numbers.astype(np.min_scalar_type(int(numbers.max())))
    coder = FileCompressor().chunk_compressor(narrow, config)
    page: bytes = coder.write_meta() + coder.write_page(0)
    return pack_count(4 * len(page) + narrow.itemsize.bit_length() - 1) + page


class Cursor:
    """Reads what the `pack_` functions wrote, and raises ValueError on anything else."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    def take(self, length: int) -> bytes:
        self._position += length
        if self._position > len(self._data):
            raise ValueError("it ends too soon")
        return self._data[self._position - length : self._position]

    def count(self) -> int:
        count = 0
        for shift in range(0, 49, 7):
            (byte,) = self.take(1)
            count |= (byte & 127) << shift
            if byte < 128:
                return count
        raise ValueError("a count is too long")

    def signed(self) -> int:
        count = self.count()
        return -(count + 1) // 2 if count % 2 else count // 2

    def counted(self) -> bytes:
        return self.take(self.count())

    def numbers(self, count: int, below: int = 2**64) -> NDArray[Any]:
        length, width = divmod(self.count(), 4)
        page = self.take(length)
        if not page.startswith(PLAIN_PCO):
            raise ValueError("a stream is not plain Pco")
        numbers = np.empty(count, f"u{1 << width}")
        try:
            reader, _ = FileDecompressor.new(PCO_HEADER)
            coder, start = reader.chunk_decompressor(page, f"u{8 << width}")
            _, used = coder.read_page_into(page[start:], count, numbers)
        except RuntimeError as error:
            raise ValueError("a stream is not valid Pco") from error
        if start + used != length or int(numbers.max()) >= below:
            raise ValueError("a stream holds the wrong numbers")
        return numbers

    @property
    def is_finished(self) -> bool:
        return self._position == len(self._data)

    def finish(self) -> None:
        if self._position != len(self._data):
            raise ValueError("it has bytes left over")
