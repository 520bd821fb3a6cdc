"""Stacks that are large on both sides, or on a cluster."""

from dataclasses import replace

import numpy as np
from sklearn.decomposition import PCA, IncrementalPCA

from eigenimage import Eigenfaces, Eigenimage, read_stack

from .harness import Case, made_up, scratch

COMPONENTS = 32


def both_sides_large(count):
    images = made_up(count, 128, 128, dtype="float32")
    flat = images.reshape(count, -1)

    def excess(model, peers):
        ours, theirs = model.basis_.right, peers["randomized `PCA`"].components_.T
        kept = np.zeros(2)
        for block in np.array_split(flat, count // 500):
            a = block - model.basis_.mean.ravel()
            kept += [
                np.sum((a @ np.linalg.qr(vectors.astype(float)).Q) ** 2)
                for vectors in (ours, theirs)
            ]
        residuals = model.basis_.energy - kept
        return f"{model.basis_.sweeps} passes; {residuals[0] / residuals[1]:.6f} of its residual"

    name = f"`Eigenfaces({COMPONENTS}).fit`, {count:,} × 128 × 128 float32"
    yield Case(
        name,
        lambda: Eigenfaces(COMPONENTS).fit(images),
        {"randomized `PCA`": lambda: PCA(COMPONENTS, svd_solver="randomized").fit(flat)},
        check=excess,
    )
    if count < 50_000:
        return
    # Small batches are its fastest; the default, five times the features, takes hours.
    yield Case(
        f"{name}, again",
        lambda: Eigenfaces(COMPONENTS).fit(images),
        {"`IncrementalPCA`": lambda: IncrementalPCA(COMPONENTS, batch_size=200).fit(flat[:2000])},
        10,
        scale={"`IncrementalPCA`": count / 2000},
    )


def on_a_cluster(count):
    import dask
    import dask.array as da
    from dask_ml.decomposition import PCA as DaskPCA
    from distributed import Client, LocalCluster, wait

    from eigenimage.core.cluster import Cluster

    path = scratch("cluster.npy")
    np.save(path, made_up(count, 112, 92))
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, **options) as one,
        LocalCluster(n_workers=2, **options) as two,
        Client(one, set_as_default=False) as alone,
        Client(two) as pair,
    ):

        def fit_on(client):
            with dask.config.set(scheduler=client):
                return Eigenimage((18, 18)).fit(replace(read_stack(path), executor=Cluster()))

        yield Case(
            f"`Eigenimage.fit` on two workers, {count:,} × 112 × 92 uint8",
            lambda: fit_on(pair),
            {"one worker": lambda: fit_on(alone)},
            1.7,
        )
        images = da.from_array(read_stack(path)[:5000], (1250, -1, -1)).persist()
        flat = images.reshape(len(images), -1).astype(np.float32).persist()
        wait([images, flat])
        yield Case(
            f"`Eigenimage.fit` on Dask, {len(images):,} × 112 × 92, 324 coefficients",
            lambda: Eigenimage((18, 18)).fit(images),
            {"dask-ml `PCA`": lambda: DaskPCA(324, svd_solver="randomized").fit(flat)},
            5,
        )


def cases(size):
    if size == "usual":
        yield from both_sides_large(5000)
        yield from on_a_cluster(10_000)
    elif size == "large":
        yield from both_sides_large(50_000)
        yield from on_a_cluster(100_000)
