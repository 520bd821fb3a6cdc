"""How `n_components` chooses."""

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import family, images
from sklearn.base import clone

from eigenimage import GLRAM, Eigenfaces, Eigenimage, TwoDPCA, TwoStage


@pytest.mark.parametrize("share", [0.05, 0.8, 0.95, 1.0])
@pytest.mark.parametrize("model", family(), ids=repr)
def test_the_total_share_is_met_and_reported(model, share):
    stack = images()
    model = clone(model).set_params(n_components=share).fit(stack)
    kept = oracles.kept_share(stack, model.reconstruct(stack))
    assert kept >= share - 1e-12
    assert model.kept_share_ == pytest.approx(kept)


@given(seed=st.integers(0, 99), share=st.floats(0.05, 0.999))
def test_a_share_takes_the_fewest_coefficients(seed, share):
    stack = images(20, 10, 8, seed=seed) + np.random.default_rng(seed).normal(
        0, seed / 9, (20, 10, 8)
    )
    (_, left), (_, right) = oracles.eigenimage(stack, 10, 8)
    squares = np.sum((left.T @ oracles.centred(stack) @ right) ** 2, axis=0)
    enough = np.argwhere(squares.cumsum(0).cumsum(1) >= share * squares.sum()) + 1
    assert np.prod(Eigenimage(share).fit(stack).n_components_) == enough.prod(axis=1).min()


def test_one_and_one_point_zero_differ():
    assert Eigenimage(1).fit(images()).n_components_ == (1, 1)
    assert Eigenimage(1.0).fit(images()).n_components_ == (12, 9)
    assert Eigenfaces(1).fit(images()).n_components_ == 1
    assert Eigenfaces(1.0).fit(images()).n_components_ == 59


@pytest.mark.parametrize("is_small", [True, False])
def test_batches_meet_a_share(is_small, monkeypatch):
    monkeypatch.setattr("eigenimage.core.recipe.REFITTED_IMAGES", 60 if is_small else 40)
    stack, model = images(), Eigenimage(0.9)
    for batch in np.split(stack, [1, 30, 59]):
        model.partial_fit(batch)
    assert model.score(stack) >= 0.9
    assert not is_small or model.n_components_ == Eigenimage(0.9).fit(stack).n_components_


@pytest.mark.parametrize("wanted", [0, -1, 0.0, 1.5, 2.0, True, "most", (2, 0), (2, 2, 2), np.nan])
def test_other_values_are_refused(wanted):
    with pytest.raises(ValueError, match="n_components must be"):
        Eigenimage(wanted).fit(images())


def test_auto_is_for_two_sided_methods():
    with pytest.raises(ValueError, match="n_components must be"):
        TwoDPCA("auto").fit(images())


def planted(n=300, h=40, w=32, ranks=(6, 4), k=5):
    rng = np.random.default_rng(0)
    left, right = (
        np.linalg.qr(rng.normal(size=size)).Q for size in zip((h, w), ranks, strict=True)
    )
    cores = np.tensordot(rng.normal(size=(n, k)), rng.normal(size=(k, *ranks)), 1)
    return left @ cores @ right.T * 2 + rng.normal(size=(n, h, w))


@pytest.mark.parametrize("border", [0, 30])
@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_auto_finds_planted_ranks(scale, border):
    stack = np.pad(planted() * scale, ((0, 0), (border, border), (border, border)))
    assert Eigenimage("auto").fit(stack).n_components_ == (6, 4)
    assert GLRAM("auto").fit(stack).n_components_ == (6, 4)
    assert TwoStage().fit(stack).n_components_ == (6, 4, 5)


@pytest.mark.parametrize("n", [20, 500])
def test_auto_keeps_next_to_nothing_of_pure_noise(n):
    noise = np.random.default_rng(0).normal(size=(n, 32, 32))
    assert np.prod(Eigenimage("auto").fit(noise).n_components_) <= 2


@pytest.mark.parametrize("snr", [1, 0.1])
def test_auto_is_near_the_best_ranks_on_faces(orl64, snr):
    noisy = orl64 + np.random.default_rng(0).normal(0, (orl64.var() / snr) ** 0.5, orl64.shape)

    def error(wanted):
        return np.mean((Eigenimage(wanted).fit(noisy).reconstruct(noisy) - orl64) ** 2)

    assert error("auto") < 1.02 * min(error(rank) for rank in range(2, 20))


def test_the_share_of_a_large_stack_is_estimated_closely_in_one_pass():
    stack = np.tile(images(700, 64, 48, dtype="uint8"), (8, 1, 1))
    counted = oracles.Counted(stack)
    model = Eigenimage((3, 3)).fit(counted)
    assert sum(counted.reads) < 1.1 * len(stack)
    assert not model.basis_.share_is_exact
    assert_allclose(model.kept_share_, model.score(stack), atol=0.01)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
@pytest.mark.parametrize("model", [Eigenimage("auto"), TwoStage()], ids=repr)
def test_auto_keeps_a_clean_low_rank_stack_whole(model, dtype):
    blocks = np.random.default_rng(0).integers(0, 256, (200, 4, 4))
    assert clone(model).fit(np.kron(blocks, np.ones((8, 8))).astype(dtype)).kept_share_ > 0.9999
