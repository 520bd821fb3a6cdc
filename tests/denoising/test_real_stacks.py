"""The figures that the manual states, on real images."""

import numpy as np
import pytest
from denoising.scenes import gain, photons, rms, white

from eigenimage import denoise, read_stack


def psnr(clean, result):
    return 20 * np.log10(np.ptp(clean) / rms(result - clean))


def test_quality_passes_bm3d_on_average_and_the_best_blur_everywhere(data, orl):
    hand = np.asarray(read_stack(data / "hand.mrcs"))
    cases = [(orl, 1, 24.51), (orl, 0.1, 20.85), (hand, 1, 35.88), (hand, 0.1, 30.14)]
    found = []
    for clean, snr, blur in cases:
        clean = clean.astype(float)
        found.append(psnr(clean, denoise(white(clean, np.sqrt(clean.var() / snr)))))
        assert found[-1] > blur
    assert np.mean(found) > 30.96


def test_clean_stacks_are_nearly_unchanged(data, orl):
    assert psnr(orl[::5].astype(float), denoise(orl[::5])) > 40
    for path in (data / "hand.mrcs", next(data.glob("mnist/*images*"))):
        clean = read_stack(path)[:500]
        np.testing.assert_array_equal(denoise(clean), clean)


@pytest.mark.parametrize(("sigma", "least"), [(5, 2.5), (25, 8)])
def test_moderate_noise_on_faces(orl, sigma, least):
    clean = orl[::8]
    noisy = np.rint(white(clean, sigma)).clip(0, 255).astype(np.uint8)
    assert gain(clean, noisy, denoise(noisy)) > least


@pytest.mark.parametrize(
    ("peak", "background", "least"), [(2, 0, 5.5), (10, 0, 3), (200, 0, 0.4), (30, 0.3, 1.5)]
)
def test_photon_counts_of_thin_strokes(data, peak, background, least):
    rates = read_stack(next(data.glob("mnist/*images*")))[:320] / 255 * peak + background
    counts = photons(rates)
    assert gain(rates, counts, denoise(counts)) > least


def test_calcium_loses_photon_noise_and_keeps_its_transients(data):
    movie = read_stack(data / "calcium.tif")[:200]
    result = denoise(movie, lazy=True)
    assert result.choices[0].noise == "correlated, photon"
    residual = movie - np.asarray(result, float)
    assert 5 < residual.std() < 15
    # Neither the still scene nor what lasts from frame to frame was taken.
    assert rms(residual.mean(axis=0)) < 0.1 * residual.std()
    assert np.mean(residual[1:] * residual[:-1]) < 0.05 * residual.var()


def test_ribosome_loses_its_coloured_noise(data):
    particles = np.asarray(read_stack(data / "ribosome.mrcs"))
    result = denoise(particles, lazy=True)
    assert result.choices[0].noise == "correlated, by image"
    assert 0.1 < np.std(result[:]) / particles.std() < 0.4
    assert rms(result[:].mean(axis=0) - particles.mean(axis=0)) < 0.1 * particles.std()


def test_no_seam_near_the_far_edges(data):
    clean = denoise(read_stack(data / "ribosome.mrcs"))
    steps = np.sqrt(np.mean(np.diff(clean, axis=1) ** 2, axis=(0, 2)))
    assert steps[55] < 1.2 * np.median(steps)
