"""Passes, memory, and the solver for stacks that are large on both sides."""

import tracemalloc
from functools import partial

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from oracles import Counted, images
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

from eigenimage import E2DPCA, Eigenfaces, Eigenimage, Recognizer, TwoDPCA, write_stack
from eigenimage.core import principal
from eigenimage.core.conversion import as_stack


def repeated(count, h=64, w=64):
    """A long stack that takes no memory."""
    base = np.random.default_rng(0).integers(0, 255, count + h * w, dtype=np.uint8)
    return np.lib.stride_tricks.as_strided(base, (count, h, w), (1, w, 1), writeable=False)


@pytest.mark.parametrize("model", [Eigenimage((4, 3)), TwoDPCA(3), E2DPCA(3, r=3)], ids=repr)
def test_explicit_ranks_read_a_small_stack_exactly_once(model):
    stack = Counted(images(dtype="float32"))
    clone(model).fit(stack)
    assert sum(stack.reads) == 60


def test_memory_does_not_follow_the_length_of_the_stack(tmp_path):
    stack = Counted(repeated(25_000))
    tracemalloc.start()
    model = Eigenimage((4, 4)).fit(stack)
    write_stack(tmp_path / "out.npy", model.reconstruct(stack, lazy=True), dtype="uint8")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6  # the reconstruction alone is 410 MB as floats
    assert sum(stack.reads) < 2.02 * 25_000


def test_what_cannot_fit_is_refused_with_its_size():
    huge = np.broadcast_to(np.uint8(0), (10**6, 1024, 1024))
    with pytest.raises(MemoryError, match=r"would need [\d,.]+ GB"):
        Eigenfaces(50_000).fit(huge)
    with pytest.raises(MemoryError, match=r"would need [\d,.]+ GB"):
        Eigenimage(2).fit(repeated(2, 1024, 1024)).reconstruct(huge)


def test_blas_gets_its_threads_back():
    before = threadpool_info()
    stack = repeated(3000).astype(np.float32)
    Eigenimage(2).fit(stack)
    stack[2500] = np.inf
    with pytest.raises(ValueError, match="Image 2500"):
        Eigenimage(2).fit(stack)
    assert threadpool_info()[: len(before)] == before


@pytest.mark.parametrize("method", [None, Eigenfaces(20)], ids=repr)
def test_a_gallery_factors_small_matrices_on_one_thread(method, monkeypatch):
    """BLAS's threads wait for each other, which on a busy machine takes ten times as long."""
    stack, seen = images(60, 16, 16, dtype="uint8"), set()

    def watched(function, *arguments, **options):
        seen.update(x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas")
        return function(*arguments, **options)

    for name in "cholesky", "eigh", "inv", "qr":
        monkeypatch.setattr(np.linalg, name, partial(watched, getattr(np.linalg, name)))
    with threadpool_limits(2):
        Recognizer(method).fit(stack, np.arange(60) % 6).remove(3).identify(stack)
    assert seen == {1}


def test_scattered_images_of_a_long_stack_are_taken_in_order():
    whole = repeated(25_000)
    stack, rows = as_stack(Counted(whole)), np.r_[0:3000, 3001:25_000:7]
    assert np.array_equal(stack[rows], whole[rows])
    assert np.array_equal(stack[100:], whole[100:])


SPECTRA = {
    "falling": lambda: images(1500, 32, 32),
    "flat": lambda: np.random.default_rng(0).normal(size=(1500, 32, 32)),
    "rank three": lambda: np.tensordot(images(1500, 3, 1)[..., 0], images(3, 32, 32), 1),
    "offset": lambda: (30_000 + images(1500, 32, 32) / 10).astype(np.float32),
    "tiny": lambda: (1e-25 * images(1500, 32, 32)).astype(np.float32),
    "huge": lambda: (1e25 * images(1500, 32, 32)).astype(np.float32),
    "constant": lambda: np.ones((1500, 32, 32), np.uint8),
}


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("model", [Eigenfaces(12), E2DPCA(12, 20, "columns")], ids=repr)
def test_iteration_comes_within_a_thousandth_of_the_least_residual(model, spectrum, monkeypatch):
    stack = SPECTRA[spectrum]()
    exact = clone(model).fit(stack.astype(np.float64))
    monkeypatch.setattr(principal, "EXACT_SIDE", 100)
    found = clone(model).fit(stack)
    [(energies, vectors)] = found.basis_.sides
    assert 1 < found.basis_.sweeps <= 12
    assert 1 - found.score(stack) <= 1.001 * (1 - exact.kept_share_) + 1e-6
    assert_allclose(found.kept_share_, found.score(stack), atol=1e-5)
    assert_allclose(vectors.T @ vectors, np.eye(len(energies)), atol=1e-9)


def test_iteration_meets_a_share(monkeypatch):
    stack = images(1500, 32, 32)
    exact = Eigenfaces(0.9).fit(stack)
    monkeypatch.setattr(principal, "EXACT_SIDE", 100)
    found = Eigenfaces(0.9).fit(stack)
    assert found.basis_.sweeps > 1
    assert found.n_components_ == exact.n_components_
    assert oracles.kept_share(stack, found.reconstruct(stack)) >= 0.9
    with pytest.raises(ValueError, match="cannot take more"):
        found.partial_fit(stack)


@pytest.mark.parametrize("wanted", [3, 20, 0.95])
def test_a_lazy_stack_of_few_large_images_is_decomposed_on_its_small_side(wanted, monkeypatch):
    monkeypatch.setattr(principal, "HELD_BYTES", 0)
    stack = np.random.default_rng(0).integers(0, 255, (40, 500, 500), dtype=np.uint8)
    found, expected = Eigenfaces(wanted).fit(Counted(stack)), Eigenfaces(wanted).fit(stack)
    oracles.assert_same_basis(found.basis_, expected.basis_)
