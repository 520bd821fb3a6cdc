"""Count, mean and scatters: all that a one-pass method needs of a stack, and they merge."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from . import gram, kernel
from .arrays import Array, Floats, float_dtype, numpy_dtype
from .blocks import Terms, sum_blocks
from .fold import NO_FOLD, Fold, from_planes, to_planes
from .gram import BOTH_SIDES, MIDPOINT, Side
from .memory import require_memory
from .missing import complete
from .pixels import Pixels
from .sizes import THREAD_BUDGET, images_in, pieces, size_text
from .stack import Stack
from .threads import blas_threads_for, map_threads

LONG_LINE = 512
"""From here BLAS multiplies floats as fast as the kernel, which then gains only on integers."""


@dataclass(frozen=True, eq=False)
class Moments:
    """Of A = fold(image − mean): `scatters["columns"]` is Σ AAᵀ and `scatters["rows"]` is Σ AᵀA."""

    count: int
    mean: Floats
    scatters: dict[Side, Floats]
    fold: Fold = NO_FOLD
    rounding: float = 0.0
    """The energy that rounding the pixels added to the scatters."""

    @property
    def energy(self) -> float:
        """Σ ‖A‖², the trace of either scatter."""
        return max(0.0, float(np.trace(next(iter(self.scatters.values())))))

    def __add__(self, other: Moments) -> Moments:
        """The moments of both stacks together (Chan, Golub and LeVeque's update)."""
        if (self.fold, self.scatters.keys()) != (other.fold, other.scatters.keys()):
            raise ValueError("r and direction cannot change between batches. Fit again instead.")
        count = self.count + other.count
        step = other.mean - self.mean
        between = self.fold.apply(to_planes(step[None]))[0]
        weight = self.count * other.count / count
        scatters = {
            side: scatter + other.scatters[side] + weight * scatter_of(between, side)
            for side, scatter in self.scatters.items()
        }
        mean = self.mean + step * (other.count / count)
        return Moments(count, mean, scatters, self.fold, self.rounding + other.rounding)


def moments(
    stack: Stack,
    sides: tuple[Side, ...] = BOTH_SIDES,
    fold: Fold = NO_FOLD,
    may_round: bool = False,
) -> Moments:
    """Gather the moments in one pass. With `may_round`, 16-bit pixels may lose their last bits."""
    lengths = dict(zip(BOTH_SIDES, fold.shape(*stack.shape[1:3]), strict=True))
    lengths = {side: lengths[side] for side in sides}
    require_memory(
        48 * sum(length**2 for length in lengths.values()),
        f"Decomposing the scatter of lines of {size_text(lengths.values())} pixels",
        "Use smaller images, or a method with shorter lines.",
    )
    about = partial(_about, stack, lengths, fold, may_round)
    if numpy_dtype(stack) == np.uint8:
        return about(np.broadcast_to(np.float32(MIDPOINT), stack.shape[1:]))
    origin = rough_mean(stack)
    gathered = about(origin)
    # Had the first images been unlike all the rest, their distance would have cost digits.
    moved = sum(np.sum((gathered.mean[rows] - origin[rows]) ** 2) for rows in pieces(origin))
    if gathered.count * moved > 16 * gathered.energy > 0:
        return about(_exactly_held(gathered.mean, stack))
    return gathered


def _about(
    stack: Stack, lengths: dict[Side, int], fold: Fold, may_round: bool, origin: Pixels
) -> Moments:
    """Sum the products about an origin that all blocks share, and then move it to the mean."""
    count, h, w = stack.shape[:3]
    origin = fold.apply(to_planes(origin[None]))[0]
    sides = tuple(lengths)
    size = sum(length**2 for length in lengths.values())
    terms: Callable[[Any], Terms]
    if compiled := _suits_kernel(stack, list(lengths.values())):
        from .kernel import scatter

        terms = partial(scatter.sums_and_scatters, origin=origin, sides=sides, may_round=may_round)
    else:
        terms = partial(gram.sums_and_scatters, origin=origin, sides=sides)
    total, *sums = sum_blocks(partial(_of_folded, terms, fold), stack, size, copies=fold.r > 1)
    rounding = float(sums.pop()) if compiled else 0.0
    offset = np.divide(total, count, out=total)  # in place throughout, as a frame may take 100 MB

    def move_to_mean(side: Side, products: Floats) -> Floats:
        if compiled:
            # 16-bit pixels lie about a rough mean, so float32 serves for this small correction.
            floats = np.float32 if stack.dtype.char in "Hh" else np.float64
            return scatter.finished(products, side, offset.astype(floats, copy=False), count)
        for plane in offset:
            correction = scatter_of(plane, side)
            products -= np.multiply(correction, count, out=correction)
        return products

    threads = 2 if compiled and LONG_LINE**2 < size < THREAD_BUDGET // 32 else 1
    scatters = map_threads(lambda pair: move_to_mean(*pair), zip(sides, sums, strict=True), threads)
    offset += origin
    mean = from_planes(fold.undo(offset, h, w)[None], stack.ndim == 4)[0]
    return Moments(count, mean, dict(zip(sides, scatters, strict=True)), fold, rounding)


def _suits_kernel(stack: Stack, lengths: list[int]) -> bool:
    is_integer = numpy_dtype(stack).kind != "f" and float_dtype(stack) == np.float32
    gains = is_integer or len(lengths) == 2 or lengths[0] < LONG_LINE
    is_on_host = isinstance(stack.executor.place(np.empty(0, np.float32)), np.ndarray)
    return gains and is_on_host and kernel.repays(stack.shape, sum(lengths))


def rough_mean(stack: Stack) -> Pixels:
    """An image near the mean, to subtract before multiplying so that float32 keeps its digits."""
    count = min(stack.shape[0], 16, images_in(2**22, stack.shape))
    first = complete(stack)[:count]
    return _exactly_held(first.mean(axis=0, dtype=np.float64), stack)


def _exactly_held(image: Floats, stack: Stack) -> Pixels:
    """The nearest image that subtracts from the stack's pixels without rounding."""
    whole = image if numpy_dtype(stack).kind == "f" else image.round()
    return whole.astype(float_dtype(stack))


def _of_folded(terms: Callable[[Array], Terms], fold: Fold, block: Array) -> Terms:
    return terms(fold.apply(to_planes(block)))


def scatter_of(planes: Floats, side: Side) -> Floats:
    lines = planes if side == "rows" else planes.mT
    lines = lines.reshape(-1, lines.shape[-1])
    with blas_threads_for(lines.shape[1] ** 2):
        return lines.T @ lines
