"""A sample of the stack to learn from, and one pass over all of it for the mean image."""

import math
from functools import partial
from itertools import chain, cycle, islice

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import to_host
from ..core.pixels import Pixels
from ..core.sizes import spans
from ..core.sources import Source
from ..core.stack import Stack
from ..core.survey import READERS, sample, spaced_places, summarise
from .boxes import WIDEST, Place
from .tiles import Floats, Mask

SAMPLE_PIXELS = 2**21
"""Of the sample that the noise and the mixture are learned from."""
RUN = 8
"""Consecutive images, in which to look for what lasts."""
FEWEST_RUNS, MOST_RUNS = 4, 256
"""In the sample. The risk estimate needs three or more, to learn and validate on different ones."""
CHANCE = 1e-6
"""A pixel counts as fixed if it would stay the same by chance less often than this."""
SKETCH_PIXELS = 2**25
"""In float32, 128 MB."""
FEWEST_SKETCHES, MOST_SKETCHES = 16, 1024
"""A quarter as many patterns can be found in a tile, and the search grows with their number."""


def with_channels(block: Pixels) -> Pixels:
    """Images with a channel axis, even if they are grey."""
    return block.reshape(*block.shape[:3], -1)


def draw_sample(stack: Stack) -> tuple[Pixels, list[Place]]:
    """Runs shaped (runs, frames, rows, columns, channels), and where large images were cropped."""
    count, height, width = stack.shape[:3]
    frames, rows, columns = min(RUN, count), min(height, WIDEST), min(width, WIDEST)
    grid = [
        np.s_[top : top + rows, left : left + columns]
        for top in spaced_places(height - rows, math.ceil(height / rows))
        for left in spaced_places(width - columns, math.ceil(width / columns))
    ]
    wanted = np.clip(SAMPLE_PIXELS // (frames * rows * columns), FEWEST_RUNS, MOST_RUNS)
    starts = spaced_places(count - frames, min(wanted, count // frames))
    order = cycle(np.random.default_rng(0).permutation(len(grid)))
    each = min(wanted // len(starts), len(grid))
    windows = {start: [grid[index] for index in islice(order, each)] for start in starts}
    return sample(stack, frames, windows), list(chain.from_iterable(windows.values()))


def draw_sketch(stack: Stack, mean: NDArray[np.float64], unit: float) -> Floats:
    """As many images as memory allows, (n, h, w, c), in which every one of the stack has a part.

    Consecutive images are added up twice: alike, which keeps what lasts, and with weights of mean
    zero, which keeps what alternates. The weights are orthonormal, so noise keeps its variance.
    """
    most = min(MOST_SKETCHES, SKETCH_PIXELS // mean.size)
    if min(most, len(stack)) < FEWEST_SKETCHES:
        return np.empty((0, *mean.shape), np.float32)
    together = max(2, -(-len(stack) // (most // 2)))
    runs = spans(len(stack), together * max(1, stack.source.block_size() // together))
    sketch = np.empty((2 * -(-len(stack) // together), *mean.shape), np.float32)
    count = 0
    task = partial(_sums, mean, unit, together)
    with stack.executor.map(task, stack.source, runs, READERS) as parts:
        for part in parts:
            sketch[count : (count := count + len(part))] = part
    return sketch[:count]


def _sums(mean: Floats, unit: float, together: int, source: Source, run: slice) -> Floats:
    rng, groups = np.random.default_rng(run.start), []
    for group in spans(run.stop - run.start, together):
        count = group.stop - group.start
        weights = np.array([np.ones(count), rng.permutation(count) - (count - 1) / 2])[:count]
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        groups.append(np.pad(weights, ((0, 0), (group.start, run.stop - run.start - group.stop))))
    weights = np.concat(groups, dtype=np.float32)
    sums = np.zeros((len(weights), mean.size), np.float32)
    for span in spans(run.stop, source.block_size(), run.start):
        images = (with_channels(to_host(source.read(span))) - mean) / unit
        own = weights[:, span.start - run.start : span.stop - run.start]
        sums += own @ images.reshape(len(images), -1).astype(np.float32)
    return sums.reshape(-1, *mean.shape)


def mean_and_fixed(stack: Stack) -> tuple[NDArray[np.float64], Mask]:
    """The mean image, and the pixels that never change: masks and borders."""
    summary = summarise(stack, by_pixel=True)
    mean, first, fixed = (
        with_channels(np.asarray(image)[None])[0]
        for image in (summary.mean, summary.first, summary.constant)
    )
    # With few images, or few photons, pixels stay the same by chance.
    repeats = (first[:, 1:] == first[:, :-1])[~fixed[:, 1:]]
    if ((repeats.sum() + 1) / (repeats.size + 1)) ** (len(stack) - 1) > CHANCE:
        fixed[:] = False
    return mean, fixed
