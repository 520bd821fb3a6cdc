"""Linear discriminant analysis: the directions in which labels differ most for their own spread.

Each method solves S_b w = λ S_w w, for the scatters between and within the labels. As images
outnumber their labels by little, S_w is first shrunk towards a multiple of the identity.
"""

import math
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import Array, Floats, beside, centred, float_dtype, matmul, namespace, to_host
from .basis import Basis
from .blocks import blocks_of, held_if_small, load
from .door import as_stack
from .fold import Fold, mode_product, unfolded
from .gram import BOTH_SIDES
from .lines import CentredLines
from .methods import eigenfaces, for_images_of, ranks_for, with_channels_joined
from .missing import complete
from .moments import moments
from .multilinear import mode_scatters
from .principal import can_hold
from .ranks import Components, Rule, check_limit, count_for, parse, rule_of
from .sizes import pieces
from .sources import Source
from .spectrum import Eigenpairs, leading, orthonormal, signed
from .stack import Stack
from .threads import blas_threads_for
from .variance import explained_ratio, squared_coefficients

EXACT_SIDE = 4096
"""Up to this many images, or pixels, the exact solution takes about a second."""
PCA_FIRST = 256
"""Beyond that, LDA is of this many principal components."""
USUAL_RANK = 10
"""Of 2DLDA. On faces, objects and digits it did as well as any rule that reads the ratios."""
LEAST_RIDGE = {"float32": 3e-8, "float64": 4e-13}
"""Of the total scatter: what rounding in these floats may put in S_w."""


class Labelling(NamedTuple):
    codes: NDArray[np.intp]
    """Each image's label, numbered from 0."""
    sizes: NDArray[np.intp]
    """The images of each label."""

    @classmethod
    def of(cls, stack: Stack) -> "Labelling":
        if stack.labels is None:
            raise ValueError(
                "This method learns from labels. Give them (--labels), "
                "or keep each label's images in a subfolder."
            )
        _, codes, sizes = np.unique(stack.labels, return_inverse=True, return_counts=True)
        if len(sizes) < 2:
            raise ValueError("This method needs two or more labels, but the images have 1 class.")
        return cls(codes, sizes)

    @property
    def degrees_of_freedom(self) -> int:
        """Of the scatter within the labels."""
        return max(1, len(self.codes) - len(self.sizes))


def fisherfaces(
    stack: Stack, n_components: Components = None, shrinkage: float | str = "auto"
) -> Basis:
    """Fit Fisherfaces: LDA of the flattened images, scaled to unit variance within the labels."""
    _check_shrinkage(shrinkage, auto=True)
    labels, rule, pixels = Labelling.of(stack), rule_of(n_components), math.prod(stack.shape[1:])
    if isinstance(rule, int):
        most = min(len(labels.sizes) - 1, pixels)
        check_limit((rule,), (most,), f"{len(labels.sizes)} labels and {pixels:,} pixels")
    joined, fold = held_if_small(with_channels_joined(stack)), Fold(stack.shape[1])
    is_exact = len(stack) >= pixels or can_hold(joined, PCA_FIRST, pixels) or len(stack) < PCA_FIRST
    if is_exact and min(len(stack), pixels) <= EXACT_SIDE:
        return for_images_of(stack, _fisher(joined, fold, labels, rule, shrinkage))
    first = eigenfaces(stack, min(max(PCA_FIRST, len(labels.sizes)), len(stack), pixels))
    scores = held_if_small(as_stack(first.project(stack, lazy=True)))
    second = _fisher(scores, Fold(), labels, rule, shrinkage)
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
    labels, stack = Labelling.of(stack), held_if_small(stack)
    modes = {"both": [0, 1], "columns": [0], "rows": [1]}[direction]
    lengths = tuple(stack.shape[mode + 1] for mode in modes)
    if parse(n_components, len(modes), auto=True) == "auto":
        n_components = tuple(min(USUAL_RANK, length) for length in lengths)
    wanted = ranks_for(lengths, n_components)
    first = modes[-1:] if isinstance(wanted, tuple) else modes  # else L is needed for its rank
    found = moments(stack, tuple(BOTH_SIDES[mode] for mode in first))
    means = _label_means(stack, found.mean, labels)
    basis = Basis(found.mean, found.count, found.energy, is_discriminant=True)

    def solved(mode: int, total: Floats, means: Floats, rule: Any) -> Eigenpairs:
        lines = unfolded(means, mode + 1)
        return _kept(_unit_discriminants(total, lines @ lines.T, shrinkage), rule)

    rules = dict(zip(modes, wanted if isinstance(wanted, tuple) else [wanted] * 2, strict=False))
    for mode, total in zip(first, found.scatters.values(), strict=True):
        basis = basis.with_mode(mode, solved(mode, total, means, rules[mode]))
        rules[mode] = basis.ranks[-1]
    for mode in modes if direction == "both" else ():  # one sweep of Ye, Janardan and Li's
        (total,) = mode_scatters(basis.with_mode(mode, None), stack, [mode])
        seen = mode_product(means, np.asarray(basis.factors[1 - mode]), 2 - mode)
        basis = basis.with_mode(mode, solved(mode, total, seen, rules[mode]))
    spans = [mode and mode._replace(vectors=orthonormal(mode.vectors)) for mode in basis.modes]
    kept = squared_coefficients(replace(basis.with_modes(spans), is_discriminant=False), stack)
    return replace(basis, explained_ratio=explained_ratio(kept.sum(), basis.energy))


