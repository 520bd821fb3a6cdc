"""The unsupervised methods, each a function from a stack to a `Basis`."""

import math
from dataclasses import replace
from numbers import Integral

import numpy as np

from .arrays import in_float64
from .basis import Basis, History
from .blocks import derive, loaded_if_small, with_channels_joined
from .conversion import as_stack
from .fold import Fold
from .multilinear import alternate, first_factor, higher_order_svd, separate_factors
from .principal import principal
from .ranks import (
    Components,
    Ranks,
    Rule,
    check_limit,
    keep,
    keep_signal,
    noise_ceiling,
    parse,
    rule_of,
)
from .sizes import size_text
from .stack import Stack

LARGE_FRAME = 512
"""From this side on, 16-bit pixels may be rounded to fit the kernel's integers."""
HARMLESS_ROUNDING = 0.01
"""Of the residual. Rounding errors of that energy cost the basis well under 0.001 dB."""


def eigenimage(
    stack: Stack, n_components: Components = 0.95, earlier: History | None = None
) -> Basis:
    """Fit the eigenimages l_i r_jᵀ, also known as (2D)²PCA: L from Σ AAᵀ and R from Σ AᵀA."""
    wanted = ranks_for(stack.shape[1:3], n_components)
    stack = loaded_if_small(stack)
    may_round = earlier is None and min(stack.shape[1:3]) >= LARGE_FRAME
    basis = keep(separate_factors(stack, wanted, earlier, may_round), wanted, stack)
    if basis.rounding > HARMLESS_ROUNDING * (1 - basis.explained_ratio) * basis.energy:
        exact = derive(stack, in_float64, dtype=float)
        return keep(separate_factors(exact, wanted), wanted, stack)
    return basis


def two_dpca(
    stack: Stack,
    n_components: Components = 0.95,
    direction: str = "rows",
    earlier: History | None = None,
) -> Basis:
    """Fit 2DPCA: R from Σ AᵀA on rows, or L from Σ AAᵀ on columns."""
    return e2dpca(stack, n_components, 1, direction, earlier)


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
    return principal(loaded_if_small(stack), rule_of(n_components), fold, earlier)


def eigenfaces(
    stack: Stack, n_components: Components = 0.95, earlier: History | None = None
) -> Basis:
    """Fit PCA of the flattened images, which is E2DPCA with all rows and channels joined."""
    basis = e2dpca(with_channels_joined(stack), n_components, stack.shape[1], "rows", earlier)
    return for_images_of(stack, basis)


def glram(
    stack: Stack, n_components: Components = 0.95, tol: float = 1e-5, max_iter: int = 50
) -> Basis:
    """Fit GLRAM: from the eigenimages, alternate L from Σ A R RᵀAᵀ and R from Σ AᵀL LᵀA."""
    wanted = ranks_for(stack.shape[1:3], n_components)
    stack = loaded_if_small(stack)
    if isinstance(wanted, tuple):
        return alternate(first_factor(stack, wanted), wanted, stack, tol, max_iter)
    start = keep(separate_factors(stack, wanted), wanted, stack)
    return alternate(start, start.ranks, stack, tol, max_iter)


def mpca(
    stack: Stack, n_components: Components = 0.95, tol: float = 1e-5, max_iter: int = 50
) -> Basis:
    """Fit MPCA, which is GLRAM with a factor for every axis. With no sweeps, they stay apart."""
    if stack.ndim == 3:
        if max_iter == 0:
            return eigenimage(stack, n_components).without_history()
        return glram(stack, n_components, tol, max_iter)
    wanted = ranks_for(stack.shape[1:], n_components)
    stack = loaded_if_small(stack)
    if isinstance(wanted, tuple) and max_iter != 0:
        return alternate(first_factor(stack, wanted), wanted, stack, tol, max_iter)
    start = keep(higher_order_svd(stack), wanted, stack)
    return start if max_iter == 0 else alternate(start, start.ranks, stack, tol, max_iter)


def two_stage(
    stack: Stack, n_components: Components = "auto", tol: float = 1e-5, max_iter: int = 50
) -> Basis:
    """Fit 2SDR: GLRAM, then PCA of its coefficient matrices."""
    wanted = parse(n_components, 1 if isinstance(n_components, Integral) else 3, auto=True)
    stack = loaded_if_small(stack)
    rule: Rule
    if wanted is None:
        first, rule = glram(stack, None, tol, max_iter), None
    elif isinstance(wanted, tuple) and len(wanted) == 3:
        first, rule = glram(stack, wanted[:2], tol, max_iter), wanted[2]
    elif isinstance(wanted, float):
        first = glram(stack, math.sqrt(wanted), tol, max_iter)  # each stage takes half the loss
        rule = min(1.0, wanted / first.explained_ratio)
    else:
        k = wanted[0] if isinstance(wanted, tuple) else None
        start, variance = keep_signal(separate_factors(stack), stack, least=k or 1)
        first = alternate(start, start.ranks, stack, tol, max_iter)
        vectors = first.count * math.prod(stack.shape[3:])
        rule = k or noise_ceiling(variance, vectors, math.prod(first.ranks))
    coefficients = loaded_if_small(as_stack(first.project(stack, lazy=True)))
    second = principal(coefficients, rule, Fold(first.ranks[0])).without_history()
    ratio = first.explained_ratio * second.explained_ratio
    converged = first.converged and second.converged
    return replace(first, second=second, explained_ratio=ratio, variances=None, converged=converged)


def ranks_for(lengths: tuple[int, ...], n_components: Components) -> Ranks | float | str:
    """`n_components` for a method with a factor for each of these lengths."""
    wanted = parse(n_components, len(lengths), auto=len(lengths) == 2) or lengths
    if isinstance(wanted, tuple):
        check_limit(wanted, lengths, f"samples whose axes are {size_text(lengths)}")
    return wanted


def for_images_of(stack: Stack, joined: Basis) -> Basis:
    """A basis that was fitted to `with_channels_joined(stack)`, for the images as they are."""
    fold = replace(joined.fold, joins_channels=stack.ndim > 3)
    return replace(joined, mean=np.reshape(joined.mean, stack.shape[1:]), fold=fold)
