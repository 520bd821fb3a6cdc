"""Fitting, projecting and reconstructing, beside whole-array NumPy and the libraries."""

from functools import partial
from importlib.util import find_spec

import numpy as np
from sklearn.decomposition import PCA
from tensorly.decomposition import partial_tucker

from eigenimage import E2DPCA, GLRAM, Eigenfaces, Eigenimage, TwoDPCA, TwoStage, psnr
from eigenimage.core.gram import has_integer_dot_product

from .harness import Case, best_time, made_up, orl

RANK = 18


def centred(images, dtype=np.float32):
    """A matrix for each image and channel."""
    a = images.astype(dtype)
    a -= a.mean(axis=0)
    return a if a.ndim == 3 else np.moveaxis(a, 3, 1).reshape(-1, *a.shape[1:3])


def numpy_fit(images):
    a = centred(images, np.result_type(images, np.float32))
    rows, columns = a.reshape(-1, a.shape[2]), a.transpose(1, 0, 2).reshape(a.shape[1], -1)
    return np.linalg.eigh(columns @ columns.T), np.linalg.eigh(rows.T @ rows)


def numpy_2dpca(images):
    rows = centred(images).reshape(-1, images.shape[2])
    return np.linalg.eigh(rows.T @ rows)


def named(images):
    return f"{len(images):,} × {' × '.join(map(str, images.shape[1:]))} {images.dtype}"


def fit(images, integer_target=2):
    """The larger targets for 8-bit images presume integer dot-product instructions."""

    def share_of_peak(*_):
        n, h, w = images.shape
        square = np.ones((2000, 2000), np.float32)
        peak = 2 * 2000**3 / best_time(partial(np.matmul, square, square.copy()))[0]
        rate = n * h * w * (h + w + 2) / best_time(lambda: Eigenimage(RANK).fit(images))[0]
        return f"{rate / peak:.0%} of a large float32 product's {peak / 1e9:.0f} GFLOP/s"

    return Case(
        f"`Eigenimage.fit`, {named(images)}",
        lambda: Eigenimage((RANK, RANK)).fit(images),
        {"NumPy": lambda: numpy_fit(images)},
        integer_target if has_integer_dot_product() else 2,
        check=share_of_peak if images.size >= 10**8 else None,
    )


def uses(images, transform_target=2):
    model = Eigenimage((RANK, RANK)).fit(made_up(100, *images.shape[1:]))
    basis = model.basis_
    mean, left, right = (a.astype(np.float32) for a in (basis.mean, basis.left, basis.right))
    features, rebuilt = model.transform(images), model.reconstruct(images)

    def project():
        return left.T @ ((images.astype(np.float32) - mean) @ right)

    def restore(coefficients):
        return left @ coefficients.reshape(-1, RANK, RANK) @ right.T + mean

    def numpy_psnr():
        return 10 * np.log10(255**2 / np.mean(np.square(images - rebuilt), dtype=np.float64))

    jobs = {
        "transform": (lambda: model.transform(images), project),
        "inverse_transform": (lambda: model.inverse_transform(features), lambda: restore(features)),
        "reconstruct": (lambda: model.reconstruct(images), lambda: restore(project())),
        "psnr": (lambda: psnr(images, rebuilt), numpy_psnr),
    }
    for name, (ours, peer) in jobs.items():
        target = transform_target if name == "transform" else 2
        yield Case(f"`{name}`, {named(images)}", ours, {"NumPy": peer}, target)


def tucker(images, **options):
    (core, _), _ = partial_tucker(centred(images, float), [RANK, RANK], [1, 2], **options)
    return core


def nvecs(images):
    import pyttb

    tensor = pyttb.tensor(centred(images, float))
    return tensor.nvecs(1, RANK), tensor.nvecs(2, RANK)


def folded_svd(images, r):
    a = np.pad(centred(images), ((0, 0), (0, -images.shape[1] % r), (0, 0)))
    return np.linalg.svd(a.reshape(-1, r * a.shape[2]), full_matrices=False)


def on_orl():
    faces = orl()
    flat = faces.reshape(len(faces), -1)
    energy = np.sum(centred(faces, float) ** 2)

    def against_tensorly(model, peers):
        lost = 1 - np.sum(peers["TensorLy"] ** 2) / energy
        return f"{10 * np.log10(lost / (1 - model.kept_share_)):+.5f} dB"

    def against_full_svd(model, _):
        exact = np.linalg.svd(centred(faces, float).reshape(flat.shape), compute_uv=False)[:32] ** 2
        error = np.abs(model.spectrum_["right"] * 399 / exact - 1).max()
        return f"variances within {error:.0e} of a full SVD"

    def glram_then_pca():
        return PCA(50).fit(tucker(faces).reshape(len(faces), -1))

    libraries = {"TensorLy, no sweeps": lambda: tucker(faces, n_iter_max=0)}
    if find_spec("pyttb"):
        libraries["pyttb"] = lambda: nvecs(faces)
    yield Case("`Eigenimage.fit`, ORL", lambda: Eigenimage((RANK, RANK)).fit(faces), libraries, 10)
    yield Case(
        "`GLRAM.fit`, ORL",
        lambda: GLRAM((RANK, RANK)).fit(faces),
        {"TensorLy": lambda: tucker(faces)},
        100,
        check=against_tensorly,
    )
    yield Case(
        "`Eigenfaces(32).fit`, ORL",
        lambda: Eigenfaces(32).fit(faces),
        {"scikit-learn": lambda: PCA(32).fit(flat)},
        8,
        check=against_full_svd,
    )
    yield Case(
        "`E2DPCA(20, r=21).fit`, ORL",
        lambda: E2DPCA(20, r=21).fit(faces),
        {"NumPy SVD": lambda: folded_svd(faces, 21)},
        3,
    )
    yield Case(
        "`TwoStage((18, 18, 50)).fit`, ORL",
        lambda: TwoStage((RANK, RANK, 50)).fit(faces),
        {"TensorLy and scikit-learn": glram_then_pca},
    )


def cases(size):
    if size == "tiny":
        yield fit(made_up(1, 112, 92))
        yield fit(made_up(20, 33, 47))
        yield from uses(made_up(1, 112, 92))
    elif size == "usual":
        yield from on_orl()
        yield from uses(made_up(1000, 112, 92))
        yield fit(made_up(1000, 112, 92), 4)
        yield fit(made_up(1000, 75, 101, 3), 4)
        yield fit(made_up(1000, 75, 101, dtype="float64"))
        yield fit(made_up(20, 1024, 1024, dtype="uint16"))
    else:
        images = made_up(10_000, 112, 92)
        yield fit(images, 5)
        yield from uses(images, 3)
        yield Case(
            f"`TwoDPCA(8).fit`, {named(images)}",
            lambda: TwoDPCA(8).fit(images),
            {"NumPy": lambda: numpy_2dpca(images)},
        )
        for dtype in ("float32", "uint16"):
            yield fit(made_up(10_000, 112, 92, dtype=dtype))
        for shape in ((60_000, 28, 28), (2000, 256, 256)):
            yield fit(made_up(*shape), 4)
        yield fit(made_up(200, 1024, 1024, dtype="uint16"))
