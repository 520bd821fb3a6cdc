"""Every public name explains itself, and its examples run."""

import doctest
import inspect
import re

import pytest

import eigenimage

every_name = pytest.mark.parametrize("name", eigenimage.__all__)


def described(function):
    section = re.search(
        r"Parameters\n-+\n(.*?)(\n\n|\Z)", inspect.getdoc(function) or "", re.DOTALL
    )
    entries = re.findall(r"^\**([\w, ]+?)(?: :|$)", section[1] if section else "", re.MULTILINE)
    return [name for entry in entries if not entry.startswith(" ") for name in entry.split(", ")]


def parameters(function):
    return [name for name in inspect.signature(function).parameters if name != "self"]


@every_name
def test_its_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(getattr(eigenimage, name))
    outcome = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    )
    assert outcome.attempted > 0 == outcome.failed
    assert "\nReferences\n---" in text


@every_name
def test_every_parameter_is_described(name):
    public = getattr(eigenimage, name)
    is_estimator = hasattr(public, "fit")
    functions = [public] if is_estimator or inspect.isfunction(public) else []
    if is_estimator:
        methods = inspect.getmembers(public, inspect.isroutine)
        functions += [
            x for called, x in methods if called[0] != "_" and x.__module__.startswith("eigenimage")
        ]
    assert {x: described(x) for x in functions} == {x: parameters(x) for x in functions}
    assert not inspect.isclass(public) or "\nAttributes\n---" in inspect.getdoc(public)
