"""No output replaces an input, and no result mixes two versions of a file."""

import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracles import images

from eigenimage import Eigenimage, compare, compress, denoise, read_stack, write_report, write_stack

IMAGES = images(20, 32, 32, dtype="uint8")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def chained(stack):
    model = Eigenimage(4).fit(IMAGES)
    rebuilt = model.inverse_transform(model.project(stack, lazy=True), lazy=True)
    return denoise(rebuilt, sigma=5, lazy=True)


@pytest.mark.parametrize("output", ["raw/a/", "raw/a/new.tif", "raw/"])
def test_a_linked_subfolder_is_an_input(output):
    Path("raw").mkdir()
    Path("view").mkdir()
    write_stack("raw/a/", IMAGES)
    Path("view/a").symlink_to(Path("raw/a").resolve())
    with pytest.raises(ValueError, match="input"):
        write_stack(output, chained(read_stack("view")), overwrite=True)
    assert_array_equal(read_stack("raw/a"), IMAGES)


@pytest.mark.parametrize("output", ["raw/", "raw/00.png"])
def test_a_linked_file_is_an_input(output):
    write_stack("raw/", IMAGES)
    Path("view").mkdir()
    for file in Path("raw").iterdir():
        (Path("view") / file.name).symlink_to(file.resolve())
    with pytest.raises(ValueError, match="input"):
        write_stack(output, read_stack("view", frames=slice(1)), overwrite=True)


def opened(kind):
    """The name of a file, and an array of another library that reads from it."""
    name = {"h5py": "in.h5", "zarr": "in.zarr", "xarray": "in.zarr"}.get(kind.split()[0], "in.npy")
    write_stack(name, IMAGES)
    if kind.startswith("h5py"):
        array = pytest.importorskip("h5py").File(name)["images"]
    elif kind.startswith("zarr"):
        array = pytest.importorskip("zarr").open_group(name)["images"]
    elif kind == "xarray":
        array = pytest.importorskip("xarray").open_dataarray(name, engine="zarr")
    else:
        mapped = np.load(name, mmap_mode="r")
        views = {"view": np.asarray(mapped)[::-1], "list": list(mapped), "memmap": mapped}
        array = views.get(kind, read_stack(name))
    return name, pytest.importorskip("dask.array").from_array(array) if "dask" in kind else array


@pytest.mark.parametrize(
    "kind",
    ["memmap", "view", "list", "h5py", "zarr", "xarray", "h5py dask", "zarr dask", "our dask"],
)
def test_an_input_behind_another_librarys_array(kind):
    name, array = opened(kind)
    with pytest.raises(ValueError, match="input"):
        write_stack(name, chained(array), overwrite=True)
    assert_array_equal(read_stack(name), IMAGES)


def test_every_file_that_was_read_is_an_input():
    np.save("part1.npy", IMAGES)
    np.save("part2.npy", IMAGES)
    np.save("mask.npy", np.ones((32, 32), bool))
    np.save("labels.npy", np.arange(40) % 4)
    stack = read_stack("part*.npy", mask="mask.npy", labels="labels.npy", resize=(16, 16))
    for name in ("part2.npy", "mask.npy", "labels.npy"):
        with pytest.raises(ValueError, match="input"):
            write_stack(name, denoise(stack, lazy=True), overwrite=True)
    with pytest.raises(ValueError, match="input"):
        write_report("part1.npy", compare(stack, ratios=[5]), overwrite=True)


@pytest.mark.parametrize(
    "name", ["a.npy", "a.tif", "a.ome.tif", "a.mrcs", "a.h5", "a.zarr", "a.nii", "a/"]
)
def test_a_replaced_input_is_an_error(name):
    write_stack(name, IMAGES.astype("u2"))
    stack = read_stack(name)
    copy = pickle.loads(pickle.dumps(stack))
    write_stack(name, IMAGES[::-1].astype("u2"), overwrite=True)
    for read in (lambda: stack[15], lambda: copy[:], lambda: compress(stack, "a.eig", max_error=0)):
        with pytest.raises(ValueError, match="has changed since it was opened"):
            read()
    assert not Path("a.eig").exists()


@pytest.mark.parametrize("name", ["a.eig", "a.zip"])
def test_a_replaced_archive_is_an_error(name):
    for pixels in (IMAGES[::-1], IMAGES):
        stack = read_stack(name) if Path(name).exists() else None
        write_stack("pictures/", pixels, overwrite=True)
        compress(pixels, "new.eig", max_error=0, overwrite=True)
        with zipfile.ZipFile("new.zip", "w") as archive:
            for file in Path("pictures").iterdir():
                archive.write(file)
        Path("new").with_suffix(Path(name).suffix).rename(name)
    with pytest.raises(ValueError, match="has changed"):
        stack[3]


def test_a_file_rewritten_in_place_or_swapped_with_its_date_kept():
    for name in ("a.npy", "b.npy", "c.npy"):
        np.save(name, IMAGES)
        os.utime(name, (1, 1))
    a, b = read_stack("a.npy"), read_stack("b.npy")
    Path("a.npy").chmod(0o600)
    assert_array_equal(a, IMAGES)
    np.save("a.npy", IMAGES[::-1])
    Path("c.npy").rename("b.npy")
    for stack in (a, b):
        with pytest.raises(ValueError, match="has changed"):
            stack[0]


def test_lazy_results_are_stacks_like_any_other():
    write_stack("in/", IMAGES)
    stack, model = read_stack("in"), Eigenimage(4).fit(IMAGES)
    for lazy in (
        model.reconstruct(stack, lazy=True),
        model.project(stack, lazy=True),
        chained(stack),
    ):
        assert isinstance(lazy, type(stack))
        assert lazy.names == stack.names
        whole = np.asarray(pickle.loads(pickle.dumps(lazy)))
        for index in ([3, 0], np.s_[::-7, 1], np.arange(20) % 3 == 0, -1):
            np.testing.assert_allclose(lazy[index], whole[index], atol=1e-3)


def test_a_tilde_means_home_everywhere(tmp_path, monkeypatch, run):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "home/labels").write_text("a\nb\n" * 10)
    write_stack("~/a.tif", IMAGES)
    compress(read_stack("~/a.tif", labels="~/labels"), "~/a.eig", max_error=0)
    assert_array_equal(read_stack("~/a.eig"), IMAGES)
    Eigenimage(2).fit(IMAGES).save("~/a.model")
    assert run("transform", "~/a.model", "~/a.eig", "--output=~/a.csv", "--json").json
    counts = [run("enroll", "~/g", "~/a.eig", "--json").json["enrolled"] for _ in range(2)]
    assert counts == [20, 0]
    with pytest.raises(ValueError, match="input"):
        write_stack("~/a.tif", read_stack(tmp_path / "home/a.tif"), overwrite=True)
    write_stack("~draft.npy", IMAGES)
    assert {path.name for path in tmp_path.iterdir()} == {"home", "~draft.npy"}
