import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from eigenimage import load
from eigenimage.recognition.storage import locked

NAMES = ["Zoë", "007", "7", "d", "e", "f"]


def write(folder, images):
    folder.mkdir(parents=True)
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{number}.png")


@pytest.fixture
def home(tmp_path, monkeypatch, people):
    monkeypatch.chdir(tmp_path)
    for name, shots in zip(NAMES, people, strict=False):
        write(tmp_path / "faces" / name, shots[:4])
    write(tmp_path / "probes", people[[0, 1, 9], 5])
    write(tmp_path / "newcomer", people[9, :4])
    return tmp_path


def labels(outcome):
    return [answer["label"] for answer in outcome.json]


def start(*arguments, prelude=""):
    code = f"{prelude}\nfrom eigenimage.cli.app import main; main()"
    return subprocess.Popen(
        [sys.executable, "-c", code, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )


def test_enroll_identify_remove(run, home):
    assert run("enroll", "g", "faces", "--json").json["labels"] == 6
    answers = run("identify", "g", "probes", "--top", 2, "--json").json
    assert [answer["label"] for answer in answers] == ["Zoë", "007", None]
    assert (answers[1]["probe"], answers[1]["name"][:4]) == ("1.png", "007/")
    assert len(answers[0]["candidates"]) == 2
    assert run("identify", "g", "probes").out.splitlines()[3].split()[:2] == ["2.png", "unknown"]

    assert run("enroll", "g", "newcomer", "--label", "new", "--json").json["images"] == 28
    assert run("remove", "g", "Zoe\u0308", "7", "--json").json["removed"] == 8
    assert labels(run("identify", "g", "probes", "--json")) == [None, "007", "new"]


def test_resize_grey_and_rate_are_remembered(run, home, people):
    run("enroll", "g", "faces", "--resize", "12x10", "--grey", "--false-accept-rate", 0.02)
    large_colour = people[0, 5].repeat(2, axis=0).repeat(2, axis=1)[..., None].repeat(3, axis=2)
    write(home / "mixed", [large_colour, people[1, 5]])
    assert labels(run("identify", "g", "mixed", "--json")) == ["Zoë", "007"]
    assert load("g").predict(large_colour[None]) == ["Zoë"]
    assert run("remove", "g", "f", "--json").json["false_accept_rate"] == 0.02


def test_numbers_stay_numbers(run, home, members):
    np.savez("numbered.npz", images=members[0], labels=members[1])
    run("enroll", "g", "numbered.npz")
    assert (
        run("remove", "g", "1").status == run("enroll", "g", "newcomer", "--label=-1").status == 0
    )
    assert labels(run("identify", "g", "probes", "--json")) == [0, None, -1]


def test_a_small_gallery_says_so(run, home):
    assert "too small" in run("enroll", "g", "newcomer/0.png", "--label", "new").err
    outcome = run("identify", "g", "probes", "--json")
    assert labels(outcome) == [None] * 3
    assert "too small" in outcome.err
    assert labels(run("identify", "g", "probes", "--threshold", "inf", "--json")) == ["new"] * 3


def test_identify_on_a_device(run, home):
    pytest.importorskip("torch")
    run("enroll", "g", "faces")
    assert labels(run("identify", "g", "probes", "--device", "cpu", "--json")) == [
        "Zoë",
        "007",
        None,
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["enroll", "g", "newcomer"], "--label"),
        (["enroll", "g", "faces", "--false-accept-rate", "5"], "at most 0.5"),
        (["enroll", "probes/0.png", "faces"], "not a file that eigenimage saved"),
        (["remove", "g", "d", "Zoe"], "Did you mean 'Zoë'"),
        (["remove", "absent", "d"], "No such file"),
        (["identify", "g", "probes", "--resize", "20x24"], "20 × 24"),
    ],
)
def test_mistakes_change_nothing(run, home, arguments, message):
    run("enroll", "g", "faces")
    before = [(home / name).read_bytes() for name in ("g", "probes/0.png")]
    outcome = run(*arguments)
    assert outcome.status == 1
    assert message in outcome.err
    assert [(home / name).read_bytes() for name in ("g", "probes/0.png")] == before


def test_changes_at_once_lose_nothing(run, home):
    run("enroll", "g", "faces")
    with locked("g"):
        commands = [start("enroll", "g", "newcomer", "--label", "new"), start("remove", "g", "d")]
        assert all(b"Waiting" in command.stderr.readline() for command in commands)
    assert [command.communicate()[1] for command in commands] == [b"", b""]
    assert set(load("g").classes_) == {*NAMES, "new"} - {"d"}


def test_a_kill_while_saving_leaves_the_old_gallery(run, home):
    run("enroll", "g", "faces")
    die_before_the_rename = "import os; os.fsync = lambda _: os._exit(9)"
    command = start("remove", "g", "d", prelude=die_before_the_rename)
    command.communicate()
    assert command.returncode == 9
    assert set(load("g").classes_) == set(NAMES)
    assert len(list(home.glob("*.partial"))) == 1
    assert run("remove", "g", "e").status == 0
    assert not list(home.glob("*.partial"))


def test_identify_loads_nothing_heavy(run, home):
    run("enroll", "g", "faces")
    prelude = "import sys; sys.modules.update(scipy=None, sklearn=None, filelock=None)"
    command = start("identify", "g", "probes/0.png", prelude=prelude)
    assert command.communicate()[1] == b""
