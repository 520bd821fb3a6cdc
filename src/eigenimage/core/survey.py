"""The one way to sample a stack, and the one way to summarise it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats, to_host
from .blocks import blocks_of, on_host
from .gaps import inpainted
from .missing import Gapped, complete, with_nan
from .pixels import Pixels
from .sizes import spans
from .sources import Source
from .stack import Stack

type Window = tuple[slice, slice]
"""Rows and columns."""

READERS = 2
"""Two keep up with sums and crops, and more would only hold more large images."""


def spaced_places(last: int, count: int) -> list[int]:
    """`count` evenly spaced places from 0 to `last`, or all of them if they are fewer."""
    return sorted(set(np.linspace(0, last, count).astype(int).tolist()))


def evenly_spaced(stack: Stack, count: int, run: int = 1) -> NDArray[Any]:
    """So many runs of consecutive images, end to end, with NaN for missing pixels."""
    starts = spaced_places(max(0, len(stack) - run), count)
    places = {start + step for start in starts for step in range(min(run, len(stack)))}
    return with_nan(stack)[sorted(places)]


def sample(stack: Stack, run: int, windows: Mapping[int, Sequence[Window]]) -> NDArray[Any]:
    """Windows on runs of images, by where each run starts: (windows, run, rows, columns, c)."""
    stack = on_host(complete(stack))
    runs = [slice(start, start + run) for start in windows]
    with stack.executor.map(partial(_crops, windows), stack.source, runs, READERS) as crops:
        return np.concat(list(crops))


def _crops(windows: Mapping[int, Sequence[Window]], source: Source, run: slice) -> NDArray[Any]:
    blocks = (
        to_host(source.read(span)) for span in spans(run.stop, source.block_size(), run.start)
    )
    crops = np.hstack([np.stack([block[:, *at] for at in windows[run.start]]) for block in blocks])
    return crops.reshape(*crops.shape[:4], -1)


@dataclass
class Summary:
    """What one pass finds of the valid pixels. The last four are images, if they were asked for."""

    images: int
    missing: int
    """The number of the other pixels."""
    low: Any
    high: Any
    brightest: slice
    """A block that holds the highest."""
    is_whole: bool
    """Whether all are whole numbers, as counts that were saved as floats are."""
    pairs: list[Pixels] = field(default_factory=list)
    """Random ones, each beside the next of its channel, if they were asked for."""
    total: Any = None
    counts: Any = None
    """The images in which each pixel is valid; a plain number while that is all of them."""
    first: Any = None
    constant: Any = None
    """The pixels that are the same in every image."""

    @property
    def mean(self) -> Floats:
        """The mean image, inpainted where a pixel is never valid."""
        mean: Floats = np.divide(self.total, np.maximum(self.counts, 1), dtype=float)
        unseen = np.broadcast_to(self.counts == 0, mean.shape)
        if unseen.all():
            raise ValueError("Every pixel is missing: NaN, masked, or a fill value.")
        return inpainted(mean[None], unseen[None])[0] if unseen.any() else mean


def summarise(
    stack: Stack, by_pixel: bool = False, gapped: Gapped | None = None, sampled: float = 0
) -> Summary:
    """`gapped` may say otherwise which pixels are valid. `sampled` is the share to keep."""
    stack = on_host(stack)
    task = partial(_summary, by_pixel, sampled)
    return stack.executor.sum(task, _merged, gapped or Gapped(stack), blocks_of(stack), READERS)


def _summary(by_pixel: bool, sampled: float, source: Any, span: slice) -> Summary:
    block, gaps = source.read_with_gaps(span)
    valid = block if gaps is None else block[~gaps]
    low, high = (valid.min().item(), valid.max().item()) if valid.size else (math.inf, -math.inf)
    summary = Summary(len(block), block.size - valid.size, low, high, span, _is_whole(valid))
    if sampled and valid.size:
        picks = np.random.default_rng(span.start).integers(
            valid.size, size=math.ceil(min(sampled, 1) * valid.size)
        )
        summary.pairs = [
            valid.flat[(picks[:, None] + [0, math.prod(block.shape[3:])]) % valid.size]
        ]
    if by_pixel:
        summary.counts = len(block) if gaps is None else np.sum(~gaps, axis=0)
        block = block if gaps is None else np.where(gaps, 0, block)
        with np.errstate(over="ignore", invalid="ignore"):
            # One large image stands as it is, since its sum would be a copy in float64.
            summary.total = block.sum(axis=0, dtype=float) if len(block) > 1 else block[0]
        summary.first = block[0].copy()
        summary.constant = (block == block[0]).all(axis=0)
    return summary


def _is_whole(values: Pixels) -> bool:
    if values.dtype.kind != "f":
        return True
    # A look at the first few settles most stacks. No whole number would bring back a −0.
    is_whole = all(np.all(part == np.rint(part)) for part in (values.flat[:256], values))
    return is_whole and not np.signbit(values[values == 0]).any()


def _merged(summary: Summary, more: Summary) -> Summary:
    if summary.total is not None:
        summary.total = summary.total.astype(float, copy=summary.images == 1)
        with np.errstate(over="ignore", invalid="ignore"):
            summary.total += more.total
        summary.counts = summary.counts + more.counts
        summary.constant &= more.constant & (summary.first == more.first)
    summary.images, summary.missing = summary.images + more.images, summary.missing + more.missing
    summary.brightest = more.brightest if more.high > summary.high else summary.brightest
    summary.low, summary.high = min(summary.low, more.low), max(summary.high, more.high)
    summary.pairs += more.pairs
    summary.is_whole = summary.is_whole and more.is_whole
    return summary
