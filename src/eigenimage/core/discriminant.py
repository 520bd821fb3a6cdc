"""Linear discriminant analysis: the directions in which labels differ most for their own spread.

Each method solves S_b w = λ S_w w, for the scatters between and within the labels. As there
are seldom enough images to invert S_w, it is first shrunk towards a multiple of I.
"""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from .arrays import Floats, to_host
from .basis import Basis
from .blocks import loaded_if_small, with_channels_joined
from .conversion import as_stack
from .fisher import flat_discriminants, unit_discriminants
from .fold import Fold, mode_product
from .gram import BOTH_SIDES, scatter_along
from .labelling import Labelling, label_means
from .methods import eigenfaces, for_images_of, ranks_for
from .moments import moments
from .multilinear import mode_scatters
from .principal import can_hold
from .ranks import Components, check_limit, kept_by, parse, rule_of
from .spectrum import Eigenpairs, orthonormal, signed
from .stack import Stack
from .threads import blas_threads_for
from .variance import explained_ratio, squared_coefficients

EXACT_SIDE = 4096
"""Up to this many images, or pixels, the exact solution takes about a second."""
PCA_FIRST = 256
"""Beyond that, LDA is of this many principal components."""
USUAL_RANK = 10
"""Of 2DLDA. On faces, objects and digits it did as well as any rule that reads the ratios."""


def fisherfaces(
    stack: Stack, n_components: Components = None, shrinkage: float | str = "auto"
) -> Basis:
    """Fit Fisherfaces: LDA of the flattened images, scaled to unit variance within the labels."""
    _check_shrinkage(shrinkage, auto=True)
    labels = Labelling.of(stack)
    rule = rule_of(n_components)
    pixels = math.prod(stack.shape[1:])
    if isinstance(rule, int):
        most = min(len(labels.sizes) - 1, pixels)
        check_limit((rule,), (most,), f"{len(labels.sizes)} labels and {pixels:,} pixels")
    joined = loaded_if_small(with_channels_joined(stack))
    fold = Fold(stack.shape[1])
    is_exact = len(stack) >= pixels or can_hold(joined, PCA_FIRST, pixels) or len(stack) < PCA_FIRST
    if is_exact and min(len(stack), pixels) <= EXACT_SIDE:
        return for_images_of(stack, flat_discriminants(joined, fold, labels, rule, shrinkage))
    first = eigenfaces(stack, min(max(PCA_FIRST, len(labels.sizes)), len(stack), pixels))
    scores = loaded_if_small(as_stack(first.project(stack, lazy=True)))
    second = flat_discriminants(scores, Fold(), labels, rule, shrinkage)
    ratios, weights = second.sides[0]
    mode = Eigenpairs(ratios, signed(first.sides[0].vectors @ weights))
    ratio = first.explained_ratio * second.explained_ratio
    basis = first.without_history().with_mode(1, mode)
    return replace(basis, is_discriminant=True, explained_ratio=ratio)


def two_dlda(
    stack: Stack, n_components: Components = "auto", direction: str = "both", shrinkage: float = 0.1
) -> Basis:
    """Fit 2DLDA: R from the rows' scatters, or L from the columns', or each given the other."""
    _check_shrinkage(shrinkage, auto=False)
    if direction not in ("both", "rows", "columns"):
        raise ValueError(f"direction must be 'both', 'rows' or 'columns', got {direction!r}.")
    labels, stack = Labelling.of(stack), loaded_if_small(stack)
    modes = {"both": [0, 1], "columns": [0], "rows": [1]}[direction]
    lengths = tuple(stack.shape[mode + 1] for mode in modes)
    if parse(n_components, len(modes), auto=True) == "auto":
        n_components = tuple(min(USUAL_RANK, length) for length in lengths)
    wanted = ranks_for(lengths, n_components)
    first = modes[-1:] if isinstance(wanted, tuple) else modes  # else L is needed for its rank
    gathered = moments(stack, tuple(BOTH_SIDES[mode] for mode in first))
    means = label_means(stack, gathered.mean, labels)
    basis = Basis(gathered.mean, gathered.count, gathered.energy, is_discriminant=True)

    def solved(mode: int, total: Floats, means: Floats, rule: Any) -> Eigenpairs:
        with blas_threads_for(means.size):
            between = to_host(scatter_along(means, mode + 1))
        return kept_by(rule, unit_discriminants(total, between, shrinkage))

    rules = dict(zip(modes, wanted if isinstance(wanted, tuple) else [wanted] * 2, strict=False))
    for mode, total in zip(first, gathered.scatters.values(), strict=True):
        basis = basis.with_mode(mode, solved(mode, total, means, rules[mode]))
        rules[mode] = basis.ranks[-1]
    for mode in modes if direction == "both" else ():  # one sweep of Ye, Janardan and Li's
        (total,) = mode_scatters(basis.with_mode(mode, None), stack, [mode])
        with blas_threads_for(means.size):
            seen = mode_product(means, np.asarray(basis.factors[1 - mode]), 2 - mode)
        basis = basis.with_mode(mode, solved(mode, total, seen, rules[mode]))
    spans = [mode and mode._replace(vectors=orthonormal(mode.vectors)) for mode in basis.modes]
    squares = squared_coefficients(replace(basis.with_modes(spans), is_discriminant=False), stack)
    return replace(basis, explained_ratio=explained_ratio(squares.sum(), basis.energy))


def _check_shrinkage(shrinkage: Any, auto: bool) -> None:
    is_share = isinstance(shrinkage, Real) and 0 <= float(shrinkage) <= 1
    if not (is_share or (auto and isinstance(shrinkage, str) and shrinkage == "auto")):
        others = ", or 'auto'" * auto
        raise ValueError(f"shrinkage must be a number from 0 to 1{others}; got {shrinkage!r}.")
