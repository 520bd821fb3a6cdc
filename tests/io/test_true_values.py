"""All the frames and the true values, or an error with the true cause."""

import logging
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import h5py
import mrcfile
import numpy as np
import pytest
import scipy.io
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from eigenimage import read_stack, write_stack

IMAGES = np.random.default_rng(0).integers(100, 3000, (12, 20, 18)).astype("u2")
LABELS = ["Zoë", "007", "Ира"] * 4


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("chunks", [None, (1, 20, 18)])
def test_hdf5_that_was_never_written(chunks):
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset("x", IMAGES.shape, "u2", chunks=chunks)
        if chunks:
            dataset[:7] = IMAGES[:7]
    with pytest.raises(ValueError, match=r"never written.*--sparse"):
        read_stack("a.h5")
    assert not read_stack("a.h5", sparse=True)[7:].any()


def test_a_half_filled_zarr_shard():
    array = zarr.create_array(
        "a.zarr", shape=(11, 20, 18), dtype="u2", chunks=(1, 20, 18), shards=(8, 20, 18)
    )
    array[:10] = IMAGES[:10]
    with pytest.raises(ValueError, match="1 of its 2 shards"):
        read_stack("a.zarr")
    array[10] = IMAGES[10]
    assert_array_equal(read_stack("a.zarr"), IMAGES[:11])


def test_hdf5_links():
    with h5py.File("master.h5", "w") as master:
        for number, part in enumerate(np.split(IMAGES, 2), 1):
            with h5py.File(f"part{number}.h5", "w") as file:
                file["data"] = part
            master[f"entry/data/data_{number:06}"] = h5py.ExternalLink(f"part{number}.h5", "data")
        master["entry/instrument/pixel_mask"] = np.zeros((20, 18), "u4")
        master["entry/loop"] = h5py.SoftLink("/entry")
    assert_array_equal(read_stack("master.h5"), IMAGES)
    assert_array_equal(read_stack("master.h5", key="entry/data/data_000002"), IMAGES[6:])
    with pytest.raises(ValueError, match="input"):
        write_stack("part2.h5", read_stack("master.h5"), overwrite=True)
    Path("part2.h5").unlink()
    with pytest.raises(ValueError, match=r"link .*part2\.h5, which is missing"):
        read_stack("master.h5")


def test_an_hdf5_virtual_dataset():
    layout = h5py.VirtualLayout(IMAGES.shape, IMAGES.dtype)
    for start in (0, 6):
        with h5py.File(f"part{start}.h5", "w") as file:
            file["data"] = IMAGES[start : start + 6]
            layout[start : start + 6] = h5py.VirtualSource(file["data"])
    with h5py.File("all.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    assert_array_equal(read_stack("all.h5"), IMAGES)
    Path("part6.h5").unlink()
    with pytest.raises(ValueError, match=r"part6\.h5, which is missing"):
        read_stack("all.h5")


def test_hdf5_plugin_filters():
    hdf5plugin = pytest.importorskip("hdf5plugin")
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", data=IMAGES, compression=hdf5plugin.Bitshuffle())
    code = "import sys, eigenimage; {}; print(eigenimage.read_stack('a.h5')[:].sum())"
    there, absent = (
        subprocess.run([sys.executable, "-c", code.format(step)], capture_output=True, text=True)
        for step in ("pass", "sys.modules['hdf5plugin'] = None")
    )
    assert int(there.stdout) == IMAGES.sum()
    assert "filter 32008 bitshuffle" in absent.stderr
    assert "pip install hdf5plugin" in absent.stderr


def test_imagejs_signed_16_bits():
    signed = IMAGES.astype("i2") - 1000
    facts = {"axes": "TYX", "cf": 0, "c0": -32768.0, "c1": 1.0}
    tifffile.imwrite(
        "a.tif", (signed.astype(int) + 32768).astype("u2"), kind="imagej", metadata=facts
    )
    assert_array_equal(read_stack("a.tif")[:], signed, strict=True)


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"resolution": (96, 96), "resolutionunit": "INCH"}, None),
        ({"resolution": (37.8, 37.8), "resolutionunit": "CENTIMETER"}, None),
        ({"resolution": (2540, 2540), "resolutionunit": "INCH"}, (10, 10)),
        (
            {
                "extratags": [
                    (34682, "s", 0, "[Scan]\r\nPixelWidth=3e-06\r\nPixelHeight=2e-06\r\n", True)
                ]
            },
            (2, 3),
        ),
    ],
)
def test_only_a_measurement_is_a_pixel_size(options, size):
    tifffile.imwrite("a.tif", IMAGES[0], metadata=None, **options)
    assert read_stack("a.tif").pixel_size == size


