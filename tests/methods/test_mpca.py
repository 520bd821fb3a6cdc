"""MPCA, against TensorLy, MATLAB's baseline, and its own two-axis cases."""

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal
from oracles import Counted, assert_same_basis, assert_same_directions, images, top
from tensorly.decomposition import partial_tucker
from tensorly.tenalg import multi_mode_dot

from eigenimage import GLRAM, MPCA, Eigenimage, Recognizer, load, read_stack, write_stack


def tensors(*shape, dtype=float):
    values = np.random.default_rng(0).normal(size=shape)
    for axis in range(1, len(shape)):
        values = values.cumsum(axis)
    return (128 + 100 * values / np.abs(values).max()).astype(dtype)


def kept(samples, factors):
    centred = samples - samples.mean(axis=0)
    core = multi_mode_dot(centred, factors, range(1, samples.ndim), transpose=True)
    return np.sum(core**2) / np.sum(centred**2)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "ranks"),
    [
        ((30, 7, 6, 5), (3, 2, 2)),
        ((30, 7, 6, 5), (7, 2, 5)),
        ((12, 5, 20, 40), (2, 20, 3)),
        ((12, 40, 70, 90), (9, 8, 7)),
        ((20, 4, 5, 3, 6), (2, 3, 1, 2)),
    ],
)
def test_it_reaches_tensorlys_optimum(shape, ranks, dtype):
    samples = tensors(*shape, dtype=dtype)
    wide, modes = samples.astype(float), list(range(1, len(shape)))
    centred = wide - wide.mean(axis=0)
    (_, factors), _ = partial_tucker(centred, ranks, modes, tol=1e-8)
    model = MPCA(ranks).fit(samples)
    assert kept(wide, model.basis_.factors) == pytest.approx(kept(wide, factors), abs=1e-5)
    assert model.kept_share_ == pytest.approx(kept(wide, factors), abs=1e-5)
    expected = multi_mode_dot(centred, model.basis_.factors, modes, transpose=True)
    assert_allclose(model.project(samples), expected, atol=0.01)
    assert model.score(samples) == pytest.approx(model.kept_share_, abs=1e-5)


def test_without_sweeps_it_is_the_higher_order_svd():
    samples = tensors(30, 7, 6, 5)
    centred = samples - samples.mean(axis=0)
    for axis, factor in enumerate(MPCA((3, 2, 4), max_iter=0).fit(samples).basis_.factors, 1):
        lines = np.moveaxis(centred, axis, 0).reshape(len(factor), -1)
        assert_same_directions(factor, top(lines @ lines.T, factor.shape[1])[1])


def test_eigenimage_and_glram_are_its_two_axis_case():
    stack = images()
    assert_same_basis(MPCA((4, 3)).fit(stack).basis_, GLRAM((4, 3)).fit(stack).basis_)
    assert_same_basis(MPCA(0.9, max_iter=0).fit(stack).basis_, Eigenimage(0.9).fit(stack).basis_)


def test_a_share_takes_the_fewest_coefficients():
    samples = tensors(30, 7, 6, 5)
    factors = MPCA(None, max_iter=0).fit(samples).basis_.factors
    enough = [
        np.prod(np.add(ranks, 1))
        for ranks in np.ndindex(7, 6, 5)
        if kept(samples, [u[:, : k + 1] for u, k in zip(factors, ranks, strict=True)]) >= 0.9
    ]
    model = MPCA(0.9).fit(samples)
    assert np.prod(model.n_components_) == min(enough)
    assert model.score(samples) >= 0.9


def test_gait_keeps_at_least_the_variance_of_matlabs_baseline(data):
    samples = np.moveaxis(scipy.io.loadmat(data / "gait/gait_gallery_data.mat")["fea3D"], 3, 0)
    baseline = [u.T for u in scipy.io.loadmat(data / "gait/mpca_baseline.mat")["tUs"][:, 0]]
    factors = MPCA((26, 15, 10)).fit(samples).basis_.factors
    assert kept(samples, factors) >= kept(samples, baseline)
    for ours, theirs in zip(factors, baseline, strict=True):
        assert_same_directions(ours, theirs, 0.02)


@pytest.mark.parametrize("kind", ["lazy", "dask", "torch", "flat", "strided"])
def test_it_streams_and_saves(kind, tmp_path):
    samples = tensors(140, 30, 44, 48, dtype="uint8")
    given = {
        "lazy": lambda: Counted(samples),
        "dask": lambda: pytest.importorskip("dask.array").from_array(samples, (50, 9, -1, -1)),
        "torch": lambda: pytest.importorskip("torch").from_numpy(samples),
        "flat": lambda: samples.reshape(140, -1),
        "strided": lambda: np.asfortranarray(samples),
    }[kind]()
    model, expected = MPCA(3, image_shape=(30, 44, -1)).fit(given), MPCA(3).fit(samples)
    assert kind != "lazy" or max(given.reads) < 40
    assert_same_basis(model.basis_, expected.basis_, 1e-4)
    model.save(tmp_path / "model")
    features = load(tmp_path / "model").transform(given)
    assert_allclose(np.asarray(features), expected.transform(samples), atol=0.05)


def test_missing_voxels_are_filled_in():
    samples = MPCA(2).fit(samples := tensors(40, 8, 9, 20)).reconstruct(samples)
    gaps = np.random.default_rng(0).random(samples.shape) < 0.05
    given = np.where(gaps, np.nan, samples)
    assert_allclose(MPCA(2).fit(given).reconstruct(given), samples, atol=0.1)


def test_a_hyperstacks_volumes_are_its_samples(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    volumes = tensors(9, 5, 20, 24, dtype="float32")
    write_stack(
        "in.tif", read_stack([volumes.reshape(45, 20, 24)]).annotated(axes=[("t", 9), ("z", 5)])
    )
    expected, stack = MPCA((2, 3, 4)).fit(volumes), read_stack("in.tif")
    assert_same_basis(MPCA((2, 3, 4)).fit(stack).basis_, expected.basis_, 1e-5)
    assert MPCA((3, 4)).fit(stack).transform(stack).shape == (45, 12)
    rebuilt = expected.reconstruct(volumes).reshape(45, 20, 24)
    assert_allclose(expected.reconstruct(stack, lazy=True)[3:17], rebuilt[3:17], atol=1e-3)
    for line in (
        "fit in.tif -o model --method mpca --components 2x3x4",
        "transform model in.tif -o features.npy",
        "reconstruct model in.tif -o out.tif",
        "components model -o maps.tif --top 2",
        "show model in.tif -o model.png",
    ):
        assert (outcome := run(*line.split())).status == 0, outcome.err
    assert_allclose(np.load("features.npy"), expected.transform(volumes), atol=0.01)
    assert_allclose(read_stack("out.tif"), rebuilt, atol=1e-3)
    assert read_stack("out.tif").metadata.axes == stack.metadata.axes
    assert [axis.size for axis in read_stack("maps.tif").metadata.axes] == [2, 5]


def test_volumes_can_be_recognised(tmp_path):
    samples, names = tensors(20, 6, 7, 30), np.arange(20) % 4
    Recognizer(MPCA(3)).fit(samples, names).remove(0).save(tmp_path / "gallery")
    assert_array_equal(load(tmp_path / "gallery").predict(samples[names > 0]), names[names > 0])


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [((2, 2), "3 whole numbers"), ((2, 9, 2), "at most 7 × 6 × 5"), ("auto", "must")],
)
def test_wrong_ranks_are_refused(wanted, cause):
    with pytest.raises(ValueError, match=cause):
        MPCA(wanted).fit(tensors(30, 7, 6, 5))
