import hashlib
import io
from pathlib import Path

import numpy as np
import pytest
from codec import plain_decoder
from codec.made_up import bytes_scene, contents, forge, scene
from hypothesis import given
from hypothesis import strategies as st

from eigenimage import compress, decompress, read_stack
from eigenimage.codec.entropy import decode_planes, encode_planes
from eigenimage.codec.header import pack_transform
from eigenimage.codec.streams import Cursor, pack_counted
from eigenimage.codec.transform import Transform, from_planes

VERSION_1 = Path(__file__).with_name("version1.eig")


def test_version_1_reads_for_ever():
    stack = read_stack(VERSION_1)
    assert (stack.shape, stack.dtype, stack.pixel_size) == ((20, 19, 10, 2), np.int16, (0.5, 0.25))
    assert (stack.names[19], stack.labels[19]) == ("frame 19.tif", "Zoë")
    for images in np.asarray(stack), plain_decoder.decode(VERSION_1):
        digest = hashlib.sha256(images.astype("<i2").tobytes()).hexdigest()
        assert digest == "f4982433446a16af08d706c29c8bafa4b6d6e56cb71a69dc39ccd8a70c87f127"


def test_version_2_reads_for_ever():
    """The file holds these images without loss, and the mask."""
    path, images = VERSION_1.with_name("version2.eig"), np.arange(180, dtype="i2").reshape(6, 6, 5)
    back = decompress(path)
    assert np.array_equal(back.mask, images % 7 == 0)
    assert back.data.tolist() == plain_decoder.decode(path).tolist() == images.tolist()
    assert read_stack(path).metadata.axes == (("t", 2, 0.5, None), ("z", 3, 2.0, -1.0))


@pytest.mark.parametrize(
    ("images", "goal"),
    [
        (bytes_scene(9, 21, 30), {"psnr": 33}),
        (bytes_scene(18, 20, 11, drift=5), {"psnr": 40}),
        (scene(3, 17, 9, 3), {"psnr": 115}),  # Sums too large for float32.
        (scene(4, 12, 12).astype(np.float32), {"max_error": 0.01}),
        (bytes_scene(4, 12, 12).astype(np.float16), {"max_error": 0}),
        (scene(4, 12, 12, 2).astype(np.float32), {"max_error": 0}),
        (np.where(scene(5, 12, 9, 2) > 0.6, np.nan, scene(5, 12, 9, 2)), {"psnr": 40}),
        (scene(4, 12, 12) > 0.5, {"max_error": 0}),
    ],
)
def test_the_specification_gives_the_same_bits(images, goal, path, small_bands):
    compress(images, path, **goal)
    assert decompress(path).tobytes() == plain_decoder.decode(path).tobytes()


def test_the_worked_example(path):
    one, none = np.array([[256]]), np.eye(0, dtype=int)
    transform = Transform((one, one, np.array([[181, 181], [181, -181]]), one), (none, none))
    band = b"\1" + encode_planes(np.array([3, -1]).reshape(1, 1, 2, 1, 1, 1, 1))
    layout = {"shape": [1, 1, 2], "dtype": "uint8", "chunk": 1, "band": 1, "whole": False}
    steps = {"offset": 100, "step": 8, "mean_step": 0, "correction_step": 0, "low": 0, "high": 255}
    forge(path, layout | steps, {"model": pack_transform(transform), "0": pack_counted(band)})
    assert decompress(path).tolist() == [[[111, 122]]]


@given(
    shape=st.lists(st.integers(1, 3), min_size=7, max_size=7),
    largest=st.sampled_from([1, 600, 2**28]),
    density=st.floats(0, 1),
)
def test_planes_come_back(shape, largest, density):
    rng = np.random.default_rng(0)
    planes = rng.integers(-largest, largest + 1, shape) * (rng.random(shape) < density)
    data, tile, grid = encode_planes(planes), tuple(shape[:4]), tuple(shape[4:])
    np.testing.assert_array_equal(decode_planes(Cursor(data), tile, grid), planes)
    plain = plain_decoder.read_planes(io.BytesIO(data), tile, grid)
    np.testing.assert_array_equal(plain, from_planes(planes, plain.shape))


@pytest.mark.parametrize("largest", [3, 200, 2**12, 2**26])
def test_synthesis_is_integer_arithmetic_at_any_size(largest):
    rng = np.random.default_rng(largest)
    matrices = [rng.integers(-256, 257, (side, side)) for side in (2, 5, 4, 3, 4, 2)]
    planes, shape = rng.integers(-largest, largest, (2, 5, 4, 3, 1, 3, 2)), (2, 15, 8)
    found = Transform(tuple(matrices[:4]), tuple(matrices[4:])).synthesise(planes, shape)
    exact = plain_decoder.synthesise(from_planes(planes, shape).astype(object), matrices)
    assert found.tolist() == exact.tolist()


def test_equal_stacks_give_equal_files(tmp_path, small_bands):
    for name in "ab":
        compress(bytes_scene(), tmp_path / name, psnr=33)
    assert len(contents(tmp_path / "a")[1]) > 2
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
