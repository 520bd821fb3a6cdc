"""PCA of the folded lines of a stack, by whichever route its sizes make cheapest."""

import math
from dataclasses import replace

import numpy as np

from .arrays import (
    Array,
    Floats,
    Shaped,
    float_dtype,
    to_host,
)
from .basis import Basis, History
from .blocks import load
from .conversion import as_stack
from .fold import Fold
from .gram import Side
from .krylov import krylov, working_bytes
from .lines import CentredLines
from .missing import complete
from .moments import moments
from .ranks import Rule, check_limit, count_for, kept_by
from .sizes import size_text
from .spectrum import SMALL_SIDE, Eigenpairs, leading, orthonormal, signed
from .stack import Stack
from .variance import with_ratio

EXACT_SIDE = 2048
"""Up to this many lines, or pixels in a line, a dense decomposition takes about a second."""
HELD_BYTES = 2**27
"""The most of a stack's images that are loaded, or kept for `partial_fit`."""


def principal(stack: Stack, rule: Rule, fold: Fold, earlier: History | None = None) -> Basis:
    """The one-sided basis of the lines that `fold` makes, with the components that `rule` keeps."""
    count, length = _lines(stack, fold)
    if isinstance(rule, int):
        # More batches may follow, so they are not held to the number of lines so far.
        limit = length if earlier else min(count, length)
        check_limit((rule,), (limit,), f"{stack.shape[0]} images of {size_text(stack.shape[1:3])}")
    if earlier and earlier.images is not None:
        stack = as_stack(np.concat([earlier.images, complete(stack)[:]]))
        count = _lines(stack, fold)[0]
    merged = earlier and earlier.moments
    if rule is None:
        rule = min(count + (merged.count * count // len(stack) if merged else 0), length)

    lines_are_few = max(count, SMALL_SIDE) < length and not merged
    is_cheap = min(count, length) <= EXACT_SIDE and (
        not lines_are_few or can_hold(stack, rule, length)
    )
    basis = None if earlier or is_cheap else _by_iteration(stack, rule, fold)
    if basis is None and lines_are_few:
        images = load(complete(stack))
        stack, basis = as_stack(images), _by_gram(images, rule, fold)
        if earlier or _bytes(stack) <= HELD_BYTES:
            basis = replace(basis, history=History(images=to_host(images).copy()))
    return with_ratio(basis or _by_scatter(stack, rule, fold, earlier), stack)


def can_hold(stack: Stack, rule: Rule, length: int) -> bool:
    """Whether the images are in memory, are few, or take less of it than iterating would."""
    iterating = working_bytes(length, _first_trial(rule))
    return stack.source.is_resident or _bytes(stack) <= max(HELD_BYTES, iterating)


def _first_trial(rule: Rule) -> int:
    return rule if isinstance(rule, int) else 64


def _lines(stack: Shaped, fold: Fold) -> tuple[int, int]:
    count, length = fold.lines(*stack.shape[1:3])
    return count * stack.shape[0] * math.prod(stack.shape[3:]), length


def _bytes(stack: Stack) -> int:
    return math.prod(stack.shape) * stack.dtype.itemsize


def _basis(mean: Floats, count: int, energy: float, kept: Eigenpairs, fold: Fold) -> Basis:
    # Centring takes away a rank. What rounding leaves there must not pass for variance.
    rank = (count - 1) * _lines(mean[None], fold)[0]
    kept = kept._replace(values=kept.values * (np.arange(len(kept.values)) < rank))
    return Basis(
        mean, count, energy, (None, kept) if fold.direction == "rows" else (kept, None), fold
    )


def _kept(scatter: Floats, rule: Rule, stack: Shaped) -> Eigenpairs:
    if isinstance(rule, int):
        return leading(scatter, min(rule, len(scatter)), float_dtype(stack))
    return kept_by(rule, leading(scatter), float(np.trace(scatter)))


def _by_scatter(stack: Stack, rule: Rule, fold: Fold, earlier: History | None) -> Basis:
    """Short lines: decompose their scatter, which one pass gathers."""
    side: Side = "rows" if fold.direction == "rows" else "columns"
    gathered = moments(stack, (side,), fold)
    if earlier and earlier.moments:
        gathered += earlier.moments
    kept = _kept(gathered.scatters[side], rule, stack)
    basis = _basis(gathered.mean, gathered.count, gathered.energy, kept, fold)
    return replace(basis, history=History(moments=gathered))


def _by_gram(images: Array, rule: Rule, fold: Fold) -> Basis:
    """Few, long lines X: decompose X Xᵀ, whose eigenvectors U give the directions XᵀU."""
    lines = CentredLines(images, fold)
    products = lines.gram()
    values, weights = _kept(products, rule, images)
    vectors = lines.combined(weights)
    if isinstance(rule, int) and (lacking := rule - len(values)):  # an early batch: any will do
        values = np.pad(values, (0, lacking))
        vectors = np.pad(vectors, ((0, 0), (0, lacking)))
    kept = Eigenpairs(values, signed(orthonormal(vectors)))
    return _basis(lines.mean_image, images.shape[0], float(np.trace(products)), kept, fold)


def _by_iteration(stack: Stack, rule: Rule, fold: Fold) -> Basis | None:
    """Many, long lines: iterate, unless so many components are wanted that it would not pay."""
    if isinstance(rule, float) and rule == 1:
        return None
    trial = _first_trial(rule)
    while 8 * trial <= min(_lines(stack, fold)):
        solution = krylov(stack, fold, trial)
        if count := count_for(rule, solution.eigenpairs, solution.energy):
            basis = _basis(
                solution.mean,
                stack.shape[0],
                solution.energy,
                solution.eigenpairs.first(count),
                fold,
            )
            return replace(basis, sweeps=solution.passes, converged=solution.converged)
        trial *= 3
    return None
