"""What a lab would measure from a decoded stack: sums, traces, and errors beside the noise."""

import numpy as np
import pytest
from codec.made_up import photons, scene, square, true_psnr
from numpy.testing import assert_array_equal
from scipy.ndimage import gaussian_filter

from eigenimage import compress, decompress, read_stack
from eigenimage.codec import sample, writing
from eigenimage.codec.passes import Pass
from eigenimage.codec.sample import EXCERPT_VALUES, take_excerpt
from eigenimage.codec.survey import survey_of
from eigenimage.core.conversion import as_stack

LOSSY = [{"psnr": 35}, {"ratio": 25}, {"max_error": 2}, {"max_error": 20}, {"noise_fraction": 1}]
each_goal = pytest.mark.parametrize("goal", LOSSY, ids=str)


def round_trip(images, path, **goal):
    return compress(images, path, overwrite=True, **goal), decompress(path)


def assert_sum_survives(counts, decoded, region):
    """To 1 %, or to the noise of so many photons."""
    total = counts[region].sum(dtype=float)
    assert abs(decoded[region].sum(dtype=float) - total) <= max(0.01 * total, 3 * total**0.5)


@pytest.mark.parametrize("goal", [{"psnr": 20}, {"ratio": 30}, *LOSSY[2:]], ids=str)
@pytest.mark.parametrize("rate", [0.02, 0.6, 1.5])
def test_dim_counts_keep_their_total_and_its_course_in_time(rate, goal, path):
    counts = photons(rate * np.linspace(0.5, 1.5, 64)[:, None, None] * np.ones((64, 64)))
    result, decoded = round_trip(counts, path, **goal)
    assert abs(result.bias) < 0.01
    assert result.bias == pytest.approx(decoded.sum() / counts.sum() - 1, abs=1e-6)
    for region in np.s_[:8], np.s_[37], np.s_[:, 5:30, 41:60], np.s_[50:, :32]:
        assert_sum_survives(counts, decoded, region)


@each_goal
@pytest.mark.parametrize("kind", ["still", "soft", "moving", "floats", "pedestal"])
def test_a_dim_background_beside_a_bright_object_keeps_its_light(kind, goal, path):
    rates, _ = square(1000.0, 0.1, speed=kind == "moving")
    rates = gaussian_filter(rates, (0, 1, 1)) if kind == "soft" else rates
    counts = photons(rates)
    gain, offset = {"floats": (np.float32(0.37), 0), "pedestal": (1, 100)}.get(kind, (1, 0))
    decoded = (round_trip(counts * gain + offset, path, **goal)[1] - float(offset)) / gain
    for region in (
        rates < 0.2,
        rates > 500,
        np.s_[:, 32:],
        np.s_[:48, :10],
    ):
        assert_sum_survives(counts, decoded, region)


def blobs(peak, background, width):
    """Four round objects that drift."""
    rng, (y, x) = np.random.default_rng(3), np.ogrid[:64, :64]
    centres = (rng.uniform(8, 56, (4, 2)) + rng.normal(0, 0.7, (4, 2)) * np.c_[:48][..., None]) % 64
    squares = (y - centres[..., :1, None]) ** 2 + (x - centres[..., 1:, None]) ** 2
    return background + peak * np.exp(-squares / (2 * width**2)).sum(axis=1)


CROSSED = {
    "square": gaussian_filter(square(1000.0, 0.1, speed=1)[0], (0, 1, 1)),
    "blurred square": gaussian_filter(square(10000.0, 5, speed=1)[0], (0, 2, 2)),
    "blobs": blobs(5000, 2, 2),
}


@each_goal
@pytest.mark.parametrize("name", CROSSED)
def test_so_does_one_that_soft_objects_cross(name, goal, path):
    rates = CROSSED[name]
    counts = photons(rates)
    decoded = round_trip(counts, path, **goal)[1]
    for times in 1.001, 2, 10:
        assert_sum_survives(counts, decoded, rates < times * rates.min())


