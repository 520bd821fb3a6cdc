"""The small sample that the encoder tries its choices on."""

from typing import NamedTuple

import numpy as np

from .survey import Survey, read_run
from .transform import LONGEST_SIDE, Array, even_side

SAMPLE_VALUES = 2**17
PATCH_SIDE = 3 * LONGEST_SIDE
MOST_READ_VALUES = 2**26
RUN_BYTES = 2**24
"""A run of images, which a tile may span, is held whole."""
RUN_ROW_VALUES = 2**19
"""One row of each image in a run holds no more, so that a row of tiles fits in a band."""


class Sample(NamedTuple):
    """Patches of runs of consecutive images, end to end, and the mean image under each patch."""

    pixels: Array
    means: Array | None
    run: int
    median: float


def take_sample(found: Survey) -> Sample:
    count, height, width, channels = (*found.stack.shape, 1)[:4]
    row = width * channels
    fitting = min(RUN_BYTES // (height * row * found.dtype.itemsize), RUN_ROW_VALUES // row)
    run = even_side(count, min(max(1, fitting), LONGEST_SIDE))
    runs = count // run
    rows, columns = (PATCH_SIDE if size > 4 * LONGEST_SIDE else size for size in (height, width))
    wanted = max(3, round(SAMPLE_VALUES / (run * rows * columns * channels)))
    patches = min(wanted, runs * (height // rows) * (width // columns))
    reads = min(runs, patches, 64, max(1, MOST_READ_VALUES // (run * height * row)))

    pixels, means = [], []
    for index, numbers in enumerate(np.array_split(np.arange(patches), reads)):
        start = int((index + 0.5) / reads * runs) * run
        images = read_run(found.stack, slice(start, start + run))
        for number in numbers:
            # The plastic number's sequence spreads any count of points evenly over a square.
            window = _cut(0.7549 * number, height, rows), _cut(0.5698 * number, width, columns)
            pixels.append(images[:, *window].copy())
            means += [] if found.mean is None else [found.mean[:, *window]]
    joined = np.concatenate(pixels)
    median = float(np.quantile(joined.ravel()[::17].astype(float), 0.5, method="lower"))
    return Sample(joined, np.concatenate(means) if means else None, run, median)


def _cut(turns: float, size: int, length: int) -> slice:
    """A stretch that starts on a tile's edge, `turns` of the way round from the middle."""
    start = int((turns + 0.5) % 1 * ((size - length) // LONGEST_SIDE + 1)) * LONGEST_SIDE
    return slice(start, start + length)
