"""The small parts of a stack that the encoder tries its choices on."""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..core.survey import Window, sample
from .survey import Survey
from .transform import LONGEST_SIDE, Numbers, even_side

FEWEST_VALUES, MOST_VALUES, SAMPLE_SHARE = 2**17, 2**18, 1 / 32
"""The sample is this share of the stack, within these limits. Each estimate codes all of it."""
EXCERPT_VALUES = 2**19
"""Half a band."""
PATCH_SIDE = 2 * LONGEST_SIDE
"""So that even the largest tiles have an edge inside a patch."""
MOST_READ_VALUES = 2**26
"""The most that is read to cut the sample from."""
RUN_BYTES = 2**24
"""A run of images, which a tile may span, is held whole."""
RUN_ROW_VALUES = 2**19
"""One row of each image in a run holds no more, so that a row of tiles fits in a band."""


class Sample(NamedTuple):
    """Patches of runs of consecutive images, end to end, and the mean image under each patch."""

    pixels: Numbers
    means: Numbers | None
    run: int
    """The deepest tile."""
    median: float

    def under(self, means: Numbers) -> Numbers:
        """From an image for each patch, one for each of its frames."""
        return means.repeat(len(self.pixels) // len(means), axis=0)


def take_sample(survey: Survey, most: int = MOST_VALUES) -> Sample:
    """Small patches from all over the stack, with at most so many values."""
    count, height, width, channels = (*survey.stack.shape, 1)[:4]
    row, run = width * channels, _run_length(survey)
    runs = count // run
    rows, columns = (PATCH_SIDE if size > 4 * LONGEST_SIDE else size for size in (height, width))
    values = np.clip(SAMPLE_SHARE * count * height * row, FEWEST_VALUES, most)
    wanted = max(3, round(values / (run * rows * columns * channels)))
    patches = min(wanted, runs * (height // rows) * (width // columns))
    reads = min(runs, patches, 64, max(1, MOST_READ_VALUES // (run * height * row)))

    # The plastic number's sequence spreads any count of points evenly over a square.
    windows = {
        int((index + 0.5) / reads * runs) * run: [
            (_cut(0.7549 * n, height, rows), _cut(0.5698 * n, width, columns)) for n in numbers
        ]
        for index, numbers in enumerate(np.array_split(np.arange(patches), reads))
    }
    return _read(survey, run, run, windows)


def take_excerpt(survey: Survey) -> Sample:
    """One large patch about the brightest pixel: only the like of a band shows what sums cost."""
    count, height, width, channels = (*survey.stack.shape, 1)[:4]
    run, block = _run_length(survey), survey.stack[survey.brightest]
    frame, y, x = map(int, np.unravel_index(block.argmax(), block.shape)[:3])
    frames = run * min(max(1, EXCERPT_VALUES // (run * block[0].size)), count // run)
    area = EXCERPT_VALUES // (frames * channels)
    rows = min(height, max(math.isqrt(area), area // width))
    window = _about(y, height, rows), _about(x, width, area // rows)
    start = min((survey.brightest.start + frame) // frames * frames, count - frames)
    return _read(survey, frames, run, {start: [window]})


def _run_length(survey: Survey) -> int:
    count, height, *rest = survey.stack.shape
    row = math.prod(rest)
    fitting = min(RUN_BYTES // (height * row * survey.dtype.itemsize), RUN_ROW_VALUES // row)
    run = even_side(count, min(max(1, fitting), LONGEST_SIDE))
    return run // 4 * 4 if count > run >= 4 else run  # so that shallower tiles divide it


def _read(survey: Survey, frames: int, run: int, windows: dict[int, list[Window]]) -> Sample:
    """The windows on so many frames, by where those start."""
    joined = np.concat(sample(survey.stack, frames, windows))
    means = None
    if survey.mean is not None:
        means = np.concat([survey.mean[:, *at] for at in chain.from_iterable(windows.values())])
    median = float(np.quantile(joined.ravel()[::17].astype(float), 0.5, method="lower"))
    return Sample(joined, means, run, median)


def _about(middle: int, size: int, length: int) -> slice:
    """A stretch of whole tiles, of about this length."""
    if length >= size:
        return slice(0, size)
    length = max(1, length // LONGEST_SIDE) * LONGEST_SIDE
    start = max(0, min(middle - length // 2, size - length))
    return slice(start, start + length)


def _cut(turns: float, size: int, length: int) -> slice:
    """A stretch that starts on a tile's edge, `turns` of the way round from the middle."""
    start = int((turns + 0.5) % 1 * ((size - length) // LONGEST_SIDE + 1)) * LONGEST_SIDE
    return slice(start, start + length)
