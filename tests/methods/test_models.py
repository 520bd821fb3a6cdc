"""Saved models, and the commands that make and use them."""

import csv
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_same_basis, images, labels
from PIL import Image

from eigenimage import E2DPCA, Eigenfaces, Eigenimage, TwoStage, load, psnr, read_stack, write_stack
from eigenimage.estimators.methods import ESTIMATORS

STACK = images(20, 24, 18, dtype="uint8")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_stack("stack.npy", STACK)


def ramps():
    """The images that the stored files were fitted to."""
    n, y, x = np.ogrid[:12, :6, :5]
    return ((n * n * y + 3 * n * x * x + y * x * n**3) % 251).astype(np.uint8)


@pytest.mark.parametrize(
    "model", [Eigenimage((3, 2)), E2DPCA(2, 2, "columns"), TwoStage((4, 3, 2))], ids=repr
)
def test_format_version_1_opens(model):
    stored = load(Path(__file__).parent / f"version1-{model.method}.model")
    assert stored.get_params() == model.get_params()
    assert_allclose(stored.transform(ramps()), model.fit_transform(ramps()), atol=0.01)


@pytest.mark.parametrize("kind", ["model", "gallery"])
def test_format_version_2_opens(kind):
    """Both were fitted to the ramps without their first row, the gallery with labels 0 to 11."""
    stored, seen = load(Path(__file__).parent / f"version2.{kind}"), ramps().astype("f4")
    seen[:, 0] = np.nan
    if kind == "gallery":
        assert stored.predict(np.nan_to_num(seen, nan=1e4)).tolist() == [*range(12)]
    else:
        expected = Eigenfaces(4).fit_transform(ramps()[:, 1:])
        assert_allclose(stored.transform(np.nan_to_num(seen, nan=1e4)), expected, atol=0.05)


