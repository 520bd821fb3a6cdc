"""How much of a stack's variance a basis keeps."""

from dataclasses import replace
from functools import partial

import numpy as np

from .arrays import Array, Floats, beside, in_float64, is_dask, namespace, to_host
from .basis import Basis
from .blocks import BLOCK_PIXELS, is_small, pieces, sum_blocks
from .fold import to_planes
from .gram import gram
from .projector import Projector
from .quality import squared_norm
from .stack import Stack, images_in, read
from .threads import single_blas_thread

SAMPLED_RUNS = 8


def coefficient_energies(basis: Basis, stack: Stack) -> Floats:
    """The sum over images and channels of each coefficient's square, (p, q)."""
    size = int(np.prod(basis.coefficient_shape[:2]))
    return sum_blocks(partial(_squares, basis.projector(stack)), stack, result_size=size)[0]


def _squares(projector: Projector, block: Array) -> list[Array]:
    total = 0.0
    for span in pieces(block, projector.piece):
        planes = in_float64(to_planes(projector.project(block[span, ...])))
        planes *= planes
        total += namespace(planes).sum(planes, axis=(0, 1))
    return [total]


def measured_share(basis: Basis, stack: Stack) -> float:
    """1 − residual / total on any stack, about the basis's mean."""
    residual, total = sum_blocks(partial(_errors, basis.projector(stack), basis.mean), stack)
    return share_of(total - residual, total)


def _errors(projector: Projector, mean: Floats, block: Array) -> list[Array]:
    residual = total = 0.0
    for span in pieces(block):
        images = in_float64(block[span, ...])
        residual += squared_norm(images - in_float64(projector.reconstruct(block[span, ...])))
        total += squared_norm(images - beside(mean, images))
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
            kept[0] += _energy_in_padding(basis, stack)
        share = share_of(kept[0], basis.energy)
        return replace(basis, share=share, share_is_exact=can_measure or not pads)
    if can_measure:
        both = coefficient_energies(basis, stack).sum()
    else:
        with single_blas_thread():
            halves = to_planes(replace(basis, left_axes=None).project(_sample(stack))).astype(float)
            wholes = basis.sides[0].vectors.T @ halves
            both = kept[1] * share_of(squared_norm(wholes), squared_norm(halves))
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


def _sample(stack: Stack) -> Stack:
    """About a block of images, in evenly spaced runs."""
    count, run = stack.shape[0], images_in(BLOCK_PIXELS // SAMPLED_RUNS, stack.shape)
    starts = range(0, count, max(run, -(-count // SAMPLED_RUNS)))
    runs = [slice(at, min(at + run, count)) for at in starts]
    if is_dask(stack):  # in one request, so that the workers read side by side
        return np.asarray(np.concatenate([stack[span] for span in runs]))
    return np.concat([to_host(read(stack, span)) for span in runs])
