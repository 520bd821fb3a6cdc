import numpy as np
import pytest

from eigenimage import read_stack
from eigenimage.io.container import write_container


@pytest.fixture
def faces(folder, noise):
    return folder({f"s{i % 2}/{i}.png": noise((12, 10, 3)).clip(3, 250) for i in range(4)})


def test_info_on_a_stack(run, faces):
    assert run("info", faces, "--json").json == {
        "kind": "stack",
        "images": 4,
        "image_shape": [12, 10, 3],
        "dtype": "uint8",
        "labels": 2,
        "first_image": "s0/0.png",
        "last_image": "s1/3.png",
        "pixel_micrometres": None,
        "axes": None,
        "channels": None,
        "missing_pixels": 0,
        "minimum": 3,
        "maximum": 250,
    }
    assert "12 × 10 × 3" in run("info", faces).out


def test_reading_options(run, tmp_path, noise):
    np.savez(tmp_path / "a.npz", one=noise(), two=noise((3, 35, 4)))
    (tmp_path / "labels.txt").write_text("a\nb\nc\na\n")
    options = "--key two --axes chwn --image-shape 5x7 --grey --resize 6×4 --json --labels"
    found = run("info", tmp_path / "a.npz", *options.split(), tmp_path / "labels.txt").json
    assert (found["images"], found["image_shape"], found["labels"]) == (4, [6, 4], 3)
    assert "such as 112x92" in run("info", tmp_path / "a.npz", "--resize", "big").err


def test_info_finds_a_corrupt_image_unless_quick(run, faces):
    (faces / "s1/1.png").write_bytes(b"")
    outcome = run("info", faces)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (1, "", 1)
    assert "1.png: it is empty" in outcome.err
    assert run("info", faces, "--quick", "--json").json["images"] == 4


def test_info_on_any_container(run, tmp_path):
    path, members = tmp_path / "a.thing", [("0", b"first"), ("1", b"second")]
    write_container(path, "thing", {"summary": {"parts": 2}}, members, overwrite=False)
    expected = {"kind": "thing", "parts": 2, "bytes": path.stat().st_size, "format_version": 1}
    assert run("info", path, "--json").json == expected
    with pytest.raises(ValueError, match="is a thing file, not a stack"):
        read_stack(path)
    path.write_bytes(path.read_bytes().replace(b"second", b"secund"))
    assert "checksum fails in member 1." in run("info", path).err


def test_a_model_remembers_resize_and_grey(run, faces, folder, noise, tmp_path):
    model, output = tmp_path / "a.model", tmp_path / "out.npy"
    assert run("fit", faces, "-o", model, "--resize", "6x5", "--grey").status == 0
    folder({"s0/odd.png": noise((30, 7))})
    assert run("reconstruct", model, faces, "-o", output).status == 0
    assert np.load(output).shape == (5, 6, 5)
