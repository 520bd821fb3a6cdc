"""Print pip constraints that pin each dependency to the lowest version declared."""

import re
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    if found := re.match(r"([\w-]+)(?:\[.*])?>=([\d.]+)", requirement):
        print(f"{found[1]}=={found[2]}")
