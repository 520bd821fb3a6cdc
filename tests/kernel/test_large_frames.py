"""The short cuts that long lines allow: rounded 16-bit pixels, and a partial eigen-solver."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose

from eigenimage import Eigenimage
from eigenimage.core import partial_eigh
from eigenimage.core.spectrum import leading


def frames(kind):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(512, 4))).Q for _ in range(2))
    low_rank = left @ rng.normal(size=(9, 4, 4)) @ right.T
    low_rank = 32_000 + 30_000 * low_rank / np.abs(low_rank).max()
    rays = rng.poisson(20 + low_rank / 3000)
    rays[range(9), 100, 200] = rng.integers(0, 65_535, 9)
    return {
        "shot noise": rng.poisson(low_rank),
        "white noise": rng.integers(0, 2**16, low_rank.shape),
        "free of noise": low_rank.round(),
        "dim, with a blinking pixel": rays,
    }[kind].astype(np.uint16)


@pytest.mark.parametrize(
    ("kind", "is_rounded"),
    [
        ("shot noise", True),
        ("white noise", True),
        ("free of noise", False),
        ("dim, with a blinking pixel", False),
    ],
)
def test_camera_frames_are_within_a_thousandth_of_a_decibel(kind, is_rounded):
    stack = frames(kind)
    basis, a = Eigenimage(8).fit(stack).basis_, oracles.centred(stack)
    (values, left), (_, right) = oracles.eigenimage(stack, 8, 8)
    ours, exact = (
        np.sum((a - p @ (p.T @ a @ q) @ q.T) ** 2)
        for p, q in ((basis.left, basis.right), (left, right))
    )
    assert 10 * np.log10(ours / exact) < 0.001
    assert bool(basis.history.moments.rounding) == is_rounded
    assert_allclose(basis.sides[0].values, values, atol=1e-4 * values[0])
    assert_allclose(basis.mean, stack.mean(axis=0), rtol=1e-12)


SPECTRA = {
    "falling": 1 / np.arange(1, 401),
    "flat": np.linspace(1, 0.9, 400),
    "in pairs": np.repeat(1 / np.arange(1, 201), 2),
    "all equal": np.ones(400),
    "steep": 10.0 ** -np.minimum(np.arange(400), 12),
    "rank three": np.r_[3, 2, 1, np.zeros(397)],
    "zero": np.zeros(400),
}


@pytest.mark.parametrize("scale", [1, 1e-60, 1e60])
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_a_few_eigenvectors_of_many(spectrum, scale):
    values, turn = (
        SPECTRA[spectrum],
        np.linalg.qr(np.random.default_rng(0).normal(size=(400, 400))).Q,
    )
    scatter = turn * values @ turn.T
    found, vectors = leading(scale * scatter, 10, np.float32)
    assert_allclose(found / scale, values[:10], rtol=1e-6, atol=1e-14)
    assert_allclose(vectors.T @ scatter @ vectors, np.diag(values[:10]), atol=1e-6)
    assert_allclose(vectors.T @ vectors, np.eye(10), atol=1e-10)


def test_an_eigenvalue_that_the_iteration_misses_is_noticed(monkeypatch):
    values = SPECTRA["in pairs"]
    every_other = np.arange(18, -1, -2)
    missed = (
        (values[every_other] / values.sum()).astype("f4"),
        np.eye(400, dtype="f4")[:, every_other],
    )
    monkeypatch.setattr(partial_eigh, "eigsh", lambda *_, **__: missed)
    assert_allclose(leading(np.diag(values), 10, np.float32).values, values[:10])
