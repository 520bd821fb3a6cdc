"""Count, mean and scatters: all that a one-pass method needs of a stack, and they merge."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .arrays import Array, Floats, float_dtype, numpy_dtype, require_memory, to_host
from .blocks import sum_blocks
from .fold import NO_FOLD, Fold, from_planes, to_planes
from .gram import MIDPOINT, Side, sums_and_scatters
from .stack import Stack, images_in, read_finite, size_text
from .threads import blas_threads_for

BOTH_SIDES: tuple[Side, ...] = ("columns", "rows")


@dataclass(frozen=True, eq=False)
class Moments:
    """Of A = fold(image − mean): `scatters["columns"]` is Σ AAᵀ and `scatters["rows"]` is Σ AᵀA."""

    count: int
    mean: Floats
    scatters: dict[Side, Floats]
    fold: Fold = NO_FOLD

    @property
    def energy(self) -> float:
        """Σ ‖A‖², the trace of either scatter."""
        return max(0.0, float(np.trace(next(iter(self.scatters.values())))))

    def __add__(self, other: "Moments") -> "Moments":
        """The moments of both stacks together (Chan, Golub and LeVeque's update)."""
        if (self.fold, self.scatters.keys()) != (other.fold, other.scatters.keys()):
            raise ValueError("r and direction cannot change between batches. Fit again instead.")
        count = self.count + other.count
        step = other.mean - self.mean
        between = self.fold.apply(to_planes(step[None]))[0]
        weight = self.count * other.count / count
        scatters = {
            side: scatter + other.scatters[side] + weight * _scatter(between, side)
            for side, scatter in self.scatters.items()
        }
        return Moments(count, self.mean + step * (other.count / count), scatters, self.fold)


def moments(stack: Stack, sides: tuple[Side, ...] = BOTH_SIDES, fold: Fold = NO_FOLD) -> Moments:
    """Gather the moments in one pass."""
    lengths = dict(zip(BOTH_SIDES, fold.shape(*stack.shape[1:3]), strict=True))
    size = sum(lengths[side] ** 2 for side in sides)
    require_memory(
        48 * size,
        f"Decomposing the scatter of lines of {size_text(lengths[side] for side in sides)} pixels",
        "Use smaller images, or a method with shorter lines.",
    )
    if numpy_dtype(stack) == np.uint8:
        return _about(None, stack, sides, fold, size)
    origin = rough_mean(stack)
    found = _about(origin, stack, sides, fold, size)
    # Had the first images been unlike all the rest, their distance would have cost digits.
    if found.count * np.sum((found.mean - origin) ** 2) > 16 * found.energy > 0:
        return _about(_exactly_held(found.mean, stack), stack, sides, fold, size)
    return found


def _about(
    origin: Floats | None, stack: Stack, sides: tuple[Side, ...], fold: Fold, size: int
) -> Moments:
    """Sum the products about an origin that all blocks share, and then move it to the mean."""
    count, h, w = stack.shape[:3]
    origin = None if origin is None else fold.apply(to_planes(origin[None]))[0]
    terms = partial(_block_terms, origin=origin, sides=sides, fold=fold)
    total, *about_origin = sum_blocks(terms, stack, result_size=size)
    scatters = {
        side: scatter - _scatter(total, side) / count
        for side, scatter in zip(sides, about_origin, strict=True)
    }
    planes = total / count + (MIDPOINT if origin is None else origin)
    mean = from_planes(fold.undo(planes, h, w)[None], len(stack.shape) == 4)[0]
    return Moments(count, np.ascontiguousarray(mean), scatters, fold)


def rough_mean(stack: Stack) -> Floats:
    """An image near the mean, to subtract before multiplying so that float32 keeps its digits."""
    count = min(stack.shape[0], 16, images_in(2**22, stack.shape))
    first = to_host(read_finite(stack, slice(0, count)))
    return _exactly_held(first.mean(axis=0, dtype=np.float64), stack)


def _exactly_held(image: Floats, stack: Stack) -> Floats:
    """The nearest image that subtracts from the stack's pixels without rounding."""
    whole = image if numpy_dtype(stack).kind == "f" else image.round()
    return whole.astype(float_dtype(stack)).astype(np.float64)


def _block_terms(
    block: Array, origin: Floats | None, sides: tuple[Side, ...], fold: Fold
) -> list[Array]:
    return sums_and_scatters(fold.apply(to_planes(block)), origin, sides)


def _scatter(planes: Floats, side: Side) -> Floats:
    lines = planes if side == "rows" else planes.mT
    lines = lines.reshape(-1, lines.shape[-1])
    with blas_threads_for(lines.shape[1] ** 2):
        return lines.T @ lines
