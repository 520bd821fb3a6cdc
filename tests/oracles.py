"""The methods as the papers state them, in plain float64, and images to try them on."""

import numpy as np


def images(n=60, h=12, w=9, *channels, dtype="float64", seed=0):
    """Images in 0..255 whose eigenvalues are well apart."""
    rng = np.random.default_rng(seed)
    left, right = (np.linalg.qr(rng.normal(size=(side, side))).Q for side in (h, w))
    left, right = left / (1 + np.arange(h)), right / (1 + np.arange(w))
    cores = np.moveaxis(rng.normal(size=(n, h, w, *channels)), (1, 2), (-2, -1))
    stack = np.moveaxis(left @ cores @ right.T, (-2, -1), (1, 2)).copy()
    return (128 + 100 * stack / np.abs(stack).max() + rng.uniform(-20, 20, stack.shape[1:])).astype(
        dtype
    )


def centred(stack):
    """A matrix for each image and channel."""
    a = stack.astype(np.float64) - stack.mean(axis=0, dtype=np.float64)
    return a if a.ndim == 3 else np.moveaxis(a, 3, 1).reshape(-1, *a.shape[1:3])


def top(scatter, k):
    values, vectors = np.linalg.eigh(scatter)
    return values[::-1][:k], vectors[:, ::-1][:, :k]


def eigenimage(stack, p, q):
    a = centred(stack)
    return top(sum(x @ x.T for x in a), p), top(sum(x.T @ x for x in a), q)


def folded_columns(a, r):
    a = np.pad(a, ((0, 0), (0, -a.shape[1] % r)))
    return np.column_stack([np.concatenate(a.T[j : j + r]) for j in range(0, a.shape[1], r)])


def e2dpca(stack, d, r, direction):
    """Eigenvalues, X, and each matrix's coefficients BᵀX."""
    folded = [folded_columns(a if direction == "columns" else a.T, r) for a in centred(stack)]
    values, x = top(sum(b @ b.T for b in folded), d)
    return values, x, np.array([b.T @ x for b in folded])


def kept_share(stack, reconstruction):
    return 1 - np.sum((stack.astype(np.float64) - reconstruction) ** 2) / np.sum(
        centred(stack) ** 2
    )


def assert_same_directions(found, expected, atol=1e-6):
    np.testing.assert_allclose(found * np.sign(np.sum(found * expected, 0)), expected, atol=atol)


def assert_same_basis(found, expected, atol=1e-6):
    assert found.ranks == expected.ranks
    np.testing.assert_allclose(found.mean, expected.mean, rtol=1e-6, atol=atol)
    for ours, theirs in zip(found.sides, expected.sides, strict=True):
        np.testing.assert_allclose(ours.vectors, theirs.vectors, atol=atol)
        np.testing.assert_allclose(ours.values, theirs.values, rtol=max(atol, 1e-9))


class Counted:
    """A lazy stack that counts the images read from it."""

    def __init__(self, stack):
        self._stack, self.shape, self.dtype, self.reads = stack, stack.shape, stack.dtype, []

    def __getitem__(self, span):
        self.reads.append(len(self._stack[span]))
        return self._stack[span]


def family():
    """One of every unsupervised method, with ranks that suit images()."""
    from eigenimage import E2DPCA, GLRAM, MPCA, Eigenfaces, Eigenimage, TwoDPCA, TwoStage

    return [
        Eigenimage((4, 3)),
        TwoDPCA(3),
        TwoDPCA(3, "columns"),
        E2DPCA(4, r=5),
        E2DPCA(4, r=2, direction="columns"),
        Eigenfaces(5),
        GLRAM((4, 3)),
        TwoStage((4, 3, 5)),
        MPCA(3),
    ]


def discriminants():
    from eigenimage import Fisherfaces, TwoDLDA

    return [Fisherfaces(3), TwoDLDA((4, 3)), TwoDLDA(3, "rows"), TwoDLDA(3, "columns")]


def labels(stack):
    return np.arange(stack.shape[0]) % 5


def one_pass():
    return [model for model in family() if hasattr(model, "partial_fit")]
