import numpy as np
import pytest
from codec.made_up import bytes_scene, scene, true_psnr
from hypothesis import given, settings
from hypothesis import strategies as st

from eigenimage import compress, decompress

SCENE, BYTES = scene(), bytes_scene()
NOISE = np.random.default_rng(0).integers(0, 256, BYTES.shape, np.uint8)
STACKS = {
    "bytes": BYTES,
    "noise": NOISE,
    "one image": bytes_scene(1, 70, 90),
    "odd sizes": bytes_scene(17, 13, 29),
    "one row": bytes_scene(50, 1, 67),
    "colour": bytes_scene(5, 24, 20, 3),
    "one channel": BYTES[..., None],
    "copies of one image": bytes_scene(1, 64, 64).repeat(70, axis=0),
    "signed bytes": (BYTES - 128.0).astype(np.int8),
    "signed": (65535 * SCENE - 32768).astype(np.int16),
    "big-endian": (65535 * SCENE).astype(">u2"),
    "32 bits": (SCENE * (2**32 - 1)).astype(np.uint32),
    "strided": SCENE.T[::-1, ::2],
    "half floats": SCENE.astype(np.float16),
    "large offset": (30000 + 10 * SCENE).astype(np.float32),
    "tiny range": 1e-150 * SCENE,
    "widest float32": (6.8e38 * (SCENE - 0.5)).astype(np.float32),
    "counts as floats": BYTES.astype(np.float32),
    "negative zeros": np.where(SCENE > 0.5, np.float32(3), np.float32(-0.0)),
}
AWKWARD = {
    "constant": np.full((3, 9, 9), 7, np.uint8),
    "constant floats": np.full((3, 9, 9), 0.1),
    "one pixel": BYTES[:1, :1, :1],
    "bool": SCENE > 0.5,
    "widest float64": 1.7e308 * (2 * SCENE - 1),
    "subnormal": 1e-315 * SCENE,
    "beyond float64": BYTES + np.uint64(2**63),
}


def round_trip(images, path, **goal):
    before = images.copy()
    result = compress(images, path, overwrite=True, **goal)
    decoded = decompress(path)
    np.testing.assert_array_equal(images, before)
    assert (decoded.shape, decoded.dtype) == (images.shape, images.dtype.newbyteorder("="))
    assert result.bytes == path.stat().st_size
    return result, decoded


@pytest.mark.parametrize("name", STACKS)
def test_psnr_is_met_with_little_to_spare(name, path):
    result, decoded = round_trip(STACKS[name], path, psnr=36)
    assert 36 <= true_psnr(STACKS[name], decoded) <= 36.1
    assert result.psnr == pytest.approx(true_psnr(STACKS[name], decoded), abs=1e-5)
    assert result.note is None


@pytest.mark.parametrize("psnr", [22, 50, 58, 66])
def test_psnr_holds_where_rounding_to_integers_matters(psnr, path):
    assert psnr <= true_psnr(BYTES, round_trip(BYTES, path, psnr=psnr)[1]) <= psnr + 0.1


def test_psnr_holds_when_the_sample_misleads(path, small_bands):
    images = np.zeros((150, 24, 20), np.uint8)
    images[:3], images[-3:] = NOISE[:3], BYTES[:3]
    assert 45 <= true_psnr(images, round_trip(images, path, psnr=45)[1]) <= 45.1


def test_psnr_holds_on_large_images(path):
    images = bytes_scene(2, 1024, 1100)
    assert 35 <= true_psnr(images, round_trip(images, path, psnr=35)[1]) <= 35.1


def test_data_range_sets_the_peak(path):
    result, decoded = round_trip(SCENE, path, psnr=50, data_range=10)
    assert 50 <= true_psnr(SCENE, decoded, peak=10) <= 50.1
    assert result.data_range == 10


@pytest.mark.parametrize(
    ("images", "psnr"),
    [(BYTES, 3), (BYTES, 120), (SCENE, 250), *((a, 60) for a in AWKWARD.values())],
)
def test_a_psnr_that_cannot_be_hit_is_bettered_with_a_note(images, psnr, path):
    result, decoded = round_trip(images, path, psnr=psnr)
    assert true_psnr(images, decoded) > psnr + 0.1
    assert f"{psnr} dB" in result.note


