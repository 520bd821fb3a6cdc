"""The attributes of scikit-learn's PCA, with its meanings."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import Counted, family, images, one_pass
from sklearn.base import clone
from sklearn.decomposition import PCA

from eigenimage import Eigenfaces, Eigenimage, TwoDPCA, load

pytestmark = pytest.mark.filterwarnings("error")
ATTRIBUTES = ["mean_", "explained_variance_", "explained_variance_ratio_", "singular_values_"]


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("wanted", [5, 0.9])
@pytest.mark.parametrize("shape", [(60, 108), (200, 6, 5), (30, 12, 9, 3), (300, 4, 3, 2)])
def test_eigenfaces_is_pca(shape, wanted, whiten):
    stack = images(*shape) if len(shape) > 2 else images().reshape(shape)
    flat = stack.reshape(len(stack), -1)
    ours = Eigenfaces(wanted, whiten=whiten).fit(stack)
    theirs = PCA(wanted, whiten=whiten, svd_solver="full").fit(flat)
    for name in [*ATTRIBUTES, "components_", "n_components_", "n_samples_", "noise_variance_"]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8, err_msg=name)
    features = theirs.transform(flat)
    for given in (stack, flat):
        assert_allclose(ours.transform(given), features, atol=1e-7)
    assert_allclose(
        ours.inverse_transform(features).reshape(flat.shape), theirs.inverse_transform(features)
    )


def test_one_image_is_not_taken_for_flat_rows():
    with pytest.raises(ValueError, match=r"image\[None\]"):
        Eigenfaces(3).fit(images()).transform(images()[0])


@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("model", [*family(), Eigenimage(0.9), Eigenimage("auto")], ids=repr)
def test_the_attributes_describe_the_features(model, whiten, channels, tmp_path):
    stack = images(60, 12, 9, *channels)
    flat = stack.reshape(60, -1)
    model = clone(model).set_params(whiten=whiten).fit(stack)
    model.save(tmp_path / "model")
    for each in (pickle.loads(pickle.dumps(model)), load(tmp_path / "model"), model):
        plain = (flat - each.mean_) @ each.components_.T
        deviations = plain.std(axis=0, ddof=1)
        assert_allclose(each.transform(stack), plain / deviations if whiten else plain, atol=1e-8)
        assert_allclose(each.explained_variance_, deviations**2)
        assert_allclose(each.explained_variance_ratio_, deviations**2 / flat.var(0, ddof=1).sum())
        assert_allclose(each.singular_values_, np.linalg.norm(plain, axis=0))
        rebuilt = (plain @ each.components_ + each.mean_).reshape(stack.shape)
        assert_allclose(each.inverse_transform(each.transform(stack)), rebuilt)
        errors = np.mean((rebuilt.reshape(flat.shape) - flat) ** 2, axis=1)
        assert_allclose(each.reconstruction_error(stack), errors, atol=1e-12)


@pytest.mark.parametrize("count", [20, 200])
@pytest.mark.parametrize("model", family(), ids=repr)
def test_none_keeps_everything(model, count):
    stack = images(count)
    model = clone(model).set_params(n_components=None, whiten=True).fit(stack)
    assert_allclose(model.reconstruct(stack), stack)
    assert np.abs(model.transform(stack)).max() < np.sqrt(count)
    assert not isinstance(model, Eigenfaces) or model.n_components_ == min(count, 108)


def test_whitening_does_not_blow_up_a_direction_without_variance():
    model = Eigenfaces(None, whiten=True).fit(images(20, 30, 30, dtype="uint8"))
    assert model.explained_variance_[-1] == 0
    assert np.abs(model.transform(images(9, 30, 30, dtype="uint8", seed=1))[:, -1]).max() < 5


def test_the_error_of_an_image_is_of_its_valid_pixels():
    stack = images()
    model = Eigenimage(3).fit(stack)
    stack[1, :4], stack[2] = np.nan, np.nan
    expected = np.nanmean((model.reconstruct(stack) - stack)[:2] ** 2, axis=(1, 2))
    assert_allclose(model.reconstruction_error(stack)[:3], [*expected, np.nan])


@pytest.fixture(scope="module")
def large():
    return images(3000, 64, 48, dtype="uint8")


@pytest.mark.parametrize("wrap", [np.array, Counted])
@pytest.mark.parametrize("model", [Eigenimage((4, 3)), TwoDPCA(2)], ids=repr)
def test_the_variances_of_a_large_stack_are_exact_on_demand(large, model, wrap):
    given = wrap(large)
    model = clone(model).fit(given)
    assert wrap is not Counted or sum(given.reads) < 1.2 * len(large)
    expected = model.transform(large).var(axis=0, ddof=1, dtype=float)
    assert_allclose(model.explained_variance_, expected, rtol=1e-4)
    assert model.explained_variance_ratio_.sum() == pytest.approx(model.kept_share_)


def test_a_large_stack_is_whitened_exactly(large):
    features = Eigenimage((4, 3), whiten=True).fit_transform(large)
    assert_allclose(features.var(axis=0, ddof=1, dtype=float), 1, rtol=1e-4)


@pytest.mark.parametrize("fate", ["changed", "gone"])
def test_estimates_say_so(large, fate):
    given = large.copy()
    model = Eigenimage((4, 3)).fit(given)
    given[1100] //= 2
    if fate == "gone":
        del given
    with pytest.warns(UserWarning, match="estimates"):
        assert_allclose(model.explained_variance_, model.transform(large).var(axis=0), rtol=0.3)


def test_changing_a_small_stack_after_the_fit_changes_nothing():
    stack = images()
    model = TwoDPCA(3).fit(stack)
    stack *= 2
    assert_array_equal(model.explained_variance_, TwoDPCA(3).fit(images()).explained_variance_)


@pytest.mark.parametrize("model", one_pass(), ids=repr)
def test_batches_end_at_the_variances_of_one_fit(model):
    stack, batched = images(600), clone(model).set_params(whiten=True)
    for batch in np.split(stack, 12):
        batched.partial_fit(batch)
    assert_allclose(batched.explained_variance_, clone(model).fit(stack).explained_variance_)
    assert_allclose(batched.transform(stack).var(axis=0, ddof=1), 1)


def test_too_many_batches_give_estimates_that_say_so(monkeypatch):
    monkeypatch.setattr("eigenimage.core.recipe.REFITTED_IMAGES", 100)
    stack, model = images(600), Eigenimage((4, 3), whiten=True)
    with pytest.warns(UserWarning, match="only rough"):
        [model.partial_fit(batch) for batch in np.split(stack, 12)]
    assert_allclose(model.transform(stack).var(axis=0, ddof=1), 1, 0.1)
