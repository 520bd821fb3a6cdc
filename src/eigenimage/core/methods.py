"""The methods, each a function from a stack to a `Basis`."""

import math
from dataclasses import replace
from functools import partial
from numbers import Integral, Real

from .arrays import Array, Floats, float_dtype, in_float64, namespace
from .basis import Basis, History
from .blocks import derive, held_if_small, sum_blocks
from .door import as_stack
from .energy import share_of
from .fold import Fold, to_planes
from .gram import gram
from .moments import moments
from .principal import principal
from .projector import Projector
from .ranks import (
    Components,
    Rule,
    check_limit,
    enough_for,
    keep,
    keep_signal,
    noise_ceiling,
    parse,
)
from .sizes import pieces, size_text
from .spectrum import LARGE_SIDE, SMALL_SIDE, eigenvalues, has_settled, leading
from .stack import Stack
from .threads import map_threads

LARGE_FRAME = 512
"""From this side on, 16-bit pixels may be rounded to fit the kernel's integers."""
HARMLESS_ROUNDING = 0.01
"""Of the residual. Rounding errors of that energy cost the basis well under 0.001 dB."""


def eigenimage(
    stack: Stack, n_components: Components = 0.95, earlier: History | None = None
) -> Basis:
    """Fit the eigenimages l_i r_jᵀ, also known as (2D)²PCA: L from Σ AAᵀ and R from Σ AᵀA."""
    wanted = _two_ranks(stack, n_components)
    stack = held_if_small(stack)
    may_round = earlier is None and min(stack.shape[1:3]) >= LARGE_FRAME
    basis = keep(_eigenimages(stack, wanted, earlier, may_round), wanted, stack)
    rounding = basis.history.moments.rounding if basis.history and basis.history.moments else 0
    if rounding > HARMLESS_ROUNDING * (1 - basis.share) * basis.energy:
        exact = derive(stack, in_float64, dtype=float)
        return keep(_eigenimages(exact, wanted), wanted, stack)
    return basis


def two_dpca(
    stack: Stack,
    n_components: Components = 0.95,
    direction: str = "rows",
    earlier: History | None = None,
) -> Basis:
    """Fit 2DPCA: R from Σ AᵀA on rows, or L from Σ AAᵀ on columns."""
    return e2dpca(stack, n_components, 1, direction, earlier)


def eigenfaces(
    stack: Stack, n_components: Components = 0.95, earlier: History | None = None
) -> Basis:
    """Fit PCA of the flattened images, which is E2DPCA with all rows joined."""
    return e2dpca(stack, n_components, stack.shape[1], "rows", earlier)


def e2dpca(
    stack: Stack,
    n_components: Components = 0.95,
    r: int = 2,
    direction: str = "rows",
    earlier: History | None = None,
) -> Basis:
    """Fit E2DPCA: 2DPCA after joining each r adjacent rows, or columns, into one."""
    Fold(r, direction)  # refuses a bad r or direction before they are used
    fold = Fold(min(int(r), stack.shape[1 if direction == "rows" else 2]), direction)
    wanted = parse(n_components, 1)
    rule = wanted[0] if isinstance(wanted, tuple) else float(wanted)
    return principal(held_if_small(stack), rule, fold, earlier)


def glram(
    stack: Stack, n_components: Components = 0.95, tol: float = 1e-5, max_iter: int = 50
) -> Basis:
    """Fit GLRAM: from the eigenimages, alternate L from Σ A R RᵀAᵀ and R from Σ AᵀL LᵀA."""
    wanted = _two_ranks(stack, n_components)
    stack = held_if_small(stack)
    if isinstance(wanted, tuple):  # the first step replaces L, so R is start enough
        found = moments(stack, ("rows",))
        right = leading(found.scatters["rows"], wanted[1], float_dtype(stack))
        start = Basis(found.mean, found.count, found.energy, right_axes=right)
        return _alternate(start, wanted, stack, tol, max_iter)
    start = keep(_eigenimages(stack, wanted), wanted, stack)
    return _alternate(start, start.ranks, stack, tol, max_iter)


