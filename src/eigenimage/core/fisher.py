"""Solvers of Fisher's problem, S_b w = λ S_w w, with S_w shrunk towards a multiple of I."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .arrays import Floats, float_dtype
from .basis import Basis
from .blocks import load
from .fold import Fold
from .labelling import Labelling, label_means
from .lines import CentredLines
from .missing import complete
from .moments import moments
from .ranks import Rule, kept_by
from .spectrum import Eigenpairs, leading, signed
from .stack import Stack
from .threads import blas_threads_for
from .variance import explained_ratio

LEAST_RIDGE = {"float32": 3e-8, "float64": 4e-13}
"""Of the total scatter: what rounding in these floats may put in S_w."""
NO_SPREAD = 10 * LEAST_RIDGE["float32"]
"""Of the total scatter. With less within them, each label is as good as one image."""


class _Scatters(NamedTuple):
    """S_t = XᵀX and the labels' weighted means M, scaled so that S_t has a trace of 1.

    Where the images are fewer than their pixels, vectors are held as weights of the images.
    """

    mean: Floats
    energy: float
    total: Floats
    """S_t, as it acts on such vectors."""
    means: Floats
    """Mᵀ, as such vectors."""
    seen: Floats
    """What to multiply such vectors by, for their inner products with Mᵀ."""
    to_pixels: Callable[[Floats], Floats]

    @classmethod
    def of(cls, stack: Stack, fold: Fold, labels: Labelling) -> _Scatters:
        if len(stack) < math.prod(stack.shape[1:]):
            lines = CentredLines(load(complete(stack)), fold)
            total = lines.gram()
            energy = max(0.0, float(total.trace()))
            total /= (unit := energy or 1.0)
            means = np.equal.outer(labels.codes, range(len(labels.sizes))) / np.sqrt(labels.sizes)
            with blas_threads_for(total.size):
                seen = total @ means
            return cls(
                lines.mean_image,
                energy,
                total,
                means,
                seen,
                lambda x: lines.combined(x) / unit**0.5,
            )
        gathered = moments(stack, ("rows",), fold)
        total = gathered.scatters["rows"] / (unit := gathered.energy or 1.0)
        means = label_means(stack, gathered.mean, labels).reshape(-1, len(total)).T / unit**0.5
        return cls(gathered.mean, gathered.energy, total, means, means, np.asarray)

    def oracle_shrinkage(self, within: float, count: int) -> float:
        """Chen, Wiesel, Eldar and Hero's OAS estimate (2010), from trace(S_w) and trace(S_w²)."""
        between = self.seen.T @ self.means
        cross = np.vdot(self.total @ self.means, self.seen)
        squares = float(np.vdot(self.total, self.total) - 2 * cross + np.vdot(between, between))
        spread = (count + 1) * (squares - within**2 / self.mean.size)
        return min(1.0, (squares + within**2) / spread) if spread > 0 else 1.0


def flat_discriminants(
    stack: Stack, fold: Fold, labels: Labelling, rule: Rule, shrinkage: float | str
) -> Basis:
    """Of whole images. As S_b = MᵀM, the directions lie in the span of (S_t + ridge)⁻¹ Mᵀ.

    So the eigenproblem has only a row for each label. Each of its eigenvalues is the fraction of a
    direction's scatter that lies between the labels.
    """
    scatters = _Scatters.of(stack, fold, labels)
    freedom = labels.degrees_of_freedom
    within = float(scatters.total.trace() - np.vdot(scatters.means, scatters.seen))
    with blas_threads_for(scatters.total.size):
        if within < NO_SPREAD:  # then this is PCA of the labels' means
            ridge, unshrunk = 1.0, 1.0
        else:
            given = scatters.oracle_shrinkage(within, freedom) if shrinkage == "auto" else shrinkage
            unshrunk = max(1 - float(given), 1e-6)
            ridge = (1 / unshrunk - 1) * within / scatters.mean.size
            ridge = max(ridge, LEAST_RIDGE[float_dtype(stack).name])
        scatters.total[np.diag_indices_from(scatters.total)] += ridge
        span = np.linalg.solve(scatters.total, scatters.means)
        fractions, rotation = leading(
            scatters.seen.T @ span, min(len(labels.sizes) - 1, scatters.mean.size)
        )
        fractions = fractions.clip(0, 1 - 1e-12)
        ratios, rotation = kept_by(
            rule, Eigenpairs(fractions / (1 - fractions) / unshrunk, rotation)
        )
        fractions = fractions[: len(ratios)]
        vectors = scatters.to_pixels(span @ rotation)
        products = vectors.T @ vectors
        inside = np.trace(np.linalg.pinv(products) @ (np.diag(fractions) - ridge * products))

    variances = unshrunk * fractions * (1 - fractions) * scatters.energy / freedom
    squares = products.diagonal() if within < NO_SPREAD else variances
    exists = (fractions > 1e-9 * fractions[0]) & (squares > 0)
    mode = Eigenpairs(ratios, signed(vectors) / np.sqrt(np.where(exists, squares, np.inf)))
    ratio = explained_ratio(inside * scatters.energy, scatters.energy)
    fields = scatters.mean, len(stack), scatters.energy
    return Basis(*fields, (None, mode), fold, explained_ratio=ratio, is_discriminant=True)


def unit_discriminants(total: Floats, between: Floats, shrinkage: float) -> Eigenpairs:
    """Of unit length. Scaled by S_w, as in Fisherfaces, the weak ones would drown the others."""
    size, unit = len(total), np.trace(total) or 1.0
    within = (total - between) / unit
    ridge = max(shrinkage * np.trace(within) / size, NO_SPREAD)
    with blas_threads_for(total.size):
        whitening = np.linalg.inv(
            np.linalg.cholesky((1 - shrinkage) * within + ridge * np.eye(size))
        )
        ratios, rotation = leading(whitening @ (between / unit) @ whitening.T)
        directions = whitening.T @ rotation
    return Eigenpairs(ratios, signed(directions / np.linalg.norm(directions, axis=0)))