def test_a_colour_model_of_version_1_gives_what_it_gave():
    stored = load(Path(__file__).parent / "version1-colour-eigenfaces.model")
    colour = np.stack([ramps(), ramps()[::-1], ramps() // 2], axis=3)
    expected = E2DPCA(2, r=6).fit(colour)  # which still shares its directions among the channels
    assert_allclose(stored.transform(colour), expected.transform(colour), atol=0.01)
    assert_allclose(stored.components_, expected.components_, atol=1e-5)
    with pytest.raises(AttributeError, match="Fit it again"):
        _ = stored.explained_variance_


def test_pca_of_version_1_has_its_variances():
    stored = load(Path(__file__).parent / "version1-twostage.model")
    assert_allclose(stored.explained_variance_, stored.transform(ramps()).var(0, ddof=1), rtol=1e-4)


def test_the_top_components_of_a_movie_are_its_sources(run):
    rng = np.random.default_rng(0)
    sources = np.zeros((3, 20, 24))
    for index in range(3):
        sources[index, 5 * index : 5 * index + 4, 3:9] = 1 / np.sqrt(24)
    courses = rng.normal(size=(300, 3)) * [30, 90, 10]
    write_stack("movie.tif", np.tensordot(courses, sources, 1).astype("f4"))
    assert run("fit", "movie.tif", "-o", "model", "--method", "eigenfaces", "--whiten").status == 0
    rows = run("components", "model", "-o", "maps.tif", "--top", "2", "--json").json
    assert [row["feature"] for row in rows] == ["c0_0", "c0_1"]
    assert rows[0]["explained_variance_ratio"] == pytest.approx(0.89, abs=0.03)
    assert_allclose(read_stack("maps.tif"), sources[[1, 0]], atol=0.02)
    assert run("components", "model", "-o", "model", "--force").status == 1


def test_a_residual_leaves_gaps_open(run):
    stack = STACK.astype("f4")
    stack[3, 4:6] = np.nan
    write_stack("gaps.npy", stack)
    Eigenimage(3).fit(stack).save("model")
    assert run("reconstruct", "model", "gaps.npy", "-o", "left.npy", "--residual").status == 0
    assert_allclose(np.load("left.npy"), stack - load("model").reconstruct(stack), atol=1e-3)


def test_a_loaded_model_takes_more_images():
    Eigenimage((4, 3)).fit(STACK[:9]).save("model")
    assert_same_basis(
        load("model").partial_fit(STACK[9:]).basis_, Eigenimage((4, 3)).fit(STACK).basis_
    )


def test_save_replaces_only_a_model():
    model = Eigenimage(2).fit(STACK)
    model.save("model")
    model.save("model")
    with pytest.raises(FileExistsError):
        model.save("stack.npy")
    assert_array_equal(np.load("stack.npy"), STACK)


def test_half_a_model_is_refused(run):
    Eigenimage(2).fit(STACK).save("model")
    os.truncate("model", Path("model").stat().st_size // 2)
    outcome = run("transform", "model", "stack.npy", "-o", "out.npy")
    assert outcome.status == 1
    assert outcome.err.startswith("error: model is damaged")


@pytest.mark.parametrize("method", ESTIMATORS)
def test_commands_match_python(run, method):
    np.savetxt("labels.txt", labels(STACK), "%d")
    options = "--labels", "labels.txt", "--method", method
    summary = run("fit", "stack.npy", "-o", "model", *options, "--json").json
    expected = ESTIMATORS[method]().fit(STACK, labels(STACK))
    assert load("model").get_params() == expected.get_params()
    assert summary["kept_share"] == pytest.approx(expected.kept_share_)
    assert run("transform", "model", "stack.npy", "-o", "features.npy").status == 0
    assert_array_equal(np.load("features.npy"), expected.transform(STACK))
    report = run("reconstruct", "model", "stack.npy", "-o", "back.tif", "--json").json
    assert_array_equal(read_stack("back.tif"), expected.reconstruct(STACK).round().clip(0, 255))
    assert report["psnr"] == pytest.approx(psnr(STACK, read_stack("back.tif")))
    assert run("show", "model", "stack.npy", "-o", "picture.png").status == 0
    assert np.asarray(Image.open("picture.png")).std() > 10
    assert run("components", "model", "-o", "maps.tif").status == 0
    maps = np.asarray(read_stack("maps.tif")).reshape(-1, STACK[0].size)
    assert_allclose(maps, expected.components_, atol=1e-6)
    assert run("reconstruct", "model", "stack.npy", "-o", "left.tif", "--residual").status == 0
    assert_allclose(read_stack("left.tif"), STACK - expected.reconstruct(STACK), atol=1e-4)


@pytest.mark.parametrize(
    ("text", "value"),
    [("4x3", (4, 3)), ("4 × 3", (4, 3)), ("1", 1), ("1.0", 1.0), ("90%", 0.9), ("auto", "auto")],
)
def test_components_as_typed(run, text, value):
    assert run("fit", "stack.npy", "-o", "model", "--components", text).status == 0
    assert repr(load("model").n_components) == repr(value)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--components", "0,95"], "--components takes"),
        (["--components", "99x2"], "at most 24 × 18"),
        (["--method", "magic"], "Choose from"),
        (["--r", "3"], "--r does not apply"),
        (["-o", "stack.npy", "--force"], "input"),
    ],
)
def test_mistakes_get_one_message(run, options, cause):
    outcome = run("fit", "stack.npy", "-o", "model", *options)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (1, "", 1)
    assert cause in outcome.err
    assert [path.name for path in Path().iterdir()] == ["stack.npy"]


def test_nothing_is_overwritten_without_force(run):
    Path("model").write_text("mine")
    assert run("fit", "stack.npy", "-o", "model").status == 1
    assert Path("model").read_text() == "mine"
    assert run("fit", "stack.npy", "-o", "model", "--force").status == 0


def test_csv_keeps_names_as_text(run):
    for name, image in zip(["=1+1/a,b.png", 'Zoë/"c".png'], STACK, strict=False):
        Path("in", name).parent.mkdir(parents=True)
        Image.fromarray(image).save(Path("in", name))
    model = Eigenimage((2, 2)).fit(STACK)
    model.save("model")
    assert run("transform", "model", "in", "-o", "out.csv").status == 0
    header, *rows = csv.reader(Path("out.csv").read_text(encoding="utf-8").splitlines())
    assert header == ["name", "label", "c0_0", "c0_1", "c1_0", "c1_1"]
    assert [row[:2] for row in rows] == [["'=1+1/a,b.png", "'=1+1"], ['Zoë/"c".png', "Zoë"]]
    assert_array_equal(np.float32([row[2:] for row in rows]), model.transform(STACK[:2]))


def test_a_model_remembers_resize_and_grey(run):
    colour = images(20, 30, 20, 3, dtype="uint8")
    write_stack("colour.npy", colour)
    assert run("fit", "colour.npy", "-o", "model", "--resize", "15x10", "--grey").status == 0
    assert run("transform", "model", "colour.npy", "-o", "features.npy").status == 0
    assert_array_equal(load("model").transform(colour), np.load("features.npy"))
    assert load("model").reconstruct(STACK).shape == (20, 15, 10)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing_half_written(number):
    Eigenimage(9).fit(STACK).save("model")
    np.lib.format.open_memmap("long.npy", "w+", np.uint8, (3_000_000, 24, 18))  # sparse
    line = [sys.executable, "-m", "eigenimage", "transform", "model", "long.npy", "-o", "out.csv"]
    with subprocess.Popen(
        line, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as process:
        while process.poll() is None and not list(Path().glob(".*/*.csv")):
            time.sleep(0.01)
        process.send_signal(number)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 128 + number
    assert sorted(path.name for path in Path().iterdir()) == ["long.npy", "model", "stack.npy"]


def test_commands_do_not_import_what_they_do_not_need():
    def loaded(*arguments):
        line = [sys.executable, "-X", "importtime", "-m", "eigenimage", *arguments]
        report = subprocess.run(line, capture_output=True, text=True, check=True).stderr
        return {entry.split("|")[-1].strip() for entry in report.splitlines()}

    assert "numpy" not in loaded("--help")
    assert not {"sklearn", "scipy", "matplotlib"} & loaded("fit", "stack.npy", "-o", "model")


def test_floats_go_to_a_folder_as_floats(run):
    model = Eigenimage(9).fit(STACK)
    model.save("model")
    assert run("reconstruct", "model", "stack.npy", "-o", "out", "--float").status == 0
    assert_array_equal(read_stack("out"), model.reconstruct(STACK))


def test_one_channel_is_grey():
    expected = Eigenimage(3).fit_transform(STACK)
    assert_array_equal(Eigenimage(3).fit(STACK[..., None]).transform(STACK), expected)
    assert_array_equal(Eigenimage(3).fit(STACK).transform(STACK[..., None]), expected)


def test_swapped_arguments(run):
    write_stack("faces/", STACK)
    assert "The stack comes after" in run("transform", "faces", "model", "-o", "out.npy").err
