"""Sizes on real stacks, against other codecs' on the same."""

from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from codec.made_up import photons, scene, square, true_psnr
from pcodec import ChunkConfig, standalone

from eigenimage import compress, decompress, read_stack


def mri():
    nibabel = pytest.importorskip("nibabel")
    series = nibabel.load(Path(nibabel.__file__).parent / "tests/data/example4d.nii.gz")
    return np.ascontiguousarray(np.asarray(series.dataobj)[..., 0].T)


def real(name, data):
    return mri() if name == "MRI" else read_stack(data / name, grey=name == "shop.avi")[:]


@pytest.mark.parametrize(
    ("name", "psnr", "peer"),
    [
        ("orl", 30, 158_000),  # An AVIF mosaic
        ("orl", 35, 412_000),
        ("shop.avi", 38, 62_500),  # x265
        ("MRI", 35, 11_870),
        ("calcium.tif", 40, 73_000),  # Format version 1
    ],
)
def test_lossy_files_are_smaller_than_the_best_peer(name, psnr, peer, data, path):
    images = real(name, data)
    assert compress(images, path, psnr=psnr).bytes < peer
    assert psnr <= true_psnr(images, decompress(path)) <= psnr + 0.1


def best_peer(images):
    sizes = [len(standalone.simple_compress(images.ravel(), ChunkConfig(enable_8_bit=True)))]
    sizes += [
        len(imagecodecs.blosc_encode(images, 5, compressor="zstd", shuffle=s)) for s in (1, 2)
    ]
    if images.dtype.kind != "f" and images.ndim == 3:
        unsigned = images.astype(f"u{images.itemsize}")
        sizes.append(sum(len(imagecodecs.jpegls_encode(image)) for image in unsigned))
    return min(sizes)


@pytest.mark.parametrize(
    "name", ["MRI", "two-photon.h5", "COIL20.mat", "mnist/t10k-images-idx3-ubyte.gz", "hand.mrcs"]
)
def test_lossless_files_of_real_stacks_are_as_small_as_any_peers(name, data, path):
    images = real(name, data)[:2000]
    assert compress(images, path, max_error=0).bytes < 1.01 * best_peer(images)
    assert decompress(path).tobytes() == images.tobytes()


@pytest.mark.parametrize(
    "make",
    [
        lambda: photons(np.full((400, 64, 64), 0.15)),
        lambda: 100 + 16 * photons(square(30, 3, side=96)[0]),
        lambda: photons(square(900, 0, n=400, side=96, speed=1)[0]),
        lambda: 0.37 * photons(square(30, 3, side=96)[0], "f4"),
        lambda: np.tile(photons(300 * scene(7, 100, 100)), (20, 1, 1)),
        lambda: (6 * scene(400, 64, 64, drift=2) ** 4).astype("u1") * 40,
    ],
    ids=["sparse", "gain", "on black", "float gain", "repeats", "labels"],
)
def test_lossless_files_of_other_kinds_are_too(make, path):
    images = make()
    assert compress(images, path, max_error=0).bytes < 1.01 * best_peer(images)
    assert decompress(path).tobytes() == images.tobytes()
