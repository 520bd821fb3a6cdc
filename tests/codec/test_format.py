import hashlib
import io
from pathlib import Path

import numpy as np
import pytest
from codec import plain_decoder, plain_decoder_1
from codec.made_up import bytes_scene, contents, photons, scene, square
from hypothesis import given, settings
from hypothesis import strategies as st

from eigenimage import compress, decompress, read_stack
from eigenimage.codec import lossless, lossless_plan, predictors
from eigenimage.codec.predictive import decode_array, encode_array
from eigenimage.codec.streams import Cursor
from eigenimage.codec.subbands import decode_subbands, encode_subbands
from eigenimage.codec.transform import Transform, from_subbands

HERE = Path(__file__).parent


def digest(images):
    return hashlib.sha256(images.astype(images.dtype.newbyteorder("<")).tobytes()).hexdigest()[:16]


def test_version_1_keeps_its_metadata():
    stack = read_stack(HERE / "version1.eig")
    assert (stack.shape, stack.dtype, stack.pixel_size) == ((20, 19, 10, 2), np.int16, (0.5, 0.25))
    assert (stack.names[19], stack.labels[19]) == ("frame 19.tif", "Zoë")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("version1", "f4982433446a16af"),
        ("version1-floats", "af8bc0a27f2d86d1"),
        ("version1-verbatim", "053892c858d3d067"),
        ("version2", "90c770dc4767ffaf"),
        ("version2-lossless", "ba7429f3551f75cb"),
    ],
)
def test_stored_files_read_for_ever(name, expected):
    path, plain = HERE / f"{name}.eig", plain_decoder if "2" in name else plain_decoder_1
    assert digest(read_stack(path)[:]) == digest(plain.decode(path)) == expected


def test_version_2_keeps_its_mask_and_axes():
    path, images = HERE / "version2-lossless.eig", np.arange(180).reshape(6, 6, 5)
    back = decompress(path)
    assert np.array_equal(back.mask, images % 7 == 0)
    assert np.array_equal(back.data, images)
    assert read_stack(path).metadata.axes == (("t", 2, 0.5, None), ("z", 3, 2.0, -1.0))


def with_hot_pixel(images):
    images[2, 3, 4] = 30_000
    return images


RATES = square(200, 0.2, n=12, side=24)[0]


@pytest.mark.parametrize(
    ("images", "goal"),
    [
        (bytes_scene(9, 21, 30), {"psnr": 33}),
        (bytes_scene(18, 20, 11, drift=5), {"psnr": 40}),
        (scene(3, 17, 9, 3), {"psnr": 115}),  # Sums too large for float32.
        (scene(4, 12, 12).astype(np.float32), {"max_error": 0.01}),
        (np.where(scene(5, 12, 9, 2) > 0.6, np.nan, scene(5, 12, 9, 2)), {"psnr": 40}),
        (with_hot_pixel(photons(RATES)), {"psnr": 30}),
        (photons(RATES, "f4") / 7, {"psnr": 30}),
        (photons(20 + 400 * scene(9, 24, 24, drift=3) ** 4), {"noise_fraction": 1}),
    ],
)
def test_the_specification_gives_the_same_bits(images, goal, path):
    compress(images, path, **goal)
    forms = set()
    assert decompress(path).tobytes() == plain_decoder.decode(path, forms).tobytes()
    assert 0 in forms


@pytest.mark.parametrize("form", range(1, 6))
@pytest.mark.parametrize(
    "images",
    [3 * photons(50 * scene(1, 12, 14, 2).repeat(12, axis=0) ** 3, "f2"), scene(4, 12, 12) > 0.5],
    ids=["counts", "bool"],
)
def test_the_specification_reads_each_lossless_form(form, images, path, small_bands, monkeypatch):
    monkeypatch.setattr(lossless_plan, "FORMS", [form])
    monkeypatch.setattr(lossless, "LEAST_REPEATS", 1)
    compress(images, path, max_error=0)
    forms = set()
    assert images.tobytes() == decompress(path).tobytes()
    assert images.tobytes() == plain_decoder.decode(path, forms).tobytes()
    assert forms == {form}


@pytest.mark.parametrize(
    "values",
    [
        photons(np.full((9, 10, 12, 1), 0.3)),
        photons(np.full((9, 10, 12, 2), 3000)),
        (5 * scene(9, 10, 22, 1)).astype(int) * 50,
        bytes_scene(1, 10, 12, 1) + 9 * (np.arange(9)[:, None, None, None] == np.c_[:12]),
    ],
    ids=["dark", "hurried", "flat", "still"],
)
def test_each_kind_of_predictor_is_as_specified(values, monkeypatch):
    monkeypatch.setattr(predictors, "MANY_PIXELS", 0)
    mean = np.rint(16 * values.mean(axis=0))
    data = encode_array(values, mean)
    np.testing.assert_array_equal(decode_array(Cursor(data), values.shape, mean), values)
    plain = plain_decoder.read_array(io.BytesIO(data), values.shape, mean)
    np.testing.assert_array_equal(plain, values)


@given(
    shape=st.lists(st.integers(1, 3), min_size=7, max_size=7),
    largest=st.sampled_from([1, 600, 2**28]),
    density=st.floats(0, 1),
)
@settings(max_examples=40)
def test_planes_come_back(shape, largest, density):
    rng = np.random.default_rng(0)
    exact = rng.uniform(-2 * largest, largest, shape) * (rng.random(shape) < density)
    data, planes = encode_subbands(exact := exact.astype(np.float32))
    tile, grid = tuple(shape[:4]), tuple(shape[4:])
    assert np.abs(planes - exact.astype(float)).max() < 1.5
    np.testing.assert_array_equal(decode_subbands(Cursor(data), tile, grid), planes)
    plain = plain_decoder.read_planes(io.BytesIO(data), tile, grid)
    np.testing.assert_array_equal(plain, from_subbands(planes, plain.shape))


@pytest.mark.parametrize("largest", [3, 200, 2**12, 2**26])
def test_synthesis_is_integer_arithmetic_at_any_size(largest):
    rng = np.random.default_rng(largest)
    matrices = [rng.integers(-256, 257, (side, side)) for side in (2, 5, 4, 3, 4, 2)]
    planes, shape = rng.integers(-largest, largest, (2, 5, 4, 3, 1, 3, 2)), (2, 15, 8)
    found = Transform(tuple(matrices[:4]), tuple(matrices[4:])).synthesise(planes, shape)
    exact = plain_decoder.synthesise(from_subbands(planes, shape).astype(object), matrices)
    assert found.tolist() == exact.tolist()


def test_equal_stacks_give_equal_files(tmp_path, small_bands):
    for name in "ab":
        compress(bytes_scene(), tmp_path / name, psnr=33)
    assert len(contents(tmp_path / "a")[1]) > 2
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