@pytest.mark.parametrize("goal", [{"psnr": 25}, {"max_error": 200}], ids=str)
@pytest.mark.parametrize("background", [0, 0.1])
def test_the_slopes_of_small_spots_are_not_taken_for_noise(background, goal, path):
    counts = photons(blobs(3000, background, 1.5))
    decoded = round_trip(counts, path, **goal)[1]
    for frames in range(0, 48, 4):
        assert_sum_survives(counts, decoded, np.s_[frames : frames + 4])
    for frames, rows, columns in 16 * np.indices((3, 2, 2)).reshape(3, -1).T * (1, 2, 2):
        box = np.s_[frames : frames + 16, rows : rows + 32, columns : columns + 32]
        assert_sum_survives(counts, decoded, box)


@pytest.mark.parametrize(("unit", "offset"), [(1e-190, 0), (0.3, 1e14)])
def test_sums_survive_at_the_ends_of_float64(unit, offset, path):
    counts = photons(CROSSED["blobs"][:16])
    decoded = (round_trip(counts * unit + offset, path, psnr=30)[1] - offset) / unit
    assert_sum_survives(counts, decoded, np.s_[:])


def test_so_do_the_channels_of_a_masked_stack_of_floats(path):
    rates = np.stack([CROSSED["square"], CROSSED["square"][:, ::-1] * 3], axis=-1)
    counts = np.where(np.random.default_rng(1).random(rates.shape) < 0.01, np.nan, photons(rates))
    decoded = round_trip(0.37 * counts, path, psnr=50)[1] / 0.37
    for channel in np.eye(2, dtype=bool):
        is_dim = rates < 2 * rates.min(axis=(0, 1, 2))
        assert_sum_survives(counts, decoded, is_dim & channel & ~np.isnan(counts))


@each_goal
@pytest.mark.parametrize(("background", "width"), [(1, 5), (0.2, 4)])
def test_the_background_beyond_wide_skirts_keeps_its_light(background, width, goal, path):
    rates = blobs(5000, background, width)
    counts = photons(rates)
    assert_sum_survives(counts, round_trip(counts, path, **goal)[1], rates < 1.001 * background)


@pytest.mark.parametrize(("goal", "gain"), [({"psnr": 40}, 4), ({"max_error": 20}, 3)], ids=str)
def test_bright_objects_on_dim_counts_still_compress(goal, gain, path):
    counts = photons(CROSSED["blobs"])
    exact, lossy = (round_trip(counts, path, **each)[0] for each in ({"max_error": 0}, goal))
    assert exact.bytes > gain * lossy.bytes


def test_bright_objects_on_dim_counts_take_few_passes(path, monkeypatch):
    rates = np.full((16, 160, 160), 0.2)
    rates[:, :24, :24] = blobs(2000, 0.2, 2)[:16, 20:44, 20:44]
    passes, encode = [], Pass.encode
    monkeypatch.setattr(Pass, "encode", lambda *a: passes.append(1) or encode(*a))
    assert compress(photons(rates), path, psnr=40).psnr >= 40
    assert len(passes) <= 7


def test_a_draft_gives_the_same_file_whether_or_not_it_was_held(path, monkeypatch):
    counts = photons(CROSSED["blobs"])
    result, decoded = round_trip(counts, path, psnr=25)
    assert "keeping the sums" in result.note
    assert result.bytes == path.stat().st_size
    monkeypatch.setattr(writing, "MOST_DRAFT_BYTES", 0)
    again = round_trip(counts, path, psnr=25)
    assert again[0] == result
    assert_array_equal(again[1], decoded)


def test_a_recording_that_is_unlike_its_brightest_part_still_gets_a_small_file(path, monkeypatch):
    monkeypatch.setattr(sample, "EXCERPT_VALUES", 16 * 64 * 64)
    rates = sum(np.rot90(blobs(500, 0, 1.5), turns, (1, 2)) for turns in range(4))
    rates[:16] = 0
    rates[:16, 30:33, 30:33] = 3000
    coarse, fine = (round_trip(photons(rates), path, psnr=psnr)[0] for psnr in (20, 45))
    assert coarse.bytes < 1.2 * fine.bytes
    assert round_trip(photons(rates), path, ratio=0.9 * coarse.ratio)[0].ratio > 0.9 * coarse.ratio


