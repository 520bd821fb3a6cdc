"""A first pass over a stack, and the small sample that the encoder tries its choices on."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import numpy_dtype, to_host
from ..core.blocks import map_blocks
from ..core.stack import Stack, read
from .header import LARGEST_MEAN, exact_range
from .transform import LONGEST_SIDE, Array

SAMPLE_VALUES = 2**17
PATCH_SIDE = 3 * LONGEST_SIDE
RUN_BYTES = 2**24
RUN_ROW_VALUES = 2**19
"""One row of each image in a run holds no more, so that a row of tiles fits in a band."""


@dataclass(frozen=True)
class Survey:
    stack: Stack
    dtype: np.dtype[Any]
    low: Any
    high: Any
    mean: Array | None
    """(1, rows, columns, channels), if a mean image could be of use."""
    whole: bool
    """Whether all pixels are whole numbers, as counts that were saved as floats are."""

    @property
    def span(self) -> float:
        return float(self.high - self.low)

    @property
    def is_ordinary(self) -> bool:
        """Whether float64 can work on these pixels. If not, they are stored verbatim."""
        lowest, highest = exact_range(self.dtype)
        return lowest <= self.low and self.high <= highest and not 0 < self.span < 1e-200


def read_run(stack: Stack, span: slice) -> Array:
    """These images, with a channel axis, in the machine's byte order."""
    images = to_host(read(stack, span))
    images = images.astype(images.dtype.newbyteorder("="), copy=False)
    return images if images.ndim == 4 else images[..., None]


def survey(stack: Stack) -> Survey:
    count, image = stack.shape[0], stack.shape[1:]
    mean = np.zeros(image) if count > 1 and math.prod(image) <= LARGEST_MEAN else None
    low, high, whole = math.inf, -math.inf, True
    for block in map_blocks(to_host, stack):
        low, high = min(low, block.min().item()), max(high, block.max().item())
        whole = whole and _is_whole(block)
        if mean is not None:
            with np.errstate(over="ignore", invalid="ignore"):  # Such pixels are not ordinary.
                mean += block.sum(axis=0, dtype=float) if len(block) > 1 else block[0]
    if mean is not None:
        # Sums of large numbers with a tiny range round to beyond that range.
        mean = np.clip(mean / count, float(low), float(high)).reshape(1, *image[:2], -1)
    return Survey(stack, numpy_dtype(stack).newbyteorder("="), low, high, mean, whole)


def _is_whole(block: Array) -> bool:
    if block.dtype.kind != "f":
        return True
    # No whole number would bring back a −0.
    return bool((block == np.rint(block)).all() and not np.signbit(block[block == 0]).any())


class Sample(NamedTuple):
    """Patches of runs of consecutive images, end to end, and the mean image under each patch."""

    pixels: Array
    means: Array | None
    run: int
    median: float


def take_sample(found: Survey) -> Sample:
    count, height, width, channels = (*found.stack.shape, 1)[:4]
    fitting = min(RUN_BYTES // (height * found.dtype.itemsize), RUN_ROW_VALUES) // (
        width * channels
    )
    run = even_side(count, min(max(1, fitting), LONGEST_SIDE))
    rows, columns = (PATCH_SIDE if size > 4 * LONGEST_SIDE else size for size in (height, width))
    available = count // run * (height // rows) * (width // columns)
    wanted = min(available, max(3, round(SAMPLE_VALUES / (run * rows * columns * channels))))
    reads = min(count // run, wanted, 64, max(1, 2**26 // (run * height * width * channels)))
    pixels, means, patch = [], [], 0
    for index in range(reads):
        start = int((index + 0.5) / reads * (count // run)) * run
        images = read_run(found.stack, slice(start, start + run))
        while patch < wanted * (index + 1) // reads:
            # The plastic number's sequence spreads any count of points evenly over a square.
            top = _place(0.5 + 0.7549 * patch, height - rows)
            left = _place(0.5 + 0.5698 * patch, width - columns)
            window = np.s_[:, top : top + rows, left : left + columns]
            pixels.append(images[window].copy())
            means += [] if found.mean is None else [found.mean[window]]
            patch += 1
    joined = np.concatenate(pixels)
    median = float(np.sort(joined.ravel()[::17])[joined.size // 34])
    return Sample(joined, np.concatenate(means) if means else None, run, median)


def _place(share: float, room: int) -> int:
    return int(share % 1 * (room // LONGEST_SIDE + 1)) * LONGEST_SIDE


def even_side(size: int, longest: int) -> int:
    """The side of the fewest equal pieces, none over `longest`, that cover `size`."""
    return math.ceil(size / math.ceil(size / longest))
