"""NaN, fill values, masked arrays and masks all mean the same, to every job."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_same_basis, assert_same_directions, discriminants, family, images, labels
from sklearn.base import clone
from sklearn.decomposition import PCA

from eigenimage import (
    GLRAM,
    Eigenfaces,
    Eigenimage,
    Recognizer,
    compare,
    compress,
    decompress,
    denoise,
    load,
    psnr,
    read_stack,
    write_stack,
)

SHAPE = (120, 40, 36)


def cells(shape=SHAPE, noise=10):
    """A clean movie, and the same with noise, in whole numbers."""
    rng, (y, x) = np.random.default_rng(0), np.ogrid[: shape[1], : shape[2]]
    blobs = [
        np.exp(-((y - i) ** 2 + (x - j) ** 2) / 40) for i, j in rng.uniform(0, shape[2], (6, 2))
    ]
    traces = np.cumsum(rng.normal(size=(shape[0], 6)), axis=0)
    clean = 3000 + np.tensordot(25 * (traces - traces.mean(axis=0)), blobs, 1)
    return clean, (clean + rng.normal(0, noise, shape)).round()


def gaps_of(kind, shape=SHAPE):
    rng, (y, x) = np.random.default_rng(1), np.ogrid[: shape[1], : shape[2]]
    shifts = rng.integers(-4, 5, (2, shape[0], 1, 1))
    gaps = {
        "roi": np.hypot(y - shape[1] / 2, x - shape[2] / 2) > 0.45 * shape[2],
        "detector": (y // 2 == 3) | (x == 5),
        "borders": ((y - shifts[0]) % shape[1] != y - shifts[0])
        | ((x - shifts[1]) % shape[2] != x - shifts[1]),
        "scattered": rng.random(shape[:3]) < 0.15,
    }[kind]
    return np.broadcast_to(gaps, shape[:3])


def marked(stack, gaps, how):
    if how in ("masked array", "mask"):
        junk = np.where(
            gaps, np.random.default_rng(2).integers(0, 60_000, gaps.shape), stack
        ).astype("u2")
        if how == "masked array":
            return np.ma.masked_array(junk, gaps)
        return read_stack([junk], mask=~gaps[0] if (gaps == gaps[0]).all() else ~gaps)
    dtype, value = {
        "NaN": ("f4", np.nan),
        "2**32-1": ("u4", 2**32 - 1),
        "-3.4e38": ("f4", -3.4e38),
    }[how]
    return np.where(gaps, value, stack).astype(dtype)


every_way = pytest.mark.parametrize("how", ["NaN", "2**32-1", "-3.4e38", "masked array", "mask"])
every_kind = pytest.mark.parametrize("kind", ["roi", "detector", "borders", "scattered"])


@every_way
@pytest.mark.parametrize("shape", [SHAPE, (400, 16, 16)])
def test_pca_with_a_fixed_mask_is_pca_of_the_valid_pixels(how, shape):
    stack, gaps = cells(shape)[1], gaps_of("roi", shape)
    given, valid = marked(stack, gaps, how), ~gaps[0]
    model, expected = Eigenfaces(3).fit(given), PCA(3, svd_solver="full").fit(stack[:, valid])
    assert_same_directions(model.basis_.right[valid.ravel()], expected.components_.T, 1e-4)
    assert_allclose(model.spectrum_["right"], expected.explained_variance_, rtol=1e-5)
    assert_allclose(model.kept_share_, expected.explained_variance_ratio_.sum(), rtol=1e-5)
    assert_allclose(
        abs(model.transform(given)), abs(expected.transform(stack[:, valid])), atol=0.05
    )


@pytest.mark.parametrize("kind", ["borders", "scattered"])
@pytest.mark.parametrize("model", [Eigenfaces(6), Eigenimage(10), GLRAM(6)], ids=repr)
def test_reconstruction_fills_moving_gaps_nearly_as_a_model_of_whole_images_does(model, kind):
    (clean, noisy), gaps = cells(), gaps_of(kind)
    given = marked(noisy, gaps, "NaN")
    errors = [
        np.sqrt(np.mean((clone(model).fit(x).reconstruct(given) - clean)[gaps] ** 2))
        for x in (given, noisy)
    ]
    assert errors[0] < 1.5 * errors[1] < 0.2 * (clean - clean.mean(axis=0))[gaps].std()


@every_way
@pytest.mark.parametrize("model", [*family(), *discriminants(), Eigenimage(0.9)], ids=repr)
def test_every_method_ignores_what_lies_in_the_gaps(model, how):
    stack = images().round()
    gaps = gaps_of("detector", stack.shape) | (np.arange(60) % 7 == 0)[:, None, None] & (
        np.arange(9) < 2
    )
    given, plain = marked(stack, gaps, how), np.where(gaps, np.nan, stack)
    found, expected = (clone(model).fit(each, labels(stack)) for each in (given, plain))
    assert_same_basis(found.basis_, expected.basis_, 5e-3)
    rebuilt = found.reconstruct(given)
    assert_allclose(rebuilt, expected.reconstruct(plain), atol=0.1)
    errors, spread = ((stack - x)[~gaps] for x in (rebuilt, found.basis_.mean))
    assert_allclose(
        [found.kept_share_, found.score(given)], 1 - errors @ errors / (spread @ spread), atol=1e-3
    )
    assert_allclose(
        psnr(given, rebuilt, 255), 10 * np.log10(255**2 / np.mean(errors**2)), atol=1e-3
    )


def test_a_model_remembers_the_pixels_that_it_never_saw(tmp_path):
    stack, gaps = cells()[1], gaps_of("roi")
    given = marked(stack, gaps, "mask")
    model = Eigenimage(5).fit(given)
    model.save(tmp_path / "model")
    assert_allclose(load(tmp_path / "model").transform(given[:]), model.transform(given), atol=1e-3)


def test_batches():
    given = marked(cells()[1], gaps_of("roi"), "NaN")
    model = Eigenfaces(3).partial_fit(given[:50]).partial_fit(given[50:])
    valid = ~np.isnan(given[0]).ravel()
    assert_allclose(
        model.basis_.right[valid], Eigenfaces(3).fit(given).basis_.right[valid], atol=1e-4
    )


def test_a_late_gap_in_a_long_stack_and_in_colour(route):
    stack = images(3000, 40, 30, 3, dtype="float32")
    expected = Eigenimage(3).fit(stack)
    stack[2900, 3, 4, 1] = 9.97e36
    assert_same_basis(Eigenimage(3).fit(stack).basis_, expected.basis_, 5e-3)


@pytest.mark.parametrize("scale", [1e9, 1e35])
def test_large_values_are_no_fill_values(scale):
    stack = scale * images()
    assert_allclose(Eigenimage(3).fit(stack).basis_.mean, stack.mean(axis=0))


@every_kind
@every_way
def test_denoise_hands_gaps_back_and_cleans_up_to_their_edges(kind, how):
    (clean, noisy), gaps = cells(), gaps_of(kind)
    given = marked(noisy, gaps, how)
    result = denoise(given)
    assert_array_equal(np.asarray(result)[gaps], np.asarray(given)[gaps], strict=True)
    assert np.ma.is_masked(result) == (how == "masked array")
    error, usual = (
        np.sqrt(np.mean((np.asarray(x) - clean)[~gaps] ** 2)) for x in (result, denoise(noisy))
    )
    assert error < 1.7 * usual  # of about a twelfth of the noise


@pytest.mark.parametrize("goal", [{"max_error": 0}, {"max_error": 4}, {"psnr": 35}], ids=str)
@pytest.mark.parametrize("kind", ["detector", "borders"])
@every_way
def test_compress_keeps_gaps_exactly_and_judges_the_rest(tmp_path, goal, kind, how):
    stack, gaps = cells()[1], gaps_of(kind)
    given = marked(stack, gaps, how)
    result = compress(given, tmp_path / "a.eig", **goal)
    back = decompress(tmp_path / "a.eig")
    assert result.bytes == (tmp_path / "a.eig").stat().st_size
    assert np.asarray(back)[gaps].tobytes() == np.asarray(given)[gaps].tobytes()
    assert_array_equal(np.ma.getmaskarray(back), gaps & (how == "masked array"))
    errors = np.asarray(back)[~gaps] - stack[~gaps]
    assert result.data_range == np.ptp(stack[~gaps])
    assert_allclose(abs(errors).max(), result.max_error, rtol=1e-5)
    assert result.max_error <= goal.get("max_error", np.inf)
    assert_allclose(
        psnr(read_stack(tmp_path / "a.eig"), stack, result.data_range), result.psnr, atol=1e-3
    )
    if "psnr" in goal:
        assert 35 <= 10 * np.log10(result.data_range**2 / np.mean(errors**2)) <= 35.1


def test_gaps_cost_a_compressed_file_little(tmp_path):
    stack = cells()[1].astype("f4")
    plain = compress(stack, tmp_path / "a.eig", max_error=0).bytes
    assert (
        compress(marked(stack, gaps_of("borders"), "NaN"), tmp_path / "b.eig", max_error=0).bytes
        < 1.05 * plain
    )
    assert compress(marked(stack, gaps_of("roi"), "NaN"), tmp_path / "c.eig", ratio=40).ratio >= 40


@pytest.mark.parametrize("method", [None, Eigenfaces(30)], ids=repr)
def test_recognition(orl64, method):
    person, shot = np.divmod(np.arange(400), 10)
    faces = np.ma.masked_array(orl64, gaps_of("borders", orl64.shape))
    scores = [
        Recognizer(method).fit(x[shot < 5], person[shot < 5]).score(x[shot >= 5], person[shot >= 5])
        for x in (faces, orl64)
    ]
    assert scores[0] > scores[1] - 0.04


def test_compare():
    given = marked(cells((40, 20, 18))[1], gaps_of("borders", (40, 20, 18)), "-3.4e38")
    assert 15 < compare(given, ratios=[5]).storage[0].held_out_psnr < 60


def test_resizing_spreads_no_fill_value(tmp_path):
    stack, gaps = cells()[1], gaps_of("detector")
    np.save(tmp_path / "a.npy", marked(stack, gaps, "2**32-1"))
    small = read_stack(tmp_path / "a.npy", resize=(20, 18))[:]
    assert set(small[small > 9000]) == {2**32 - 1}


def test_the_commands(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stack, gaps = cells()[1], gaps_of("roi")
    raw = marked(stack, gaps, "mask")[:]
    write_stack("in.tif", raw)
    write_stack("roi.png", np.where(gaps[:1], 0, 255).astype("u1"))
    given = "in.tif", "--mask", "roi.png", "--frames", "10:110"
    facts = run("info", *given, "--json").json
    assert (facts["missing_pixels"], facts["maximum"]) == (
        gaps[10:110].sum(),
        stack[10:110][~gaps[10:110]].max(),
    )
    assert run("fit", *given, "-o", "model", "--components", 8, "--json").json
    assert run("reconstruct", "model", *given, "-o", "rebuilt.tif", "--json").json["psnr"] > 30
    assert read_stack("rebuilt.tif")[:].max() < 9000
    assert run("show", "model", *given, "-o", "model.png").status == 0
    assert run("denoise", *given, "-o", "clean.tif", "--picture", "clean.png").status == 0
    assert run("compress", *given, "-o", "a.eig", "--psnr", 30).status == 0
    for name in ("clean.tif", "a.eig"):
        assert_array_equal(read_stack(name)[:][gaps[10:110]], raw[10:110][gaps[10:110]])


@pytest.mark.parametrize(
    ("mask", "cause"),
    [(np.ones((36, 40)), "mask is 1 × 36 × 40"), (np.zeros((40, 36)), "all black")],
)
def test_bad_masks(mask, cause):
    with pytest.raises(ValueError, match=cause):
        read_stack([cells()[1]], mask=mask)


def test_a_file_holds_a_mask_only_as_nan(tmp_path):
    given = marked(cells()[1], gaps_of("roi"), "masked array")
    with pytest.raises(ValueError, match="filled"):
        write_stack(tmp_path / "a.npy", given)
    write_stack(tmp_path / "a.npy", given.astype("f4"))
    assert_array_equal(np.isnan(np.load(tmp_path / "a.npy")), given.mask)
