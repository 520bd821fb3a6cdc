"""The code in the README and docs runs, page by page, and their links lead somewhere.

A block after `<!-- needs: NAME -->` is left out unless NAME is a module that is installed.
"""

import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from oracles import images
from PIL import Image

import eigenimage
from eigenimage import write_stack
from eigenimage.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"(?:<!-- needs: (.+?) -->\n)?```(python|sh)\n(.*?)```", re.DOTALL)

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The files that the manual speaks of."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    faces = images(9, 112, 92).repeat(10, axis=0) + images(90, 112, 92, seed=1) / 5 - 25
    faces = faces.clip(0, 255).astype(np.uint8)
    for index, face in enumerate(faces):
        person, shot = divmod(index, 10)
        place = Path(f"faces/s{person + 1}" if person < 8 else "photos/zoe")
        place.mkdir(parents=True, exist_ok=True)
        Image.fromarray(face).save(place / f"{shot + 1}.png")
    Image.fromarray(faces[0] // 2).save("probe.png")
    write_stack("probes/", faces[::30] // 2)
    write_stack("movie.tif", rng.poisson(images(120, 32, 32)).astype(np.int16))
    write_stack("particles.mrcs", rng.normal(images(60, 32, 32), 10).astype(np.float32))


@every_page
def test_code(page, folder, run):
    names = {}
    for needs, language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if needs and not (needs.isidentifier() and find_spec(needs)):
            continue
        if language == "python":
            # Each block of a worked example must stand alone.
            exec(
                compile(code, page.name, "exec"),
                {"__name__": "__main__"} if page.stem == "examples" else names,
            )
            continue
        for line in re.findall(r"^eigenimage (.*)", code.replace("\\\n", ""), re.MULTILINE):
            outcome = run(*shlex.split(line, comments=True))
            assert outcome.status == 0, f"eigenimage {line}: {outcome.err}"


@every_page
def test_links(page):
    targets = re.findall(r"]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", ["reference.md", "api.rst"])
def test_the_reference_has_every_name(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    assert [name for name in eigenimage.__all__ if not re.search(rf"\b{name}\b", text)] == []


def test_the_reference_has_every_command_and_option(run):
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    names = set()
    for command in app.registered_commands:
        name = command.callback.__name__
        names |= {name, *re.findall(r"--[a-z][a-z0-9-]+", run(name, "--help").out)}
    assert sorted(name for name in names if name not in reference) == []
