"""How stacks are cut into blocks and pieces, and how sizes are written."""

import math
from collections.abc import Iterable

from .arrays import Array, is_device_array

MOST_VALUES = 2**28
"""In one image: 16,384 × 16,384 in grey."""
MOST_CHANNELS = 16
"""A longer last axis is more likely a width or a depth that was put there by mistake."""
CACHE_PIXELS = 2**18
"""A piece that stays in the cache, as floats, between one product and the next."""
BLOCK_PIXELS = 2**20
"""A block, which one thread reads and works through."""
DEVICE_PIXELS = 2**26
"""A block on a device: large enough to hide the cost of launching kernels."""
SMALL_PIXELS = 2**23
"""Another pass over such a stack, once it is in memory, takes mere milliseconds."""
THREAD_BUDGET = 128 * 2**20
"""The bytes that all threads' blocks and results may take together."""


def spans(count: int, size: int, start: int = 0) -> list[slice]:
    """Cut range(start, count) into runs of `size`."""
    return [slice(at, min(at + size, count)) for at in range(start, count, size)]


def images_in(pixels: int, shape: tuple[int, ...]) -> int:
    """How many images of a stack of this shape make up `pixels`; at least one."""
    return max(1, pixels // math.prod(shape[1:]))


def pieces(block: Array, size: int | None = None) -> list[slice]:
    """Cut a block into runs of `size`, cache-sized by default. A device is fastest on the whole."""
    count = block.shape[0]
    size = count if is_device_array(block) else size or images_in(CACHE_PIXELS, block.shape)
    return spans(count, size)


def is_small(shape: tuple[int, ...]) -> bool:
    return math.prod(shape) <= SMALL_PIXELS


def size_text(shape: Iterable[int]) -> str:
    return " × ".join(map(str, shape))