@pytest.mark.parametrize("shape", [(40, 300, 500), (5, 1100, 700, 3), (700, 30, 40), (1, 9, 5)])
def test_the_excerpt_holds_the_brightest_pixel(shape):
    images = photons(np.full(shape, 5.0))
    images[len(images) * 2 // 3, -3:, 1:4] = 60
    excerpt = take_excerpt(survey_of(as_stack(images), is_lossy=False))
    assert excerpt.pixels.max() == 60
    assert min(images.size, EXCERPT_VALUES) / 2 < excerpt.pixels.size <= EXCERPT_VALUES


def test_more_loss_is_not_bought_with_a_larger_file(path):
    counts = photons(CROSSED["square"])
    coarse, fine = (round_trip(counts, path, psnr=psnr)[0] for psnr in (25, 50))
    assert coarse.bytes < 1.2 * fine.bytes
    assert "keeping the sums" in coarse.note


@pytest.mark.parametrize(
    ("name", "psnr", "ratio"), [("COIL20.mat", 30, 100), ("hand.mrcs", 40, 15)]
)
def test_floats_on_black_are_not_stored_without_loss(name, psnr, ratio, data, path):
    result = compress(read_stack(data / name), path, psnr=psnr)
    assert result.psnr >= psnr
    assert result.ratio > ratio


@each_goal
def test_black_stays_black(goal, path):
    rates, is_inside = square(300, 0)
    assert not round_trip(photons(rates), path, **goal)[1][~is_inside].mean() > 0.01


@pytest.mark.parametrize("bound", [1, 2, 5])
def test_two_photon_counts_keep_their_sums(bound, data, path):
    counts = read_stack(data / "two-photon.h5")[:]
    decoded = round_trip(counts, path, max_error=bound)[1]
    assert np.abs(decoded - counts.astype(int)).max() <= bound
    assert decoded.mean(axis=(0, 1, 2)) == pytest.approx(counts.mean(axis=(0, 1, 2)), rel=0.01)


MOVIE = photons(100 + 400 * scene(48, 40, 40, drift=3), "i2")
RANDOM = np.random.default_rng(1)
SPOILT = {
    "one hot pixel": (np.s_[7, 3, 3], 32767),
    "a dead pixel": (np.s_[:, 9, 9], -32768),
    "detector gaps": (np.s_[:, 18:23], 32767),
    "many hot pixels": (
        np.s_[:, RANDOM.integers(40, size=12), RANDOM.integers(40, size=12)],
        RANDOM.integers(4000, 30000, 12),
    ),
    "a cosmic ray": (np.s_[5, 10:12, 20:28], RANDOM.integers(4000, 30000, (2, 8))),
}


@pytest.mark.parametrize("goal", [{"psnr": 40}, {"ratio": 8}, {"noise_fraction": 0.5}], ids=str)
@pytest.mark.parametrize("name", SPOILT)
def test_outliers_are_kept_exactly_and_cost_the_rest_nothing(name, goal, path):
    (places, values), spoilt = SPOILT[name], MOVIE.copy()
    spoilt[places] = values
    is_usual = spoilt == MOVIE
    usual, (result, decoded) = round_trip(MOVIE, path, **goal)[0], round_trip(spoilt, path, **goal)
    assert_array_equal(decoded[places], spoilt[places])
    assert (usual.outliers, result.outliers) == (0, np.sum(~is_usual))
    assert true_psnr(MOVIE[is_usual], decoded[is_usual]) == pytest.approx(result.psnr, abs=1e-4)
    assert result.psnr > usual.psnr - 1


@pytest.mark.parametrize(
    "images",
    [
        photons(np.full((200, 64, 64), 0.05)),
        photons(square(1000, 0.1, side=96)[0]),
        RANDOM.exponential(size=(200, 64, 64)) * (RANDOM.random((200, 64, 64)) < 0.05),
    ],
    ids=["sparse", "small and bright", "pulses"],
)
def test_long_tails_and_bright_objects_are_no_outliers(images, path):
    result = compress(images, path, psnr=40)
    assert (result.outliers, result.data_range) == (0, np.ptp(images))


@pytest.mark.parametrize("goal", [{"max_error": 0}, *LOSSY], ids=str)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_nan_and_infinity_survive(dtype, goal, path):
    images = MOVIE.astype(dtype)
    images[3, 4, :4] = special = np.array([np.nan, np.inf, -np.inf, -0.0], dtype)
    decoded = round_trip(images, path, **goal)[1]
    assert decoded[3, 4, :3].tobytes() == special[:3].tobytes()
    assert np.isfinite(decoded).sum() == images.size - 3
    assert (decoded.tobytes() == images.tobytes()) == (goal == {"max_error": 0})


def test_outliers_stay_out_of_a_mask(path):
    images = np.ma.masked_array(MOVIE.copy(), MOVIE % 50 == 0)
    images[7, 3, 3] = 32767
    decoded = round_trip(images, path, psnr=40)[1]
    assert_array_equal(decoded.mask, images.mask)
    assert decoded[7, 3, 3] == 32767


@pytest.mark.parametrize("fraction", [0.25, 0.5, 1])
@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_the_error_is_a_fraction_of_the_noise_at_every_brightness(fraction, dtype, path):
    rates = np.geomspace(2, 2000, 64) * np.ones((64, 48, 1))
    rates = np.stack([rates, rates[..., ::-1] / 3 + 5], axis=-1)
    gains = np.array([2, 5])
    images = (RANDOM.normal(100, 3, rates.shape) + gains * photons(rates)).astype(dtype)
    result, decoded = round_trip(images, path, noise_fraction=fraction)
    errors = (decoded - images.astype(float)) / np.sqrt(9 + gains**2 * rates)
    by_brightness = errors.reshape(-1, 8, 8, 2).std(axis=(0, 2))
    assert by_brightness.max() < 1.05 * fraction
    assert np.median(by_brightness) > 0.8 * fraction
    assert result.note is None


def test_a_stack_with_no_noise_loses_nothing(path):
    images = gaussian_filter(scene(), (0, 2, 2))
    result, decoded = round_trip(images, path, noise_fraction=0.5)
    assert_array_equal(decoded, images)
    assert "no noise" in result.note


def test_cell_traces_survive_half_the_noise(data, path):
    movie = read_stack(data / "calcium.tif")[:]
    exact = compress(movie, path, max_error=0).bytes
    result, decoded = round_trip(movie, path, noise_fraction=0.5)
    assert exact / result.bytes > 3.5
    activity = gaussian_filter(movie.astype(float), (2, 1, 1)).std(axis=0)
    rows, columns = np.ogrid[:64, :64]
    for _ in range(20):
        y, x = np.unravel_index(activity.argmax(), activity.shape)
        distances = np.hypot(rows - y, columns - x)
        before, after = (each[:, distances <= 2].mean(axis=1) for each in (movie, decoded))
        assert np.corrcoef(before, after)[0, 1] > 0.995
        assert after.max() == pytest.approx(before.max(), rel=0.05)
        activity[distances <= 4] = 0


@pytest.mark.parametrize("goal", [{"max_error": 0}, *LOSSY], ids=str)
def test_all_metadata_survives(goal, path, tmp_path):
    np.save(tmp_path / "a.npy", MOVIE.reshape(8, 3, 2, 40, 40))
    stack = read_stack(tmp_path / "a.npy", axes="tzchw").annotated(
        pixel_size=(0.5, 0.25), origin=(1, 2), channel_names=["α", "b"], labels=range(24)
    )
    compress(stack, path, **goal)
    assert read_stack(path).metadata.notes.keys() == stack.metadata.notes.keys()
    np.testing.assert_equal(read_stack(path).metadata.notes, stack.metadata.notes)
