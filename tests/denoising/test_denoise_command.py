"""`eigenimage denoise`, from files to files."""

import mrcfile
import numpy as np
import pytest
from denoising.scenes import blobs, gain, white
from PIL import Image

from eigenimage import denoise


@pytest.fixture
def particles(tmp_path):
    path = tmp_path / "particles.mrcs"
    with mrcfile.new(path, white(blobs(8), 20).astype(np.int16)) as file:
        file.set_image_stack()
        file.voxel_size = 1.25
    return path


def test_dtype_order_and_pixel_size_are_kept(run, particles, tmp_path):
    report = run("denoise", particles, "-o", tmp_path / "clean.mrcs", "--json").json
    assert report["choices"][0]["sigma"] == pytest.approx(20, rel=0.05)
    with mrcfile.open(tmp_path / "clean.mrcs") as file:
        assert file.data.dtype == np.int16
        assert file.voxel_size.x == pytest.approx(1.25)
        np.testing.assert_array_equal(file.data, denoise(mrcfile.read(particles)))


def test_a_folder_of_colour_pictures_keeps_its_names(run, tmp_path):
    clean = blobs(3)[..., None] * [1, 0.9, 0.8]
    noisy = white(clean, 10).clip(0, 255).astype(np.uint8)
    names = ["a.png", "b é.png", "c.png"]
    (tmp_path / "in").mkdir()
    for name, image in zip(names, noisy, strict=True):
        Image.fromarray(image).save(tmp_path / "in" / name)
    outcome = run("denoise", tmp_path / "in", "-o", tmp_path / "out")
    assert outcome.out.count("white") == 3
    result = np.stack([Image.open(tmp_path / "out" / name) for name in names])
    assert gain(clean, noisy, result) > 6


def test_sigma_float_and_picture(run, particles, tmp_path):
    output, picture = tmp_path / "clean.npy", tmp_path / "look.png"
    outcome = run("denoise", particles, "-o", output, "--sigma", 7, "--float", "--picture", picture)
    assert ["sigma", "7"] in [line.split() for line in outcome.out.splitlines()]
    assert np.load(output).dtype == np.float32
    assert np.asarray(Image.open(picture)).std() > 10


def test_it_says_when_nothing_was_done(run, tmp_path):
    np.save(tmp_path / "flat.npy", np.ones((5, 16, 16)))
    outcome = run("denoise", tmp_path / "flat.npy", "-o", tmp_path / "out.npy")
    assert "No noise was found" in outcome.err
    assert (np.load(tmp_path / "out.npy") == 1).all()


@pytest.mark.parametrize(
    "options",
    [
        ["-o", "taken.npy"],
        ["-o", "particles.mrcs", "--force"],
        ["-o", "new.npy", "--picture", "taken.png"],
        ["-o", "new.npy", "--picture", "look.txt"],
        ["-o", "new.tif", "--picture", "new.tif", "--force"],
        ["-o", "new.npy", "--sigma", "-1"],
    ],
)
def test_a_refusal_changes_no_file(run, particles, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    for name in ("taken.npy", "taken.png"):
        (tmp_path / name).write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    outcome = run("denoise", particles, *options)
    assert outcome.status == 1
    assert outcome.err.startswith("error: ")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
