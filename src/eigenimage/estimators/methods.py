"""An estimator for each method."""

from typing import TypeAlias

from ..core.ranks import Components
from .base import ImageTransformer, IterativeTransformer, OnePassTransformer

Shape: TypeAlias = tuple[int, ...] | None


class Eigenimage(OnePassTransformer):
    """Eigenimages, also known as (2D)²PCA: coefficients LᵀA R, with L from Σ AAᵀ, R from Σ AᵀA.

    `n_components` is the ranks (p, q), a share of the total variance to keep with the fewest
    coefficients, or "auto" to choose from the noise level.
    """

    method = "eigenimage"

    def __init__(self, n_components: Components = 0.95, *, image_shape: Shape = None) -> None:
        self.n_components = n_components
        self.image_shape = image_shape


class GLRAM(IterativeTransformer):
    """Generalised low-rank approximation: the eigenimages' L and R, refined against each other.

    `n_components` is as for `Eigenimage`. Sweeps stop when a step lowers the residual by less than
    `tol` of it, or after `max_iter` with a `ConvergenceWarning`.
    """

    method = "glram"

    def __init__(
        self,
        n_components: Components = 0.95,
        *,
        tol: float = 1e-5,
        max_iter: int = 50,
        image_shape: Shape = None,
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.max_iter = max_iter
        self.image_shape = image_shape


class TwoStage(IterativeTransformer):
    """Two-stage dimension reduction (2SDR): `GLRAM`, then PCA of its coefficient matrices.

    `n_components` is (p, q, k) for k components of p × q matrices, a share of the total variance,
    or "auto" to choose all three from the noise level. Given k alone, p and q are chosen so.
    """

    method = "twostage"

    def __init__(
        self,
        n_components: Components = "auto",
        *,
        tol: float = 1e-5,
        max_iter: int = 50,
        image_shape: Shape = None,
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.max_iter = max_iter
        self.image_shape = image_shape


class TwoDPCA(OnePassTransformer):
    """Two-dimensional PCA: coefficients A R on "rows", or LᵀA on "columns".

    `n_components` is a rank, or a share of the total variance.
    """

    method = "2dpca"

    def __init__(
        self, n_components: Components = 0.95, direction: str = "rows", *, image_shape: Shape = None
    ) -> None:
        self.n_components = n_components
        self.direction = direction
        self.image_shape = image_shape


class E2DPCA(OnePassTransformer):
    """Extended 2DPCA: `TwoDPCA` after joining each `r` adjacent "rows" or "columns" into one.

    It is 2DPCA at r = 1, and PCA once r covers the image.
    """

    method = "e2dpca"

    def __init__(
        self,
        n_components: Components = 0.95,
        r: int = 2,
        direction: str = "rows",
        *,
        image_shape: Shape = None,
    ) -> None:
        self.n_components = n_components
        self.r = r
        self.direction = direction
        self.image_shape = image_shape


class Eigenfaces(OnePassTransformer):
    """Ordinary PCA of the flattened images.

    `n_components` is a rank, or a share of the total variance.
    """

    method = "eigenfaces"

    def __init__(self, n_components: Components = 0.95, *, image_shape: Shape = None) -> None:
        self.n_components = n_components
        self.image_shape = image_shape


ESTIMATORS: dict[str, type[ImageTransformer]] = {
    estimator.method: estimator
    for family in (OnePassTransformer, IterativeTransformer)
    for estimator in family.__subclasses__()
}
