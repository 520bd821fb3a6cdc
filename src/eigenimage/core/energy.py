"""How much of a stack's variance a basis keeps."""

from dataclasses import replace
from functools import partial

import numpy as np

from .arrays import Array, Floats, is_dask, namespace, to_host
from .basis import Basis
from .blocks import BLOCK_PIXELS, is_small, pieces, sum_blocks
from .fold import to_planes
from .quality import squared_norm
from .stack import Stack, images_in, read

SAMPLED_RUNS = 8


def coefficient_energies(basis: Basis, stack: Stack) -> Floats:
    """The sum over images and channels of each coefficient's square, (p, q)."""
    size = int(np.prod(basis.coefficient_shape[:2]))
    terms = partial(_squares, basis.without_history())
    return sum_blocks(terms, stack, result_size=size)[0]


def _squares(basis: Basis, block: Array) -> list[Array]:
    xp, projector = namespace(block), basis.projector(block)
    total = 0.0
    for span in pieces(block, basis.piece):
        planes = xp.astype(to_planes(projector.project(block[span, ...])), xp.float64, copy=False)
        planes *= planes
        total += xp.sum(planes, axis=(0, 1))
    return [total]


def measured_share(basis: Basis, stack: Stack) -> float:
    """1 − residual / total on any stack, about the basis's mean."""
    residual, total = sum_blocks(partial(_errors, basis.without_history()), stack)
    return share_of(total - residual, total)


def _errors(basis: Basis, block: Array) -> list[Array]:
    xp, projector = namespace(block), basis.projector(block)
    residual = total = 0.0
    for span in pieces(block, basis.piece):
        images = xp.astype(block[span, ...], xp.float64)
        residual += squared_norm(images - projector.reconstruct(block[span, ...]))
        total += squared_norm(to_planes(images) - projector.mean)
    return [residual, total]


def share_of(kept: Array, total: Array) -> float:
    """kept / total, read as 1 within float32's rounding of it and where nothing varies."""
    return 1.0 if kept >= total * (1 - 3e-7) else max(0.0, float(kept / total))


def with_share(basis: Basis, stack: Stack) -> Basis:
    """Fill in the share kept of the images fitted, of which `stack` is all or the latest.

    Moments fix the share of a one-sided basis, but only bound that of a two-sided one. So that a
    large stack is read just once, its share is estimated, within those bounds, on a sample.
    """
    kept = [axes.energies.sum() for axes in basis.sides]
    can_measure = stack.shape[0] == basis.count and is_small(stack)
    if len(kept) == 1:
        # Energy that a reconstruction puts in a fold's padding is cropped, and is no error.
        pads = basis.fold.pads(*basis.mean.shape[:2])
        if pads and can_measure:
            return replace(basis, share=measured_share(basis, stack), share_is_exact=True)
        return replace(basis, share=share_of(kept[0], basis.energy), share_is_exact=not pads)
    if can_measure:
        both = coefficient_energies(basis, stack).sum()
    else:
        sample = _sample(stack)
        right_only = coefficient_energies(replace(basis, left_axes=None), sample).sum()
        both = kept[1] * share_of(coefficient_energies(basis, sample).sum(), right_only)
        both = np.clip(both, sum(kept) - basis.energy, min(kept))
    return replace(basis, share=share_of(both, basis.energy), share_is_exact=can_measure)


def _sample(stack: Stack) -> Stack:
    """About a block of images, in evenly spaced runs."""
    count, run = stack.shape[0], images_in(BLOCK_PIXELS // SAMPLED_RUNS, stack.shape)
    starts = range(0, count, max(run, -(-count // SAMPLED_RUNS)))
    runs = [slice(at, min(at + run, count)) for at in starts]
    if is_dask(stack):  # in one request, so that the workers read side by side
        return np.asarray(np.concatenate([stack[span] for span in runs]))
    return np.concat([to_host(read(stack, span)) for span in runs])
