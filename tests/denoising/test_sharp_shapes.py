"""Hard edges in nearly every tile neither hide the noise nor pass for it."""

import numpy as np
import pytest
from denoising.scenes import best_blur, confetti, discs, gain, photons, white

from eigenimage import denoise


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (2.7, 100)])
@pytest.mark.parametrize(("peak", "least"), [(10, 4.5), (50, 2), (200, 0.7)])
def test_counts_over_black_get_their_exact_law(peak, least, scale, offset):
    rates = discs() * peak
    clean, noisy = rates * scale + offset, photons(rates) * scale + offset
    result = denoise(noisy, lazy=True)
    assert result.choices[0].gain == pytest.approx(scale)
    assert not result.is_clipped
    assert result[:].mean() - offset == pytest.approx(noisy.mean() - offset, rel=0.04)
    assert gain(clean, noisy, result[:]) > max(least, best_blur(clean, noisy))


@pytest.mark.parametrize("peak", [10, 50])
def test_photon_noise_is_found_beside_read_noise(peak):
    rates = discs() * peak
    clean, noisy = 3 * rates, white(3 * photons(rates), 2)
    result = denoise(noisy, lazy=True)
    assert result.choices[0].gain == pytest.approx(3, rel=0.2)
    assert gain(clean, noisy, result[:]) > best_blur(clean, noisy) + 1


@pytest.mark.parametrize(
    ("shapes", "sigma"),
    [
        pytest.param({"side": 28, "count": 16}, 0.02, id="not too strong"),
        pytest.param({"side": 32, "count": 50}, 0.05, id="not missed"),
        pytest.param(
            {"n": 120, "side": 28, "count": 17, "size": 4, "norm": 1}, 0.05, id="not photon"
        ),
        pytest.param(
            {"n": 20, "side": 48, "count": 17, "size": 10, "norm": 1}, 0.02, id="not by image"
        ),
    ],
)
def test_white_noise_among_edges_is_white(shapes, sigma):
    found = denoise(white(confetti(**shapes), sigma), lazy=True).choices[0]
    assert found.noise == "white"
    assert found.sigma == pytest.approx(sigma, rel=0.12)


@pytest.mark.parametrize("levels", [1, 10, 255])
def test_a_clean_movie_of_drawn_shapes_is_unchanged(levels):
    clean = np.rint(discs() * levels)
    np.testing.assert_array_equal(denoise(clean), clean)


def test_images_may_differ_tenfold_in_their_noise():
    clean = discs()
    sigmas = np.exp(np.random.default_rng(1).uniform(-4, -1.5, (len(clean), 1, 1)))
    noisy = clean + white(0 * clean, 1) * sigmas
    assert gain(clean, noisy, denoise(noisy)) > 7


def test_noise_that_varies_with_the_place_is_not_photon_noise():
    ball = np.exp(-(np.hypot(*np.ogrid[-32:32, -32:32]) ** 2) / 200)
    noisy = ball + white(np.zeros((40, 64, 64)), 1) * np.linspace(0.04, 0.2, 64)
    assert denoise(noisy, lazy=True).choices[0].noise == "white"
