"""Inputs on which PCA code tends to go wrong."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_same_basis, discriminants, family, images, labels, one_pass
from sklearn.base import clone

from eigenimage import E2DPCA, Eigenfaces, Eigenimage, load, psnr

pytestmark = pytest.mark.usefixtures("route")
every_method = pytest.mark.parametrize("model", family(), ids=repr)
supervised_too = pytest.mark.parametrize("model", family() + discriminants(), ids=repr)
every_one_pass_method = pytest.mark.parametrize("model", one_pass(), ids=repr)


def hard_stacks():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(1000, 8, 8))
    return {
        "offset": (30_000 + noise).astype(np.float32),
        "top of uint16": (65_530 + noise).astype(np.uint16),
        "tiny": (1e-25 * noise).astype(np.float32),
        "huge": (1e25 * noise).astype(np.float32),
    }


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", hard_stacks())
@supervised_too
def test_spectrum_is_as_in_float64(model, name):
    stack = hard_stacks()[name]
    exact = stack.astype(np.float64)
    found, expected = clone(model).fit(stack, labels(stack)), clone(model).fit(exact, labels(stack))
    for side, variances in expected.spectrum_.items():
        assert_allclose(found.spectrum_[side], variances, rtol=1e-4)
    assert_allclose(found.kept_share_, expected.kept_share_, rtol=1e-4)
    assert_allclose(
        found.transform(stack),
        found.transform(exact),
        atol=1e-4 * max(exact.std(), found.transform(exact).std()),
    )
    assert_allclose(
        psnr(stack, found.reconstruct(stack)), psnr(exact, found.reconstruct(exact)), atol=1e-3
    )


def test_dark_first_frames_cost_no_digits():
    stack = np.random.default_rng(0).integers(60_000, 60_100, (20_000, 8, 8), dtype=np.uint16)
    stack[:16] = 0
    (values, _), _ = oracles.eigenimage(stack, 1, 1)
    assert_allclose(Eigenimage(1).fit(stack).spectrum_["left"], values / 19_999, rtol=1e-5)


def test_black_against_white():
    stack = np.repeat(np.uint8([0, 255]), 500)[:, None, None] * np.ones((8, 8), np.uint8)
    model = Eigenimage((2, 2)).fit(stack)
    assert_allclose(model.spectrum_["left"], [64 * 127.5**2 * 1000 / 999, 0], atol=1e-6)
    assert_allclose(np.linalg.norm(np.diff(model.transform(stack[499:501]), axis=0)), 8 * 255)


@pytest.fixture(params=["fitted anew", "merged"])
def batches(request, monkeypatch):
    if request.param == "merged":
        monkeypatch.setattr("eigenimage.core.recipe.REFITTED_IMAGES", 0)


@pytest.mark.usefixtures("batches")
@pytest.mark.parametrize("shape", [(12, 9), (24, 20, 2)])
@pytest.mark.parametrize(("dtype", "atol"), [("uint8", 2e-4), ("float32", 2e-4), ("float64", 1e-8)])
@every_one_pass_method
def test_order_and_batches_do_not_matter(model, dtype, atol, shape):
    stack = images(101, *shape, dtype=dtype)
    whole = clone(model).fit(stack).basis_
    shuffled = np.random.default_rng(1).permutation(stack)
    assert_same_basis(clone(model).fit(shuffled).basis_, whole, atol)
    batched = clone(model)
    for batch in np.split(stack, [1, 51, 100]):
        batched.partial_fit(batch)
    assert_same_basis(batched.basis_, whole, atol)
    assert_same_basis(clone(model).fit(stack[:40]).partial_fit(stack[40:]).basis_, whole, atol)


def test_batches_outgrow_the_images_that_eigenfaces_holds():
    stack, model = images(400, 18, 18), Eigenfaces(5)
    for batch in np.split(stack, 8):
        model.partial_fit(batch)
    assert model.basis_.history.images is None
    assert_same_basis(model.basis_, Eigenfaces(5).fit(stack).basis_)


def test_signs_are_the_same_when_the_largest_entries_tie():
    half = images(50, 12, 5, dtype="float32")
    stack = np.concatenate([half, -half[:, :, ::-1]], axis=2)
    expected = Eigenimage((4, 4)).fit(stack).basis_
    for seed in range(10):
        shuffled = np.random.default_rng(seed).permutation(stack)
        assert_same_basis(Eigenimage((4, 4)).fit(shuffled).basis_, expected, 1e-4)


@pytest.mark.parametrize("channels", [(), (3,)])
@supervised_too
def test_every_route_to_coefficients_agrees(model, channels, tmp_path):
    stack = images(60, 12, 9, *channels, dtype="uint8")
    model = clone(model).fit(stack, labels(stack))
    expected = model.transform(stack)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.transform(stack), expected)
    assert_array_equal(clone(model).fit_transform(stack, labels(stack)), expected)
    assert_array_equal(np.asarray(model.project(stack, lazy=True)).reshape(60, -1), expected)
    assert_allclose(model.inverse_transform(expected), model.reconstruct(stack), atol=1e-3)
    assert_allclose(
        model.kept_share_, oracles.kept_share(stack, model.reconstruct(stack)), atol=1e-5
    )
    assert_allclose(model.score(stack), model.kept_share_, atol=1e-5)


def degenerate_stacks():
    stack = images()
    dead, border = stack.copy(), np.pad(stack, ((0, 0), (3, 3), (3, 3)))
    dead[:, 4, 4] = 7
    rank_two = np.tensordot(np.random.default_rng(0).normal(size=(30, 2)), images(2, 20, 20), 1)
    return {
        "identical": np.repeat(stack[:1], 30, axis=0),
        "identical and large": np.repeat(images(1, 20, 20), 30, axis=0),
        "dead pixel": dead,
        "zero border": border,
        "one image": stack[:1],
        "rank two": rank_two,
    }


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("name", degenerate_stacks())
@pytest.mark.parametrize("components", ["explicit", 0.9, 1.0])
@every_method
def test_degenerate_stacks_give_a_sound_basis(model, components, name, dtype):
    stack = np.abs(degenerate_stacks()[name]).astype(dtype)
    model = clone(model)
    if components != "explicit":
        model.set_params(n_components=components)
    elif name == "one image":
        model.set_params(n_components=np.minimum(model.n_components, 1).tolist())
    model.fit(stack)
    for energies, vectors in model.basis_.sides:
        assert np.all(energies >= 0)
        assert np.all(np.diff(energies) <= 0)
        assert_allclose(vectors.T @ vectors, np.eye(len(energies)), atol=1e-9)
    assert 0 <= model.kept_share_ <= 1
    assert np.isfinite(model.reconstruct(stack)).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
@pytest.mark.parametrize("name", sorted(degenerate_stacks().keys() - {"one image"}))
@pytest.mark.parametrize("each", [1, 6])
@pytest.mark.parametrize("model", discriminants(), ids=repr)
def test_degenerate_stacks_give_finite_discriminants(model, each, name, dtype):
    stack = np.abs(degenerate_stacks()[name][: 5 * each]).astype(dtype)
    model = clone(model).fit(stack, labels(stack))
    assert 0 <= model.kept_share_ <= 1
    assert np.isfinite(model.transform(stack)).all()
    assert np.isfinite(model.reconstruct(stack)).all()


@pytest.mark.parametrize("bad", [-np.inf, np.inf])
@pytest.mark.parametrize("shape", [(12, 9), (150, 150)])
@supervised_too
def test_a_pixel_that_is_not_finite_is_named(model, bad, shape):
    stack = np.random.default_rng(0).random((60, *shape), dtype=np.float32)
    fitted = clone(model).fit(images(60, *shape), labels(images())) if shape == (12, 9) else None
    stack[57, 2, 3] = bad
    with pytest.raises(ValueError, match="Image 57 holds infinity"):
        clone(model).fit(stack, labels(stack))
    if fitted:
        with pytest.raises(ValueError, match="Image 57 holds"):
            fitted.transform(stack)


@pytest.mark.parametrize(
    ("model", "limit"),
    [(Eigenimage((13, 3)), "12 × 9"), (Eigenfaces(61), "60"), (E2DPCA(19, r=2), "18")],
)
def test_too_many_components_gives_the_limit(model, limit):
    with pytest.raises(ValueError, match=f"at most {limit}"):
        model.fit(images())


@pytest.mark.parametrize(
    "kind", ["big-endian", "read-only", "strided", "boolean", "mapped", "list"]
)
@supervised_too
def test_any_array_is_accepted_and_left_untouched(model, kind, tmp_path):
    stack = images(dtype="float32")
    np.save(tmp_path / "stack.npy", stack)
    given = {
        "big-endian": stack.astype(">u2"),
        "read-only": np.broadcast_to(stack, stack.shape),
        "strided": np.asfortranarray(stack.astype(np.uint8))[::-1, ::-1],
        "boolean": stack > stack.mean(axis=0),
        "mapped": np.load(tmp_path / "stack.npy", mmap_mode="r+"),
        "list": list(stack),
    }[kind]
    before = np.array(given, dtype=np.float64)
    expected = clone(model).fit(before, labels(stack)).reconstruct(before)
    assert_allclose(clone(model).fit(given, labels(stack)).reconstruct(given), expected, atol=5e-3)
    assert_array_equal(given, before)


@supervised_too
def test_a_transposed_probe_is_refused_with_both_shapes(model):
    with pytest.raises(ValueError, match=r"9 × 12, but .* 12 × 9"):
        clone(model).fit(images(), labels(images())).transform(images().mT)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (np.zeros((12, 9)), r"image\[None\]"),
        (np.zeros((0, 12, 9)), "empty"),
        (np.zeros((5, 3, 64, 64)), "Channels go last"),
        (np.zeros((5, 4, 4), complex), "real numbers"),
        ([np.zeros((4, 4)), np.zeros((4, 5))], "Image 1 is 4 × 5"),
        (np.zeros((100, 120, 3)), "one colour image"),
        (np.full((5, 4, 4), np.nan), "Every pixel is missing"),
        ("faces/", "read_stack"),
    ],
)
def test_what_is_no_stack_is_refused_with_the_cause(given, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        Eigenimage().fit(given)
