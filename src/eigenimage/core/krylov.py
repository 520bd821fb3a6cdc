"""Leading directions of a scatter too large to form, in a few passes (block Lanczos)."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .arrays import (
    Array,
    Floats,
    cast_like,
    centred,
    float_dtype,
    in_float64,
    leaves_float32,
    matmul,
    namespace,
)
from .blocks import sum_blocks
from .fold import Fold, from_planes, to_planes
from .memory import require_memory
from .moments import rough_mean
from .spectrum import Eigenpairs, has_settled, leading, orthonormal, signed
from .stack import Stack
from .threads import blas_threads_for

SPARE = 16
"""Directions carried beyond those wanted, which speed up the last of them."""
TOLERANCE = 1e-4
"""Stop when a pass lowers the residual by less than this share of it."""
MOST_PASSES = 12
"""About five are usual. The memory for their blocks is checked beforehand."""


class Solution(NamedTuple):
    mean: Floats
    energy: float
    eigenpairs: Eigenpairs
    passes: int
    converged: bool


def working_bytes(length: int, count: int) -> int:
    """The blocks of every pass, and about as much again in products."""
    return 2 * MOST_PASSES * 8 * length * (count + SPARE)


def krylov(stack: Stack, fold: Fold, count: int) -> Solution:
    """The `count` leading eigenvectors of S, the scatter of the stack's folded lines.

    Each pass multiplies S by a block of new directions. The answer is the best that the span of
    all blocks so far allows.
    """
    n, h, w = stack.shape[:3]
    length, width = fold.lines(h, w)[1], count + SPARE
    require_memory(
        working_bytes(length, count),
        f"Finding {count:,} components of {length:,} pixels each",
        "Ask for fewer components, or use smaller images.",
    )
    origin = rough_mean(stack).astype(float)
    block = orthonormal(np.random.default_rng(0).standard_normal((length, width)))
    products = partial(_products, stack, origin=to_planes(origin[None]), fold=fold)
    product, total, energy = products(block, with_sums=True)
    offset = fold.oriented(fold.apply(total)).reshape(-1, length)
    energy = energy - np.sum(offset**2) / n
    blocks: list[Floats] = []
    small = np.zeros((0, 0))  # S as the blocks see it
    kept = -np.inf
    with blas_threads_for(block.size):
        while True:
            product = product - offset.T @ (offset @ block) / n  # about the mean, not the origin
            blocks.append(block)
            small = np.pad(small, (0, width))
            small[:, -width:] = np.concat([earlier.T @ product for earlier in blocks])
            small[-width:] = small[:, -width:].T
            values, weights = leading(small, count)
            gain, kept = values.sum() - kept, values.sum()
            converged = has_settled(gain, kept, float(energy), TOLERANCE)
            if converged or len(blocks) == min(MOST_PASSES, length // width):
                break
            block = _new_directions(product, blocks)
            (product,) = products(block, with_sums=False)

        parts = np.split(weights, len(blocks))
        vectors = sum(earlier @ part for earlier, part in zip(blocks, parts, strict=True))
    mean = origin + from_planes(total[None], origin.ndim == 3)[0] / n
    pairs = Eigenpairs(values, signed(orthonormal(np.asarray(vectors))))
    return Solution(mean, max(0.0, float(energy)), pairs, len(blocks), converged)


def _products(stack: Stack, block: Floats, **more: Any) -> list[Floats]:
    terms = partial(_block_terms, block=block.astype(float_dtype(stack)), **more)
    return sum_blocks(terms, stack, block.size)


def _block_terms(
    images: Array, block: Array, origin: Floats, fold: Fold, with_sums: bool
) -> list[Array]:
    """XᵀX · block, and perhaps ΣA and Σ‖A‖², for X the folded lines of A = images − origin."""
    xp = namespace(images)
    planes = centred(to_planes(images), origin)
    lines = xp.reshape(fold.oriented(fold.apply(planes)), (-1, block.shape[0]))
    with np.errstate(over="ignore"):
        coefficients = matmul(lines, cast_like(block, lines))
        if leaves_float32(images, coefficients * coefficients):
            return _block_terms(in_float64(images), block, origin, fold, with_sums)
    terms = [matmul(coefficients.mT, lines).mT]
    if with_sums:
        terms += xp.sum(planes, axis=0), xp.sum(lines * lines)
    return [in_float64(xp.asarray(term)) for term in terms]


def _new_directions(product: Floats, blocks: list[Floats]) -> Floats:
    for _ in range(2):  # once leaves too much of the old directions where little is new
        for earlier in blocks:
            product = product - earlier @ (earlier.T @ product)
        product = orthonormal(product)
    return product
