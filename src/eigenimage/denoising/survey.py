"""A sample of the stack to learn from, and one pass over all of it for the mean image."""

import math
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import to_host
from ..core.blocks import block_size
from ..core.progress import tracked
from ..core.stack import Stack, read_finite, spans
from ..core.threads import stream_threads
from .boxes import WIDEST, Place, crops
from .tiles import Mask

SAMPLE_PIXELS = 2**21
RUN = 8
"""Consecutive images, in which to look for what lasts."""
FEWEST_RUNS, MOST_RUNS = 4, 256
CHANCE = 1e-6


def with_channels(block: Any) -> NDArray[Any]:
    """Images as a NumPy array with a channel axis, even if they are grey."""
    return to_host(block).reshape(*block.shape[:3], -1)


def draw_sample(stack: Stack) -> tuple[NDArray[Any], list[Place]]:
    """Runs shaped (runs, frames, rows, columns, channels), and where large images were cropped."""
    count, height, width = stack.shape[:3]
    frames, rows, columns = min(RUN, count), min(height, WIDEST), min(width, WIDEST)
    grid = [
        np.s_[top : top + rows, left : left + columns]
        for top in spread(height - rows, math.ceil(height / rows))
        for left in spread(width - columns, math.ceil(width / columns))
    ]
    wanted = np.clip(SAMPLE_PIXELS // (frames * rows * columns), FEWEST_RUNS, MOST_RUNS)
    starts = spread(count - frames, min(wanted, count // frames))
    order = cycle(np.random.default_rng(0).permutation(len(grid)))
    parts = spans(frames, block_size(stack))
    runs, places = [], []
    for start in starts:
        here = [grid[index] for index in islice(order, min(wanted // len(starts), len(grid)))]
        reads = [slice(start + part.start, start + part.stop) for part in parts]
        runs.append(np.hstack([crops(with_channels(read_finite(stack, r)), here) for r in reads]))
        places += here
    return np.concatenate(runs), places


def spread(last: int, count: int) -> list[int]:
    """`count` evenly spaced places from 0 to `last`."""
    return [int(place) for place in np.linspace(0, last, count)]


def mean_and_fixed(
    stack: Stack, prepare: Callable[[NDArray[Any]], NDArray[Any]]
) -> tuple[NDArray[np.float64], Mask]:
    """The mean of the prepared images, and the pixels that never change: masks and borders."""
    count = stack.shape[0]
    first = with_channels(read_finite(stack, slice(0, 1)))[0]
    mean, fixed = np.zeros(first.shape), np.ones(first.shape, bool)
    blocks = spans(count, block_size(stack))
    # Two readers keep up with the sum, and more would only hold more large images.
    with stream_threads(partial(read_finite, stack), blocks, most=2, ahead=3) as read:
        for block in map(with_channels, tracked(read, len(blocks))):
            # One large image is added as it is: its sum would be a copy in float64.
            mean += prepare(block).sum(axis=0, dtype=float) if len(block) > 1 else prepare(block[0])
            if fixed.any():
                fixed &= (block == first).all(axis=0)
    mean /= count
    # With few images, or few photons, pixels stay the same by chance.
    repeats = (first[:, 1:] == first[:, :-1])[~fixed[:, 1:]]
    if ((repeats.sum() + 1) / (repeats.size + 1)) ** (count - 1) > CHANCE:
        fixed[:] = False
    return mean, fixed
