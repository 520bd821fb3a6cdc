"""How much of a stack's variance a basis keeps: in all, in each coefficient and of each image."""

import math
import operator
from dataclasses import replace
from functools import partial
from typing import Any, SupportsFloat

import numpy as np

from .arrays import Array, Floats, cast_like, in_float64, namespace, to_host
from .basis import Basis
from .blocks import blocks_of, derive, sum_blocks
from .conversion import as_samples
from .fold import mode_product, to_planes
from .gaps import Gaps
from .gram import gram
from .missing import Filler, Gapped
from .projector import Projector
from .sizes import BLOCK_PIXELS, SMALL_PIXELS, images_in, is_small, pieces
from .stack import Stack
from .survey import evenly_spaced

SAMPLED_RUNS = 8
"""The places from which a large stack's sample is read."""
SAME_ENERGY = 2e-5
"""Some times the error of sums in float32."""
HUGE_IMAGE = 2**22
"""With so many values, images go one at a time and channel by channel, to save memory."""


def explained_ratio(kept: SupportsFloat, total: SupportsFloat) -> float:
    """kept / total, read as 1 within float32's rounding of it and where nothing varies."""
    kept, total = float(kept), float(total)
    return 1.0 if kept >= total * (1 - 3e-7) or not total else max(0.0, kept / total)


