"""MPCA and the discriminant methods, beside NumPy and the libraries.

PyKale joins the peers if it is installed: `pip install --no-deps pykale`.
"""

import math
from importlib.util import find_spec

import numpy as np
import scipy.io
from scipy.linalg import eigh
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from tensorly.decomposition import partial_tucker

from eigenimage import MPCA, Fisherfaces, TwoDLDA

from .harness import Case, data, made_up, orl
from .methods import named


def centred(samples):
    a = samples.astype(np.float32, order="C")
    a -= a.mean(axis=0)
    return a


def projected(a, factors, skip=None):
    for axis, factor in enumerate(factors, start=1):
        if axis != skip:
            after = math.prod(a.shape[axis + 1 :])
            lines = a.reshape(-1, len(factor), after)
            product = lines[..., 0] @ factor if after == 1 else factor.T @ lines
            a = product.reshape(*a.shape[:axis], -1, *a.shape[axis + 1 :])
    return a


def numpy_mpca(samples, ranks):
    """The higher-order SVD and one sweep, as MATLAB's baseline has."""

    def solved(a, axis):
        lines = np.moveaxis(a, axis, 0).reshape(a.shape[axis], -1)
        return np.linalg.eigh(lines @ lines.T)[1][:, -ranks[axis - 1] :]

    a = centred(samples)
    factors = [None, *(solved(a, axis) for axis in range(2, a.ndim))]
    for axis in range(1, a.ndim):
        factors[axis - 1] = solved(projected(a, factors, skip=axis), axis)
    return factors


def mpca(name, samples, ranks, libraries=True):
    def residuals(model, peers):
        a = samples - samples.mean(axis=0, dtype=float)
        ours, theirs = (
            np.sum(a**2)
            - np.sum(projected(a, [np.linalg.qr(u.astype(float)).Q for u in factors]) ** 2)
            for factors in (model.basis_.factors, peers["NumPy"])
        )
        return f"residual {ours / theirs:.7f} of NumPy's, in {model.n_iter_} sweeps"

    peers = {"NumPy": lambda: numpy_mpca(samples, ranks)}
    if libraries:
        modes = list(range(1, samples.ndim))
        peers["TensorLy"] = lambda: partial_tucker(centred(samples), ranks, modes)
        if find_spec("kale") and name == "gait":  # it takes a share, which gives these ranks
            from kale.embed.factorization import MPCA as KaleMPCA

            peers["PyKale"] = lambda: KaleMPCA(var_ratio=0.97).fit(samples)
    return Case(f"`MPCA.fit`, {name}", lambda: MPCA(ranks).fit(samples), peers, check=residuals)


def numpy_fisherfaces(images, labels):
    """With a fixed ridge, through whichever side is smaller."""
    x = centred(images).reshape(len(images), -1)
    y = (labels[:, None] == np.unique(labels)).astype(np.float32)
    y /= np.sqrt(y.sum(axis=0))
    is_dual = len(x) < x.shape[1]
    total, targets = (x @ x.T, y) if is_dual else (x.T @ x, x.T @ y)
    ridge = 0.1 * total.trace() / x.shape[1] * np.eye(len(total), dtype=np.float32)
    solution = np.linalg.solve(total + ridge, targets)
    turn = np.linalg.eigh((total @ y if is_dual else targets).T @ solution)[1][:, 1:]
    return x.T @ (solution @ turn) if is_dual else solution @ turn


def numpy_two_dlda(images, labels):
    a = centred(images)
    y = (labels[:, None] == np.unique(labels)).astype(np.float32)
    means = np.tensordot((y / np.sqrt(y.sum(axis=0))).T, a, 1)

    def solved(a, means):
        total, between = ((x := each.reshape(-1, a.shape[2])).T @ x for each in (a, means))
        within = total - between
        shrunk = 0.9 * within + 0.1 * within.trace() / len(within) * np.eye(len(within))
        return eigh(between, shrunk)[1][:, -10:].astype(np.float32)

    right = solved(a, means)
    left = solved((a @ right).mT, (means @ right).mT)
    return left, solved(left.T @ a, left.T @ means)


def discriminants(name, images, labels):
    flat = images.reshape(len(images), -1)
    classic = make_pipeline(PCA(min(150, len(flat) // 2)), LinearDiscriminantAnalysis())
    yield Case(
        f"`Fisherfaces.fit`, {name}",
        lambda: Fisherfaces().fit(images, labels),
        {
            "NumPy": lambda: numpy_fisherfaces(images, labels),
            "scikit-learn's PCA and LDA": lambda: classic.fit(flat.astype(np.float32), labels),
        },
    )
    yield Case(
        f"`TwoDLDA.fit`, {name}",
        lambda: TwoDLDA().fit(images, labels),
        {"NumPy": lambda: numpy_two_dlda(images, labels)},
    )


def volumes(count, depth, h, w, dtype="uint8"):
    planes = made_up(count * depth, h, w, dtype="float32").reshape(count, depth, h, w)
    smooth = (planes - 128).cumsum(axis=1) / np.sqrt(depth)
    return (128 + smooth).clip(0, 255).astype(dtype)


def cases(size):
    if size == "tiny":
        yield mpca(named(few := volumes(12, 6, 15, 17)), few, (3, 4, 4))
        yield from discriminants(named(few := made_up(30, 23, 19)), few, np.arange(30) % 5)
    elif size == "usual":
        if data("gait"):
            gait = scipy.io.loadmat(data("gait/gait_gallery_data.mat"))["fea3D"]
            yield mpca("gait", np.ascontiguousarray(np.moveaxis(gait, 3, 0)), (26, 15, 10))
        yield mpca(named(some := volumes(200, 24, 48, 56)), some, (6, 10, 10))
        yield from discriminants("ORL", orl(), np.arange(400) // 10)
    else:
        yield mpca(named(many := volumes(400, 40, 72, 88, "uint16")), many, (8, 12, 12), False)
        for images in made_up(4000, 112, 92), made_up(60_000, 28, 28):
            yield from discriminants(named(images), images, np.arange(len(images)) % 40)
