import re
from base64 import b64decode
from html.parser import HTMLParser
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

MARKUP = "<script>alert(1)<b> & `$x^{ \"'"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def folder(labelled, tmp_path):
    for index, (image, label) in enumerate(zip(*labelled(), strict=True)):
        path = tmp_path / f"stack {MARKUP}" / f"Zoë {label} {MARKUP}" / f"{index} <img src=x>.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return path.parents[1]


def test_json_has_the_figures_of_the_function(run, folder, compared):
    result = run("compare", folder, "--json").json
    assert (result["images"], result["scored"], result["duplicates"]) == (60, 60, 0)
    assert [row["accuracy"] for row in result["recognition"]] == [
        row.accuracy for row in compared.recognition
    ]
    assert result["storage"][0]["setting"] == {
        "n_components": list(compared.storage[0].setting.ranks)
    }


def test_the_advised_command_gives_the_promised_psnr(run, folder, tmp_path):
    printed = run("compare", folder, "--ratio", "4", "-r", "3").out
    assert re.search(r"e2dpca +\d+, \w+, r = 3 ", printed)
    assert re.search(r"raw pixels +- +143 +\d+\.\d% +\d+\.\d%", printed)
    promised, options = re.search(r"To store 4 times .* at (\S+) dB: `fit (.*)`", printed).groups()
    assert run("fit", folder, "-o", tmp_path / "model", *options.split()).status == 0
    outcome = run("reconstruct", tmp_path / "model", folder, "-o", tmp_path / "x.npy", "--json")
    assert outcome.json["psnr"] == pytest.approx(float(promised), abs=0.1)


def test_the_page_is_self_contained_and_names_stay_text(run, folder, tmp_path):
    assert run("compare", folder, "--report", tmp_path / "page.html").status == 0
    page = Page(tmp_path / "page.html")
    assert f"stack {MARKUP}" in page.text
    assert re.search(rf"taken for Zoë \d {re.escape(MARKUP)}.*<img src=x>\.png", page.text)
    assert not re.search(r"url\(|@import", page.text)
    assert not {"script", "iframe", "object", "a"} & {tag for tag, _ in page.tags}
    sources = [named[key] for _, named in page.tags for key in ("src", "href") if key in named]
    assert all(source.startswith("data:") for source in sources)
    pictures = [named["src"].partition(",")[2] for tag, named in page.tags if tag == "img"]
    assert len(pictures) > 15
    assert all(np.ptp(Image.open(BytesIO(b64decode(each)))) > 50 for each in pictures)


def test_a_report_replaces_nothing_unasked_and_never_an_input(run, folder, tmp_path):
    labels = tmp_path / "labels.txt"
    labels.write_text("a\nb\n" * 30)
    assert "--force" in run("compare", folder, "--report", labels).err
    assert run("compare", folder, "--labels", labels, "--report", labels, "--force").status == 1
    assert labels.read_text() == "a\nb\n" * 30


def test_demo(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = {row["method"]: row for row in run("demo", "--json").json["recognition"]}
    assert len(rows) == 8
    assert all(row["accuracy"] > 0.95 for row in rows.values())
    assert Image.open("demo.png").width > 1000
    assert "Recommendation" in Page(tmp_path / "demo.html").text
    assert "--force" in run("demo").err
    assert "cannot both" in run("demo", "-o", "x.png", "--report", "x.png").err
