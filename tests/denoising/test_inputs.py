"""Any stack goes in, and one of the same shape and dtype comes out."""

import numpy as np
import pytest
from denoising.scenes import blobs, cells, gain, rms, white
from hypothesis import given
from hypothesis import strategies as st
from scipy.fft import dctn

from eigenimage import denoise
from eigenimage.denoising.mixture import Effort, fit_mixture
from eigenimage.denoising.tiles import Tiling, WhitenedDct

pytestmark = pytest.mark.filterwarnings("error")
sides = st.sampled_from([1, 2, 3, 5, 8, 9, 17, 33])


@given(
    shape=st.tuples(st.sampled_from([1, 2, 3, 5, 9, 26]), sides, sides),
    channels=st.sampled_from([(), (), (1,), (3,)]),
    dtype=st.sampled_from(["u1", "i1", ">u2", "i4", "u8", "f2", "f4", ">f8", "?"]),
    sigma=st.sampled_from([None, 10]),
)
def test_shape_and_dtype_are_kept_and_the_input_is_untouched(shape, channels, dtype, sigma):
    images = white(np.full(shape + channels, 60.0), 10).astype(dtype)[:, ::-1]
    images.flags.writeable = False
    result = denoise(images, sigma=sigma)
    assert (result.shape, result.dtype) == (images.shape, images.dtype)
    assert not np.shares_memory(result, images)
    assert rms(result - 60.0) <= 1.01 * rms(images - 60.0)


@pytest.mark.parametrize(
    "shape", [(1, 300, 270), (2, 48, 48), (400, 6, 5), (30, 1, 200), (9, 37, 53)]
)
def test_few_small_and_odd_images_gain(shape):
    clean = blobs(*shape)
    noisy = white(clean, 25)
    assert gain(clean, noisy, denoise(noisy)) > 5


@pytest.mark.parametrize(
    ("scale", "offset", "dtype"),
    [(0.05, 30_000, "f4"), (1e-35, 0, "f4"), (1e30, 0, "f4"), (1e-200, 0, "f8"), (1, 1e12, "f8")],
)
def test_scale_and_offset_do_not_matter(scale, offset, dtype):
    noisy = white(blobs(8), 20)
    result = denoise((noisy * scale + offset).astype(dtype)).astype(float)
    assert rms((result - offset) / scale - denoise(noisy)) < 1


@pytest.mark.parametrize("sigma", [None, 5])
@pytest.mark.parametrize("value", [0, 7.5])
def test_a_constant_stack_is_unchanged(value, sigma):
    images = np.full((12, 20, 20), value)
    np.testing.assert_array_equal(denoise(images, sigma=sigma), images)


def test_integers_are_the_float_result_rounded():
    noisy = np.rint(white(blobs(8), 20)).astype(np.int16)
    np.testing.assert_array_equal(denoise(noisy), np.rint(denoise(noisy, dtype="float32")))


def test_no_seams_between_tiles_or_boxes():
    clean = np.broadcast_to(np.linspace(0, 100, 700), (3, 200, 700))
    errors = np.diff(denoise(white(clean, 10)) - clean)
    by_column = np.sqrt(np.mean(errors**2, axis=(0, 1)))[8:-8]
    assert by_column.max() < 2.5 * np.median(by_column)
    by_phase = [by_column[phase::8].mean() for phase in range(8)]
    assert max(by_phase) < 1.1 * min(by_phase)


def test_no_seams_between_runs_and_any_slice_reads_the_same(monkeypatch):
    clean = cells(200, 64, 64)
    result = denoise(white(clean, 15), lazy=True)
    whole = np.asarray(result)
    assert result.source.chunk < 100
    monkeypatch.setattr("eigenimage.denoising.denoised.RUN_PIXELS", clean.size)
    one_run = denoise(white(clean, 15))
    assert max(map(rms, whole - one_run)) < 0.3 * rms(one_run - clean)
    np.testing.assert_array_equal(result[61:67], whole[61:67])
    np.testing.assert_array_equal(result[-1], whole[-1])


@pytest.mark.parametrize("sigma", [-1, np.nan, np.inf, "auto"])
def test_a_bad_sigma_is_refused(sigma):
    with pytest.raises(ValueError, match="sigma must be"):
        denoise(blobs(2), sigma=sigma)


def test_an_infinity_names_its_image():
    images = blobs(19)
    images[9, 3, 3] = np.inf
    with pytest.raises(ValueError, match="Image 9 holds infinity"):
        denoise(images)


def test_tiles_are_cosine_transforms_and_every_layer_covers_the_volume():
    volume = np.random.default_rng(0).normal(size=(7, 13, 21)).astype(np.float32)
    tiling = Tiling((4, 8, 8))
    for corners in tiling.layers(volume.shape):
        tiles = tiling.cut(volume, corners)
        frame, row, column = (index.flat[0] for index in corners)
        first = volume[frame : frame + 4, row : row + 8, column : column + 8]
        expected = dctn(first, norm="ortho").ravel()
        np.testing.assert_allclose(
            WhitenedDct(tiling, np.ones((64, 1), "f4")).forward(tiles)[:, 0], expected, atol=1e-5
        )
        pasted = np.zeros_like(volume)
        tiling.paste(tiles, pasted, corners)
        np.testing.assert_array_equal(pasted, volume)


def test_one_class_is_the_wiener_filter():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(6, 2)) * 3
    tiles = (factors @ rng.normal(size=(2, 20_000)) + rng.normal(size=(6, 20_000))).astype("f4")
    mixture = fit_mixture(tiles, 20_000, Effort(20_000, classes=1, coupled=6, rounds=1))
    expected = np.linalg.solve(factors @ factors.T + np.eye(6), tiles)
    assert rms(mixture.noise(tiles) - expected) < 0.03