def squared_coefficients(basis: Basis, stack: Stack) -> Floats:
    """The sum over the images of each coefficient's square."""
    size = math.prod(basis.coefficient_shape)
    if basis.mean.size >= HUGE_IMAGE:
        if basis.channels and not basis.second:
            channels = range(*basis.channels)
            return np.stack([_in_channel(basis, stack, index) for index in channels], axis=-1)
        size = max(size, basis.mean.size // 2)  # which leaves the threads to BLAS
    return sum_blocks(partial(_squares, basis.projector(stack)), stack, size)[0]


def _in_channel(basis: Basis, stack: Stack, index: int) -> Floats:
    channel = derive(stack, operator.itemgetter((..., index)), stack.shape[1:3])
    return squared_coefficients(replace(basis, mean=basis.mean[..., index]), channel)


def _squares(projector: Projector, block: Array) -> list[Array]:
    total: Any = 0.0
    for span in pieces(block, projector.piece):
        coefficients = in_float64(projector.project(block[span, ...]))
        coefficients *= coefficients
        total += namespace(coefficients).sum(coefficients, axis=0)
    return [total]


def with_squares(basis: Basis, squares: Floats, exact: bool = True) -> Basis:
    """Given the sum of each coefficient's squares over the images fitted."""
    return replace(basis, variances=squares / basis.degrees_of_freedom, variances_are_exact=exact)


def with_ratio(basis: Basis, stack: Stack) -> Basis:
    """Fill in the explained ratio of the images fitted, of which `stack` is all or the latest.

    Moments fix the ratio of a one-sided basis, but only bound that of a two-sided one. So that a
    large stack is read just once, its ratio is estimated, within those bounds, on a sample.
    """
    kept = [side.values.sum() for side in basis.sides]
    can_measure = len(stack) == basis.count and is_small(stack.shape)
    if len(kept) == 1:
        # Energy that a reconstruction puts in a fold's padding is cropped, and is no error.
        pads = basis.fold.pads(*basis.mean.shape[:2])
        if pads and can_measure:
            kept[0] += _energy_in_padding(basis, stack)
        ratio = explained_ratio(kept[0], basis.energy)
        return replace(basis, explained_ratio=ratio, share_is_exact=can_measure or not pads)
    if can_measure:
        return measured(basis, stack)
    sample = _sample_of(stack)
    squares, half = (squared_coefficients(x, sample) for x in (basis, basis.with_mode(0, None)))
    least = sum(kept) - (len(kept) - 1) * basis.energy
    both = np.clip(kept[1] * explained_ratio(squares.sum(), half.sum()), least, min(kept))
    basis = replace(
        basis, explained_ratio=explained_ratio(both, basis.energy), share_is_exact=False
    )
    return _with_estimates(basis, squares) if len(stack) == basis.count else basis


def _with_estimates(basis: Basis, squares: Floats) -> Basis:
    kept = basis.explained_ratio * basis.energy
    return with_squares(basis, squares * (kept / (squares.sum() or 1)), exact=False)


def measured(basis: Basis, stack: Stack) -> Basis:
    """With the variances that a pass over all the images fitted gives, and so an exact ratio."""
    basis = with_squares(basis, squares := squared_coefficients(basis, stack))
    is_known = basis.share_is_exact and not math.isnan(basis.explained_ratio)
    if is_known or basis.fold.pads(*basis.mean.shape[:2]):
        return basis
    ratio = explained_ratio(squares.sum(), basis.energy)
    return replace(basis, explained_ratio=ratio, share_is_exact=True)


def was_fitted_to(basis: Basis, stack: Stack) -> bool:
    """Whether these images have the count and, up to rounding, the energy of those fitted."""
    energy = squared_coefficients(basis.with_modes([None] * len(basis.modes)), stack).sum()
    is_alike = abs(energy - basis.energy) <= SAME_ENERGY * basis.energy + 2 * basis.rounding
    return len(stack) == basis.count and bool(is_alike)


def with_variances(basis: Basis, stack: Stack, earlier: Basis | None, exact: bool) -> Basis:
    """Fill in each coefficient's variance. `stack` has the images that `earlier` had not.

    Only in PCA are they the eigenvalues. Otherwise they take another pass, which a large stack is
    spared unless they must be `exact`.
    """
    basis = with_plain_variances(basis)
    is_done = basis.variances is not None and (basis.variances_are_exact or not exact)
    if is_done or basis.is_discriminant:
        return basis
    stack = basis.completed(stack)
    is_measurable = exact or is_small(stack.shape)
    if is_measurable and len(stack) == basis.count:
        return measured(basis, stack)
    sample = stack if is_measurable else _sample_of(stack)
    squares = squared_coefficients(basis, sample) * (len(stack) / len(sample))
    if earlier and earlier.variances is not None:
        squares += _turned(earlier.variances * earlier.degrees_of_freedom, earlier, basis)
        squares += earlier.count * basis.project(earlier.mean[None])[0] ** 2
    return _with_estimates(basis, squares)


def with_plain_variances(basis: Basis) -> Basis:
    """In PCA, where each coefficient has a direction to itself."""
    last = basis.second or basis
    is_pca = len(last.sides) == 1 and last.ranks[0] == math.prod(last.coefficient_shape)
    if basis.variances is not None or basis.is_discriminant or not is_pca:
        return basis
    return with_squares(basis, last.sides[0].values.reshape(last.coefficient_shape))


def _sample_of(stack: Stack) -> Stack:
    runs = min(SAMPLED_RUNS, images_in(SMALL_PIXELS, stack.shape))
    return as_samples(evenly_spaced(stack, runs, images_in(BLOCK_PIXELS // runs, stack.shape)))


def _turned(squares: Floats, old: Basis, new: Basis) -> Floats:
    """The old coefficients' squares, passed to the new directions that are most like theirs."""
    for axis, (before, after) in enumerate(zip(old.factors, new.factors, strict=True)):
        if before is not None and after is not None:
            likeness = (before.T @ after) ** 4  # squares would blur a little more with each batch
            squares = mode_product(squares, likeness / likeness.sum(axis=0).clip(1e-12), axis)
    return squares


def _energy_in_padding(basis: Basis, stack: Stack) -> float:
    """Only the last line of an image is padded, so only its coefficients are needed."""
    h, w = basis.mean.shape[:2]
    count, length = basis.fold.lines(h, w)
    padding = basis.sides[0].vectors[h * w - (count - 1) * length :]
    terms = partial(_last_line_products, basis.projector(stack))
    return float(np.sum(sum_blocks(terms, stack)[0] * (padding.T @ padding)))


def _last_line_products(projector: Projector, block: Array) -> list[Array]:
    last = projector.fold.oriented(to_planes(projector.project(block)))[..., -1, :]
    return [gram(namespace(last).reshape(last, (-1, last.shape[-1])).mT)]


def measured_ratio(basis: Basis, stack: Stack) -> float:
    """1 − residual / total on the valid pixels of any stack, about the basis's mean."""
    _, residual, total = _sums_by_image(basis, stack, with_totals=True).sum(axis=1)
    return explained_ratio(total - residual, total)


def reconstruction_errors(basis: Basis, stack: Stack) -> Floats:
    """Each image's mean squared error over its valid pixels, or NaN if it has none."""
    pixels, residuals = _sums_by_image(basis, stack, with_totals=False)
    return np.asarray(residuals / np.where(pixels, pixels, np.nan))


def _sums_by_image(basis: Basis, stack: Stack, with_totals: bool) -> Floats:
    """Rows of the valid pixels, their squared errors and perhaps their squares about the mean."""
    mean = basis.mean if with_totals else None
    task = partial(_block_sums, basis.projector(stack), mean, basis.filler, basis.unseen)
    with stack.executor.map(task, Gapped(stack), blocks_of(stack)) as sums:
        return np.concat(list(sums), axis=1)


def _block_sums(
    projector: Projector,
    mean: Floats | None,
    filler: Filler,
    unseen: Gaps | None,
    source: Any,
    span: slice,
) -> Floats:
    block, gaps = source.read_filled(span, filler, unseen)
    sums = np.empty((2 if mean is None else 3, block.shape[0]))
    sums[0] = math.prod(block.shape[1:]) if gaps is None else _row_squares(1.0 * ~gaps)
    for piece in pieces(block):
        images = block[piece, ...]
        rebuilt = projector.reconstruct(images)
        rebuilt -= cast_like(images, rebuilt)
        errors = [rebuilt] if mean is None else [rebuilt, _less(images, mean)]
        for row, error in enumerate(errors, start=1):
            sums[row, piece] = _row_squares(
                error if gaps is None else to_host(error) * ~gaps[piece]
            )
    return sums


def _less(images: Array, mean: Floats) -> Array:
    wide = in_float64(images)
    return wide - cast_like(mean, wide)


def _row_squares(values: Array) -> Floats:
    xp = namespace(rows := in_float64(values))
    rows = xp.reshape(rows, (rows.shape[0], -1))
    return np.asarray(to_host(xp.vecdot(rows, rows)))
