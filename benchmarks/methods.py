"""Fitting, projecting and reconstructing, beside whole-array NumPy and the libraries."""

from functools import partial

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh
from sklearn.decomposition import PCA
from tensorly.decomposition import partial_tucker

from eigenimage import E2DPCA, GLRAM, Eigenfaces, Eigenimage, TwoDPCA, TwoStage, psnr

from .harness import Case, made_up, orl

RANK = 18


def centred(images, dtype=np.float32):
    """A matrix for each image and channel."""
    a = images.astype(dtype)
    a -= a.mean(axis=0)
    return a if a.ndim == 3 else np.moveaxis(a, 3, 1).reshape(-1, *a.shape[1:3])


def solvers(count):
    """The ways in which a few lines find the leading eigenvectors."""
    return {
        "NumPy": lambda scatter: np.linalg.eigh(scatter)[1][:, -count:],
        "NumPy with partial `eigh`": lambda scatter: eigh(
            scatter, subset_by_index=(len(scatter) - count, len(scatter) - 1)
        )[1],
        "NumPy with ARPACK": lambda scatter: eigsh(scatter, count)[1],
    }


def with_each_solver(job, count):
    return {name: partial(job, solve=solve) for name, solve in solvers(count).items()}


def numpy_fit(images, solve=np.linalg.eigh, dtype=None):
    a = centred(images, dtype or np.result_type(images, np.float32))
    rows, columns = a.reshape(-1, a.shape[2]), a.transpose(1, 0, 2).reshape(a.shape[1], -1)
    return solve(columns @ columns.T), solve(rows.T @ rows)


def numpy_e2dpca(images, r, solve=np.linalg.eigh):
    a = (
        np.pad(centred(images), ((0, 0), (0, -images.shape[1] % r), (0, 0)))
        if r > 1
        else centred(images)
    )
    lines = a.reshape(-1, r * a.shape[2])
    return solve(lines.T @ lines)


def numpy_eigenfaces(images, solve):
    flat = centred(images).reshape(len(images), -1)
    directions = solve(flat @ flat.T).T @ flat
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def named(images):
    twelve = "12-bit " if images.dtype == np.uint16 and images.max() < 4096 else ""
    return f"{len(images):,} × {' × '.join(map(str, images.shape[1:]))} {twelve}{images.dtype}"


def camera(*shape):
    """12-bit frames with shot noise."""
    clean = made_up(*shape, dtype="float32")
    noise = np.random.default_rng(0).standard_normal(clean.shape, np.float32)
    return (14 * clean + 100 + np.sqrt(14 * clean) * noise).clip(0, 4095).astype(np.uint16)


def fit(images, target=3, name=None):
    def against_float64(model, _):
        left, right = numpy_fit(images, solvers(RANK)["NumPy"], float)
        a = centred(images, float)
        exact, ours = (
            np.sum(a**2) - np.sum((p.T @ a @ q) ** 2)
            for p, q in ((left, right), (model.basis_.left, model.basis_.right))
        )
        return f"{10 * np.log10(exact / ours):+.7f} dB from the float64 basis"

    is_large = min(images.shape[1:3]) >= 512
    peers = with_each_solver(partial(numpy_fit, images), RANK)
    return Case(
        f"`Eigenimage.fit`, {name or named(images)}",
        lambda: Eigenimage((RANK, RANK)).fit(images),
        peers if is_large else {"NumPy": peers["NumPy"]},
        target,
        check=against_float64 if is_large else None,
    )


def with_a_share(images):
    """The default, beside the ranks that it ends at."""
    ranks = Eigenimage().fit(images).n_components_
    return Case(
        f"`Eigenimage().fit`, {named(images)}",
        lambda: Eigenimage().fit(images),
        {f"explicit ranks {ranks}": lambda: Eigenimage(ranks).fit(images)},
        target=2 / 3,
    )


