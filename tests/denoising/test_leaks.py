"""What differs between groups of images, channels, depths or moments stays where it was."""

import numpy as np
import pytest
from denoising.scenes import cells, rms, still
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter

from eigenimage import denoise, read_stack, write_stack
from eigenimage.denoising.boxes import boxes
from eigenimage.denoising.local_search import find_patterns
from eigenimage.denoising.noise import Noise


def discs(places, shape, radius=3.5):
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return np.array([np.hypot(rows - y, columns - x) <= radius for y, x in places])


def counts(rates):
    return np.random.default_rng(7).poisson(rates).astype("u2")


@pytest.mark.parametrize(
    "is_second",
    [
        np.arange(400) >= 200,
        np.arange(400) % 2 == 1,
        np.random.default_rng(0).random(400) < 0.3,
        np.arange(2600) % 2 == 1,  # more than the sketch holds
    ],
    ids=["halves", "alternate", "shuffled", "long"],
)
def test_faint_spots_stay_in_their_group(is_second):
    spots = discs([(10, 12), (34, 40), (12, 38), (36, 9)], (48, 53))
    first, second = spots[:2].any(axis=0), spots[2:].any(axis=0)
    clean = denoise(counts(0.1 + 0.6 * np.where(is_second[:, None, None], second, first)))
    for group, own, other in (is_second, second, first), (~is_second, first, second):
        assert abs(clean[group][:, other].mean() - 0.1) < 0.03
        assert abs(clean[group][:, own].mean() - 0.7) < 0.06


