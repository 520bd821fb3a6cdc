"""A filter that the encoder fits, to take out the ringing that rounding left.

Each term is how far two opposite neighbours lie from a pixel, cut off at a limit, so that small
ripples are smoothed and edges are not. The idea is that of VVC's adaptive loop filter.
"""

from typing import Any

import numpy as np

from ...core.kernel.compiling import compiled, inlined
from ..transform import Numbers

REACH = 2
"""As far as any of the TERMS looks."""
_AWAY = [(0, 0, 1), (0, 1, 0), (0, 1, 1), (0, 1, -1), (0, 0, 2), (0, 2, 0), (1, 0, 0), (2, 0, 0)]
TERMS = np.array([(*away, limit) for limit in (6, 24, 128) for away in _AWAY])
"""Frames, rows and columns away; and the limit, in 32nds of a step."""
DIRECTIONS = len(_AWAY)
WEIGHT_BITS = 8
"""Of a weight's fraction, so that an int8 holds −½ to ½."""
RUN = 1024
"""Pixels whose neighbours stay in the nearest cache."""


@compiled
def pad(synthesis: Numbers, background: Numbers, low: int, high: int, padded: Numbers) -> None:
    """Their clipped sum, with its outermost values repeated REACH times on every side."""
    _pad(synthesis, background, low, high, padded)


@inlined
def _pad(synthesis: Numbers, background: Numbers, low: int, high: int, padded: Numbers) -> None:
    frames, rows, columns = synthesis.shape
    for t in range(len(padded)):
        for y in range(padded.shape[1]):
            row, own = padded[t, y], min(max(y - REACH, 0), rows - 1)
            frame = min(max(t - REACH, 0), frames - 1)
            values = synthesis[frame, own]
            base = background[frame % len(background), own]
            for x in range(columns):
                row[x + REACH] = min(max(np.float64(values[x]) + base[x], low), high)
            for x in range(REACH):
                row[x], row[columns + REACH + x] = row[REACH], row[columns + REACH - 1]


@compiled
def restore(
    padded: Numbers,
    weights: Numbers,
    rounded: Numbers,
    background: Numbers,
    out: Numbers,
    unit: float,
) -> None:
    """Filter a padded volume, and put its exact background in the place of the rounded one."""
    # Rows are taken end to end, margins and all, since long runs are fast.
    _, rows, columns = padded.shape
    flat = padded.ravel()
    frame = np.empty((rows - 2 * REACH, columns), np.int32)
    sums = frame.ravel()[: -2 * REACH]
    for t in range(len(out)):
        for first in range(0, len(sums), RUN):
            start = ((t + REACH) * rows + REACH) * columns + REACH + first
            _restore_run(sums[first : first + RUN], flat, start, rows, columns, weights)
        own = t % len(background)
        for y in range(out.shape[1]):
            for x in range(out.shape[2]):
                out[t, y, x] = (frame[y, x] - rounded[own, y, x]) * unit + background[own, y, x]


@inlined
def _restore_run(
    sums: Numbers, flat: Numbers, start: int, rows: int, columns: int, weights: Numbers
) -> None:
    sums.fill(1 << WEIGHT_BITS - 1)
    own = flat[start:]
    for term in range(len(TERMS)):
        away = (TERMS[term, 0] * rows + TERMS[term, 1]) * columns + TERMS[term, 2]
        if weights[term]:
            before, after = flat[start - away :], flat[start + away :]
            _add_term(sums, own, before, after, np.int32(TERMS[term, 3]), weights[term])
    for x in range(len(sums)):
        sums[x] = own[x] + (sums[x] >> WEIGHT_BITS)


@inlined
def _add_term(
    sums: Numbers, own: Numbers, before: Numbers, after: Numbers, limit: Any, weight: int
) -> None:
    for x in range(len(sums)):
        sums[x] += weight * _term(np.int32(before[x] - own[x]), np.int32(after[x] - own[x]), limit)


@inlined
def _term(before: Any, after: Any, limit: Any) -> Any:
    """From how far the two neighbours lie from the pixel."""
    least: Any = np.int32(-limit)
    return min(max(before, least), limit) + min(max(after, least), limit)


@compiled
def gather_terms(flat: Numbers, places: Numbers, away: Numbers, terms: Numbers) -> None:
    """Each term at these places, (terms, places), for a fit. `away` is each term's offset."""
    for first in range(DIRECTIONS):
        for index, place in enumerate(places):
            own = flat[np.uint64(place)]
            before = flat[np.uint64(place - away[first])] - own
            after = flat[np.uint64(place + away[first])] - own
            for term in range(first, len(TERMS), DIRECTIONS):
                terms[term, index] = _term(before, after, TERMS[term, 3])
