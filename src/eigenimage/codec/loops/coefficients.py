"""Round and code coefficients, plane by plane, by how large those around them were.

A plane holds one coefficient of every tile. The weights of the neighbours, in units of 2⁻¹², are
those that foretold sizes best on faces, a video, an MRI volume and a calcium movie.
"""

from typing import Any, NamedTuple

import numpy as np

from ...core.kernel.compiling import compiled, inlined
from .instructions import bit_length
from .symbols import UNIT_BITS, Array, Coder, Place, code, code_bits, saving, size_class

LARGEST = 2**30
"""Magnitudes stay below this."""
MOST_SIZE = 2**17
"""Larger magnitudes count as this, so that sums of them fit in 32 bits."""
GROUPS = 4
SIZES, RARE_SIZES, RUNS, LEVELS = range(GROUPS)
SQUARED_STEPS_A_BIT = 0.1
"""The error that is worth a bit. At 0.13, files are 1 to 2 % larger."""
WORTH_CODING = 0.95
"""A plane or a quiet run with no coefficient of so many steps is left empty."""
LIKELY_ROUNDING = 0.33
"""Added to a size before it is rounded down, this gives about what it will be coded as."""
RUN, QUIET = 16, 1024
"""So many tiles that expect less in all are first said to be empty or not, which saves time."""


class Planes(NamedTuple):
    exact: Array
    """(planes, tiles), in steps; empty when decoding."""
    values: Array
    """The same as whole numbers, of which the first plane of each channel is given."""
    relatives: Array
    """For each plane, its parents and then its cousin. −1 is none."""
    scratch: Array
    """(4, tiles + twice the tiles of one row)"""
    by_place: Array
    """Working space, as is that: a sum for each tile of an image."""
    columns: int
    places: int
    """The tiles in a row, and in an image."""


@compiled
def code_planes(coder: Coder, place: Place, planes: Planes, first: int) -> Place:
    return _code_planes(coder, place, planes, first)


@inlined
def _code_planes(coder: Coder, place: Place, planes: Planes, first: int) -> Place:
    level = 0
    for plane in range(first, len(planes.values)):
        own = 0 if coder.is_decoding else _level(planes.exact[plane])
        place, level = code(coder, place, LEVELS, size_class((1 + level) << UNIT_BITS), own)
        level = min(level, 30)
        if level:
            _expect(planes, plane, 1 << level - 1)
            place = _code_plane(coder, place, planes, plane)
    return place