def _fisher(
    stack: Stack, fold: Fold, labels: Labelling, rule: Rule, shrinkage: float | str
) -> Basis:
    """With M the labels' weighted means, the directions lie in the span of (S_t + ridge)⁻¹ Mᵀ.

    So the eigenproblem has only a row for each label, and needs the pixels' scatter S_t = XᵀX or,
    where that is smaller, the images' Gram matrix X Xᵀ.
    """
    pixels, is_dual = math.prod(stack.shape[1:]), len(stack) < math.prod(stack.shape[1:])
    if is_dual:
        lines = CentredLines(load(complete(stack)), fold)
        mean, total = lines.mean_image, lines.gram()
        targets = np.equal.outer(labels.codes, range(len(labels.sizes))) / np.sqrt(labels.sizes)
    else:
        found = moments(stack, ("rows",), fold)
        mean, total = found.mean, found.scatters["rows"]
        targets = _label_means(stack, mean, labels).reshape(-1, pixels).T
    energy = max(0.0, float(np.trace(total)))
    with blas_threads_for(total.size):
        total = total / (unit := energy or 1.0)  # so that no fourth power overflows
        targets = targets if is_dual else targets / math.sqrt(unit)
        pulled = total @ targets
        between = targets.T @ (pulled if is_dual else targets)  # M Mᵀ, with S_b's eigenvalues
        cross = np.sum(pulled * (pulled if is_dual else targets))  # trace(S_t S_b)
        within = max(0.0, np.trace(total) - np.trace(between))
        if isinstance(shrinkage, str):
            squares = np.vdot(total, total) - 2 * cross + np.vdot(between, between)
            shrinkage = _oracle_shrinkage(within, squares, labels.degrees_of_freedom, pixels)
        shrinkage = min(shrinkage, 1 - 1e-6)
        ridge = max(
            shrinkage / (1 - shrinkage) * within / pixels, LEAST_RIDGE[float_dtype(stack).name]
        )
        solution = np.linalg.solve(total + ridge * np.eye(len(total)), targets)
        products = (pulled if is_dual else targets).T @ solution
        # Each is the share of a direction's scatter that lies between the labels.
        shares, turn = leading((products + products.T) / 2, min(len(products) - 1, pixels))
        shares = shares.clip(0, 1 - 1e-12)
        ratios, turn = _kept(Eigenpairs(shares / (1 - shares) / (1 - shrinkage), turn), rule)
        shares, weights = shares[: len(ratios)], solution @ turn
        vectors = lines.combined(weights) / math.sqrt(unit) if is_dual else weights
        lengths = vectors.T @ vectors
        kept = np.trace(
            np.linalg.pinv(lengths, hermitian=True) @ (np.diag(shares) - ridge * lengths)
        )
    variances = (1 - shrinkage) * shares * (1 - shares) * unit / labels.degrees_of_freedom
    scales = np.where(shares > 1e-9 * shares[0], variances, np.inf) ** -0.5  # 0 for no direction
    mode = Eigenpairs(ratios, signed(vectors) * scales)
    ratio = explained_ratio(kept * energy, energy)
    return Basis(
        mean, len(stack), energy, (None, mode), fold, explained_ratio=ratio, is_discriminant=True
    )


def _unit_discriminants(total: Floats, between: Floats, shrinkage: float) -> Eigenpairs:
    """Of unit length. Scaled by S_w, as in Fisherfaces, the weak ones would drown the others."""
    size, unit = len(total), np.trace(total) or 1.0
    within = (total - between) / unit
    ridge = max(shrinkage * np.trace(within) / size, 10 * LEAST_RIDGE["float32"])
    with blas_threads_for(total.size):
        whitening = np.linalg.inv(
            np.linalg.cholesky((1 - shrinkage) * within + ridge * np.eye(size))
        )
        ratios, turn = leading(whitening @ (between / unit) @ whitening.T)
        directions = whitening.T @ turn
    return Eigenpairs(ratios, signed(directions / np.linalg.norm(directions, axis=0)))


def _kept(found: Eigenpairs, rule: Rule) -> Eigenpairs:
    return found.first(count_for(rule, found, found.values.sum()) or found.rank)


def _oracle_shrinkage(trace: float, squares: float, count: int, size: int) -> float:
    """Chen, Wiesel, Eldar and Hero's OAS estimate (2010), from trace(S) and trace(S²)."""
    spread = (count + 1) * (squares - trace**2 / size)
    return min(1.0, (squares + trace**2) / spread) if spread > 0 else 1.0


def _check_shrinkage(shrinkage: Any, auto: bool) -> None:
    is_share = isinstance(shrinkage, Real) and 0 <= float(shrinkage) <= 1
    if not (is_share or (auto and isinstance(shrinkage, str) and shrinkage == "auto")):
        others = ", or 'auto'" * auto
        raise ValueError(f"shrinkage must be a number from 0 to 1{others}; got {shrinkage!r}.")


def _label_means(stack: Stack, mean: Floats, labels: Labelling) -> Floats:
    """Each label's mean less the `mean`, times the root of its size, so that MᵀM is S_b."""
    origin = mean.astype(float_dtype(stack))
    sums = np.multiply.outer(labels.sizes, origin - mean)
    task = partial(_label_sums, labels.codes, origin)
    with stack.executor.map(task, stack.source, blocks_of(stack)) as blocks:
        for present, own in (piece for block in blocks for piece in block):
            sums[present] += own.reshape(-1, *mean.shape)
    return np.asarray((sums.T / np.sqrt(labels.sizes)).T)


def _label_sums(
    codes: NDArray[np.intp], origin: Floats, source: Source, span: slice
) -> list[tuple[NDArray[np.intp], Floats]]:
    block, found = source.read(span), []
    for piece in pieces(block):
        own = codes[span][piece]
        rows: Array = namespace(block).reshape(centred(block[piece, ...], origin), (len(own), -1))
        present = np.unique(own)
        found.append((present, to_host(matmul(beside(np.equal.outer(present, own), rows), rows))))
    return found
