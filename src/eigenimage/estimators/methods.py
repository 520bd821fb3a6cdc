"""An estimator for each method."""

from ..core.ranks import Components
from .base import ImageTransformer
from .families import DiscriminantTransformer, IterativeTransformer, OnePassTransformer

type ImageShape = tuple[int, ...] | None


class Eigenimage(OnePassTransformer):
    """Eigenimages, also known as (2D)²PCA.

    A centred image A has the coefficients LᵀA R, where L holds the p leading eigenvectors of
    Σ AAᵀ, and R the q leading ones of Σ AᵀA. Colour channels share L and R.

    Parameters
    ----------
    n_components : (int, int), int, float, "auto" or None, default=0.95
        The ranks (p, q), or one for both; a share of the total variance, to keep with the fewest
        coefficients; "auto" to choose by the noise level; or None for all.
    whiten : bool, default=False
        Scale each feature to unit variance.
    image_shape : tuple of int, optional
        (h, w) or (h, w, c) of images that are given as flat rows. One side may be -1.

    Attributes
    ----------
    components_ : ndarray of shape (p·q, pixels)
    mean_ : ndarray of shape (pixels,)
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray of shape (p·q,)
        These five are as in scikit-learn's `PCA`.
    basis_ : Basis
        Its ``left`` is L, (h, p), and its ``right`` is R, (w, q).

    References
    ----------
    Zhang, Chen and Liu, "Representing Image Matrices: Eigenimages vs. Eigenvectors".

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from eigenimage import Eigenimage
    >>> digits = load_digits().images
    >>> model = Eigenimage((5, 4)).fit(digits)
    >>> model.project(digits).shape
    (1797, 5, 4)
    >>> round(model.kept_share_, 2)
    0.82
    """

    method = "eigenimage"

    def __init__(
        self,
        n_components: Components = 0.95,
        *,
        whiten: bool = False,
        image_shape: ImageShape = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.image_shape = image_shape


class GLRAM(IterativeTransformer):
    """Generalised low-rank approximation of matrices.

    It refines the L and R of `Eigenimage` against each other, on centred images: L from
    Σ A R RᵀAᵀ and R from Σ AᵀL LᵀA, in turn.

    Parameters
    ----------
    n_components : (int, int), int, float, "auto" or None, default=0.95
        As for `Eigenimage`.
    tol : float, default=1e-5
        Stop when a step lowers the residual by less than this share of it.
    max_iter : int, default=50
        The most sweeps. A fit that needs more gives a ``ConvergenceWarning``.
    whiten : bool, default=False
        Scale each feature to unit variance.
    image_shape : tuple of int, optional
        (h, w) or (h, w, c) of images that are given as flat rows. One side may be -1.

    Attributes
    ----------
    components_ : ndarray of shape (p·q, pixels)
    mean_ : ndarray of shape (pixels,)
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray of shape (p·q,)
        These five are as in scikit-learn's `PCA`.
    basis_ : Basis
        Its ``left`` is L, (h, p), and its ``right`` is R, (w, q).

    References
    ----------
    Ye, "Generalized Low Rank Approximations of Matrices", Machine Learning, 2005.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from eigenimage import GLRAM, Eigenimage
    >>> digits = load_digits().images
    >>> GLRAM((3, 3)).fit(digits).kept_share_ > Eigenimage((3, 3)).fit(digits).kept_share_
    True
    """

    method = "glram"

    def __init__(
        self,
        n_components: Components = 0.95,
        *,
        tol: float = 1e-5,
        max_iter: int = 50,
        whiten: bool = False,
        image_shape: ImageShape = None,
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.max_iter = max_iter
        self.whiten = whiten
        self.image_shape = image_shape


class MPCA(IterativeTransformer):
    """Multilinear PCA, for samples such as volumes, clips and spectral cubes.

    Each axis of a sample gets an orthonormal factor, and the factors are refined in turn. This is
    a Tucker decomposition of the centred stack that leaves the first axis whole. On two axes it is
    `GLRAM`, or with ``max_iter=0`` `Eigenimage`.

    `X` is shaped (n, I₁, …, I_N). From a hyperstack, each time point's volume is one sample,
    unless `n_components` has just a rank for each axis of a plane.

    Parameters
    ----------
    n_components : tuple of int, int, float or None, default=0.95
        A rank for each axis after the first, or one for all; a share of the total variance, to keep
        with the fewest coefficients; or None for all.
    tol : float, default=1e-5
        Stop when a step lowers the residual by less than this share of it.
    max_iter : int, default=50
        The most sweeps. A fit that needs more gives a ``ConvergenceWarning``. With 0 the
        factors are those of the higher-order SVD.
    whiten : bool, default=False
        Scale each feature to unit variance.
    image_shape : tuple of int, optional
        The shape of samples that are given as flat rows. One side may be -1.

    Attributes
    ----------
    components_ : ndarray of shape (k, pixels)
    mean_ : ndarray of shape (pixels,)
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray of shape (k,)
        These five are as in scikit-learn's `PCA`.
    basis_ : Basis
        Its ``factors`` are a matrix (I_j, rank) for each axis.

    References
    ----------
    Lu, Plataniotis and Venetsanopoulos, "MPCA: Multilinear Principal Component Analysis of Tensor
    Objects", IEEE Transactions on Neural Networks, 2008.

    Examples
    --------
    >>> import numpy as np
    >>> from eigenimage import MPCA
    >>> noise = np.random.default_rng(0).normal(size=(40, 12, 20, 30))
    >>> volumes = noise.cumsum(1).cumsum(2).cumsum(3)
    >>> model = MPCA((3, 4, 5)).fit(volumes)
    >>> model.project(volumes).shape
    (40, 3, 4, 5)
    >>> [factor.shape for factor in model.basis_.factors]
    [(12, 3), (20, 4), (30, 5)]
    """

    method = "mpca"

    def __init__(
        self,
        n_components: Components = 0.95,
        *,
        tol: float = 1e-5,
        max_iter: int = 50,
        whiten: bool = False,
        image_shape: ImageShape = None,
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.max_iter = max_iter
        self.whiten = whiten
        self.image_shape = image_shape


class TwoStage(IterativeTransformer):
    """Two-stage dimension reduction (2SDR): `GLRAM`, then PCA of its coefficient matrices.

    Parameters
    ----------
    n_components : (int, int, int), int, float, "auto" or None, default="auto"
        (p, q, k) for k components of p × q matrices; a share of the total variance; "auto" to
        choose all three by the noise level; k alone, to choose p and q so; or None for all.
    tol : float, default=1e-5
        Stop when a step lowers the residual by less than this share of it.
    max_iter : int, default=50
        The most sweeps. A fit that needs more gives a ``ConvergenceWarning``.
    whiten : bool, default=False
        Scale each feature to unit variance.
    image_shape : tuple of int, optional
        (h, w) or (h, w, c) of images that are given as flat rows. One side may be -1.

    Attributes
    ----------
    components_ : ndarray of shape (k, pixels)
    mean_ : ndarray of shape (pixels,)
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray of shape (k,)
        These five are as in scikit-learn's `PCA`.
    basis_ : Basis
        Its ``left`` and ``right`` are the first stage, and ``second`` is the basis of the PCA.

    References
    ----------
    Chung and others, "Two-stage dimension reduction for noisy high-dimensional images and
    application to Cryogenic Electron Microscopy", 2020.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from eigenimage import TwoStage
    >>> TwoStage((6, 6, 10)).fit_transform(load_digits().images).shape
    (1797, 10)
    """

    method = "twostage"

    def __init__(
        self,
        n_components: Components = "auto",
        *,
        tol: float = 1e-5,
        max_iter: int = 50,
        whiten: bool = False,
        image_shape: ImageShape = None,
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.max_iter = max_iter
        self.whiten = whiten
        self.image_shape = image_shape


class TwoDPCA(OnePassTransformer):
    """Two-dimensional PCA: the coefficients are A R on rows, or LᵀA on columns.

    Parameters
    ----------
    n_components : int, float or None, default=0.95
        A rank, a share of the total variance, or None for all.
    direction : {"rows", "columns"}, default="rows"
        Whether R comes from Σ AᵀA, or L from Σ AAᵀ.
    whiten : bool, default=False
        Scale each feature to unit variance.
    image_shape : tuple of int, optional
        (h, w) or (h, w, c) of images that are given as flat rows. One side may be -1.

    Attributes
    ----------
    components_ : ndarray of shape (k, pixels)
    mean_ : ndarray of shape (pixels,)
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray of shape (k,)
        These five are as in scikit-learn's `PCA`.
    basis_ : Basis
        Its ``right`` is R, (w, q), or its ``left`` is L, (h, p). The other is None.

    References
    ----------
    Yang, Zhang, Frangi and Yang, "Two-Dimensional PCA: A New Approach to Appearance-Based Face
    Representation and Recognition", IEEE TPAMI, 2004.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from eigenimage import TwoDPCA
    >>> digits = load_digits().images
    >>> TwoDPCA(3).fit(digits).project(digits).shape
    (1797, 8, 3)
    """

    method = "2dpca"

    def __init__(
        self,
        n_components: Components = 0.95,
        direction: str = "rows",
        *,
        whiten: bool = False,
        image_shape: ImageShape = None,
    ) -> None:
        self.n_components = n_components
        self.direction = direction
        self.whiten = whiten
        self.image_shape = image_shape


class E2DPCA(OnePassTransformer):
    """Extended 2DPCA: `TwoDPCA` after joining each `r` adjacent rows, or columns, into one.

    It is 2DPCA at r = 1, and PCA of each channel once r covers the image. Zeros at the end fill
    up the last joined line.

    Parameters
    ----------
    n_components : int, float or None, default=0.95
        A rank, a share of the total variance, or None for all.
    r : int, default=2
        The number of lines to join.
    direction : {"rows", "columns"}, default="rows"
        Which lines to join.
    whiten : bool, default=False
        Scale each feature to unit variance.
    image_shape : tuple of int, optional
        (h, w) or (h, w, c) of images that are given as flat rows. One side may be -1.

    Attributes
    ----------
    components_ : ndarray of shape (k, pixels)
    mean_ : ndarray of shape (pixels,)
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray of shape (k,)
        These five are as in scikit-learn's `PCA`.
    basis_ : Basis
        Its ``right`` is (r·w, rank) on rows, or its ``left`` is (r·h, rank) on columns.

    References
    ----------
    Safayani, Manzuri Shalmani and Khademi, "Extended Two-Dimensional PCA for Efficient Face
    Representation and Recognition", arXiv:1004.0755.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from eigenimage import E2DPCA
    >>> digits = load_digits().images
    >>> E2DPCA(5, r=4).fit(digits).project(digits).shape
    (1797, 2, 5)
    """

    method = "e2dpca"

    def __init__(
        self,
        n_components: Components = 0.95,
        r: int = 2,
        direction: str = "rows",
        *,
        whiten: bool = False,
        image_shape: ImageShape = None,
    ) -> None:
        self.n_components = n_components
        self.r = r
        self.direction = direction
        self.whiten = whiten
        self.image_shape = image_shape


class Eigenfaces(OnePassTransformer):
    """Ordinary PCA of the flattened images, channels and all.

    It takes the place of scikit-learn's `PCA`, also on flat rows with no `image_shape`.

    Parameters
    ----------
    n_components : int, float or None, default=0.95
        A number of components, a share of the total variance, or None for min(n, pixels).
    whiten : bool, default=False
        Scale each feature to unit variance.
    image_shape : tuple of int, optional
        (h, w) or (h, w, c) of images that are given as flat rows. One side may be -1.

    Attributes
    ----------
    components_ : ndarray of shape (k, pixels)
    mean_ : ndarray of shape (pixels,)
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray of shape (k,)
        These five are as in scikit-learn's `PCA`.
    basis_ : Basis
        Its ``right`` is the transpose of `components_`.

    References
    ----------
    Turk and Pentland, "Eigenfaces for Recognition", Journal of Cognitive Neuroscience, 1991.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from eigenimage import Eigenfaces
    >>> model = Eigenfaces(3, whiten=True).fit(load_digits().data)
    >>> model.explained_variance_ratio_.round(3)
    array([0.149, 0.136, 0.118])
    """

    method = "eigenfaces"
    flattens = True

    def __init__(
        self,
        n_components: Components = 0.95,
        *,
        whiten: bool = False,
        image_shape: ImageShape = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.image_shape = image_shape


class Fisherfaces(DiscriminantTransformer):
    """Linear discriminant analysis of the flattened images.

    The directions solve S_b w = λ S_w w, for the scatters between and within the labels, and have
    unit variance within the labels. Where the paper makes S_w invertible by a PCA, this shrinks it
    to (1 − shrinkage) S_w + shrinkage · trace(S_w) / pixels · I.

    Parameters
    ----------
    n_components : int, float or None, default=None
        A number of directions, a share of the sum of their Fisher ratios, or None for all, which is
        one fewer than the labels.
    shrinkage : float or "auto", default="auto"
        From 0 to 1. "auto" is the oracle approximating shrinkage (OAS) estimate.
    image_shape : tuple of int, optional
        (h, w) or (h, w, c) of images that are given as flat rows. One side may be -1.

    Attributes
    ----------
    components_ : ndarray of shape (k, pixels)
        The directions, which are not orthogonal.
    mean_ : ndarray of shape (pixels,)
    spectrum_ : dict of ndarray
        Each direction's Fisher ratio: its scatter between the labels over that within them.

    References
    ----------
    Belhumeur, Hespanha and Kriegman, "Eigenfaces vs. Fisherfaces: Recognition Using Class Specific
    Linear Projection", IEEE TPAMI, 1997.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from eigenimage import Fisherfaces
    >>> digits = load_digits()
    >>> Fisherfaces().fit_transform(digits.images, digits.target).shape
    (1797, 9)
    """

    method = "fisherfaces"
    flattens = True

    def __init__(
        self,
        n_components: Components = None,
        *,
        shrinkage: float | str = "auto",
        image_shape: ImageShape = None,
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.image_shape = image_shape


class TwoDLDA(DiscriminantTransformer):
    """Two-dimensional linear discriminant analysis: the coefficients are LᵀA R, A R or LᵀA.

    R is the LDA of the images' rows, and L that of their columns. With both, each is then solved
    once more, given the other. The directions have unit length.

    Parameters
    ----------
    n_components : (int, int), int, float, "auto" or None, default="auto"
        The ranks; a share of the sum of each side's Fisher ratios; "auto" for ten a side, or as
        many as it has; or None for all.
    direction : {"both", "rows", "columns"}, default="both"
        Which sides to reduce.
    shrinkage : float, default=0.1
        From 0 to 1, as in `Fisherfaces`.
    image_shape : tuple of int, optional
        (h, w) or (h, w, c) of images that are given as flat rows. One side may be -1.

    Attributes
    ----------
    components_ : ndarray of shape (k, pixels)
        The directions, which are not orthogonal.
    mean_ : ndarray of shape (pixels,)
    spectrum_ : dict of ndarray
        Each direction's Fisher ratio: its scatter between the labels over that within them.

    References
    ----------
    Ye, Janardan and Li, "Two-Dimensional Linear Discriminant Analysis", NIPS, 2004.

    Li and Yuan, "2D-LDA: A statistical linear discriminant analysis for image matrix", Pattern
    Recognition Letters, 2005.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from eigenimage import TwoDLDA
    >>> digits = load_digits()
    >>> TwoDLDA((4, 3)).fit(digits.images, digits.target).project(digits.images).shape
    (1797, 4, 3)
    """

    method = "2dlda"

    def __init__(
        self,
        n_components: Components = "auto",
        direction: str = "both",
        *,
        shrinkage: float = 0.1,
        image_shape: ImageShape = None,
    ) -> None:
        self.n_components = n_components
        self.direction = direction
        self.shrinkage = shrinkage
        self.image_shape = image_shape


ESTIMATORS: dict[str, type[ImageTransformer]] = {
    estimator.method: estimator
    for family in (OnePassTransformer, IterativeTransformer, DiscriminantTransformer)
    for estimator in family.__subclasses__()
}
