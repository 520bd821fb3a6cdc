"""PCA of the folded lines of a stack, by whichever route its sizes make cheapest."""

import math
import operator
from dataclasses import replace
from functools import reduce

import numpy as np

from . import kernel
from .arrays import (
    Array,
    Floats,
    Shaped,
    beside,
    centred,
    float_dtype,
    in_float64,
    is_device_array,
    matmul,
    namespace,
    to_host,
)
from .basis import Basis, History
from .blocks import load
from .door import as_stack
from .energy import with_share
from .fold import Fold, from_planes, to_planes
from .gram import EXACT_DEPTH, Side, gram
from .krylov import krylov, working_bytes
from .memory import require_memory
from .missing import complete
from .moments import moments
from .pixels import Pixels
from .ranks import Rule, check_limit, count_for
from .sizes import CACHE_PIXELS, THREAD_BUDGET, size_text, spans
from .spectrum import SMALL_SIDE, Axes, leading, orthonormal, signed
from .stack import Stack
from .threads import map_threads, stream_threads, thread_count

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

    lines_are_few = max(count, SMALL_SIDE) < length and not (earlier and earlier.moments)
    is_cheap = min(count, length) <= EXACT_SIDE and (
        not lines_are_few or _can_hold(stack, rule, length)
    )
    basis = None if earlier or is_cheap else _by_iteration(stack, rule, fold)
    if basis is None and lines_are_few:
        images = load(complete(stack))
        stack, basis = as_stack(images), _by_gram(images, rule, fold)
        if earlier or _bytes(stack) <= HELD_BYTES:
            basis = replace(basis, history=History(images=to_host(images).copy()))
    return with_share(basis or _by_scatter(stack, rule, fold, earlier), stack)


def _can_hold(stack: Stack, rule: Rule, length: int) -> bool:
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


def _basis(mean: Floats, count: int, energy: float, axes: Axes, fold: Fold) -> Basis:
    left, right = (None, axes) if fold.direction == "rows" else (axes, None)
    return Basis(mean, count, energy, left, right, fold)


def _kept(scatter: Floats, rule: Rule, stack: Shaped) -> Axes:
    if isinstance(rule, int):
        return leading(scatter, min(rule, len(scatter)), float_dtype(stack))
    axes = leading(scatter)
    return axes.first(count_for(rule, axes, float(np.trace(scatter))) or axes.rank)


def _by_scatter(stack: Stack, rule: Rule, fold: Fold, earlier: History | None) -> Basis:
    """Short lines: decompose their scatter, which one pass gathers."""
    side: Side = "rows" if fold.direction == "rows" else "columns"
    found = moments(stack, (side,), fold)
    if earlier and earlier.moments:
        found += earlier.moments
    axes = _kept(found.scatters[side], rule, stack)
    basis = _basis(found.mean, found.count, found.energy, axes, fold)
    return replace(basis, history=History(moments=found))


def _by_gram(images: Array, rule: Rule, fold: Fold) -> Basis:
    """Few, long lines X: decompose X Xᵀ, whose eigenvectors U give the directions XᵀU."""
    count, length = _lines(images, fold)
    require_memory(48 * count**2, f"PCA of {count:,} vectors", "Ask for fewer components.")
    lines = fold.oriented(fold.apply(to_planes(images)))
    xp, on_device = namespace(images), is_device_array(images)
    slabs = spans(length, length if on_device else EXACT_DEPTH)
    mean = _mean(lines)

    def slab(span: slice) -> Array:
        return xp.reshape(centred(lines[..., span], mean[..., span]), (count, -1))

    threads = min(thread_count(), THREAD_BUDGET // (16 * count**2) + 1)
    if not on_device and images.dtype == np.uint8 and kernel.repays(images.shape, count):
        products = _exact_gram(to_host(lines), threads)
    else:
        with stream_threads(lambda span: gram(slab(span)), slabs, threads) as grams:
            products = to_host(reduce(operator.iadd, grams))
    energies, weights = _kept(products, rule, images)

    def directions(span: slice) -> Floats:
        values = slab(span)
        return to_host(matmul(beside(weights.T, values), values))

    cached = spans(length, length if on_device else max(64, CACHE_PIXELS // 2 // count))
    vectors = np.concat(map_threads(directions, cached), axis=1, dtype=np.float64).T
    mean = from_planes(fold.undo(fold.oriented(mean), *images.shape[1:3])[None], images.ndim == 4)[
        0
    ]
    if isinstance(rule, int) and rule > count:  # an early batch: any directions will do for now
        energies = np.pad(energies, (0, rule - count))
        vectors = np.pad(vectors, ((0, 0), (0, rule - count)))
    axes = Axes(energies, signed(orthonormal(vectors)))
    return _basis(mean, images.shape[0], float(np.trace(products)), axes, fold)


def _mean(images: Array) -> Floats:
    count = images.shape[0]
    # Narrow sums are three times as fast, and cannot wrap for this few images.
    if isinstance(images, np.ndarray) and images.dtype.char in "BH" and count < 2**16:
        return np.asarray(images.sum(axis=0, dtype=np.uint32) / count)
    wide = in_float64(images)
    return np.asarray(to_host(namespace(wide).sum(wide, axis=0)) / count)


def _exact_gram(lines: Pixels, threads: int) -> Floats:
    """X Xᵀ of centred uint8 lines: multiplied as they are, and centred afterwards."""
    from .kernel import scatter

    products = scatter.gram(lines.reshape(-1, lines.shape[-1]), threads)
    images, count = len(lines), len(products)
    by_image = products.reshape(images, -1, images, count // images)
    by_image -= by_image.mean(axis=0)
    by_image -= by_image.mean(axis=2, keepdims=True)
    return products


def _by_iteration(stack: Stack, rule: Rule, fold: Fold) -> Basis | None:
    """Many, long lines: iterate, unless so many components are wanted that it would not pay."""
    if isinstance(rule, float) and rule == 1:
        return None
    trial = _first_trial(rule)
    while 8 * trial <= min(_lines(stack, fold)):
        found = krylov(stack, fold, trial)
        if count := count_for(rule, found.axes, found.energy):
            basis = _basis(found.mean, stack.shape[0], found.energy, found.axes.first(count), fold)
            return replace(basis, sweeps=found.passes, converged=found.converged)
        trial *= 3
    return None
