"""Decode the bands of format version 1, which docs/formats/compressed-1.md specifies.

A coefficient is about as large as its parents, the coefficients one index lower in its tile. So
planes are coded in waves of equal index sum, and each value joins the stream of those that were
expected to be as large. Most values are zero: a stream holds runs of zeros and magnitudes.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from .scheme import Scheme
from .streams import Cursor
from .transform import FINENESS, Numbers, Shape, from_subbands

CLASSES = 25
LEVELS = 26
LARGEST = 2**30
"""Magnitudes stay below this."""
VERBATIM, TRANSFORMED, CORRECTED = range(3)
_CAP = 511  # Keeps the sums of magnitudes within 16 bits.


def decode_band(
    cursor: Cursor, shape: Shape, background: Numbers, scheme: Scheme, correction_step: float
) -> Numbers:
    (form,), transform = cursor.take(1), scheme.transform
    if form == VERBATIM:
        return _read_verbatim(cursor, shape, scheme.dtype)
    if form not in (TRANSFORMED, CORRECTED):
        raise ValueError("a band is of no known form")
    planes = decode_planes(cursor, transform.tile, transform.grid(shape))
    values = np.multiply(transform.synthesise(planes, shape), scheme.step / FINENESS, dtype=float)
    pixels = scheme.finished(values + background).astype(scheme.dtype)
    if form == TRANSFORMED:
        return pixels
    corrections = from_subbands(decode_planes(cursor, transform.tile, transform.grid(shape)), shape)
    return scheme.finished(corrections * correction_step + pixels)


def _read_verbatim(cursor: Cursor, shape: Shape, dtype: np.dtype[Any]) -> Numbers:
    differences = cursor.numbers(math.prod(shape), below=256**dtype.itemsize)
    bits = differences.cumsum(dtype=f"u{dtype.itemsize}").reshape(shape[3], *shape[:3])
    pixels = np.moveaxis(bits != 0 if dtype.kind == "b" else bits.view(dtype), 0, 3)
    if not np.isfinite(pixels).all():
        raise ValueError("it holds NaN or infinity")
    return pixels


@lru_cache(16)
def _family(tile: Shape) -> tuple[list[Numbers], Numbers]:
    """The planes of each wave, and each plane's parents. The first plane's is a row of zeros."""
    indices = np.indices(tile).reshape(len(tile), -1).T
    strides = [math.prod(tile[axis + 1 :]) for axis in range(len(tile))]
    slots = max(1, sum(side > 1 for side in tile))
    parents = np.empty((len(indices), slots), np.intp)
    for plane, index in enumerate(indices.tolist()):
        own = [plane - stride for i, stride in zip(index, strides, strict=True) if i] or [-1]
        parents[plane] = (own * slots)[:slots]
    sums = indices.sum(axis=1)
    return [np.flatnonzero(sums == wave) for wave in range(sums.max() + 1)], parents


class _Model:
    """Sorts the values of planes into classes, by what it has seen of their parents."""

    def __init__(self, tile: Shape, grid: Shape, levels: Numbers) -> None:
        waves, self._parents = _family(tile)
        self.waves = [planes for wave in waves if len(planes := wave[levels[wave] > 0])]
        self._levels = levels
        self._magnitudes = np.zeros((len(levels) + 1, *grid), np.uint16)
        self._inherited = np.zeros_like(self._magnitudes)

    def see(self, planes: Numbers, values: Numbers) -> None:
        self._magnitudes[planes] = np.minimum(np.abs(values), _CAP)

    def classes(self, planes: Numbers) -> Numbers:
        parents = self._parents[planes].T
        first = self._inherited[planes] = self._magnitudes[parents].sum(axis=0, dtype=np.uint16)
        second = self._inherited[parents].sum(axis=0, dtype=np.uint16)
        return _classes(first, second, self._levels[planes]).ravel()


def _classes(first: Numbers, second: Numbers, levels: Numbers) -> Numbers:
    """The binary logarithm of the size to expect, from the sums over parents and grandparents."""
    count, _, _, width = first.shape
    near = 8 * first + 2 * second
    # Neighbours are taken in memory order, wrapping round the edges, since long runs are fast.
    row, sums = near.reshape(count, -1), first.reshape(count, -1)
    for shift in (1, width):
        row[:, shift:] += sums[:, :-shift]
        row[:, :-shift] += sums[:, shift:]
    place = 1024 * first.sum(axis=1, dtype=np.int64, keepdims=True) // first.shape[1]
    place += 1 << (levels.astype(np.int64).reshape(-1, 1, 1, 1) - 1)
    expected = np.multiply(near, 256, dtype=np.float32)
    expected += place.astype(np.float32)
    # Whole numbers below 2²⁴ are exact, so the exponent is too; larger ones share the last class.
    classes: Numbers = (expected.view(np.int32) >> 23).astype(np.uint8) - np.uint8(127)
    return classes.clip(np.uint8(0), np.uint8(CLASSES - 1))


def _diagonals(plane: Numbers) -> Iterator[tuple[tuple[slice, slice], Numbers]]:
    """Walk a plane with a zero border: each diagonal, and the mean of the values left and above."""
    _, rows, columns = plane.shape
    flat, stride = plane.reshape(len(plane), -1), columns - 1
    for total in range(2, rows + columns - 1):
        start, stop = (total + row * stride for row in (max(1, total - stride), min(rows, total)))
        left, above = (flat[:, start - back : stop - back : stride] for back in (1, columns))
        yield np.s_[:, start:stop:stride], (left + above) >> 1


def _unpredict(differences: Numbers) -> Numbers:
    bordered = np.pad(differences.astype(np.int64), [(0, 0), (1, 0), (1, 0)])
    for diagonal, prediction in _diagonals(bordered):
        bordered.reshape(len(bordered), -1)[diagonal] += prediction
    if np.abs(bordered).max() >= LARGEST:
        raise ValueError("its coefficients are too large")
    return bordered[:, 1:, 1:]


def _class_starts(classes: Numbers, order: Numbers) -> Numbers:
    return classes.searchsorted(np.arange(CLASSES + 1, dtype=np.uint8), sorter=order)


def decode_planes(cursor: Cursor, tile: Shape, grid: Shape) -> Numbers:
    values = np.zeros((math.prod(tile), *grid), np.int32)
    levels = cursor.numbers(len(values), below=LEVELS)
    if not levels.any():
        return values.reshape(*tile, *grid)
    keys, nonzero = _read_streams(cursor, values.size)
    passed = np.arange(CLASSES) * values.size  # The key of each class's next value.
    placed = 0
    model = _Model(tile, grid, levels)
    for planes in model.waves:
        classes = model.classes(planes)
        order = classes.argsort(kind="stable")
        starts = _class_starts(classes, order)
        low, high = keys.searchsorted([passed, passed + np.diff(starts)])
        wave = np.zeros(len(classes), np.int32)
        for kind in np.flatnonzero(low < high):
            own = slice(low[kind], high[kind])
            wave[order[keys[own] + (starts[kind] - passed[kind])]] = nonzero[own]
        values[planes] = wave = wave.reshape(-1, *grid)
        model.see(planes, wave)
        passed += np.diff(starts)
        placed += (high - low).sum()
    if placed != len(keys):
        raise ValueError("it holds more values than it has room for")
    values[0] = _unpredict(values[0])
    return values.reshape(*tile, *grid)


def _read_streams(cursor: Cursor, size: int) -> tuple[Numbers, Numbers]:
    """The values that are not zero, and their keys: class × size + place within the class."""
    counts = cursor.numbers(CLASSES, below=size + 1).tolist()
    if not 0 < sum(counts) <= size:
        raise ValueError("its count of values is impossible")
    keys, magnitudes = [], []
    for kind, count in enumerate(counts):
        if count:
            places = np.cumsum(cursor.numbers(count, below=size).astype(np.int64) + 1) - 1
            if places[-1] >= size:
                raise ValueError("a run of zeros is too long")
            keys.append(places + kind * size)
            magnitudes.append(cursor.numbers(count, below=LARGEST - 1).astype(np.int32) + 1)
    signs = np.frombuffer(cursor.take(-(-sum(counts) // 8)), np.uint8)
    negative = np.unpackbits(signs, count=sum(counts)).view(np.int8)
    return np.concatenate(keys), np.concatenate(magnitudes) * (1 - 2 * negative)
