"""A factor for each axis of a sample: apart from each other, and then refined in turn.

With two axes these are the eigenimages and GLRAM. With more they are the higher-order SVD and
higher-order orthogonal iteration (De Lathauwer, De Moor and Vandewalle, 2000), as MPCA uses them.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from numbers import Integral, Real
from typing import Any

import numpy as np

from .arrays import Array, Floats, float_dtype
from .basis import Basis, History
from .blocks import sum_blocks, with_channels_joined
from .fold import Fold
from .gram import scatter_along
from .moments import moments
from .projector import Projector
from .ranks import Components, Ranks, enough_for
from .sizes import CACHE_PIXELS, images_in, pieces
from .spectrum import LARGE_SIDE, SMALL_SIDE, eigenvalues, has_settled, leading
from .stack import Stack
from .threads import map_threads
from .variance import explained_ratio

THREADED_SIDE = 64
"""On longer sides, a second thread for the second decomposition repays its start."""


def separate_factors(
    stack: Stack,
    wanted: Components = None,
    earlier: History | None = None,
    may_round: bool = False,
) -> Basis:
    """L from Σ AAᵀ and R from Σ AᵀA, with at least the directions that are wanted."""
    gathered = moments(stack, may_round=may_round)
    if earlier and earlier.moments:
        gathered += earlier.moments
    scatters, sides = list(gathered.scatters.values()), stack.shape[1:3]
    threads = 2 if min(sides) > THREADED_SIDE and max(sides) < LARGE_SIDE else 1
    ranks = wanted if isinstance(wanted, tuple) else sides
    if isinstance(wanted, float) and wanted < 1 and max(sides) >= LARGE_SIDE:
        spectra = map_threads(eigenvalues, scatters, threads)
        ranks = enough_for(wanted, gathered.energy, spectra, stack)[1]
    solve = partial(leading, precision=float_dtype(stack))
    modes = map_threads(lambda side: solve(*side), zip(scatters, ranks, strict=True), threads)
    return Basis(
        gathered.mean, gathered.count, gathered.energy, tuple(modes), history=History(gathered)
    )


def higher_order_svd(stack: Stack) -> Basis:
    """The same for three or more axes, with all directions."""
    first = first_factor(stack, stack.shape[1:])
    others = mode_scatters(first.with_mode(0, None), stack, range(1, stack.ndim - 1))
    return first.with_modes([first.modes[0], *map(leading, others)])


def first_factor(stack: Stack, ranks: Ranks) -> Basis:
    """The mean, and the one factor that `alternate` needs to start from."""
    if len(ranks) == 2:
        gathered = moments(stack, ("rows",))
        right = leading(gathered.scatters["rows"], ranks[1], float_dtype(stack))
        return Basis(gathered.mean, gathered.count, gathered.energy, (None, right))
    shape = stack.shape[1:]
    gathered = moments(with_channels_joined(stack), ("columns",))
    left = leading(gathered.scatters["columns"], ranks[0], float_dtype(stack))
    modes = (left, *[None] * (len(shape) - 1))
    return Basis(
        gathered.mean.reshape(shape),
        gathered.count,
        gathered.energy,
        modes,
        Fold(joins_channels=True),
    )


def alternate(basis: Basis, ranks: Ranks, stack: Stack, tol: float, max_iter: int) -> Basis:
    """Renew each factor in turn, until none lowers the residual by more than `tol` of it."""
    if not (isinstance(tol, Real) and tol >= 0 and isinstance(max_iter, Integral) and max_iter > 0):
        raise ValueError(f"Need tol ≥ 0 and a whole max_iter ≥ 1, got {tol!r} and {max_iter!r}.")

    joint: Floats | None = None
    has_short_rows = basis.is_multilinear and basis.mean[0].size <= SMALL_SIDE

    def renewed(basis: Basis, index: int) -> Basis:
        nonlocal joint
        basis = basis.with_mode(index, None)
        if index and has_short_rows:  # then one pass serves every axis after the first
            joint = _joint_scatter(basis, stack) if joint is None else joint
            scatter = _partial_trace(joint, basis, index)
        else:
            joint, (scatter,) = None, mode_scatters(basis, stack, [index])
        return basis.with_mode(index, leading(scatter, ranks[index], float_dtype(stack)))

    # A factor that keeps its whole axis changes nothing for the others, so it waits until the end.
    whole = [index for index, rank in enumerate(ranks) if rank == basis.lengths[index]]
    cut = [index for index in range(len(ranks)) if index not in whole]
    basis = basis.without_history()
    basis = basis.with_modes([mode if i in cut else None for i, mode in enumerate(basis.modes)])
    cut.sort(key=lambda index: basis.modes[index] is not None)
    kept, steps, settled, converged = -math.inf, 0, 0, len(cut) < 2
    for index in islice(cycle(cut), max_iter * len(cut)):
        basis, steps = renewed(basis, index), steps + 1
        if len(basis.sides) == len(cut):
            before = kept
            kept = basis.sides[sorted(cut).index(index)].values.sum()
            settled = settled + 1 if has_settled(kept - before, kept, basis.energy, tol) else 0
            if converged := settled >= len(cut) - 1:
                break
    for index in whole:
        basis = renewed(basis, index)
    ratio = explained_ratio(kept, basis.energy) if cut else 1.0
    sweeps = math.ceil(steps / len(cut)) if cut else 1
    return replace(
        basis, explained_ratio=ratio, share_is_exact=True, sweeps=sweeps, converged=converged
    )


def mode_scatters(basis: Basis, stack: Stack, modes: Sequence[int]) -> list[Floats]:
    """The scatter of the coefficients along each of these axes."""
    size = sum(basis.coefficient_shape[mode] ** 2 for mode in modes)
    return sum_blocks(partial(_mode_terms, basis.projector(stack), modes), stack, size)


def _joint_scatter(basis: Basis, stack: Stack) -> Floats:
    """Of the rows of LᵀA, each of which holds all the other axes."""
    return mode_scatters(basis.with_modes([basis.modes[0], None]), stack, [1])[0]


def _partial_trace(joint: Floats, basis: Basis, mode: int) -> Floats:
    """From that, what `mode_scatters` would give."""
    scatter = joint.reshape(basis.lengths[1:] * 2)
    for other in reversed(range(1, len(basis.modes))):
        if other != mode:
            factor = basis.factors[other]
            axes = (other - 1, other - 1 + scatter.ndim // 2)
            projection = np.eye(basis.lengths[other]) if factor is None else factor @ factor.T
            scatter = np.tensordot(scatter, projection, (axes, (0, 1)))
    return scatter


def _mode_terms(projector: Projector, modes: Sequence[int], block: Array) -> list[Array]:
    totals: list[Any] = [0.0] * len(modes)
    longest = max(block.shape[mode + 1] for mode in modes)
    # So many that the products outweigh the adding up of their results.
    size = images_in(max(2 * CACHE_PIXELS, 16 * longest**2), block.shape)
    for span in pieces(block, size):
        coefficients = projector.project(block[span, ...])
        for place, mode in enumerate(modes):
            totals[place] += scatter_along(coefficients, mode + 1)
    return totals
