import errno
import io
import os
import tracemalloc
import zipfile

import h5py
import mrcfile
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal
from PIL import Image

from eigenimage import read_stack
from eigenimage.core.blocks import derive
from eigenimage.core.conversion import as_stack
from eigenimage.core.threads import single_blas_thread
from eigenimage.io.container import write_container
from eigenimage.io.formats import tiff_writing
from eigenimage.io.writing import check_stack_output, write_stack

OUTPUTS = ["out", "out.tif", "out.mrcs", "out.npy", "out.h5", "out.zarr"]
THEIR_READERS = {
    "out.tif": tifffile.imread,
    "out.npy": np.load,
    "out.h5": lambda path: h5py.File(path)["images"][:],
    "out.zarr": lambda path: zarr.open_group(path)["images"][:],
}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("name", ["out", *THEIR_READERS])
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((3, 6, 5), "u1"),
        ((1, 6, 3), "i2"),
        ((12, 1, 5), ">f4"),
        ((4, 6, 5, 3), "u2"),
        ((2, 6, 5, 4), "u1"),
        ((2, 6, 5, 2), "f8"),
    ],
)
def test_round_trip(tmp_path, noise, name, shape, dtype):
    images = noise(shape, dtype)
    write_stack(tmp_path / name, images)
    assert read_stack(tmp_path / name).dtype.name == images.dtype.name
    assert_array_equal(read_stack(tmp_path / name), images)
    if name == "out.tif":  # ImageJ's layout: channels as planes, and no axis of one image
        images = np.moveaxis(images, 3, 1) if images.ndim == 4 else images
        images = images[0] if len(images) == 1 else images
    if name in THEIR_READERS:
        assert_array_equal(THEIR_READERS[name](tmp_path / name), images)


@pytest.mark.parametrize("name", ["out", "out.tif", "out.mrcs"])
def test_one_channel_is_written_as_grey(tmp_path, noise, name):
    images = noise((5, 6, 7, 1))
    write_stack(tmp_path / name, images)
    assert_array_equal(read_stack(tmp_path / name), images[..., 0])


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "f4"])
def test_mrc_is_valid_and_keeps_the_pixel_size(tmp_path, noise, dtype):
    images = noise((3, 700, 600), dtype)
    mrcfile.write(tmp_path / "in.mrc", images, voxel_size=(1.06, 2, 1))
    write_stack(tmp_path / "out.mrcs", images, like=read_stack(tmp_path / "in.mrc"))
    assert mrcfile.validate(tmp_path / "out.mrcs", io.StringIO())
    with mrcfile.open(tmp_path / "out.mrcs") as file:
        assert_array_equal(file.data, images)
        assert file.voxel_size.item()[:2] == pytest.approx((1.06, 2))


@pytest.mark.parametrize(
    ("name", "images"),
    [
        ("out.mrc", np.full((1, 2, 2), 2**24 + 1)),
        ("out.mrc", np.zeros((1, 2, 2, 3), "u1")),
        ("out.tif", np.zeros((3, 4, 1), "u1")),
        ("out.png", np.zeros((2, 4, 4), "u1")),
        ("out.jpg", np.zeros((1, 4, 4), "u1")),
    ],
)
def test_a_format_refuses_what_it_cannot_hold(tmp_path, name, images):
    with pytest.raises(ValueError, match="Write a"):
        write_stack(tmp_path / name, images)
    assert not contents(tmp_path)


def test_a_very_long_tiff_has_one_directory(tmp_path, noise, monkeypatch):
    monkeypatch.setattr(tiff_writing, "MOST_DIRECTORIES", 4)
    images = noise()
    write_stack(tmp_path / "out.tif", images)
    assert_array_equal(read_stack(tmp_path / "out.tif"), images)
    assert_array_equal(tifffile.imread(tmp_path / "out.tif"), images)


@pytest.mark.parametrize("name", ["out", "out.tif", "out.h5", "out.zarr"])
def test_names_labels_and_pixel_size_survive(tmp_path, folder, noise, name):
    stack = read_stack(folder({"007/2.tif": noise()[0], "Zoë/1 a.tif": noise()[0]}))
    stack = stack.annotated(pixel_size=(0.5, 0.25))
    write_stack(tmp_path / name, stack)
    back = read_stack(tmp_path / name)
    assert (back.names, back.labels.tolist()) == (stack.names, ["007", "Zoë"])
    assert back.pixel_size == (0.5, 0.25)


def test_a_folder_keeps_each_format_that_loses_nothing(tmp_path, folder, noise):
    names = ["1.pgm", "2.PNG", "3.bmp", "4.gif", "5", "6.jpg", "7.jpg", "7.png"]
    stack = read_stack(folder(dict(zip(names, noise((8, 6, 5)), strict=True))))
    write_stack(tmp_path / "out", stack)
    names[5:7] = "6.png", "7.jpg.png"
    assert read_stack(tmp_path / "out").names == names
    assert_array_equal([Image.open(tmp_path / "out" / name).convert("L") for name in names], stack)