@pytest.mark.parametrize(("count", "side"), [(400, 60), (160, 300)], ids=["whole", "in boxes"])
def test_transients_start_on_time_and_keep_their_height(count, side):
    spots = discs([(15, 15), (side // 2, side // 2), (side - 9, 20)], (side, side), 5)
    spikes = np.arange(count)[:, None] % 40 == [11, 20, 33]
    truth = 6 + np.tensordot(lfilter([8], [1, -0.85], spikes, axis=0), spots, 1)
    clean = denoise(counts(truth))
    for cell, spot in enumerate(spots):
        errors = (clean - truth)[:, spot].mean(axis=1) / 8
        assert abs(errors[np.roll(spikes[:, cell], -1)].mean()) < 0.05
        assert abs(errors[spikes[:, cell]].mean()) < 0.1


@pytest.mark.parametrize(
    ("photons", "resting", "count"), [(2, 1, 700), (3, 1, 700), (2, 0, 700), (3, 0, 100)]
)
def test_faint_cells_that_seldom_fire(photons, resting, count):
    """At two photons they are at the edge of what can be found, and a few are not."""
    spots = discs([(y, x) for y in range(12, 64, 20) for x in range(11, 80, 19)], (66, 84), 4)
    spikes = np.arange(count)[:, None] % 120 == 20 + 7 * np.arange(len(spots))
    truth = photons * (0.5 + np.tensordot(resting + lfilter([1], [1, -0.88], spikes, 0), spots, 1))
    errors = np.tensordot(denoise(counts(truth)) - truth, spots, ((1, 2), (1, 2)))
    errors /= photons * spots[0].sum()
    before = [errors[np.roll(spikes, -lag, axis=0)].mean() for lag in range(1, 10)]
    assert abs(before[0] - np.mean(before[4:])) < 0.03
    assert abs(errors[spikes].mean()) < 0.2


@pytest.mark.parametrize("count", [12, 96], ids=["too few for patterns", "with patterns"])
def test_on_a_still_scene_no_frame_depends_on_a_later_one(count):
    movie = np.random.default_rng(0).normal(cells(count), 30)[..., None]
    denoiser, (box,) = denoise(movie, lazy=True).denoisers[0], boxes(40, 40)
    assert denoiser.plans[0].depth == 4
    changed = np.concat([movie[:8], movie[8:] + 500])
    before, after = (denoiser.clean(each, slice(0, 8), box) for each in (movie, changed))
    assert_allclose(before, after, atol=1e-3)


@pytest.mark.parametrize("radius", [4, 10])
def test_a_flash_on_a_moving_scene_does_not_show_early(radius):
    rng = np.random.default_rng(0)
    ground = 500 * gaussian_filter(rng.normal(size=(96, 128)), 2)
    noisy = rng.normal([ground[t // 2 :, t:][:48, :48] for t in range(64)], 25)
    starts, spots = np.arange(8, 60, 6), discs(rng.integers(10, 38, (9, 2)), (48, 48), radius)
    lags = np.arange(64)[:, None] - starts
    result = denoise(noisy + 25 * np.tensordot((lags >= 0) & (lags < 3), spots, 1), lazy=True)
    assert not result.denoisers[0].plans[0].pyramid.levels[0].effort.is_causal
    change = np.tensordot(result[:] - denoise(noisy), spots, ((1, 2), (1, 2))) / 25 / spots[0].sum()
    assert abs(change[lags == -1].mean()) < 0.05
    assert change[lags == 2].mean() > 0.55


@pytest.mark.parametrize("channels", [2, 3])
def test_a_channel_does_not_depend_on_the_others(channels):
    def with_others(others):
        rng = np.random.default_rng(0)
        control = still(96) + rng.normal(0, 10, others.shape)
        rest = [rng.normal(others, 10) for _ in range(channels - 1)]
        return denoise(np.stack([control, *rest], axis=-1))[..., 0]

    assert_allclose(with_others(cells()), with_others(cells()[::-1]), atol=1e-4)


@pytest.mark.parametrize("axes", ["tzhw", "zthw"])
def test_each_depth_is_its_own_time_series(axes, tmp_path):
    planes = np.stack([cells(40), still(40).mT, cells(40)[::-1] / 2])
    planes = np.random.default_rng(0).normal(planes, 10).astype("f4")
    planes[1, 5:9, :3] = np.nan
    order = (1, 0, 2, 3) if axes == "tzhw" else (0, 1, 2, 3)
    np.save(tmp_path / "a.npy", planes.transpose(order))
    result = denoise(read_stack(tmp_path / "a.npy", axes=axes), lazy=True)
    expected = np.stack([denoise(plane) for plane in planes], axis=1).reshape(-1, 40, 40)
    assert_array_equal(result, expected)
    assert_allclose(result[[7, 41, 119]], expected[[7, 41, 119]], atol=1e-3)
    assert len(result.choices) == 3


def test_with_one_frame_no_image_lends_to_the_next(run, tmp_path):
    movie = np.random.default_rng(0).normal(cells(), 30).astype("f4")
    assert denoise(movie, lazy=True).choices[0].frames == 4
    write_stack(tmp_path / "in.npy", movie)
    line = "denoise", tmp_path / "in.npy", "-o", tmp_path / "out.npy", "--frames-together", 1
    assert run(*line, "--json").json["choices"][0]["frames"] == 1
    assert_array_equal(np.load(tmp_path / "out.npy"), denoise(movie, frames=1))


@pytest.mark.parametrize("frames", [0, 1.5, None])
def test_bad_frames_are_refused(frames):
    with pytest.raises(ValueError, match="frames must be"):
        denoise(still(), frames=frames)


@pytest.mark.parametrize(("dtype", "offset"), [("u1", 0), ("u2", 100), ("i2", -1), ("u4", 0)])
def test_dim_counts_come_back_as_floats(dtype, offset):
    truth = still() / 300
    clean = denoise(counts(truth.clip(0)).astype(dtype) + np.dtype(dtype).type(offset))
    assert clean.dtype == np.result_type(dtype, "f4")
    assert rms(clean - offset - truth) < 0.1


def test_bright_counts_and_pictures_keep_their_type(run, tmp_path):
    assert denoise(counts(10 * still())).dtype == np.uint16
    picture = np.random.default_rng(0).normal(1.3 * cells(), 2).clip(0, 255).astype("u1")
    assert denoise(picture).dtype == np.uint8
    write_stack(tmp_path / "in.npy", counts(still() / 30))
    line = "denoise", tmp_path / "in.npy", "-o", tmp_path / "out.npy", "--json", "--force"
    assert [run(*line, *more).json["dtype"] for more in ([], ["--round"])] == ["float32", "uint16"]


def test_local_patterns_are_those_of_a_plain_svd_and_none_in_noise():
    rng, shape = np.random.default_rng(0), (45, 70)
    noise = rng.standard_normal((200, *shape), "f4")
    assert find_patterns(noise, np.zeros(shape), Noise(1)) is None
    spots = discs([(3, 4), (22, 32), (40, 66)], shape, 6)
    signal = np.tensordot(rng.normal(0, 30, (200, 3)), spots, 1).astype("f4")
    local = find_patterns(signal + noise, np.zeros(shape), Noise(1))
    u, s, vt = np.linalg.svd((signal + noise).reshape(200, -1), full_matrices=False)
    plain = ((u[:, :3] * s[:3]) @ vt[:3]).reshape(signal.shape)
    found = local.part_of(signal + noise, np.s_[0:45, 0:70])
    assert rms(found - signal) < rms(plain - signal)
    early, whole = (local.part_of(x, np.s_[0:45, 0:70], True) for x in (noise[:50], noise))
    assert_allclose(early, whole[:50], atol=1e-5)  # steadying looks only back
    assert rms(whole) < 0.8 * rms(local.part_of(noise, np.s_[0:45, 0:70]))
