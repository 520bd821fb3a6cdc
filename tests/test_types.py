"""What a user's type checker makes of the package."""

import pytest

PROGRAM = """
import numpy as np
from eigenimage import Eigenimage, Recognizer, denoise, load, read_stack

stack = read_stack("faces/")
model = Eigenimage(4).fit(stack).set_params(n_components=3)
model.fit_transform(np.zeros((3, 4, 4))).mean()
model.reconstruct(stack, lazy=True).names
denoise(stack, lazy=True).choices[0].sigma
model.transfrom(stack)  # wrong
model.transform(stack).maen()  # wrong
model.project(stack, lazy=True).mean()  # wrong
Recognizer().fit(stack).identfy(stack)  # wrong
load("a.model").transfrom(stack)  # wrong
stack.lables  # wrong
"""


def test_mistakes_are_caught(tmp_path):
    api = pytest.importorskip("mypy.api")
    (tmp_path / "program.py").write_text(PROGRAM)
    report, _, _ = api.run(
        ["--follow-imports=silent", "--no-warn-unused-configs", str(tmp_path / "program.py")]
    )
    blamed = {int(line.split(":")[1]) for line in report.splitlines() if ": error:" in line}
    assert blamed == {n for n, line in enumerate(PROGRAM.split("\n"), 1) if "# wrong" in line}, (
        report
    )
