"""Sort pixels by their neighbours, which tell the scene's brightness and not the pixel's noise."""

from typing import Any

import numpy as np

from ...core.kernel.compiling import compiled, inlined
from ..transform import Numbers

OCTAVES = 24
"""Of brightness below the top of the range, which is as far as float32 sees."""
REACH = 2
"""Of the mean. Its 24 neighbours tell 0.1 photons a pixel from 0.5, where 8 do not."""
LONE, LONE_FLOOR = 8, 1 / 64
"""A pixel at so many times its neighbours' median, and this share of the range more, is a corner or
a point of light. It goes by its own value."""


@compiled
def classify(padded: Numbers, wide: Numbers, truth: Numbers, cells: Numbers, sums: Numbers) -> None:
    """Number each pixel by three octaves: of its 8 neighbours' median, its 24's mean, and `wide`.

    `padded` is from 0 to 1, with margins of REACH. For each number, `sums` gets the count of pixels
    where `truth` is not NaN, their total, and their squared distances to the nearest neighbour.
    """
    frames, rows, columns = cells.shape
    gaps = np.empty(columns, np.float32)
    tall = np.empty(columns + 2 * REACH, np.float32)
    for t in range(frames):
        for y in range(rows):
            _classify_row(padded[t, y:], wide[t, y], tall, cells[t, y], gaps)
            _add_row(truth[t, y], cells[t, y], gaps, sums)


@inlined
def _classify_row(
    rows: Numbers, wide: Numbers, tall: Numbers, cells: Numbers, gaps: Numbers
) -> None:
    top, up, row, down, bottom = rows[0], rows[1], rows[2], rows[3], rows[4]
    for x in range(len(tall)):
        tall[x] = top[x] + up[x] + row[x] + down[x] + bottom[x]
    for x in range(len(cells)):
        own, left, right = row[x + 2], row[x + 1], row[x + 3]
        gaps[x] = min(
            abs(left - own), abs(right - own), abs(up[x + 2] - own), abs(down[x + 2] - own)
        )
        a, b, c, d = _sorted(up[x + 1], up[x + 2], up[x + 3], left)
        e, f, g, h = _sorted(down[x + 1], down[x + 2], down[x + 3], right)
        fourth = max(min(a, h), min(b, g), min(c, f), min(d, e))
        fifth = min(max(a, h), max(b, g), max(c, f), max(d, e))
        median = (fourth + fifth) * np.float32(1 / 2)
        is_lone = own > np.float32(LONE) * median + np.float32(LONE_FLOOR)
        mean = (tall[x] + tall[x + 1] + tall[x + 2] + tall[x + 3] + tall[x + 4] - own) / np.float32(
            24
        )
        near = OCTAVES * _octave(own if is_lone else median) + _octave(mean)
        cells[x] = OCTAVES * near + _octave(wide[x])


@inlined
def _add_row(pixels: Numbers, cells: Numbers, gaps: Numbers, sums: Numbers) -> None:
    for x in range(len(cells)):
        if pixels[x] == pixels[x]:
            cell = np.uint64(cells[x])
            sums[cell, 0] += 1
            sums[cell, 1] += pixels[x]
            sums[cell, 2] += gaps[x] * gaps[x]


@inlined
def _sorted(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any, Any, Any]:
    a, b, c, d = min(a, b), max(a, b), min(c, d), max(c, d)
    low, high = max(a, c), min(b, d)
    return min(a, c), min(low, high), max(low, high), max(b, d)


@inlined
def _octave(height: Any) -> Any:
    """From the exponent's bits, with 0 for the darkest."""
    return min(max((np.float32(height).view(np.int32) >> 23) - 127 + OCTAVES, 0), OCTAVES - 1)
