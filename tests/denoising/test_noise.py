"""Each kind of noise is recognised and removed, and what is not noise stays."""

import numpy as np
import pytest
from denoising.scenes import best_blur, blobs, cells, gain, photons, rms, still, white
from scipy.fft import idctn
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits

from eigenimage import denoise, read_stack


def denoised(images, **options):
    result = denoise(images, lazy=True, **options)
    return np.asarray(result), result.choices[0]


@pytest.mark.parametrize("sigma", [5, 25, 100])
def test_white_noise_is_measured_and_removed_better_than_by_any_blur(sigma):
    clean = blobs()
    noisy = white(clean, sigma)
    result, found = denoised(noisy)
    assert found.noise == "white"
    assert found.sigma == pytest.approx(sigma, rel=0.04)
    assert gain(clean, noisy, result) > best_blur(clean, noisy) + 0.3


def test_sigma_overrides_the_measurement():
    noisy = white(blobs(8), 20)
    result, found = denoised(noisy, sigma=2)
    assert found.sigma == pytest.approx(2)
    assert 0 < rms(result - noisy) < 2
    np.testing.assert_array_equal(denoise(noisy, sigma=0), noisy)


@pytest.mark.parametrize(("peak", "scale", "offset"), [(0.5, 1, 0), (5, 1, 0), (100, 3, 500)])
def test_photon_noise_keeps_the_brightness_of_dark_and_bright_parts(peak, scale, offset):
    rates = blobs(48) / 200 * peak
    clean, noisy = rates * scale + offset, photons(rates) * scale + offset
    result, found = denoised(noisy)
    assert found.noise == "white, photon"
    assert found.gain == pytest.approx(scale, rel=0.15)
    assert gain(clean, noisy, result) > best_blur(clean, noisy)
    assert result.mean() - offset == pytest.approx(noisy.mean() - offset, rel=0.02)
    nearby = gaussian_filter(rates, (0, 4, 4))
    for part in (nearby < np.quantile(nearby, 0.3), nearby > np.quantile(nearby, 0.7)):
        assert result[part].mean() - offset == pytest.approx(rates[part].mean() * scale, rel=0.15)


def test_a_photon_in_fifty_pixels():
    counts = photons(np.full((40, 48, 48), 0.02))
    result = denoise(counts)
    assert result.mean() == pytest.approx(counts.mean(), rel=0.03)
    assert result.std() < 0.1 * counts.std()


def test_integer_counts_under_one_photon_are_not_rounded_away():
    counts = photons(blobs() / 400).astype(np.uint8)
    assert denoise(counts).mean() == pytest.approx(counts.mean(), rel=0.03)


def test_clipped_noise_leaves_black_black():
    clean = (blobs() - 40) * 1.5
    noisy = np.rint(white(clean, 25)).clip(0, 255).astype(np.uint8)
    result = denoise(noisy, lazy=True)
    assert result.is_clipped
    assert noisy[clean < 0.01].mean() > 9
    assert result[:][clean < 0.01].mean() < 2.5
    assert gain(clean, noisy, result[:]) > 9


def test_correlated_noise():
    clean = blobs()
    noisy = clean + gaussian_filter(white(0 * clean, 30), (0, 0.5, 0.5))
    result, found = denoised(noisy)
    assert found.noise == "correlated"
    assert found.sigma == pytest.approx(rms(noisy - clean), rel=0.1)
    assert gain(clean, noisy, result) > best_blur(clean, noisy)


def test_each_image_may_have_its_own_level():
    clean = blobs(32)
    noisy = clean + white(0 * clean, 1) * np.tile([15, 35], 16)[:, None, None]
    result, found = denoised(noisy)
    assert found.noise == "white, by image"
    assert gain(clean[1::2], noisy[1::2], result[1::2]) > 11


@pytest.mark.parametrize("fill", [0, 100])
def test_a_mask_stays_as_it_is_and_does_not_hide_the_noise(fill):
    clean = blobs()
    noisy = white(clean, 20)
    outside = np.hypot(*np.ogrid[-24:24, -24:24]) > 17
    noisy[:, outside] = fill
    result, found = denoised(noisy)
    assert found.sigma == pytest.approx(20, rel=0.06)
    assert (result[:, outside] == fill).all()
    # The oracle blurs the live pixels only.
    live = ~outside
    weight = gaussian_filter(live * 1.0, 1) + 1e-9
    blurred = gaussian_filter(noisy * live, (0, 1, 1)) / weight
    assert rms((result - clean)[:, live]) < rms((blurred - clean)[:, live])


