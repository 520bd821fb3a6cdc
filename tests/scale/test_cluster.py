"""Dask arrays, on a cluster of worker processes."""

import os
import signal

import numpy as np
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_same_basis, discriminants, family, images, labels
from sklearn.base import clone

from eigenimage import (
    Eigenfaces,
    Eigenimage,
    Recognizer,
    compress,
    denoise,
    psnr,
    read_stack,
    write_stack,
)
from eigenimage.core import principal

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.mark.parametrize("model", [*family(), *discriminants(), Eigenimage(0.9)], ids=repr)
def test_results_equal_one_processs_and_are_lazy(client, large, model):
    stack = images(100)
    given = da.from_array(stack, chunks=((1, 0, 49, 50), -1, -1))
    found, expected = (clone(model).fit(each, labels(stack)) for each in (given, stack))
    assert_same_basis(found.basis_, expected.basis_)
    assert_allclose(found.kept_share_, expected.kept_share_)
    features, rebuilt = found.transform(given), found.reconstruct(given)
    assert isinstance(features, da.Array)
    assert isinstance(rebuilt, da.Array)
    assert_allclose(features.compute(), expected.transform(stack), atol=1e-7)
    assert_allclose(found.inverse_transform(features).compute(), expected.reconstruct(stack))
    assert_allclose(psnr(given, rebuilt), psnr(stack, expected.reconstruct(stack)))


@pytest.mark.parametrize("chunking", ["split images", "unknown sizes", "flat", "many"])
def test_any_chunking(client, large, chunking):
    stack = images(100, dtype="uint8")
    given = {
        "split images": da.from_array(stack, (30, 5, 4)),
        "unknown sizes": da.from_array(stack, 30)[da.ones(100, dtype=bool, chunks=30)],
        "flat": da.from_array(stack.reshape(100, -1), (30, 50)),
        "many": da.from_array(stack, (1, -1, -1)),
    }[chunking]
    model, expected = (
        Eigenimage((4, 3), image_shape=(12, 9)).fit(given),
        Eigenimage((4, 3)).fit(stack),
    )
    assert_same_basis(model.basis_, expected.basis_)
    assert_allclose(model.transform(given).compute(), expected.transform(stack), atol=1e-3)


def test_the_iterative_solver(client, large, monkeypatch):
    monkeypatch.setattr(principal, "EXACT_SIDE", 100)
    stack = images(500, 20, 20)
    found = Eigenfaces(5).fit(da.from_array(stack, (200, -1, -1))).basis_
    assert found.sweeps > 1
    assert_same_basis(found, Eigenfaces(5).fit(stack).basis_)


def test_a_pixel_that_is_not_finite_is_named(client):
    stack = images(100)
    model = Eigenimage(2).fit(stack)
    stack[77, 0, 0] = np.inf
    given = da.from_array(stack, (30, -1, -1))
    for job in (Eigenimage(2).fit, lambda given: model.transform(given).compute()):
        with pytest.raises(ValueError, match="Image 77"):
            job(given)


@pytest.mark.parametrize("name", ["stack.npy", "stack.tif", "folder"])
def test_commands(cluster, run, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_stack(name, images(20, dtype="uint8"))
    reports = []
    for prefix, *options in (["here"], ["there", "--scheduler", cluster.scheduler_address]):
        model, options = f"{prefix}.model", [*options, "--json"]
        assert run("fit", name, "-o", model, "--components", "4x3", *options).json
        assert run("transform", model, name, "-o", f"{prefix}.npy", *options).json
        reports.append(run("reconstruct", model, name, "-o", f"{prefix}2.npy", *options).json)
    assert_allclose(np.load("there.npy"), np.load("here.npy"), atol=1e-3)
    assert_allclose(reports[1]["psnr"], reports[0]["psnr"], atol=1e-3)


def test_a_worker_is_killed_part_way(client, tmp_path):
    stack = np.tile(images(500, 64, 48, dtype="uint8"), (8, 1, 1))
    marker = tmp_path / "killed"

    def fatal_once(block, block_id=None):
        if block_id[0] == 13 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    given = da.from_array(stack, (200, -1, -1)).map_blocks(fatal_once, meta=stack[:0])
    found = Eigenimage((4, 3)).fit(given)
    assert marker.exists()
    assert_same_basis(found.basis_, Eigenimage((4, 3)).fit(stack).basis_, 1e-12)


@pytest.fixture
def large(monkeypatch):
    """Let no stack count as small enough to be loaded and worked on here."""
    monkeypatch.setattr("eigenimage.core.sizes.SMALL_PIXELS", 0)


def noisy_movie(count):
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:64, :64]
    glow = 1 + np.sin(np.arange(count) / 5)[:, None, None] * np.exp(
        -((y - 30) ** 2 + (x - 20) ** 2) / 50
    )
    return rng.poisson(20 * glow).astype("u2")