def test_bytes_in_an_old_mrc_file():
    pixels = (IMAGES // 12).astype("u1")
    with mrcfile.new("a.mrc", pixels.view("i1")) as file:
        file.header.dmin, file.header.dmax, file.header.nversion = pixels.min(), pixels.max(), 0
    assert_array_equal(read_stack("a.mrc")[:], pixels, strict=True)


def test_resizing_keeps_detail_at_a_large_offset():
    np.save("a.npy", IMAGES / 3000)
    np.save("b.npy", IMAGES / 3000 + 1e9)
    low, high = (read_stack(name, resize=(10, 9))[:] for name in ("a.npy", "b.npy"))
    assert_allclose(high - 1e9, low, atol=1e-5)


def test_a_write_that_would_lose_the_contrast_must_be_asked_for():
    like, small = (IMAGES // 12).astype("u1"), IMAGES / 3000
    for name, images, dtype in (("a.mrc", small + 1e9, "f4"), ("a/", small, "u1")):
        with pytest.raises(ValueError, match="dtype="):
            write_stack(name, images, like=like)
        assert not list(Path().iterdir())
        write_stack(name, images, like=like, dtype=dtype)
        Path(name).rename(f"../{Path.cwd().name}-{dtype}")
    write_stack("b.mrc", small)
    assert_allclose(read_stack("b.mrc"), small, rtol=1e-7)


@pytest.mark.parametrize("kind", ["cell", "char"])
def test_matlab_text_labels(kind):
    labels = np.array(LABELS, object if kind == "cell" else str)
    scipy.io.savemat("5.mat", {"X": IMAGES.transpose(1, 2, 0), "labels": labels})
    codes = [np.frombuffer(text.encode("utf-16-le"), "<u2")[:, None] for text in LABELS]
    with h5py.File("73.mat", "w", userblock_size=512) as file:

        def store(name, values, kind):
            file[name] = values
            file[name].attrs["MATLAB_class"] = np.bytes_(kind)
            return file[name].ref

        store("X", IMAGES.transpose(0, 2, 1), "uint16")
        if kind == "cell":
            cells = [store(f"#refs#/{at}", text, "char") for at, text in enumerate(codes)]
            store("labels", np.array([cells], h5py.ref_dtype), "cell")
        else:
            store("labels", np.hstack(codes), "char")
    with Path("73.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    for name in ("5.mat", "73.mat"):
        assert_array_equal(read_stack(name), IMAGES)
        assert read_stack(name).labels.tolist() == LABELS


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_zip_names_that_do_not_say_their_encoding(encoding):
    name = "Zoë".encode(encoding)
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("Q" * len(name) + "/1.pgm", b"P5 1 1 255\n\0")
    Path("a.zip").write_bytes(Path("a.zip").read_bytes().replace(b"Q" * len(name), name))
    assert read_stack("a.zip").labels.tolist() == ["Zoë"]


def test_several_images_in_one_pgm():
    Path("a.pgm").write_bytes(
        b"".join(b"P5 18 20 4095\n" + x.astype(">u2").tobytes() for x in IMAGES)
    )
    assert_array_equal(read_stack("a.pgm"), IMAGES)


def test_an_interlaced_png_is_read_in_silence(caplog):
    def chunk(name, data):
        return (
            struct.pack(">I4s", len(data), name) + data + struct.pack(">I", zlib.crc32(name + data))
        )

    head = chunk(b"IHDR", struct.pack(">2I5B", 1, 1, 8, 0, 0, 0, 1))
    Path("a.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(b"\0\7")) + chunk(b"IEND", b"")
    )
    with caplog.at_level(logging.WARNING, "imagecodecs"):
        assert read_stack("a.png")[:].tolist() == [[[7]]]
    assert not caplog.records


def test_output_that_cannot_encode_a_label(monkeypatch):
    np.save("a.npy", IMAGES)
    Path("labels").write_text("\n".join(LABELS), "utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    for command in (["enroll", "g", "a.npy", "--labels", "labels"], ["identify", "g", "a.npy"]):
        done = subprocess.run(
            [sys.executable, "-m", "eigenimage", *command], capture_output=True, check=True
        )
    assert rb"Zo\xeb" in done.stdout
