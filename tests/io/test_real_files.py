import gzip
import hashlib

import mrcfile
import numpy as np
import pytest
import scipy.io
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

from eigenimage import read_stack


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("orl", "2e4844a9f4fa4397058f69d6208047170f2e9d399cda18b55c1e8d28f0a83431"),
        ("olivettifaces.mat", "a3f75007cc103363b61a63e06bec8ea4846407682ef6e7c9ae1eb9c1bd0e8a00"),
    ],
)
def test_orl(data, name, digest):
    assert hashlib.sha256(np.asarray(read_stack(data / name))).hexdigest() == digest


@pytest.mark.parametrize(
    ("name", "arrange"),
    [
        ("YaleB_32X32.mat", lambda x: x.transpose(2, 0, 1)),
        ("COIL20.mat", lambda x: [row.reshape(32, 32, order="F") for row in x]),
    ],
)
def test_benchmark_sets(data, name, arrange):
    stack, variables = read_stack(data / name), scipy.io.loadmat(data / name)
    assert_array_equal(stack, arrange(variables["X"]))
    assert_array_equal(stack.labels, variables["Y"].ravel())


def test_mnist(data):
    path = data / "mnist/t10k-images-idx3-ubyte.gz"
    stack = read_stack(path)
    assert stack[:].tobytes() == gzip.decompress(path.read_bytes())[16:]
    assert (stack.shape, stack.labels[:5].tolist()) == ((10000, 28, 28), [7, 2, 1, 0, 4])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_microscopy(data):
    assert_array_equal(read_stack(data / "calcium.tif"), tifffile.imread(data / "calcium.tif"))
    for name in ("ribosome.mrcs", "hand.mrcs"):
        assert_array_equal(read_stack(data / name), mrcfile.read(data / name))
    series = data / "formats/tiff/4D-series.ome.tif"
    assert [axis[:2] for axis in read_stack(series).metadata.axes] == [("t", 7), ("z", 5)]
    assert_array_equal(read_stack(series, axes="n,2,h,w"), tifffile.imread(series)[:, 2])


def test_damaged(data, orl):
    assert_array_equal(read_stack(data / "damaged/header_crlf_s6_4.pgm")[0], orl[53])
    with pytest.raises(ValueError, match="line-end conversion"):
        read_stack(data / "damaged/raster_crlf_s3_1.pgm")


def test_single_pictures_agree_with_pillow(data):
    paths = [p for p in data.glob("formats/*/*.*") if p.stem not in ("4D-series.ome", "12_bit")]
    paths = [path for path in paths if path.parent.name != "ome"]
    assert len(paths) > 30
    for path in paths:
        ours = read_stack(path, key="0" if "multi_size" in path.name else None)[0]
        with Image.open(path) as picture:
            if not picture.mode.startswith("I"):
                picture = ImageOps.exif_transpose(picture).convert("RGBA")
                picture = picture.convert("RGB" if ours.ndim == 3 else "L")
                ours = ours >> 8 if ours.dtype == np.uint16 else ours  # Pillow cuts these.
            assert_array_equal(ours, picture, path.name)


def test_deep_pictures_keep_every_bit(data):
    path = data / "formats/netpbm/12_bit.pgm"
    assert read_stack(path)[0].astype(">u2").tobytes() == path.read_bytes()[-2 * 128 * 128 :]
    for name in ("png/basn2c16.png", "png/basn6a16.png", "tiff/tiff_16bit_RGB.tiff"):
        assert np.any(read_stack(data / "formats" / name)[0] % 257)