def test_deep_values_are_kept_in_and_out(tmp_path, folder):
    values = np.array([[0, 200, 300, 4000, 65535]], np.uint16)
    root = folder({"a.png": values})
    (root / "b.pgm").write_bytes(b"P5 5 1 4095\n" + (values % 4096).astype(">u2").tobytes())
    write_stack(tmp_path / "out", read_stack(root))
    assert_array_equal(Image.open(tmp_path / "out/a.png"), values)
    assert_array_equal(Image.open(tmp_path / "out/b.pgm"), values % 4096)


def test_overshoot_is_rounded_and_clipped(tmp_path, folder):
    like = read_stack(folder({"a.png": np.zeros((1, 4), np.uint8)}))
    floats = np.array([[[-20, 0.6, 254.4, 300]]])
    write_stack(tmp_path / "out", floats, like=like)
    write_stack(tmp_path / "one.png", floats)
    for name in ("out/a.png", "one.png"):
        assert np.asarray(Image.open(tmp_path / name)).tolist() == [[0, 1, 254, 255]]
    with pytest.raises(ValueError, match="without loss"):
        write_stack(tmp_path / "two.png", floats / 300)
    with pytest.raises(ValueError, match="NaN"):
        write_stack(tmp_path / "three", floats * np.nan, like=like)


@pytest.mark.parametrize("name", ["../evil.png", "a/../../evil.png", "..\\evil.png", "{}/evil.png"])
def test_names_cannot_leave_the_folder(tmp_path, folder, noise, name):
    picture = folder({"a.png": noise()[0]}) / "a.png"
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo(name.format(tmp_path)), picture.read_bytes())
    before = contents(tmp_path)
    with pytest.raises(ValueError, match="outside the output folder"):
        write_stack(tmp_path / "out", read_stack(tmp_path / "a.zip"))
    assert contents(tmp_path) == before


def test_an_input_is_never_the_output(tmp_path, folder, noise):
    root = folder({"s1/a.png": noise()[0]})
    (tmp_path / "link").symlink_to(root)
    os.link(root / "s1/a.png", tmp_path / "twin.png")
    before = contents(tmp_path)
    cases = [(root, path) for path in (root, root / "s1/b.tif", tmp_path, tmp_path / "link")]
    cases += [(root / "*/*.png", root), (root / "s1/a.png", tmp_path / "twin.png")]
    for source, output in cases:
        stack = read_stack(source)
        for images in (stack, derive(stack, np.negative)):
            with pytest.raises(ValueError, match="input"):
                write_stack(output, images, overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", OUTPUTS)
def test_replacing_is_opt_in_and_keeps_permissions(tmp_path, noise, name):
    path, images = tmp_path / name, noise()
    write_stack(path, noise())
    path.chmod(0o700)
    with pytest.raises(FileExistsError, match="--force"):
        check_stack_output(path, as_stack(images), overwrite=False)
    write_stack(path, images, overwrite=True)
    assert_array_equal(read_stack(path), images)
    assert (path.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (0o700, [path])


@pytest.mark.parametrize("name", OUTPUTS)
def test_force_never_wipes_unrelated_files(tmp_path, noise, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / "holiday.png").write_text("precious")
    with pytest.raises(OSError, match=r"holiday\.png|is a folder"):
        write_stack(tmp_path / name, noise(), overwrite=True)
    assert (tmp_path / name / "holiday.png").read_text() == "precious"


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_interrupt_leaves_the_old_output(tmp_path, noise, name):
    def interrupt(block):
        if block.any():
            raise KeyboardInterrupt
        return block

    write_stack(tmp_path / name, noise((2, 6, 5)))
    before, images = contents(tmp_path), np.zeros((2, 1024, 1024), np.uint8)
    images[1] = 1
    with pytest.raises(KeyboardInterrupt):
        write_stack(tmp_path / name, derive(as_stack(images), interrupt), overwrite=True)
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_container(tmp_path / "a.model", "model", {}, [("x", b"old")], overwrite=False)
    before = contents(tmp_path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*a\.model"):
        write_container(tmp_path / "a.model", "model", {}, [("x", b"new")], overwrite=True)
    assert contents(tmp_path) == before


def test_a_pipe_is_not_replaced(tmp_path, noise):
    os.mkfifo(tmp_path / "pipe.npy")
    with pytest.raises(ValueError, match="pipe"):
        write_stack(tmp_path / "pipe.npy", noise(), overwrite=True)


@pytest.mark.parametrize("suffix", ["npy", "tif", "mrcs"])
def test_copying_holds_a_few_blocks_only(tmp_path, suffix):
    images = np.broadcast_to(np.int16(7), (500, 256, 256))
    tracemalloc.start()
    with single_blas_thread(most=1):
        write_stack(tmp_path / f"a.{suffix}", images)
        write_stack(tmp_path / f"b.{suffix}", read_stack(tmp_path / f"a.{suffix}"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < images.nbytes / 3
