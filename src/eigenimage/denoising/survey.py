"""A sample of the stack to learn from, and one pass over all of it for the mean image."""

import math
from itertools import chain, cycle, islice

import numpy as np
from numpy.typing import NDArray

from ..core.pixels import Pixels
from ..core.stack import Stack
from ..core.survey import sample, spread, summarise
from .boxes import WIDEST, Place
from .tiles import Mask

SAMPLE_PIXELS = 2**21
RUN = 8
"""Consecutive images, in which to look for what lasts."""
FEWEST_RUNS, MOST_RUNS = 4, 256
CHANCE = 1e-6


def with_channels(block: Pixels) -> Pixels:
    """Images with a channel axis, even if they are grey."""
    return block.reshape(*block.shape[:3], -1)


def draw_sample(stack: Stack) -> tuple[Pixels, list[Place]]:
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
    each = min(wanted // len(starts), len(grid))
    windows = {start: [grid[index] for index in islice(order, each)] for start in starts}
    return sample(stack, frames, windows), list(chain.from_iterable(windows.values()))


def mean_and_fixed(stack: Stack) -> tuple[NDArray[np.float64], Mask]:
    """The mean image, and the pixels that never change: masks and borders."""
    found = summarise(stack, by_pixel=True)
    mean, first, fixed = (
        with_channels(np.asarray(image)[None])[0]
        for image in (found.mean, found.first, found.constant)
    )
    # With few images, or few photons, pixels stay the same by chance.
    repeats = (first[:, 1:] == first[:, :-1])[~fixed[:, 1:]]
    if ((repeats.sum() + 1) / (repeats.size + 1)) ** (len(stack) - 1) > CHANCE:
        fixed[:] = False
    return mean, fixed
