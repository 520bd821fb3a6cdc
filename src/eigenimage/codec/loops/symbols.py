"""Whole numbers as bytes, by adaptive range coding, given the size to expect of each.

A number is split into a token and plain bits. The token is coded with a table, which learns from
every token that it codes. One function serves both directions, so each model is written once.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numba import config

from ...core.kernel.compiling import compiled, inlined
from ..streams import Cursor, pack_counted
from ..transform import Numbers
from .instructions import CERTAIN, FRACTION, PRECISION, TOKENS, bit_length, find_token, learn_token

type State = tuple[int, int, int, int]
"""The interval's low end (or the code's height above it) and width; the words and bits passed."""

UNIT_BITS = 12
"""Expected sizes are in units of 2 to minus this."""
CLASSES = 80
"""Of expected size, two to an octave. A number's class is its context, which picks its table."""
STARTS = np.array([0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 40, 72, 136])
"""The least number of each token. The last has no end, and spells out its length."""
TOKEN_OF = STARTS.searchsorted(np.arange(STARTS[-1] + 1), "right") - 1
SHIFTS = np.maximum(np.arange(CLASSES) // 2 - UNIT_BITS - 1, 0)
"""By class, the low bits that go plain, so that the rest is expected to be from 2 to 4."""
_SHIFTS = np.outer(SHIFTS, STARTS > 0)  # Zero keeps a token to itself: flat places make it common.
LEAST = ((STARTS - 1) << _SHIFTS) + 1
LENGTH = np.array([0] * 8 + [1, 1, 2, 3, 4, 5, 6, 0]) + _SHIFTS
"""By class and token, the least number, and the plain bits that are added to it."""
LENGTH_BITS = 5
FIRST_USES, MOST_USES = 16, 512
"""A table moves by about 1 / uses: at first as if its guess were worth so many tokens."""
NARROWEST = 2**32
"""A narrower interval is widened by a word of 16 bits."""
START = 0, 2**48 - 1, 0, 0


class Coder(NamedTuple):
    is_decoding: bool
    tables: Numbers
    words: Numbers
    """Of 16 bits, and encoding one more, which is carried into the word before."""
    bits: Numbers


def encoder(groups: int, count: int) -> Coder:
    """With so many tables for each class, and room for so many numbers."""
    words = np.empty(count + 1, np.int32)
    bits = np.empty(2 * count + 2, np.uint32)
    bits[0] = 0
    return Coder(False, np.tile(_first_tables(), (groups, 1)), words, bits)


def pack(coder: Coder, end: State) -> bytes:
    low, _, count, bit = end
    words = np.append(coder.words[:count], -(-low // NARROWEST))
    _carry(words)
    code = words.astype(">u2").tobytes()
    bits = coder.bits[: bit // 32 + 1].astype("<u4").tobytes()[: -(-bit // 8)]
    return pack_counted(code) + pack_counted(bits)


@compiled
def _carry(words: Numbers) -> None:
    """Add what each word has above 16 bits to the one before."""
    for at in range(len(words) - 1, 0, -1):
        words[at - 1] += words[at] >> 16


def decoder(groups: int, cursor: Cursor) -> tuple[Coder, State]:
    code, plain = cursor.counted(), cursor.counted()
    if not code or len(code) % 2:
        raise ValueError("its code is not in whole words")
    # There is room to read past the end, which `finish` then finds out.
    code += bytes(6)
    height = int.from_bytes(code[:6])
    words = np.frombuffer(code[6:], ">u2").astype(np.int32)
    bits = np.frombuffer(plain + bytes(8 + -len(plain) % 4), "<u4").astype(np.uint32)
    return Coder(True, np.tile(_first_tables(), (groups, 1)), words, bits), (height, *START[1:])


def finish(coder: Coder, end: State) -> None:
    """Check that all was read, and no more."""
    if (end[2], -(-end[3] // 32)) != (len(coder.words) - 1, len(coder.bits) - 2):
        raise ValueError("its code holds the wrong numbers")


@cache
def _first_tables() -> Numbers:
    """For each class, a geometric distribution with its mean."""
    if config.DISABLE_JIT:
        raise RuntimeError("Compressed files need Numba's compiler. Unset NUMBA_DISABLE_JIT.")
    tables = np.empty((CLASSES, TOKENS), np.int32)
    for context, table in enumerate(tables):
        mean = (2 + context % 2) << min(context // 2, UNIT_BITS + 1)
        whole = mean + (2 << UNIT_BITS)
        table[:] = [CERTAIN - CERTAIN * mean**n // whole**n for n in STARTS.tolist()]
        table[0] = FIRST_USES
    return tables


@inlined
def size_class(expected: int) -> int:
    """Twice the binary logarithm, rounded down."""
    expected = min(max(expected, 2), 2 ** (CLASSES // 2) - 1)
    length = bit_length(expected)
    return int(2 * length - 4 + (expected >> (length - 2)))


@inlined
def code(coder: Coder, state: State, group: int, context: int, number: int) -> tuple[State, int]:
    """Write this number, or else read one, with a table for this class of size."""
    row = group * CLASSES + context
    low, width, word, bit = state
    unit = width >> PRECISION
    if coder.is_decoding:
        height = np.int64(np.uint64(low) // np.uint64(unit))
        token = find_token(coder.tables, row, min(height, 2**PRECISION))
    else:
        token = TOKEN_OF[np.uint64(min((number - 1 >> SHIFTS[np.uint64(context)]) + 1, STARTS[-1]))]
    start, frequency = _span(coder.tables, row, token)
    low = low - unit * start if coder.is_decoding else low + unit * start
    width = unit * frequency
    # Without branches, since none of these could be predicted.
    is_narrow = width < NARROWEST
    widen = 16 * is_narrow
    if coder.is_decoding:
        following = coder.words[np.uint64(min(word, len(coder.words) - 1))]
        low = (low << widen | following >> 16 - widen) & 2**48 - 1
    else:
        coder.words[np.uint64(word)] = low >> 32
        low = (low & (NARROWEST - 1 | is_narrow - 1)) << widen
    width, word = width << widen, word + is_narrow
    uses = coder.tables[np.uint64(row), 0]
    learn_token(coder.tables, row, token, bit_length(uses) - 1, uses + (uses < MOST_USES))
    least = LEAST[np.uint64(context), np.uint64(token)]
    length = LENGTH[np.uint64(context), np.uint64(token)]
    if token == TOKENS - 1:
        bit, length = _plain(coder, bit, LENGTH_BITS, bit_length(number - least))
    bit, rest = _plain(coder, bit, length, number - least)
    return (low, width, word, bit), least + rest


@inlined
def saving(coder: Coder, group: int, context: int, number: int) -> float:
    """About the bits that `code` would save on a number that is 1 less."""
    row = group * CLASSES + context
    token = min(max(number, 1), 8)
    less = _span(coder.tables, row, token - 1)[1]
    own = _span(coder.tables, row, token)[1]
    # A float's bits are about its logarithm.
    logs = np.float32(less).view(np.int32) - np.float32(own).view(np.int32)
    return float(logs * ((SHIFTS[np.uint64(context)] == 0) & (number < 8)) / 2**23)


@inlined
def code_bits(coder: Coder, state: State, length: int, number: int) -> tuple[State, int]:
    """Write or read a number in so many plain bits."""
    bit, number = _plain(coder, state[3], length, number)
    return (state[0], state[1], state[2], bit), number


@inlined
def _span(tables: Numbers, row: int, token: int) -> tuple[int, int]:
    """Where a token's frequencies start, and how many it has."""
    # Unsigned indices spare the test for negative ones.
    start = (tables[np.uint64(row), np.uint64(token)] >> FRACTION) + token
    stop = (tables[np.uint64(row), np.uint64(token + 1 & TOKENS - 1)] >> FRACTION) + token + 1
    return start, (2**PRECISION if token == TOKENS - 1 else stop) - start


@inlined
def _plain(coder: Coder, bit: int, length: int, number: int) -> tuple[int, int]:
    at = min(bit >> 5, len(coder.bits) - 2)
    low, high = np.uint64(at), np.uint64(at + 1)
    if coder.is_decoding:
        both = np.int64(coder.bits[low]) | np.int64(coder.bits[high]) << 32
        return bit + length, int(both >> (bit & 31) & ((1 << length) - 1))
    coder.bits[low] |= number << (bit & 31)
    coder.bits[high] = number << (bit & 31) >> 32
    return bit + length, number
