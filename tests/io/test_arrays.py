import gzip
import struct
import sys
import zipfile

import h5py
import mrcfile
import numpy as np
import pytest
import scipy.io
import scipy.ndimage
import zarr
from numpy.testing import assert_array_equal

from eigenimage import read_stack
from eigenimage.io import raw, registry
from eigenimage.io.formats import npy


@pytest.mark.parametrize("slab", [1, 2**18])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("axes", "store"),
    [
        ("nhw", lambda x: x),
        ("hwn", lambda x: x.transpose(1, 2, 0)),
        ("wnh", lambda x: x.transpose(2, 0, 1)),
        ("nnhw", lambda x: x.reshape(2, 3, 5, 7)),
        ("nhwn", lambda x: x.reshape(2, 3, 5, 7).transpose(0, 2, 3, 1)),
        ("n,h,w,11", lambda x: np.stack([0 * x] * 11 + [x], axis=3)),
        ("nhw", lambda x: x.reshape(6, 35)),
        ("whn", lambda x: x.T.reshape(35, 6)),
    ],
)
def test_axes(tmp_path, noise, monkeypatch, axes, store, order, slab):
    monkeypatch.setattr(raw, "_SLAB_BYTES", slab)
    images = noise((6, 5, 7), "i2")
    np.save(tmp_path / "a.npy", np.asarray(store(images), ">i2", order=order))
    stack = read_stack(tmp_path / "a.npy", axes=axes, image_shape=(5, 7))
    assert_array_equal(stack[:], images, strict=True)
    assert_array_equal(stack[2:5], images[2:5])


@pytest.mark.parametrize(
    ("stored", "read"),
    [
        ((12, 10), (1, 12, 10)),
        ((64, 64), (1, 64, 64)),
        ((200, 4, 4), (200, 4, 4)),
        ((5, 12, 10, 3), (5, 12, 10, 3)),
        ((5, 3, 12, 10), (5, 12, 10, 3)),
        ((5, 1, 12, 10), (5, 12, 10)),
    ],
)
def test_customary_shapes(tmp_path, noise, stored, read):
    np.save(tmp_path / "a.npy", noise(stored))
    assert np.asarray(read_stack(tmp_path / "a.npy")).shape == read


@pytest.mark.parametrize("shape", [(30, 784), (40, 30, 3), (32, 32, 500), (6, 7, 8, 9), (9,)])
def test_ambiguous_shapes_name_the_option(tmp_path, noise, shape):
    np.save(tmp_path / "a.npy", noise(shape))
    with pytest.raises(ValueError, match="--axes"):
        read_stack(tmp_path / "a.npy")


@pytest.mark.parametrize("axes", ["nh", "nhh", "tyx", "hw", "9hw", "nnnhw"])
def test_wrong_axes(tmp_path, noise, axes):
    np.save(tmp_path / "a.npy", noise())
    with pytest.raises(ValueError, match="--axes"):
        read_stack(tmp_path / "a.npy", axes=axes)


@pytest.mark.parametrize(("dtype", "cause"), [(object, "pickled"), (complex, "real numbers")])
def test_only_real_numbers(tmp_path, dtype, cause):
    np.save(tmp_path / "a.npy", np.zeros((2, 5, 5), dtype))
    with pytest.raises(ValueError, match=cause):
        read_stack(tmp_path / "a.npy")


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_pairs_images_with_their_labels(tmp_path, noise, monkeypatch, save, in_place):
    monkeypatch.setattr(npy, "LARGEST_CHUNK", 0 if in_place else 2**24)
    images = noise()
    save(tmp_path / "a.npz", x_train=noise(), y_train=[0] * 5, x_test=images, y_test=list("abcde"))
    with pytest.raises(ValueError, match=r"x_train.*x_test.*--key"):
        read_stack(tmp_path / "a.npz")
    stack = read_stack(tmp_path / "a.npz", key="x_test")
    assert_array_equal(stack, images)
    assert stack.labels.tolist() == list("abcde")


@pytest.fixture
def smooth(noise):
    return scipy.ndimage.gaussian_filter(noise((49, 16, 16), "f8"), (0, 2, 2))


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize(
    "store",
    [
        lambda x: x,
        lambda x: x.transpose(1, 2, 0),
        lambda x: x.T.reshape(256, 49),
        lambda x: x.T.reshape(256, 49).T,
    ],
)
def test_matlab_layouts(tmp_path, smooth, store, labelled):
    labels = {"gnd": np.arange(49.0)[:, None]} if labelled else {}
    scipy.io.savemat(tmp_path / "a.mat", {"fea": store(smooth), "note": "text", **labels})
    stack = read_stack(tmp_path / "a.mat")
    assert_array_equal(stack, smooth)
    assert not labelled or repr(stack.labels.tolist()) == repr(list(range(49)))


def test_matlab_asks_when_nothing_tells(tmp_path, noise):
    images = noise((5, 12, 10))
    scipy.io.savemat(tmp_path / "a.mat", {"X": images.transpose(1, 2, 0)})
    with pytest.raises(ValueError, match="--axes hwn"):
        read_stack(tmp_path / "a.mat")
    scipy.io.savemat(tmp_path / "a.mat", {"X": images.T.reshape(120, 5).T, "Y": np.arange(5)})
    with pytest.raises(ValueError, match="--image-shape"):
        read_stack(tmp_path / "a.mat")
    assert_array_equal(read_stack(tmp_path / "a.mat", image_shape=(12, 10)), images)


