"""Round and code coefficients, subband by subband, by how large those around them were.

A subband holds one coefficient of every tile. The weights of the neighbours, in units of 2⁻¹², are
those that predicted sizes best on faces, a video, an MRI volume and a calcium movie.
"""

from typing import Any, NamedTuple

import numpy as np

from ...core.kernel.compiling import compiled, inlined
from ..transform import Numbers
from .instructions import bit_length
from .symbols import UNIT_BITS, Coder, State, code, code_bits, saving, size_class

LARGEST = 2**30
"""Magnitudes stay below this."""
MOST_SIZE = 2**17
"""Larger magnitudes count as this, so that sums of them fit in 32 bits."""
GROUPS = 4
SIZES, RARE_SIZES, RUNS, LEVELS = range(GROUPS)
SQUARED_STEPS_A_BIT = 0.1
"""The error that is worth a bit. At 0.13, files are 1 to 2 % larger."""
WORTH_CODING = 0.95
"""A subband or a quiet run with no coefficient of so many steps is left empty."""
LIKELY_ROUNDING = 0.33
"""Added to a size before it is rounded down, this gives about what it will be coded as."""
RUN, QUIET = 16, 1024
"""So many tiles that expect less in all are first said to be empty or not, which saves time."""


class Subbands(NamedTuple):
    exact: Numbers
    """(subbands, tiles), in steps; empty when decoding."""
    values: Numbers
    """The same as whole numbers, of which the first subband of each channel is given."""
    relatives: Numbers
    """For each subband, its parents and then its cousin. −1 is none."""
    scratch: Numbers
    """(4, tiles + twice the tiles of one row)"""
    by_place: Numbers
    """Working space, as is that: a sum for each tile of an image."""
    columns: int
    places: int
    """The tiles in a row, and in an image."""


@compiled
def code_subbands(coder: Coder, state: State, subbands: Subbands, first: int) -> State:
    return _code_subbands(coder, state, subbands, first)


@inlined
def _code_subbands(coder: Coder, state: State, subbands: Subbands, first: int) -> State:
    level = 0
    for subband in range(first, len(subbands.values)):
        own = 0 if coder.is_decoding else _level(subbands.exact[subband])
        state, level = code(coder, state, LEVELS, size_class((1 + level) << UNIT_BITS), own)
        level = min(level, 30)
        if level:
            _expect(subbands, subband, 1 << level - 1)
            state = _code_subband(coder, state, subbands, subband)
    return state


