import pickle
import struct

import av
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from eigenimage import read_stack


def record(path, codec, pixels, frames, source="rgb24", **options):
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(
            codec, 25, {"g": "8", "bf": "2"} if codec not in ("ffv1", "wmv2", "flv") else {}
        )
        coder = stream.codec_context
        coder.height, coder.width, coder.pix_fmt = *frames.shape[1:3], pixels
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format=source)))
        container.mux(stream.encode())


@pytest.fixture
def moving(noise):
    picture = noise((8, 12, 3)).repeat(4, 0).repeat(4, 1)
    return np.stack([np.roll(picture, step, 1) for step in range(30)])


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        ("mp4", "h264"),
        ("mkv", "h264"),
        ("avi", "h264"),
        ("avi", "mpeg4"),
        ("ts", "mpeg2video"),
        ("mpg", "mpeg1video"),
        ("mpg", "mpeg2video"),
        ("wmv", "wmv2"),
        ("flv", "flv"),
    ],
)
def test_any_frame_equals_that_of_decoding_in_order(tmp_path, moving, suffix, codec):
    path = tmp_path / f"a.{suffix}"
    record(path, codec, "yuv420p", moving)
    with av.open(path) as container:
        expected = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    stack = read_stack(path)
    assert_array_equal(stack, expected)
    for order in (range(0, 30, 3), range(29, -1, -1)):
        assert_array_equal([stack[n] for n in order], [expected[n] for n in order])
    assert_array_equal(pickle.loads(pickle.dumps(stack))[7], expected[7])


def test_deep_grey_video_keeps_its_values(tmp_path, noise):
    frames = noise((5, 16, 24), "u2")
    record(tmp_path / "a.mkv", "ffv1", "gray16le", frames, "gray16le")
    assert_array_equal(read_stack(tmp_path / "a.mkv")[:], frames, strict=True)


@pytest.mark.parametrize("suffix", ["mp4", "avi", "mkv"])
def test_a_cut_video(tmp_path, moving, suffix):
    path = tmp_path / f"a.{suffix}"
    record(path, "mpeg4", "yuv420p", moving, movflags="faststart")
    path.write_bytes(path.read_bytes()[: -path.stat().st_size // 4])
    with pytest.raises(ValueError, match="cut short"):
        np.asarray(read_stack(path))


@pytest.mark.parametrize("bits", [10, 12])
def test_10_and_12_bits_are_not_stretched(tmp_path, noise, bits):
    frames = noise((5, 16, 24), "u2") >> 16 - bits
    record(tmp_path / "a.mkv", "ffv1", f"gray{bits}le", frames, f"gray{bits}le")
    assert_array_equal(read_stack(tmp_path / "a.mkv")[:], frames, strict=True)


def test_packets_that_show_nothing(data):
    with av.open(data / "shop.avi") as container:
        expected = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    stack = read_stack(data / "shop.avi")
    assert_array_equal(stack, expected)
    assert stack.metadata.axes == (("t", 157, 1 / 15, None),)


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((-1, 0, 0, 1), lambda frames: frames[:, :, ::-1]),
        ((0, 1, -1, 0), lambda frames: np.rot90(frames, -1, (1, 2))),
        ((0, 1, 1, 0), lambda frames: frames.swapaxes(1, 2)),
    ],
)
def test_a_turned_or_mirrored_video(tmp_path, moving, matrix, shown):
    record(path := tmp_path / "a.mp4", "h264", "yuv420p", moving)
    stored, data = read_stack(path)[:], bytearray(path.read_bytes())
    a, b, c, d = np.multiply(matrix, 2**16)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(data)
    assert_array_equal(read_stack(path), shown(stored))


def test_a_split_video(tmp_path, noise):
    frames = noise((12, 16, 24))
    for number in (0, 1):
        record(tmp_path / f"{number}.avi", "ffv1", "gray", frames[6 * number :][:6], "gray")
    assert_array_equal(read_stack(tmp_path), frames)
    assert read_stack(tmp_path).metadata.axes == (("t", 12, 0.04, None),)
