"""ΣA, Σ AAᵀ and Σ AᵀA over a block of matrices, where a fit spends its time.

A few images at a time are centred into lanes. Their rows, and then their columns, are copied into
a panel of strips one vector wide, and each pair of strips adds a 16 × 16 square to the scatter.
"""

import operator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..arrays import Floats, float_dtype, leaves_float32
from ..gram import BOTH_SIDES, MIDPOINT, Side
from ..sizes import images_in, spans
from ..threads import map_threads, thread_count
from .buffers import aligned_zeros, flat_planes, rounded_up
from .compiling import compiled
from .vectors import LANES, add_outer, add_tile, copy_transposed, copy_vector, height, zero_tile

DEPTH = 256
"""The lines in a panel: one strip of them stays in the nearest cache while the others pass by."""
INTEGER_BITS = 12
"""Of a centred pixel in a lane. With more, int32 sums fill so soon that floats are faster."""
OWN_LANES, SHARED_LANES = 2**17, 2**21
"""Centred at once: as many as stay in one thread's cache, or as repay starting several."""


class PanelJob(NamedTuple):
    """How one thread adds a panel to a scatter."""

    run: int
    """The most lines whose products a tile can add without wrapping."""
    weight: float
    thread: int
    threads: int


def sums_and_scatters(
    planes: NDArray[Any], origin: Floats, sides: tuple[Side, ...], may_round: bool = False
) -> list[Floats]:
    """ΣA, the scatters unfinished, and the energy that rounding added to them. All add over blocks.

    A is `planes` (n, c, h, w) less `origin` (c, h, w), which must subtract without rounding.
    Integers are multiplied exactly while they fit in `INTEGER_BITS`. Wider ones are multiplied as
    floats or, if `may_round`, lose their last bits.
    """
    sums = _Sums(planes, origin, sides)
    for span in spans(len(planes), 2 * sums.room):
        pixels = flat_planes(planes[span])
        is_integer = pixels.dtype.kind != "f"
        largest = _largest_difference(pixels, sums.origin) if pixels.dtype.char in "Hh" else 255
        if is_integer and (may_round or largest < 2**INTEGER_BITS):
            sums.add_integers(pixels, largest)
        else:
            sums.add_floats(pixels)
    scatters = [sums.scatters[side] for side in sides]
    if leaves_float32(planes, scatters[0].diagonal()[: sums.lengths[sides[0]]]):
        return sums_and_scatters(planes.astype(np.float64), origin, sides)
    return [sums.total.reshape(origin.shape), *scatters, np.array(sums.rounding)]


def finished(scatter: Floats, side: Side, mean: NDArray[Any], count: int) -> Floats:
    """The scatter about the mean of the A, symmetric and without padding. It changes in place."""
    channels, h, w = mean.shape
    lanes = aligned_zeros((channels * h + LANES, w), mean.dtype)
    lanes[:-LANES] = mean.reshape(-1, w)
    panel = _panels(1, len(scatter), mean.dtype)[0]
    sides = (scatter, scatter[:0]) if side == "columns" else (scatter[:0], scatter)
    _add_planes(lanes, channels, h, panel, PanelJob(2 * DEPTH, -float(count), 0, 1), *sides)
    return _mirrored(scatter, h if side == "columns" else w)


