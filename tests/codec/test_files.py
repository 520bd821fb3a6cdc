import os
import pickle
import tracemalloc

import numpy as np
import pytest
from codec.made_up import bytes_scene, true_psnr

from eigenimage import compress, decompress, read_stack, write_stack
from eigenimage.codec import passes
from eigenimage.core.conversion import as_stack
from eigenimage.io.container import Container

IMAGES = bytes_scene()


class Long:
    """Many images that are never all in memory."""

    images, dtype = bytes_scene(10, 64, 64), np.dtype(np.uint8)

    def __init__(self, count):
        self.shape, self.images_read = (count, 64, 64), 0

    def __getitem__(self, span):
        start, stop, _ = span.indices(self.shape[0])
        self.images_read += stop - start
        return self.images[np.arange(start, stop) ** 2 // 7 % 10]


@pytest.fixture
def folder(tmp_path):
    names = [f"{label}/{shot}.png" for label in ("007", "Zoë") for shot in range(5)]
    write_stack(tmp_path / "faces", as_stack(Long(10)).annotated(names=names))
    return tmp_path / "faces"


@pytest.mark.parametrize("labels", [["Zoë", "007", "7"], [2**60, -1, 0]])
def test_names_labels_and_pixel_size_come_back(labels, path):
    compress(
        as_stack(Long(3)).annotated(names="abc", labels=labels, pixel_size=(2, 0.1)), path, psnr=30
    )
    stack = pickle.loads(pickle.dumps(read_stack(path)))
    assert (stack.names, stack.labels.tolist(), stack.pixel_size) == (list("abc"), labels, (2, 0.1))
    np.testing.assert_array_equal(stack, decompress(path))


def test_an_image_costs_one_chunk(path, small_bands, monkeypatch):
    compress(IMAGES, path, max_error=0)
    stack, fetched, read_bytes = read_stack(path), [], Container.read_bytes
    monkeypatch.setattr(Container, "read_bytes", lambda *a: fetched.append(a[1]) or read_bytes(*a))
    for index in range(stack.source.chunk, 2 * stack.source.chunk):
        stack[index][:] = 0  # What a reader does to its images stays its own affair.
        np.testing.assert_array_equal(stack[index], IMAGES[index])
    assert fetched == ["1"]
    np.testing.assert_array_equal(stack[3:18:2], IMAGES[3:18:2])


def test_both_directions_stream_in_few_passes(path, monkeypatch):
    monkeypatch.setattr(passes, "BAND_VALUES", 2**17)
    monkeypatch.setattr("eigenimage.core.sources.Source.most_threads", 2)
    stack = Long(7000)
    tracemalloc.start()
    try:
        result = compress(stack, path, psnr=24)
        decompress(path, path.with_suffix(".npy"))
        assert tracemalloc.get_traced_memory()[1] < 7000 * 64 * 64
    finally:
        tracemalloc.stop()
    assert 24 <= result.psnr <= 24.1
    assert stack.images_read < 3.5 * 7000


def test_nothing_is_overwritten_unasked_and_an_input_never(path):
    compress(IMAGES, path, psnr=30)
    before = path.read_bytes()
    with pytest.raises(FileExistsError):
        compress(IMAGES, path, psnr=40)
    with pytest.raises(ValueError, match="also an input"):
        compress(read_stack(path), path, psnr=20, overwrite=True)
    with pytest.raises(ValueError, match="out of reach"):
        compress(IMAGES, path, ratio=1000, overwrite=True)
    assert path.read_bytes() == before


def test_the_commands_bring_a_folder_back(run, folder, path, tmp_path):
    report = run("compress", folder, "-o", path, "--psnr", 35, "--json").json
    assert run("decompress", path, "-o", tmp_path / "back", "--json").json["images"] == 10
    before, after = read_stack(folder), read_stack(tmp_path / "back")
    assert after.names == before.names
    assert report["psnr"] == pytest.approx(true_psnr(before[:], after[:]))
    assert report["bytes"] == path.stat().st_size
    assert report["worst_name"] == before.names[report["worst_image"]]


def test_the_command_says_when_it_betters_the_goal(run, folder, path):
    outcome = run("compress", folder, "-o", path, "--psnr", 150)
    assert "loses nothing" in outcome.err
    assert f"{path.stat().st_size:,}" in outcome.out


def test_the_command_has_no_lossy_default(run, folder, path):
    outcome = run("compress", folder, "-o", path)
    assert outcome.status != 0
    assert "--psnr" in outcome.err
    assert not path.exists()


def test_other_commands_take_a_compressed_stack(run, path, tmp_path):
    compress(IMAGES, path, psnr=35)
    assert run("fit", path, "-o", tmp_path / "model", "--components", "3x3").status == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_readers_do_not_share_a_file_position(tmp_path):
    images = np.random.default_rng(0).integers(0, 9, (50, 256, 256), dtype=np.uint8)
    compress(images, tmp_path / "x.eig", max_error=0)
    stack = read_stack(tmp_path / "x.eig")
    shared = stack.source.inputs[0]._file._archive.fp.fileno()
    position = os.lseek(shared, 0, os.SEEK_CUR)
    if not (child := os.fork()):
        os._exit(not np.array_equal(stack[20], images[20]))
    assert os.waitpid(child, 0)[1] == 0
    assert os.lseek(shared, 0, os.SEEK_CUR) == position


def test_the_file_may_not_pose_as_another_format(tmp_path):
    with pytest.raises(ValueError, match=r"End it in \.eig"):
        compress(IMAGES, tmp_path / "x.tif", psnr=30)


def test_info_names_the_images_of_each_damaged_chunk(run, tmp_path):
    images, path = (
        np.random.default_rng(0).integers(0, 9, (50, 256, 256), np.uint8),
        tmp_path / "x.eig",
    )
    compress(images, path, max_error=0)
    assert (
        run("info", path, "--json").json.items() >= {"kind": "compressed", "labels": None}.items()
    )
    data = bytearray(path.read_bytes())
    data[-5000] ^= 1
    path.write_bytes(data)
    assert "to 49)" in run("info", path).err
