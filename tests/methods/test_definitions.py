"""Each method against an independent statement of it."""

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import assert_same_directions, images
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from tensorly.decomposition import partial_tucker

from eigenimage import E2DPCA, GLRAM, Eigenfaces, Eigenimage, TwoDPCA, TwoStage, psnr

pytestmark = pytest.mark.usefixtures("route")
DTYPES = ["uint8", "int16", "uint16", "int32", "int64", "float16", "float32", "float64"]


@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize("dtype", DTYPES)
def test_eigenimage(dtype, channels):
    stack = images(60, 12, 9, *channels, dtype=dtype)
    model = Eigenimage((4, 3)).fit(stack)
    (left_values, left), (right_values, right) = oracles.eigenimage(stack, 4, 3)
    assert_same_directions(model.basis_.left, left, 1e-4)
    assert_same_directions(model.basis_.right, right, 1e-4)
    assert_allclose(model.spectrum_["left"], left_values / 59, rtol=1e-5)
    assert_allclose(model.spectrum_["right"], right_values / 59, rtol=1e-5)
    a = stack - stack.mean(axis=0, dtype=float)
    expected = np.einsum("hp,nhw...,wq->npq...", model.basis_.left, a, model.basis_.right)
    assert_allclose(model.project(stack), expected, atol=1e-3)


@given(
    n=st.integers(8, 30),
    h=st.integers(3, 26),
    w=st.integers(3, 26),
    r=st.integers(1, 26),
    direction=st.sampled_from(["rows", "columns"]),
)
def test_e2dpca(n, h, w, r, direction):
    stack = images(n, h, w)
    r = min(r, h if direction == "rows" else w)
    model = E2DPCA(3, r, direction, image_shape=(h, w)).fit(stack)
    values, x, coefficients = oracles.e2dpca(stack, 3, r, direction)
    [axes] = model.basis_.sides
    assert_allclose(axes.values, values)
    assert_same_directions(axes.vectors, x)
    found = model.project(stack) if direction == "rows" else model.project(stack).mT
    assert_allclose(np.abs(found), np.abs(coefficients), atol=1e-6)
    assert_allclose(model.kept_share_, oracles.kept_share(stack, model.reconstruct(stack)))


def test_e2dpca_runs_from_2dpca_to_pca():
    stack = images()
    assert_allclose(E2DPCA(3, 1).fit_transform(stack), TwoDPCA(3).fit_transform(stack))
    pca = Eigenfaces(3).fit(stack).reconstruct(stack)
    for direction in ("rows", "columns"):
        assert_allclose(E2DPCA(3, 99, direction).fit(stack).reconstruct(stack), pca)


@pytest.mark.parametrize("shape", [(20_000, 4, 4), (5, 512, 512), (40, 30, 20)])
def test_eigenfaces_is_pca_whichever_side_is_smaller(shape):
    stack = np.random.default_rng(0).normal(size=shape) * np.linspace(1, 3, shape[2])
    model, pca = (
        Eigenfaces(4).fit(stack),
        PCA(4, svd_solver="full").fit(stack.reshape(shape[0], -1)),
    )
    assert_same_directions(model.basis_.right, pca.components_.T)
    assert_allclose(model.spectrum_["right"], pca.explained_variance_)
    assert_allclose(model.kept_share_, pca.explained_variance_ratio_.sum())


def test_glram_reaches_tensorlys_optimum():
    stack = np.random.default_rng(0).normal(size=(30, 12, 9)) + images(30) / 20
    a = oracles.centred(stack)
    (core, _), _ = partial_tucker(a, rank=[4, 3], modes=[1, 2], tol=1e-12, n_iter_max=500)
    model = GLRAM((4, 3), tol=0, max_iter=500).fit(stack)
    assert_allclose(model.kept_share_, np.sum(core**2) / np.sum(a**2), rtol=1e-5)
    assert model.kept_share_ > Eigenimage((4, 3)).fit(stack).kept_share_


def test_glram_says_when_it_has_not_converged():
    noise = np.random.default_rng(0).normal(size=(10, 12, 9))
    with pytest.warns(ConvergenceWarning, match="after 1 sweep"):
        assert GLRAM((4, 3), max_iter=1).fit(noise).n_iter_ == 1


def test_two_stage_is_pca_of_glrams_coefficients():
    stack = images()
    first = GLRAM((6, 5)).fit(stack)
    pca = PCA(4).fit(first.transform(stack))
    expected = first.inverse_transform(pca.inverse_transform(pca.transform(first.transform(stack))))
    model = TwoStage((6, 5, 4)).fit(stack)
    assert model.transform(stack).shape == (60, 4)
    assert_allclose(model.reconstruct(stack), expected)


def test_basis_pictures_are_outer_products():
    model = Eigenimage((4, 3)).fit(images())
    expected = np.einsum("hi,wj->ijhw", model.basis_.left, model.basis_.right)
    assert_allclose(model.basis_pictures(), expected, atol=1e-12)


def test_compression_ratio_counts_coefficients_and_basis():
    assert Eigenimage((4, 3)).fit(images()).compression_ratio_ == 60 * 108 / (60 * 12 + 48 + 27)


def test_psnr():
    black = np.zeros((3, 4, 4), np.uint8)
    assert psnr(black, black + 255) == pytest.approx(0)
    assert psnr(black + 255, black, data_range=2550) == pytest.approx(20)
    assert psnr(black, black) == np.inf
    stack = images()
    assert psnr(stack, stack + 2) == pytest.approx(20 * np.log10(np.ptp(stack) / 2))
    assert psnr(stack[0], stack[0] + 255, 255) == pytest.approx(0)
    with pytest.raises(ValueError, match=r"\(60, 12, 9\) and \(60, 9, 12\)"):
        psnr(stack, stack.mT)
    with pytest.raises(ValueError, match="constant"):
        psnr(black * 1.0, black + 1)
