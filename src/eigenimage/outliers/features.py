"""Local sums of a residual, in which a scratch or a hole stands out of the noise.

Images are taken as one long row, since long runs are fast. A sum that wraps round an edge is then
merely of another shape, and like every other is weighed by its own spread on good images.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.kernel.compiling import compiled, inlined

type Floats = NDArray[np.floating[Any]]

KINDS = 6
"""Single pixels; squares of 2, 4 and 8 a side; and lines that run down, and across."""
LINE = 16
"""Pixels long, in every slope up to 45°."""
SLOPES = 2 * LINE - 1


def ends_of(shape: tuple[int, ...]) -> NDArray[np.intp]:
    """Where each kind of sum ends, among those of a plane of this shape."""
    h, w = shape[-2:]
    return np.cumsum([h * w] * 4 + [SLOPES * -(-h // LINE) * w, SLOPES * -(-w // LINE) * h])


def summed_squares(planes: Floats) -> Floats:
    """Of each local sum over images shaped (n, c, h, w): (c, sums)."""
    ends = ends_of(planes.shape)
    squares = np.zeros((planes.shape[1], ends[-1]), np.float32)
    _visit(planes.astype(np.float32, copy=False), ends, squares, np.empty((0, KINDS), np.float32))
    return squares


def peaks(planes: Floats, weights: Floats) -> Floats:
    """For each image, the largest weighted sum of each kind."""
    largest = np.zeros((len(planes), KINDS), np.float32)
    writable = np.require(weights, requirements="W")  # joblib's workers map them read-only
    _visit(planes.astype(np.float32, copy=False), ends_of(planes.shape), writable, largest)
    return largest


@compiled
def _visit(planes: Floats, ends: NDArray[np.intp], each: Floats, largest: Floats) -> None:
    """Add the sums' squares to `each` or, if there is room in `largest`, weigh them by it."""
    count, channels, h, w = planes.shape
    room = 2 * (h + LINE) * (w + LINE) + 4 * LINE
    sums = np.zeros(ends[-1], np.float32)
    first = np.zeros(room, np.float32)
    second = np.zeros(room, np.float32)
    for image in range(count):
        for channel in range(channels):
            plane, own = planes[image, channel], each[channel]
            _squares(plane.ravel(), w, sums, first)
            _lines(plane, sums[ends[3] : ends[4]], first, second)
            _lines(plane.T, sums[ends[4] :], first, second)
            if not len(largest):
                own += sums * sums
                continue
            for kind in range(KINDS):
                start = ends[kind - 1] if kind else 0
                peak = _peak(sums[start : ends[kind]], own[start:])
                largest[image, kind] = max(largest[image, kind], peak)


@inlined
def _squares(pixels: Floats, width: int, sums: Floats, pairs: Floats) -> None:
    size = len(pixels)
    for at in range(size):
        sums[at] = pixels[at]
    for doubling in range(3):
        reach = 1 << doubling
        smaller = sums[doubling * size : (doubling + 1) * size]
        _add(pairs[:size], smaller, smaller[reach:])
        _add(sums[(doubling + 1) * size :][:size], pairs[:size], pairs[:size][reach * width :])


@inlined
def _lines(plane: Floats, sums: Floats, old: Floats, new: Floats) -> None:
    """Each is the sum of two of half the length, as in Brady's discrete Radon transform (1998)."""
    h, w = plane.shape
    size = -(-h // LINE) * w
    # The rows at one place in their lines lie together.
    for y in range(-(-h // LINE) * LINE):
        row = old[y % LINE * size + y // LINE * w :]
        for x in range(w):
            row[x] = plane[y, x] if y < h else 0
    for doubling in range(4):
        reach, target = 1 << doubling, sums if doubling == 3 else new
        for group in range(LINE // (2 * reach)):
            for index in range(4 * reach - 1):
                slope = index + 1 - 2 * reach
                half = int(slope / 2)
                at = (2 * group * (2 * reach - 1) + half + reach - 1) * size
                upper = old[at:][:size]
                lower = old[at + (2 * reach - 1) * size :][:size]
                out = target[(group * (4 * reach - 1) + index) * size :][:size]
                shift = slope - half
                if shift >= 0:
                    _add(out, upper, lower[shift:])
                else:
                    _add(out[:-shift], upper, lower[:0])
                    _add(out[-shift:], upper[-shift:], lower)
        old, new = new, old


@inlined
def _add(out: Floats, first: Floats, second: Floats) -> None:
    """Past its end, the second counts as 0."""
    both = min(len(out), len(second))
    for at in range(both):
        out[at] = first[at] + second[at]
    for at in range(both, len(out)):
        out[at] = first[at]


@inlined
def _peak(sums: Floats, weights: Floats) -> float:
    # The bits of positive floats sort as they do, and a maximum of integers vectorises.
    bits = np.int32(0)
    for at in range(len(sums)):
        bits = max(bits, np.float32(abs(sums[at]) * weights[at]).view(np.int32))
    return float(np.int32(bits).view(np.float32))