def two_stage(
    stack: Stack, n_components: Components = "auto", tol: float = 1e-5, max_iter: int = 50
) -> Basis:
    """Fit 2SDR: GLRAM, then PCA of its coefficient matrices."""
    wanted = parse(n_components, 3)
    stack = held_if_small(stack)
    rule: Rule
    if isinstance(wanted, tuple) and len(wanted) == 3:
        first, rule = glram(stack, wanted[:2], tol, max_iter), wanted[2]
    elif isinstance(wanted, float):
        first = glram(stack, math.sqrt(wanted), tol, max_iter)  # each stage takes half the loss
        rule = min(1.0, wanted / first.share)
    else:
        k = wanted[0] if isinstance(wanted, tuple) else None
        start, variance = keep_signal(_eigenimages(stack), stack, least=k or 1)
        first = _alternate(start, start.ranks, stack, tol, max_iter)
        vectors = first.count * math.prod(stack.shape[3:])
        rule = k or noise_ceiling(variance, vectors, math.prod(first.ranks))
    coefficients = held_if_small(as_stack(first.project(stack, lazy=True)))
    second = principal(coefficients, rule, Fold(first.ranks[0])).without_history()
    converged = first.converged and second.converged
    return replace(first, second=second, share=first.share * second.share, converged=converged)


def _two_ranks(stack: Stack, n_components: Components) -> tuple[int, ...] | float | str:
    wanted = parse(n_components, 2)
    if isinstance(wanted, tuple):
        check_limit(wanted, tuple(stack.shape[1:3]), f"images of {size_text(stack.shape[1:3])}")
    return wanted


def _eigenimages(
    stack: Stack,
    wanted: Components = "auto",
    earlier: History | None = None,
    may_round: bool = False,
) -> Basis:
    found = moments(stack, may_round=may_round)
    if earlier and earlier.moments:
        found += earlier.moments
    scatters, sides = list(found.scatters.values()), stack.shape[1:3]
    # Two threads repay their start on longer sides, and on the longest would hold too much.
    threads = 2 if min(sides) > 64 and max(sides) < LARGE_SIDE else 1
    ranks = wanted if isinstance(wanted, tuple) else sides
    if isinstance(wanted, float) and wanted < 1 and max(sides) > SMALL_SIDE:
        ranks = enough_for(wanted, found.energy, *map_threads(eigenvalues, scatters, threads))[1]
    solve = partial(leading, precision=float_dtype(stack))
    left, right = map_threads(lambda side: solve(*side), zip(scatters, ranks, strict=True), threads)
    return Basis(found.mean, found.count, found.energy, left, right, history=History(found))


def _alternate(
    basis: Basis, ranks: tuple[int, ...], stack: Stack, tol: float, max_iter: int
) -> Basis:
    """Renew L and R in turn, until a step lowers the residual by no more than `tol` of it."""
    if not (isinstance(tol, Real) and tol >= 0 and isinstance(max_iter, Integral) and max_iter > 0):
        raise ValueError(f"Need tol ≥ 0 and a whole max_iter ≥ 1, got {tol!r} and {max_iter!r}.")
    basis, kept, floats = basis.without_history(), -math.inf, float_dtype(stack)
    for step in range(2 * max_iter):
        if step % 2 == 0:
            axes = leading(_free_scatter(replace(basis, left_axes=None), stack), ranks[0], floats)
            basis = replace(basis, left_axes=axes)
        else:
            axes = leading(_free_scatter(replace(basis, right_axes=None), stack), ranks[1], floats)
            basis = replace(basis, right_axes=axes)
        gain, kept = axes.energies.sum() - kept, axes.energies.sum()
        if converged := has_settled(gain, kept, basis.energy, tol):
            break
    share = share_of(kept, basis.energy)
    return replace(basis, share=share, sweeps=step // 2 + 1, converged=converged)


def _free_scatter(one_sided: Basis, stack: Stack) -> Floats:
    """The scatter, on the side that the basis leaves whole, of the projected images."""
    size = one_sided.mean.shape[one_sided.right is None]
    terms = partial(_free_terms, one_sided.projector(stack))
    return sum_blocks(terms, stack, size**2)[0]


def _free_terms(projector: Projector, block: Array) -> list[Array]:
    xp = namespace(block)
    planes = xp.concat(
        [to_planes(projector.project(block[s, ...])) for s in pieces(block, projector.piece)]
    )
    lines = planes if projector.right is None else planes.mT
    return [gram(xp.reshape(lines, (-1, lines.shape[-1])).mT)]