def uses(images, targets=None):
    model = Eigenimage((RANK, RANK)).fit(made_up(100, *images.shape[1:]))
    basis = model.basis_
    mean, left, right = (a.astype(np.float32) for a in (basis.mean, basis.left, basis.right))
    features, rebuilt = model.transform(images), model.reconstruct(images)

    def project():
        a = images.astype(np.float32)
        a -= mean
        return left.T @ (a.reshape(-1, a.shape[2]) @ right).reshape(len(a), -1, RANK)

    def restore(coefficients):
        half = (left @ coefficients.reshape(-1, RANK, RANK)).reshape(-1, RANK)
        rebuilt = (half @ right.T).reshape(images.shape)
        rebuilt += mean
        return rebuilt

    def numpy_psnr():
        return 10 * np.log10(255**2 / np.mean(np.square(images - rebuilt), dtype=np.float64))

    jobs = {
        "transform": (lambda: model.transform(images), project),
        "inverse_transform": (lambda: model.inverse_transform(features), lambda: restore(features)),
        "reconstruct": (lambda: model.reconstruct(images), lambda: restore(project())),
        "reconstruction_error": (
            lambda: model.reconstruction_error(images),
            lambda: np.square(restore(project()) - images).reshape(len(images), -1).mean(axis=1),
        ),
        "psnr": (lambda: psnr(images, rebuilt), numpy_psnr),
    }
    for name, (ours, peer) in jobs.items():
        target = (targets or {}).get(name, 2)
        yield Case(f"`{name}`, {named(images)}", ours, {"NumPy": peer}, target)


def tucker(images, **options):
    (core, _), _ = partial_tucker(centred(images, float), [RANK, RANK], [1, 2], **options)
    return core


def numpy_glram(images, steps=3):
    """From the rows' scatter, with as many steps as ours takes on ORL."""
    a, solve = centred(images), solvers(RANK)["NumPy"]
    rows = a.reshape(-1, a.shape[2])
    factors = [None, solve(rows.T @ rows)]
    for step in range(steps):
        lines = factors[0].T @ a if step % 2 else (a @ factors[1]).mT
        lines = lines.reshape(-1, lines.shape[2])
        factors[step % 2] = solve(lines.T @ lines)
    return a, *factors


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
        a, left, right = numpy_glram(faces)
        flat = (left.T @ a @ right).reshape(len(a), -1)
        return np.linalg.eigh(flat.T @ flat)

    yield fit(faces, 2, "ORL")
    yield Case(
        "`GLRAM.fit`, ORL",
        lambda: GLRAM((RANK, RANK)).fit(faces),
        {"NumPy": lambda: numpy_glram(faces), "TensorLy": lambda: tucker(faces)},
        check=against_tensorly,
    )
    yield Case(
        "`Eigenfaces(32).fit`, ORL",
        lambda: Eigenfaces(32).fit(faces),
        with_each_solver(partial(numpy_eigenfaces, faces), 32)
        | {"scikit-learn": lambda: PCA(32).fit(flat)},
        check=against_full_svd,
    )
    yield Case(
        "`E2DPCA(20, r=21).fit`, ORL",
        lambda: E2DPCA(20, r=21).fit(faces),
        with_each_solver(partial(numpy_e2dpca, faces, 21), 20),
    )
    yield Case(
        "`TwoStage((18, 18, 50)).fit`, ORL",
        lambda: TwoStage((RANK, RANK, 50)).fit(faces),
        {"NumPy": glram_then_pca},
    )


def cases(size):
    if size == "tiny":
        yield fit(made_up(1, 112, 92), 2)
        yield fit(made_up(20, 33, 47), 2)
        yield from uses(made_up(1, 112, 92))
    elif size == "usual":
        yield from on_orl()
        yield from uses(made_up(1000, 112, 92))
        yield fit(made_up(1000, 112, 92))
        yield fit(made_up(1000, 75, 101, 3))
        yield fit(made_up(1000, 75, 101, dtype="float64"), 2)
        yield fit(camera(200, 512, 512), 4)
        yield fit(made_up(200, 512, 512, dtype="uint16"), 4)
        yield fit(camera(20, 1024, 1024), 4)
        yield from map(with_a_share, (made_up(1000, 112, 92), camera(200, 512, 512)))
    else:
        images = made_up(10_000, 112, 92)
        yield fit(images, 4)
        yield from uses(images, {"transform": 4, "inverse_transform": 2.5})
        yield Case(
            f"`TwoDPCA(8).fit`, {named(images)}",
            lambda: TwoDPCA(8).fit(images),
            {"NumPy": lambda: numpy_e2dpca(images, 1)},
        )
        yield fit(camera(10_000, 112, 92), 4)
        yield fit(made_up(10_000, 112, 92, dtype="float32"))
        for shape in ((60_000, 28, 28), (7000, 75, 131), (2000, 256, 256)):
            yield fit(made_up(*shape))
        yield fit(camera(200, 1024, 1024), 4)
        yield fit(camera(20, 2048, 2048), 4)