@pytest.mark.parametrize("count", [1, 40])
def test_pure_noise_comes_out_flat(count):
    result = denoise(white(np.zeros((count, 64, 64)), 1))
    assert result.std() < (0.1 if count == 1 else 0.03)
    assert np.abs(result).max() < 0.7


@pytest.mark.parametrize("scene", [still, cells])
@pytest.mark.parametrize("first", [30, 62])
def test_one_cell_firing_for_three_frames_is_kept(scene, first):
    background = scene(160)
    cell = np.hypot(*np.ogrid[-29:11, -13:27]) <= 3
    noisy = white(background, 10)
    noisy[first : first + 3, cell] += 20
    trace = (denoise(noisy) - background)[:, cell].mean(axis=1) / 20
    assert trace[first : first + 3].mean() > 0.65
    assert np.abs(np.delete(trace, range(first - 1, first + 4))).max() < 0.35


def test_a_time_series_gains_from_its_other_frames():
    clean = cells()
    noisy = white(clean, 15)
    result, found = denoised(noisy)
    assert found.frames == 4
    assert gain(clean, noisy, result) > best_blur(clean, noisy) + 10


def test_a_stack_of_low_rank_is_as_clean_as_by_pca():
    rng = np.random.default_rng(4)
    clean = np.tensordot(rng.normal(size=(120, 3)), rng.normal(size=(3, 32, 32)), 1)
    noisy = white(clean, 1)
    u, s, vt = np.linalg.svd(noisy.reshape(120, -1), full_matrices=False)
    by_pca = (u[:, :3] * s[:3] @ vt[:3]).reshape(clean.shape)
    result, found = denoised(noisy)
    assert found.shared == "mean and 3 eigenimages"
    assert gain(clean, noisy, result) > gain(clean, noisy, by_pca) - 1.5


def clouds():
    spectra = np.random.default_rng(5).normal(size=(24, 48, 48))
    return idctn(spectra / (1 + np.hypot(*np.ogrid[:48, :48])) ** 1.3, axes=(1, 2))


def smooth_fields():
    return gaussian_filter(white(np.zeros((24, 48, 48)), 1), (0, 2, 2))


def stripes():
    phases = np.arange(24)[:, None, None] ** 2
    return np.sin(2.8 * np.add(*np.ogrid[:48, :48]) + phases)


def drawn_shapes():
    return (blobs() > 90) * 200.0 + np.linspace(0, 50, 48)


def digits():
    return load_digits().images


@pytest.mark.parametrize(
    "scene", [blobs, still, cells, clouds, smooth_fields, stripes, drawn_shapes, digits]
)
def test_clean_images_come_back_nearly_unchanged(scene):
    clean = scene()
    assert rms(denoise(clean) - clean) < 0.02 * clean.std()


def test_a_photographs_colours_help_each_other():
    clean = blobs(12)[..., None] * [1, 0.8, 0.6]
    noisy = white(clean, 25)
    alone = np.stack([denoise(noisy[..., channel]) for channel in range(3)], axis=-1)
    photographs = read_stack([noisy]).annotated(rgb=True)
    assert gain(clean, noisy, denoise(photographs)) > gain(clean, noisy, alone) + 1


def test_grey_saved_as_colour_with_an_opaque_alpha():
    noisy = np.rint(white(blobs(12), 12)).clip(0, 255).astype(np.uint8)
    result = denoise(np.stack([noisy, noisy, noisy, np.full_like(noisy, 255)], axis=-1))
    assert (result[..., 3] == 255).all()
    assert rms(result[..., :3] - denoise(noisy)[..., None].astype(float)) < 1.5


@pytest.mark.parametrize("height", [1e3, 1e8])
def test_a_hot_pixel_harms_nothing_else(height):
    clean = blobs()
    noisy = white(clean, 20)
    usual = denoise(noisy)
    noisy[5, 20, 20] = clean[5, 20, 20] = height
    result = denoise(noisy)
    assert result[5, 20, 20] == pytest.approx(height, rel=0.1)
    assert rms((result - clean)[6:]) < 1.2 * rms((usual - clean)[6:])


def test_a_moving_texture_gains_from_its_other_frames():
    texture = still(1, 40, 80)[0]
    clean = np.stack([texture[:, shift : shift + 40] for shift in range(32)])
    noisy = white(clean, 20)
    assert gain(clean, noisy, denoise(noisy)) > gain(clean, noisy, denoise(noisy, frames=1)) + 2