def logged(stack, chunks, log):
    """A Dask array that notes each chunk that is computed, and by which process."""

    def note(block, block_id=None):
        with log.open("a") as file:
            file.write(f"{block_id[0]} {os.getpid()}\n")
        return block

    return da.from_array(stack, (chunks, -1, -1)).map_blocks(note, meta=stack[:0])


def computations(log):
    chunks, processes = np.loadtxt(log, int, ndmin=2).T
    log.unlink()
    assert os.getpid() not in processes
    return np.bincount(chunks)


@pytest.mark.parametrize("chunks", [600, 77])
def test_denoise_and_compress_compute_each_chunk_once_a_pass(client, large, tmp_path, chunks):
    stack, log = noisy_movie(1200), tmp_path / "log"
    given = logged(stack, chunks, log)
    clean = denoise(given, lazy=True)
    assert computations(log).max() == 3  # the sample, the mean and the sketch
    assert_array_equal(clean, denoise(stack))
    assert set(computations(log)) == {1}
    compress(given, tmp_path / "there.eig", max_error=0)
    assert computations(log).max() == 3  # the range, the sample and the file
    assert_array_equal(read_stack(tmp_path / "there.eig"), stack)
    assert 35 <= compress(given, tmp_path / "lossy.eig", psnr=35).psnr < 35.1
    assert computations(log).max() <= 8


def test_denoise_and_compress_commands(cluster, large, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_stack("in.tif", noisy_movie(300))
    for prefix, *options in (["here"], ["there", "--scheduler", cluster.scheduler_address]):
        tasks = cluster.scheduler.n_tasks
        assert run("denoise", "in.tif", "-o", f"{prefix}.npy", "--json", *options).json
        assert (cluster.scheduler.n_tasks > tasks) == bool(options)
        tasks = cluster.scheduler.n_tasks
        assert run(
            "compress", "in.tif", "-o", f"{prefix}.eig", "--psnr", 35, "--json", *options
        ).json
        assert (cluster.scheduler.n_tasks > tasks) == bool(options)
    assert_array_equal(np.load("there.npy"), np.load("here.npy"))
    assert_array_equal(read_stack("there.eig"), read_stack("here.eig"))


def test_missing_pixels_and_recognition(client, large):
    stack = images(100)
    stack[::3, :2] = np.nan
    for given in (stack, np.ma.masked_invalid(stack)):
        given = da.from_array(given, (30, -1, -1), asarray=False)
        found, expected = Eigenimage((4, 3)).fit(given), Eigenimage((4, 3)).fit(stack)
        assert_same_basis(found.basis_, expected.basis_, 1e-4)
        assert_allclose(found.reconstruct(given).compute(), expected.reconstruct(stack), atol=0.01)
    people = Recognizer(Eigenimage((4, 3))).fit(given, np.arange(100))
    assert_array_equal(people.predict(given), np.arange(100))


def test_a_hyperstack_is_denoised_plane_by_plane_on_a_cluster(client):
    planes = noisy_movie(120)
    planes = planes.reshape(2, 20, 3, *planes.shape[1:])
    here, there = (
        xarray.DataArray(each, dims=("p", "t", "z", "y", "x"))
        for each in (planes, da.from_array(planes, (1, 7, -1, -1, -1)))
    )
    assert_array_equal(denoise(there), denoise(here))
    assert_array_equal(denoise(here)[62::3], denoise(planes[1, :, 2]))


def test_a_later_position_comes_back_to_chunks_that_were_let_go():
    images = np.random.default_rng(0).normal(100, 10, (360, 128, 128)).astype("f4")
    here, there = (
        read_stack([each]).annotated(axes=[("p", 2), ("t", 90), ("z", 2)])
        for each in (images, da.from_array(images, (20, -1, -1)))
    )
    assert_array_equal(denoise(there), denoise(here))