def test_matlab_with_a_damaged_storage_type(tmp_path, noise):
    scipy.io.savemat(tmp_path / "a.mat", {"X": noise((8, 8, 5))})
    data = (tmp_path / "a.mat").read_bytes()
    tags = struct.pack("<II", 2, 320), struct.pack("<II", 200, 320)
    (tmp_path / "a.mat").write_bytes(data.replace(*tags))
    with pytest.raises(ValueError, match="X is damaged"):
        read_stack(tmp_path / "a.mat")


def test_matlab_7_3(tmp_path, smooth):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["X"] = smooth.transpose(1, 2, 0).T
    with (tmp_path / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_array_equal(read_stack(tmp_path / "a.mat"), smooth)


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress)])
def test_idx(tmp_path, noise, suffix, pack):
    images, path = noise(dtype=">i2"), tmp_path / f"t-images-idx3-ubyte{suffix}"
    path.write_bytes(pack(struct.pack(">4I", 0xB03, 5, 12, 10) + images.tobytes()))
    labels = tmp_path / f"t-labels-idx1-ubyte{suffix}"
    labels.write_bytes(pack(struct.pack(">2I5B", 0x801, 5, 3, 1, 4, 1, 5)))
    assert_array_equal(read_stack(path), images)
    assert read_stack(path).labels.tolist() == [3, 1, 4, 1, 5]
    assert read_stack(path, labels=labels).labels.tolist() == [3, 1, 4, 1, 5]


@pytest.mark.parametrize("dtype", ["i1", "<i2", ">u2", "<f2", "<f4", ">f4"])
def test_mrc(tmp_path, noise, dtype):
    images = noise(dtype=dtype)
    with mrcfile.new(tmp_path / "a.mrc", images) as file:
        file.set_extended_header(np.zeros(100, "V1"))
        file.voxel_size = (1.06, 2.0, 1.0)
        file.header.map, file.header.machst = b"", 0
    assert_array_equal(read_stack(tmp_path / "a.mrc"), images)
    assert read_stack(tmp_path / "a.mrc").pixel_size == (2e-4, 1.06e-4)


def test_imod_bytes_are_unsigned(tmp_path, noise):
    images = noise()
    mrcfile.write(tmp_path / "a.st", images.view(np.int8))
    with (tmp_path / "a.st").open("r+b") as file:
        file.seek(152)
        file.write(struct.pack("<2i", 1146047817, 0))
    assert_array_equal(read_stack(tmp_path / "a.st"), images)


def test_hdf5(tmp_path, noise):
    images = noise()
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("run/frames", data=images, chunks=(2, 6, 5), compression="gzip")
        file["run/labels"] = ["Zoë", "007", "7", "a", "b"]
    stack = read_stack(tmp_path / "a.h5")
    assert_array_equal(stack, images)
    assert (stack.source.chunk, stack.labels[:3].tolist()) == (2, ["Zoë", "007", "7"])


@pytest.mark.parametrize("options", [{}, {"zarr_format": 2}, {"shards": (4, 12, 10)}])
def test_zarr_with_a_lost_chunk(tmp_path, noise, options):
    images, path = noise(), tmp_path / "a.zarr"
    zarr.create_array(path, name="movie", data=images, chunks=(2, 12, 10), **options)
    assert_array_equal(read_stack(path), images)
    min(file for file in path.rglob("0*") if file.is_file()).unlink()
    with pytest.raises(ValueError, match=r"1 of its . \w+ are missing.*--sparse"):
        read_stack(path)
    assert not read_stack(path, sparse=True)[0].any()


def test_headers_that_claim_too_much(tmp_path, noise):
    npy.write_array(tmp_path / "a.npy", (10**9, 100, 100), np.dtype("f8"), [])
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "a.npy", "x.npy")
    (tmp_path / "a.gz").write_bytes(gzip.compress(struct.pack(">4I", 0x803, 10**9, 100, 100)))
    (tmp_path / "a.mrc").write_bytes(struct.pack("<4i", 9999, 9999, 9999, 2).ljust(2000, b"\0"))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (2, 10**5, 10**5), "f4", chunks=(1, 100, 100))
    zarr.create_array(tmp_path / "a.zarr", shape=(10**12, 8, 8), dtype="u1", chunks=(9, 8, 8))
    scipy.io.savemat(tmp_path / "a.mat", {"x": noise()})
    data = (tmp_path / "a.mat").read_bytes()
    claim = struct.pack("<3i", 5, 12, 10), struct.pack("<3i", 10**9, 12, 10)
    (tmp_path / "a.mat").write_bytes(data.replace(*claim))
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=f"{path.name}.*claims"):
            read_stack(path)


@pytest.mark.parametrize(
    ("module", "extra", "name"),
    [("h5py", "hdf5", "a.h5"), ("zarr", "zarr", "zarr.json"), ("av", "video", "a.mp4")],
)
def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch, module, extra, name):
    monkeypatch.setitem(sys.modules, module, None)
    registry.module.cache_clear()
    (tmp_path / name).write_text("something")
    with pytest.raises(ImportError, match=f"pip install {module}$"):
        read_stack(tmp_path if extra == "zarr" else tmp_path / name)


def test_one_splits_labels_are_not_given_to_another(tmp_path):
    images = np.zeros((6, 8, 8), np.uint8)
    np.savez(tmp_path / "k.npz", x_train=images, x_test=images, y_train=np.arange(6))
    assert read_stack(tmp_path / "k.npz", key="x_test").labels is None
    assert read_stack(tmp_path / "k.npz", key="x_train").labels.tolist() == list(range(6))


def test_as_many_matlab_images_as_they_are_wide(orl, tmp_path):
    scipy.io.savemat(tmp_path / "faces.mat", {"X": orl[:92].transpose(1, 2, 0)})
    with pytest.raises(ValueError, match="--axes hwn"):
        read_stack(tmp_path / "faces.mat")