def gram(rows: NDArray[np.uint8], threads: int) -> Floats:
    """X Xᵀ exactly, for X = rows − MIDPOINT. Here a lane holds two neighbouring pixels."""
    count, length = rows.shape

    def add(share: slice) -> Floats:
        scatter = _scatter(count)
        panel = _panels(1, rounded_up(count), np.int32)[0]
        lanes = aligned_zeros((count + LANES, 4 * DEPTH + LANES), np.int32)
        pixels = lanes.view(np.int16)[:count]
        for span in spans(share.stop - share.start, pixels.shape[1]):
            width = span.stop - span.start
            np.subtract(rows[:, share][:, span], np.int16(MIDPOINT), out=pixels[:, :width])
            pixels[:, width:] = 0
            _add_planes(
                lanes, 1, count, panel, PanelJob(2 * DEPTH, 1.0, 0, 1), scatter, scatter[:0]
            )
        return scatter

    shares = map_threads(add, spans(length, -(-length // threads)))
    return _mirrored(reduce(operator.iadd, shares), count)


def _scatter(length: int) -> Floats:
    # Rows that lie a power of two apart would evict each other from the cache.
    return aligned_zeros((rounded_up(length), rounded_up(length) + 8), np.float64)


def _panels(count: int, length: int, dtype: DTypeLike) -> NDArray[Any]:
    return aligned_zeros((count, length // LANES, DEPTH + LANES + 1, LANES), dtype)


class _Sums:
    """The running sums of one block, and the memory in which they are made."""

    def __init__(self, planes: NDArray[Any], origin: Floats, sides: tuple[Side, ...]) -> None:
        count, channels, h, w = planes.shape
        floats = float_dtype(planes)
        is_integer = planes.dtype.kind != "f" and floats == np.float32
        self.origin = origin.reshape(channels, -1).astype(np.int32 if is_integer else floats)
        self.total, self.rounding = np.zeros(self.origin.shape), 0.0
        self._h = h
        self.lengths = {
            side: length * (side in sides) for side, length in zip(BOTH_SIDES, (h, w), strict=True)
        }
        self.scatters = {side: _scatter(length) for side, length in self.lengths.items()}
        longest = max(map(len, self.scatters.values()))
        threads = thread_count() if longest > DEPTH else 1
        self.room = min(count, images_in(SHARED_LANES if threads > 1 else OWN_LANES, planes.shape))
        self._lanes = aligned_zeros((self.room * channels * h + LANES, w), floats)
        self._panels = _panels(threads, longest, floats)

    def add_integers(self, pixels: NDArray[Any], largest: int) -> None:
        shift = max(0, largest.bit_length() - INTEGER_BITS)
        lanes = self._lanes.view(np.int32)
        planes = _centre_pairs(pixels, self.origin, shift, self.total, lanes.reshape(-1))
        self._multiply(lanes, planes, (2**30 - 1) // ((largest >> shift) + 1) ** 2, 4.0**shift)
        self.rounding += pixels.size * (4**shift - 1) / 12

    def add_floats(self, pixels: NDArray[Any]) -> None:
        lanes = self._lanes.reshape(-1)
        for span in spans(len(pixels), self.room):
            planes = _centre(pixels[span], self.origin, self.total, lanes)
            self._multiply(self._lanes, planes, 2 * DEPTH, 1.0)

    def _multiply(self, lanes: NDArray[Any], planes: int, run: int, weight: float) -> None:
        panels = self._panels.view(lanes.dtype)

        columns, rows = self.scatters.values()

        def add_share(thread: int) -> None:
            job = PanelJob(run, weight, thread, len(panels))
            _add_planes(lanes, planes, self._h, panels[thread], job, columns, rows)

        map_threads(add_share, range(len(panels)))


@compiled
def _largest_difference(pixels: NDArray[Any], origin: NDArray[np.int32]) -> int:
    count, channels, size = pixels.shape
    largest = np.int32(0)
    for image in range(count):
        for channel in range(channels):
            for i in range(size):
                difference = np.int32(pixels[image, channel, i] - origin[channel, i])
                largest = max(largest, difference, np.int32(-difference))
    return int(largest)


@compiled
def _centre(pixels: NDArray[Any], origin: NDArray[Any], total: Floats, lanes: NDArray[Any]) -> int:
    """Put one pixel in each lane, add it to the total, and return the planes filled."""
    count, channels, size = pixels.shape
    for plane in range(count * channels):
        image, channel = divmod(plane, channels)
        target = lanes[plane * size :]
        for i in range(size):
            target[i] = pixels[image, channel, i] - origin[channel, i]
            total[channel, i] += target[i]
    return int(count * channels)


@compiled
def _centre_pairs(
    pixels: NDArray[Any], origin: NDArray[Any], shift: int, total: Floats, lanes: NDArray[Any]
) -> int:
    """As `_centre`, with two images to a lane, each rounded to `shift` fewer bits."""
    count, channels, size = pixels.shape
    pairs, shift = (count + 1) // 2, shift & 15
    up, down = (1 << shift) >> 1, ((1 << shift) - 1) >> 1  # ties go both ways, so there is no bias
    for plane in range(pairs * channels):
        pair, channel = divmod(plane, channels)
        first = pixels[2 * pair, channel]
        second = pixels[min(2 * pair + 1, count - 1), channel]
        has_second, target = 2 * pair + 1 < count, lanes[plane * size :]
        for i in range(size):
            a = np.int32(first[i] - origin[channel, i])
            b = np.int32((second[i] - origin[channel, i]) * has_second)
            total[channel, i] += np.int32(a + b)
            low, high = np.int32(a + up) >> shift, np.int32(b + down) >> shift
            target[i] = (low & 0xFFFF) | (high << 16)
    return int(pairs * channels)


@compiled
def _add_planes(
    lanes: Any, planes: int, h: int, panel: Any, job: PanelJob, columns: Floats, rows: Floats
) -> None:
    if len(columns):
        _add_columns(lanes, planes, h, panel, job, columns)
    if len(rows):
        _add_rows(lanes, planes * h, panel, job, rows)


@compiled
def _add_rows(
    lanes: NDArray[Any], rows: int, panel: NDArray[Any], job: PanelJob, scatter: Floats
) -> None:
    """Add Σ AᵀA. A vector that overruns a row disturbs only the scatter's padding."""
    for start in range(0, rows, DEPTH):
        depth = min(DEPTH, rows - start)
        for line in range(depth):
            for x in range(0, lanes.shape[1], LANES):
                copy_vector(lanes, (start + line, x), panel, (x // LANES, line, 0))
        _add_panel(panel, depth, job, scatter)


@compiled
def _add_columns(
    lanes: NDArray[Any], planes: int, h: int, panel: NDArray[Any], job: PanelJob, scatter: Floats
) -> None:
    """Add Σ AAᵀ. Lines from beyond a plane's last column are overwritten, or left unused."""
    w, depth = lanes.shape[1], np.intp(0)
    for plane in range(planes):
        for x in range(0, w, LANES):
            if depth >= DEPTH:
                _add_panel(panel, depth, job, scatter)
                depth = np.intp(0)
            for y in range(0, h, LANES):
                copy_transposed(lanes, (plane * h + y, x), panel, (y // LANES, depth, 0))
            depth += min(LANES, w - x)
    _add_panel(panel, depth, job, scatter)


@compiled
def _add_panel(panel: NDArray[Any], depth: Any, job: PanelJob, scatter: Floats) -> None:
    """Add the outer product of each line with itself, up to the diagonal."""
    blank = zero_tile(panel, LANES)
    for strip in range(job.thread, len(scatter) // LANES, job.threads):
        for other in range(strip + 1):
            for lane in range(0, LANES, height(blank)):
                for start in range(0, depth, job.run):
                    tile = blank
                    for line in range(start, min(start + job.run, depth)):
                        tile = add_outer(tile, panel, (strip, line, lane), panel, (other, line, 0))
                    add_tile(tile, job.weight, scatter, (strip * LANES + lane, other * LANES))


@compiled
def _mirrored(lower: Floats, size: int) -> Floats:
    """The leading size × size entries as a symmetric matrix, packed into the same memory."""
    for top in range(0, size, LANES):
        for left in range(top + LANES, size, LANES):
            copy_transposed(lower, (left, top), lower, (top, left))
    flat = lower.reshape(-1)
    for row in range(size):
        source, target = lower[row], flat[row * size :]
        for column in range(size):
            target[column] = source[column]
    return flat[: size * size].reshape(size, size)
