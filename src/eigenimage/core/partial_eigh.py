"""A few leading eigenvectors of a large symmetric matrix. Importing SciPy for it takes a while.

Products go to SciPy's BLAS alone: NumPy's is another library, whose threads would compete.
"""

from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import LinAlgError, cholesky, eigh
from scipy.linalg.blas import dgemm, ssymv, ssyrk
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from .arrays import Floats

MOST_RESTARTS = 30
"""White noise takes about fifteen. By twice that, a dense solver is the quicker."""
LEAST_SHARE = 1e-5
"""Of the trace. Float32 cannot resolve the directions of smaller eigenvalues."""
NEAR_TIE = 1e-3
"""An eigenvalue within this share of the last one found may be missed, as either would do."""


def eigenpairs(scatter: Floats, count: int, precision: DTypeLike) -> tuple[Floats, Floats]:
    """The largest eigenvalues in rising order, as from `eigh`, and their vectors."""
    size = len(scatter)
    if precision == np.float32 and count <= size // 8 and scatter.trace() > 0:
        with suppress(ArpackError, LinAlgError):
            return _by_lanczos(scatter, count)
    return eigh(scatter, subset_by_index=(size - count, size - 1), check_finite=False)


def _by_lanczos(scatter: Floats, count: int) -> tuple[Floats, Floats]:
    """Iterate in float32, and raise if the answer cannot be trusted."""
    size, trace = len(scatter), scatter.trace()
    scaled = np.multiply(scatter, 1 / trace, out=np.empty(scatter.shape, np.float32)).T
    operator = LinearOperator(scaled.shape, lambda x: ssymv(1, scaled, x), dtype=np.float32)
    start = np.random.default_rng(0).standard_normal(size, np.float32)
    shares, span = eigsh(operator, count, which="LA", v0=start, tol=1e-6, maxiter=MOST_RESTARTS)
    if shares.min() < LEAST_SHARE:
        raise LinAlgError("too small for float32")
    # Lanczos can miss the twin of a repeated eigenvalue. None was missed if the least one found,
    # times the identity, exceeds what is left of the matrix: only then has this a Cholesky factor.
    room = ssyrk(1, span * np.sqrt(shares), beta=-1, c=scaled, overwrite_c=True)
    room[np.diag_indices(size)] += (1 + NEAR_TIE) * shares.min()
    cholesky(room, overwrite_a=True, check_finite=False)
    wide = span.astype(np.float64)
    products = dgemm(1, wide, dgemm(1, scatter.T, wide), trans_a=True)
    values, weights = eigh(products, dgemm(1, wide, wide, trans_a=True))
    return values, dgemm(1, wide, weights)