@inlined
def _level(exact: Array) -> int:
    if not _is_worth_coding(exact):
        return 0
    total: Any = 0
    for tile in range(len(exact)):
        size = min(abs(exact[tile]), np.float32(MOST_SIZE))
        total += np.int32(size + np.float32(LIKELY_ROUNDING))
    return int(bit_length((total << UNIT_BITS) // len(exact) | 1))


@inlined
def _expect(planes: Planes, plane: int, mean: int) -> None:
    """What the planes before say of each size. `mean` is the plane's own, in units."""
    tiles, columns, places = planes.values.shape[1], planes.columns, planes.places
    expected, activity, parents = planes.scratch[0], planes.scratch[1], planes.scratch[2]
    by_place = planes.by_place
    inner, relatives, count = parents[columns:], planes.relatives[plane], 0
    for index in range(4):
        count += relatives[index] >= 0
    inner[:tiles].fill(0 if count else 12 * mean >> UNIT_BITS)
    for index in range(count):
        _add_sizes(inner[:tiles], 12 // count, planes.values[relatives[index]])
    by_place.fill(0)
    for start in range(0, tiles, places):
        _add(by_place, inner[start:])
    for at in range(places):
        by_place[at] = 27 * by_place[at] // (tiles // places)
    left, right, below = parents[columns - 1 :], parents[columns + 1 :], parents[2 * columns :]
    for t in range(tiles):
        around = parents[t] + left[t] + right[t] + below[t]
        expected[t] = 68 * inner[t] + 5 * (around + activity[t]) + (mean >> 6)
    for start in range(0, tiles, places):
        _add(expected[start : start + places], by_place)
    if relatives[4] >= 0:
        _add_sizes(expected[:tiles], 205, planes.values[relatives[4]])


@inlined
def _code_plane(coder: Coder, place: Place, planes: Planes, plane: int) -> Place:
    places, activity, usual = planes.places, planes.scratch[1], planes.scratch[3][: planes.places]
    usual.fill(0)
    for image in range(planes.values.shape[1] // places):
        own = slice(image * places, (image + 1) * places)
        values, expected = planes.values[plane][own], planes.scratch[0][own]
        if image:
            _add_sizes(expected, 246, planes.values[plane][own.start - places :])
        _add_sizes(expected, 10, usual)
        place = _code_image(
            coder, place, planes.exact[plane][own], values, expected, planes.columns
        )
        _follow(usual, values, min(3, bit_length(image + 1) - 1))
    _follow(activity, planes.values[plane], 3)
    return place


@inlined
def _code_image(
    coder: Coder, place: Place, exact: Array, values: Array, expected: Array, columns: int
) -> Place:
    for start in range(0, len(values), RUN):
        stop, total, group, left = min(start + RUN, len(values)), 0, SIZES, 0
        for t in range(np.uint64(start), np.uint64(stop)):
            total += expected[t]
        if start:
            left = values[start - 1]
        if total < QUIET and not left:
            is_used = not coder.is_decoding and _is_worth_coding(exact[start:stop])
            place, flag = code(coder, place, RUNS, size_class(total), int(is_used))
            if not flag:
                continue
            group = RARE_SIZES
        if not coder.is_decoding:
            _round_run(coder, group, exact, values, expected, columns, start, stop)
        for t in range(start, stop):
            at = np.uint64(t)
            value, kind = values[at], _class(values, expected, t, left, columns)
            place, size = code(coder, place, group, kind, abs(value))
            place, is_negative = code_bits(coder, place, int(size > 0), int(value < 0))
            if coder.is_decoding:
                values[at] = value = (size & LARGEST - 1) * (1 - 2 * is_negative)
            left, group = value, group * (value == 0)
    return place


@inlined
def _class(values: Array, expected: Array, t: int, left: int, columns: int) -> int:
    up = values[np.uint64(t - columns)] if t >= columns else 0
    return size_class(expected[np.uint64(t)] + 328 * (_size(left) + _size(up)))


@inlined
def _round_run(
    coder: Coder,
    group: int,
    exact: Array,
    values: Array,
    expected: Array,
    columns: int,
    start: int,
    stop: int,
) -> None:
    """To the nearest whole number, or the one below it if the bits saved are worth the error."""
    left = values[start - 1] if start else 0
    for t in range(start, stop):
        steps = abs(exact[np.uint64(t)])
        size = int(steps + np.float32(0.5))
        bits = saving(coder, group, _class(values, expected, t, left, columns), size) + (size == 1)
        size -= (2 * (steps - size) + 1 < SQUARED_STEPS_A_BIT * bits) & (size > 0)
        values[np.uint64(t)] = size * (1 - 2 * (exact[np.uint64(t)] < 0))
        # A guess, so that the next need not wait for this one.
        left = int(steps + np.float32(LIKELY_ROUNDING))


@inlined
def _is_worth_coding(exact: Array) -> bool:
    is_any = False
    for t in range(len(exact)):
        is_any |= abs(exact[t]) > np.float32(WORTH_CODING)
    return is_any


@inlined
def _follow(means: Array, values: Array, rate: int) -> None:
    """Move running means, in 64ths, towards these values' sizes."""
    for t in range(len(values)):
        means[t] += np.int32(64 * _size(values[t]) - means[t]) >> rate


@inlined
def _size(value: int) -> int:
    return min(abs(value), MOST_SIZE)


@inlined
def _add_sizes(sums: Array, weight: int, values: Array) -> None:
    for t in range(len(sums)):
        sums[t] += weight * _size(values[t])


@inlined
def _add(sums: Array, terms: Array) -> None:
    for t in range(len(sums)):
        sums[t] += terms[t]
