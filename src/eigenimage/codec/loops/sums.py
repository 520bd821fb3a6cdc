"""Add up the errors of regions, and cancel them. Bands are (frames, rows, columns, channels)."""

import numpy as np

from ...core.kernel.compiling import compiled, inlined
from ..transform import Numbers
from .instructions import bit_length

BLOCK = 16
"""The side of the smallest box whose sum is kept. Larger ones are made of these."""
ERROR, TOTAL, COUNT = range(3)


@compiled
def add_up(
    truth: Numbers, decoded: Numbers, is_dim: Numbers, by_block: Numbers, by_pixel: Numbers
) -> None:
    """One channel's ERROR, TOTAL and COUNT, where `truth` is not NaN.

    `by_block` is (frames, rows, columns, 2, 3), for all of a block and for its dim part.
    `by_pixel` is (3, rows, columns).
    """
    frames, rows, columns = truth.shape
    sums = np.empty((2, 3, columns))
    for t in range(frames):
        for top in range(0, rows, BLOCK):
            sums.fill(0)
            _add_rows(truth[t], decoded[t], is_dim[t], top, sums, by_pixel)
            _add_blocks(sums, by_block[t, top // BLOCK])


@inlined
def _add_rows(
    truth: Numbers, decoded: Numbers, is_dim: Numbers, top: int, sums: Numbers, by_pixel: Numbers
) -> None:
    for y in range(top, min(top + BLOCK, len(truth))):
        for measure in range(3):
            every = sums[0, measure]
            dim = sums[1, measure]
            own = by_pixel[measure, y]
            true, got, part = truth[y], decoded[y], is_dim[y]
            for x in range(len(every)):
                term = (
                    got[x] - true[x] if measure == ERROR else true[x] if measure == TOTAL else 1.0
                )
                term = term if true[x] == true[x] else 0.0
                every[x] += term
                own[x] += term
                dim[x] += term if part[x] else 0.0


@inlined
def _add_blocks(sums: Numbers, blocks: Numbers) -> None:
    for x in range(sums.shape[2]):
        for part in range(2):
            for measure in range(3):
                blocks[np.uint64(x // BLOCK), part, measure] += sums[part, measure, x]


@compiled
def spread(
    pixels: Numbers,
    members: Numbers,
    amounts: Numbers,
    cell: tuple[int, ...],
    low: float,
    is_whole: bool,
    seed: int,
) -> None:
    """Share each cell's amount among its members: by their light, or evenly if it is larger."""
    frames, rows, columns, channels = pixels.shape
    flat, total = pixels.ravel(), amounts.ravel()
    places = np.empty(flat.size, np.int32)
    owners = np.empty(flat.size, np.int32)
    count = 0
    light, counts, carried = np.zeros(total.size), np.zeros(total.size), np.zeros(total.size)
    across = np.array(
        [x // cell[2] * channels + c for x in range(columns) for c in range(channels)]
    )
    is_member = members.ravel()
    for t in range(frames):
        for y in range(rows):
            first = (t // cell[0] * amounts.shape[1] + y // cell[1]) * amounts.shape[2] * channels
            start = (t * rows + y) * len(across)
            for x in range(len(across)):
                place, owner = start + x, first + across[x]
                if total[owner] and is_member[place]:
                    places[count], owners[count], count = place, owner, count + 1
                    light[owner] += flat[place] - low
                    counts[owner] += 1
    for index in _scrambled(count, seed):
        place, owner = np.uint32(places[index]), np.uint32(owners[index])
        if total[owner] > light[owner]:
            carried[owner] += total[owner] / counts[owner]
        elif light[owner]:
            carried[owner] += total[owner] * ((flat[place] - low) / light[owner])
        share = np.rint(carried[owner]) if is_whole else carried[owner]
        flat[place] += share
        carried[owner] -= share


@compiled
def pick_errors(
    errors: Numbers, owners: Numbers, bias: Numbers, least: float, most: float, picked: Numbers
) -> None:
    """Mark errors in a scrambled order, until each owner's make up its bias.

    Each is of at least a size, and at most some times the bias that is left.
    """
    for index in _scrambled(len(errors), len(errors)):
        if not picked[index]:
            error, owner = errors[index], owners[index]
            if least <= abs(error) < most * abs(bias[owner]) and (error > 0) == (bias[owner] > 0):
                bias[owner] -= error
                picked[index] = True


@compiled
def _scrambled(count: int, seed: int) -> Numbers:
    """The numbers below `count`, as a permutation of all those with as many bits orders them."""
    bits = bit_length(count)
    order, found = np.empty(count + 1, np.uint32), 0
    for number in range(1 << bits):
        for _ in range(3):
            number = (number + seed) * 0x2C9277B5 & (1 << bits) - 1
            number ^= number >> bits // 2 + 1
        order[found] = number
        found += number < count  # a branch here would be guessed wrong half the time
    return order[:count]
