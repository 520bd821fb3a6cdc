"""`eigenimage reproduce`: the papers' tables, and getting the data."""

import http.server
import shutil
import socket
import threading
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import scipy.io
from PIL import Image

from eigenimage.core.kernel import scatter
from eigenimage.evaluation import orl as sources


def test_the_tables(run, data, tmp_path, monkeypatch):
    calls, kernel = [], scatter.sums_and_scatters
    monkeypatch.setattr(
        scatter, "sums_and_scatters", lambda *a, **k: calls.append(1) or kernel(*a, **k)
    )
    local = "--orl", data / "orl", "--orl64", data / "olivettifaces.mat"
    tables = run("reproduce", *local, "--figure", tmp_path / "figure.png", "--json").json
    first = tables["eigenimages_table_1"]
    assert [round(row["psnr"], 2) for row in first] == [25.19, 24.96, 28.60, 28.58]
    assert [round(row["ratio"], 2) for row in first] == [11.39, 10.64, 12.42, 12.42]
    assert [(row["coefficients"], row["accuracy"]) for row in tables["e2dpca_table_1"]] == [
        ([34], 88.5),
        ([112, 8], 91.5),
        ([92, 4], 91.5),
        ([16, 16], 92.0),
        ([6, 20], 93.0),
        ([16, 18], 92.5),
    ]
    assert [(row["coefficients"], row["accuracy"]) for row in tables["e2dpca_table_2"]] == [
        (shape, 91.5) for shape in ([112, 8], [92, 4], [12, 12], [5, 10], [4, 16])
    ]
    assert Image.open(tmp_path / "figure.png").width > 1000
    assert calls


def test_the_cropped_faces_may_come_with_other_variables(data, orl64, tmp_path):
    faces = scipy.io.loadmat(data / "olivettifaces.mat")["faces"]
    scipy.io.savemat(tmp_path / "all.mat", {"u": faces / 2, "faces": faces, "v": np.eye(400)})
    assert np.array_equal(sources.CROPPED_ORL.load(tmp_path / "all.mat"), orl64)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    (tmp_path / "cache").mkdir()
    monkeypatch.setattr(sources, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "cache"


@pytest.fixture
def server(tmp_path):
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


def test_downloads_are_checked_and_cached(data, orl, orl64, tmp_path, server, cache):
    shutil.make_archive(tmp_path / "orl", "zip", data / "orl")
    shutil.copy(data / "olivettifaces.mat", tmp_path / "cropped")
    for faces, name, expected in (
        (sources.ORL, "orl.zip", orl),
        (sources.CROPPED_ORL, "cropped", orl64),
    ):
        faces = replace(faces, url=f"{server}/{name}")
        assert np.array_equal(faces.load(), expected)
        (tmp_path / name).unlink()
        assert np.array_equal(faces.load(), expected)


def test_other_pixels_are_refused_and_not_cached(tmp_path, server, cache):
    np.save(tmp_path / "faces.npy", np.zeros((400, 64, 64), np.uint8))
    faces = replace(sources.CROPPED_ORL, url=f"{server}/faces.npy", file_name="faces.npy")
    with pytest.raises(OSError, match="does not have the pixels"):
        faces.load()
    assert not list(cache.iterdir())


def test_offline_it_says_what_to_pass(run, monkeypatch, cache):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}/"
        monkeypatch.setattr(sources, "ORL", replace(sources.ORL, url=url))
        outcome = run("reproduce")
    assert outcome.status == 1
    assert "--orl DIR" in outcome.err
