"""How much of a stack's variance a basis keeps."""

import operator
from dataclasses import replace
from functools import partial
from typing import Any, SupportsFloat

import numpy as np

from .arrays import Array, Floats, beside, in_float64, namespace, to_host
from .basis import Basis
from .blocks import blocks_of, derive, sum_blocks
from .door import as_stack
from .fold import to_planes
from .gaps import Gaps
from .gram import gram
from .missing import Filler, Gapped
from .projector import Projector
from .quality import squared_norm
from .sizes import BLOCK_PIXELS, SMALL_PIXELS, images_in, is_small, pieces
from .stack import Stack
from .survey import evenly_spaced
from .threads import MOST_THREADS

SAMPLED_RUNS = 8
HUGE_IMAGE = 2**22
"""With so many values, images go one at a time and channel by channel, to save memory."""


def coefficient_energies(basis: Basis, stack: Stack) -> Floats:
    """The sum over images and channels of each coefficient's square, (p, q)."""
    size = int(np.prod(basis.coefficient_shape[:2]))
    if basis.mean.size >= HUGE_IMAGE:
        if basis.mean.ndim == 3:
            channels = range(basis.mean.shape[2])
            return np.asarray(sum(_in_channel(basis, stack, index) for index in channels))
        size = max(size, basis.mean.size // 2)  # which leaves the threads to BLAS
    return sum_blocks(partial(_squares, basis.projector(stack)), stack, size)[0]


def _in_channel(basis: Basis, stack: Stack, index: int) -> Floats:
    channel = derive(stack, operator.itemgetter((..., index)), stack.shape[1:3])
    return coefficient_energies(replace(basis, mean=basis.mean[..., index]), channel)


def _squares(projector: Projector, block: Array) -> list[Array]:
    total: Any = 0.0
    for span in pieces(block, projector.piece):
        planes = in_float64(to_planes(projector.project(block[span, ...])))
        planes *= planes
        total += namespace(planes).sum(planes, axis=(0, 1))
    return [total]


def measured_share(basis: Basis, stack: Stack) -> float:
    """1 − residual / total on the valid pixels of any stack, about the basis's mean."""
    task = partial(_errors, basis.projector(stack), basis.mean, basis.filler, basis.unseen)
    residual, total = stack.executor.sum(
        task, operator.add, Gapped(stack), blocks_of(stack), MOST_THREADS
    )
    return share_of(total - residual, total)


def _errors(
    projector: Projector,
    mean: Floats,
    filler: Filler,
    unseen: Gaps | None,
    source: Any,
    span: slice,
) -> Floats:
    block, gaps = source.read_filled(span, filler, unseen)
    sums = np.zeros(2)
    for piece in pieces(block):
        images = in_float64(block[piece, ...])
        rebuilt = in_float64(projector.reconstruct(block[piece, ...]))
        for index, error in enumerate((images - rebuilt, images - beside(mean, images))):
            sums[index] += float(
                squared_norm(error if gaps is None else to_host(error) * ~gaps[piece])
            )
    return sums


def share_of(kept: SupportsFloat, total: SupportsFloat) -> float:
    """kept / total, read as 1 within float32's rounding of it and where nothing varies."""
    kept, total = float(kept), float(total)
    return 1.0 if kept >= total * (1 - 3e-7) or not total else max(0.0, kept / total)


def with_share(basis: Basis, stack: Stack) -> Basis:
    """Fill in the share kept of the images fitted, of which `stack` is all or the latest.

    Moments fix the share of a one-sided basis, but only bound that of a two-sided one. So that a
    large stack is read just once, its share is estimated, within those bounds, on a sample.
    """
    kept = [axes.energies.sum() for axes in basis.sides]
    can_measure = stack.shape[0] == basis.count and is_small(stack.shape)
    if len(kept) == 1:
        # Energy that a reconstruction puts in a fold's padding is cropped, and is no error.
        pads = basis.fold.pads(*basis.mean.shape[:2])
        if pads and can_measure:
            kept[0] += _energy_in_padding(basis, stack)
        share = share_of(kept[0], basis.energy)
        return replace(basis, share=share, share_is_exact=can_measure or not pads)
    if can_measure:
        both = coefficient_energies(basis, stack).sum()
    else:
        runs = min(SAMPLED_RUNS, images_in(SMALL_PIXELS, stack.shape))
        run = images_in(BLOCK_PIXELS // SAMPLED_RUNS, stack.shape)
        sample = as_stack(evenly_spaced(stack, runs, run))
        wholes, halves = (
            coefficient_energies(each, sample).sum()
            for each in (basis, replace(basis, left_axes=None))
        )
        both = kept[1] * share_of(wholes, halves)
        both = np.clip(both, sum(kept) - basis.energy, min(kept))
    return replace(basis, share=share_of(both, basis.energy), share_is_exact=can_measure)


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