@inlined
def _level(exact: Numbers) -> int:
    if not _is_worth_coding(exact):
        return 0
    total: Any = 0
    for tile in range(len(exact)):
        size = min(abs(exact[tile]), np.float32(MOST_SIZE))
        total += np.int32(size + np.float32(LIKELY_ROUNDING))
    return int(bit_length((total << UNIT_BITS) // len(exact) | 1))


@inlined
def _expect(subbands: Subbands, subband: int, mean: int) -> None:
    """What the subbands before say of each size. `mean` is the subband's own, in units."""
    tiles = subbands.values.shape[1]
    columns = subbands.columns
    places = subbands.places
    expected, activity, parents = subbands.scratch[0], subbands.scratch[1], subbands.scratch[2]
    by_place = subbands.by_place
    inner = parents[columns:]
    relatives = subbands.relatives[subband]
    count = 0
    for index in range(4):
        count += relatives[index] >= 0
    inner[:tiles].fill(0 if count else 12 * mean >> UNIT_BITS)
    for index in range(count):
        _add_sizes(inner[:tiles], 12 // count, subbands.values[relatives[index]])
    by_place.fill(0)
    for start in range(0, tiles, places):
        _add(by_place, inner[start:])
    for at in range(places):
        by_place[at] = 27 * by_place[at] // (tiles // places)
    left = parents[columns - 1 :]
    right = parents[columns + 1 :]
    below = parents[2 * columns :]
    for t in range(tiles):
        around = parents[t] + left[t] + right[t] + below[t]
        expected[t] = 68 * inner[t] + 5 * (around + activity[t]) + (mean >> 6)
    for start in range(0, tiles, places):
        _add(expected[start : start + places], by_place)
    if relatives[4] >= 0:
        _add_sizes(expected[:tiles], 205, subbands.values[relatives[4]])


@inlined
def _code_subband(coder: Coder, state: State, subbands: Subbands, subband: int) -> State:
    places = subbands.places
    activity = subbands.scratch[1]
    usual = subbands.scratch[3][: subbands.places]
    usual.fill(0)
    for image in range(subbands.values.shape[1] // places):
        own = slice(image * places, (image + 1) * places)
        values = subbands.values[subband][own]
        expected = subbands.scratch[0][own]
        if image:
            _add_sizes(expected, 246, subbands.values[subband][own.start - places :])
        _add_sizes(expected, 10, usual)
        state = _code_image(
            coder, state, subbands.exact[subband][own], values, expected, subbands.columns
        )
        _follow(usual, values, min(3, bit_length(image + 1) - 1))
    _follow(activity, subbands.values[subband], 3)
    return state


@inlined
def _code_image(
    coder: Coder, state: State, exact: Numbers, values: Numbers, expected: Numbers, columns: int
) -> State:
    for start in range(0, len(values), RUN):
        stop = min(start + RUN, len(values))
        total = 0
        group = SIZES
        left = 0
        for t in range(np.uint64(start), np.uint64(stop)):
            total += expected[t]
        if start:
            left = values[start - 1]
        if total < QUIET and not left:
            is_used = not coder.is_decoding and _is_worth_coding(exact[start:stop])
            state, flag = code(coder, state, RUNS, size_class(total), int(is_used))
            if not flag:
                continue
            group = RARE_SIZES
        if not coder.is_decoding:
            _round_run(coder, group, exact, values, expected, columns, start, stop)
        for t in range(start, stop):
            at = np.uint64(t)
            value = values[at]
            context = _context(values, expected, t, left, columns)
            state, size = code(coder, state, group, context, abs(value))
            state, is_negative = code_bits(coder, state, int(size > 0), int(value < 0))
            if coder.is_decoding:
                values[at] = value = (size & LARGEST - 1) * (1 - 2 * is_negative)
            left, group = value, group * (value == 0)
    return state


@inlined
def _context(values: Numbers, expected: Numbers, t: int, left: int, columns: int) -> int:
    up = values[np.uint64(t - columns)] if t >= columns else 0
    return size_class(expected[np.uint64(t)] + 328 * (_size(left) + _size(up)))


@inlined
def _round_run(
    coder: Coder,
    group: int,
    exact: Numbers,
    values: Numbers,
    expected: Numbers,
    columns: int,
    start: int,
    stop: int,
) -> None:
    """To the nearest whole number, or the one below it if the bits saved are worth the error."""
    left = values[start - 1] if start else 0
    for t in range(start, stop):
        steps = abs(exact[np.uint64(t)])
        size = int(steps + np.float32(0.5))
        bits = saving(coder, group, _context(values, expected, t, left, columns), size) + (
            size == 1
        )
        size -= (2 * (steps - size) + 1 < SQUARED_STEPS_A_BIT * bits) & (size > 0)
        values[np.uint64(t)] = size * (1 - 2 * (exact[np.uint64(t)] < 0))
        # A guess, so that the next need not wait for this one.
        left = int(steps + np.float32(LIKELY_ROUNDING))


@inlined
def _is_worth_coding(exact: Numbers) -> bool:
    is_any = False
    for t in range(len(exact)):
        is_any |= abs(exact[t]) > np.float32(WORTH_CODING)
    return is_any


@inlined
def _follow(means: Numbers, values: Numbers, rate: int) -> None:
    """Move running means, in 64ths, towards these values' sizes."""
    for t in range(len(values)):
        means[t] += np.int32(64 * _size(values[t]) - means[t]) >> rate


@inlined
def _size(value: int) -> int:
    return min(abs(value), MOST_SIZE)


@inlined
def _add_sizes(sums: Numbers, weight: int, values: Numbers) -> None:
    for t in range(len(sums)):
        sums[t] += weight * _size(values[t])


@inlined
def _add(sums: Numbers, terms: Numbers) -> None:
    for t in range(len(sums)):
        sums[t] += terms[t]
