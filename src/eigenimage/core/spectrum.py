"""The eigen-solver: leading first, never negative, with repeatable signs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Floats
from .threads import blas_threads_for

TIE = 1e-4
"""Entries of a direction that differ by less may swap places with float32's rounding."""
SMALL_SIDE = 256
"""Up to here a full decomposition takes less time than importing a partial one."""
LARGE_SIDE = 2048
"""From here on the 40 bytes an entry that a full decomposition takes matter more than time."""


class Eigenpairs(NamedTuple):
    """Eigenvalues, largest first, and their directions."""

    values: Floats
    """(k,). Of a scatter matrix, each is the sum of squares along its direction."""
    vectors: Floats
    """(size, k)"""

    def first(self, count: int) -> Eigenpairs:
        return Eigenpairs(self.values[:count].copy(), self.vectors[:, :count].copy())

    @property
    def rank(self) -> int:
        return rank_of(self.values)


def rank_of(values: Floats) -> int:
    """How many of these, largest first, stand above float64's rounding; at least one."""
    return max(1, int(np.sum(values > 1e-14 * values[0])))


def eigenvalues(scatter: Floats) -> Floats:
    """Largest first. On a large matrix they take a third of the time and memory of its vectors."""
    _require_finite(scatter)
    with blas_threads_for(scatter.size):
        return np.asarray(np.maximum(np.linalg.eigvalsh(scatter)[::-1], 0))


def _require_finite(scatter: Floats) -> None:
    if not np.isfinite(scatter.trace()):  # which bounds every entry
        raise ValueError("The pixels are too large to square in float64. Scale them down.")


def leading(
    scatter: Floats, count: int | None = None, precision: DTypeLike = np.float64
) -> Eigenpairs:
    """The `count` leading eigenvectors of a symmetric matrix, or all of them.

    Given the `precision` of the pixels, a few of many are found no more precisely than that.
    """
    size = len(scatter)
    count = count or size
    _require_finite(scatter)
    if size <= SMALL_SIDE or (count > size // 4 and size < LARGE_SIDE):
        with blas_threads_for(scatter.size):
            values, vectors = np.linalg.eigh(scatter)
    else:
        from .partial_eigh import eigenpairs  # before the hold, which must see SciPy's own BLAS

        with blas_threads_for(scatter.size):
            values, vectors = eigenpairs(scatter, count, precision)
    return Eigenpairs(np.maximum(values[::-1][:count], 0), signed(vectors[:, ::-1][:, :count]))


def has_settled(gain: float, kept: float, energy: float, tolerance: float) -> bool:
    """Whether a step gained no more than `tolerance` of the residual, or than rounding could."""
    return bool(gain <= tolerance * (energy - kept) + 1e-7 * energy)


def signed(vectors: Floats) -> Floats:
    """Make each column's largest entry positive: the first, where several nearly tie."""
    sizes = np.abs(vectors.T, order="C")
    deciding = np.argmax(sizes >= (1 - TIE) * sizes.max(axis=1, keepdims=True), axis=1)
    return np.multiply(vectors, np.sign(vectors[deciding, range(len(deciding))]), order="C")


def orthonormal(vectors: Floats) -> Floats:
    """Gram-Schmidt on the columns, up to sign. Dependent ones give way to new directions."""
    with blas_threads_for(vectors.size):
        products = vectors.T @ vectors
        lengths = np.sqrt(products.diagonal())
        if lengths.min() > 0:
            cosines = products / np.outer(lengths, lengths)
            if np.linalg.eigvalsh(cosines)[0] > 0.01:  # here Cholesky is as good, and far faster
                inverse: Floats = np.linalg.inv(np.linalg.cholesky(cosines)) / lengths
                return (inverse @ vectors.T).T
        return np.linalg.qr(vectors).Q
