"""A first pass over a stack: its range and its mean."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import numpy_dtype, to_host
from ..core.blocks import map_blocks
from ..core.stack import Stack, read
from .header import LARGEST_MEAN, exact_range
from .transform import Array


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

    @property
    def can_lose(self) -> bool:
        return self.is_ordinary and self.span > 0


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