def test_the_worst_image_is_reported(path, small_bands):
    images = BYTES.copy()
    images[13] = NOISE[0]
    result, decoded = round_trip(images, path, psnr=28)
    each = [true_psnr(a, b) for a, b in zip(images, decoded, strict=True)]
    assert result.worst_image == np.argmin(each)
    assert result.worst_psnr == pytest.approx(min(each))
    assert result.max_error == np.abs(images - decoded.astype(int)).max()


@pytest.mark.parametrize("name", {**STACKS, **AWKWARD})
def test_no_error_brings_back_every_bit(name, path):
    images = {**STACKS, **AWKWARD}[name]
    result, decoded = round_trip(images, path, max_error=0)
    assert decoded.tobytes() == images.astype(decoded.dtype).tobytes()
    assert (result.psnr, result.max_error) == (np.inf, 0)


@given(
    shape=st.lists(st.integers(1, 19), min_size=3, max_size=3),
    channels=st.sampled_from([(), (2,)]),
    dtype=st.sampled_from(["u1", "i2", "i4", "i8", "f2", "f4", "f8"]),
    offset=st.sampled_from([0, 100]),
    max_error=st.floats(1e-9, 1e-2) | st.floats(0, 40),
)
@settings(max_examples=30)
def test_max_error_bounds_every_pixel(tmp_path_factory, shape, channels, dtype, offset, max_error):
    images = (offset + 150 * scene(*shape, *channels)).astype(dtype)
    path = tmp_path_factory.mktemp("bounded") / "stack.eig"
    result, decoded = round_trip(images, path, max_error=max_error)
    assert np.abs(images.astype(float) - decoded).max() == result.max_error <= max_error


def test_a_looser_bound_or_whole_numbers_give_a_smaller_file(path):
    exact, loose = (round_trip(BYTES, path, max_error=error)[0].bytes for error in (0, 4))
    assert loose < 0.6 * exact < 0.6 * BYTES.nbytes
    assert round_trip(BYTES.astype(np.float32), path, max_error=0)[0].bytes < 1.02 * exact


@pytest.mark.parametrize(("images", "ratio"), [(BYTES, 4), (SCENE, 30)])
def test_ratio_is_met_with_little_to_spare(images, ratio, path):
    result, _ = round_trip(images, path, ratio=ratio)
    assert ratio <= images.nbytes / path.stat().st_size == result.ratio <= 1.021 * ratio


def test_a_ratio_that_needs_no_loss_has_none(path):
    result, decoded = round_trip(BYTES, path, ratio=1.05)
    np.testing.assert_array_equal(decoded, BYTES)
    assert "nothing is lost" in result.note


def test_a_ratio_out_of_reach_is_refused(path):
    with pytest.raises(ValueError, match="out of reach"):
        compress(BYTES, path, ratio=1000)
    assert not list(path.parent.iterdir())


def test_likeness_across_images_is_used(path):
    movie = bytes_scene(64, drift=6)
    shuffled = np.random.default_rng(0).permutation(movie)
    in_order, mixed = (round_trip(a, path, psnr=38)[0].bytes for a in (movie, shuffled))
    assert in_order < 0.7 * mixed


@pytest.mark.parametrize(
    ("goal", "complaint"),
    [
        ({}, "exactly one"),
        ({"psnr": 30, "max_error": 0}, "not psnr and max_error"),
        ({"psnr": float("nan")}, "psnr must be"),
        ({"psnr": float("inf")}, "psnr must be"),
        ({"max_error": -1}, "0 or more"),
        ({"noise_fraction": 0}, "noise_fraction must be"),
        ({"ratio": 0.1}, "1 or more"),
        ({"psnr": 30, "data_range": 0}, "data_range must be"),
    ],
)
def test_bad_goals_are_refused(goal, complaint, path):
    with pytest.raises(ValueError, match=complaint):
        compress(BYTES, path, **goal)


def test_bad_stacks_are_refused(path):
    with pytest.raises(ValueError, match="too large to compress"):
        compress(np.broadcast_to(0, (1, 2**15, 2**15)), path, psnr=30)
