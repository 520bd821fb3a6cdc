"""A band's coefficients, shaped (*tile, *grid), as bytes."""

import math
from functools import lru_cache

import numpy as np

from .loops import symbols
from .loops.coefficients import GROUPS, Subbands, code_subbands
from .predictive import decode_signed, encode_signed
from .streams import Cursor
from .transform import Numbers, Shape


def encode_subbands(exact: Numbers) -> tuple[bytes, Numbers]:
    """The bytes of float32 coefficients in steps, and the whole numbers that they became."""
    tile, values = exact.shape[:4], np.zeros(exact.shape, np.int32)
    values[0, 0, 0] = np.rint(exact[0, 0, 0])
    coder = symbols.encoder(GROUPS, 2 * exact.size + math.prod(tile))
    end = code_subbands(coder, symbols.START, _subbands(exact, values), tile[3])
    # Neighbouring tiles are about as bright, so the first subbands are like small images.
    return encode_signed(np.moveaxis(values[0, 0, 0], 0, 3)) + symbols.pack(coder, end), values


def decode_subbands(cursor: Cursor, tile: Shape, grid: Shape) -> Numbers:
    values = np.zeros((*tile, *grid), np.int32)
    values[0, 0, 0] = np.moveaxis(decode_signed(cursor, (*grid, tile[3])), 3, 0)
    coder, start = symbols.decoder(GROUPS, cursor)
    subbands = _subbands(np.empty((math.prod(tile), 0), np.float32), values)
    symbols.finish(coder, code_subbands(coder, start, subbands, tile[3]))
    return values


def _subbands(exact: Numbers, values: Numbers) -> Subbands:
    tile, (images, rows, columns) = values.shape[:4], values.shape[4:]
    scratch = np.zeros((4, (images * rows + 2) * columns), np.int32)
    exact, values = (each.reshape(math.prod(tile), -1) for each in (exact, values))
    return Subbands(
        exact,
        values,
        _relatives(tile),
        scratch,
        np.empty(rows * columns, np.int64),
        columns,
        rows * columns,
    )


@lru_cache(16)
def _relatives(tile: Shape) -> Numbers:
    """Parents are one lower along an axis; a cousin is one row lower and one column higher."""
    numbers = np.pad(np.arange(math.prod(tile)).reshape(tile), 1, constant_values=-1)
    numbers[1, 1, 1] = -1  # The first subbands are brightnesses, not sizes.
    inner = (slice(1, -1),) * 4
    parents = np.stack([np.roll(numbers, 1, axis)[inner].ravel() for axis in range(4)], axis=1)
    cousins = np.roll(numbers, (1, -1), (1, 2))[inner].ravel()
    return np.column_stack([-np.sort(-parents), cousins])
