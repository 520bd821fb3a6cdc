import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from hypothesis import settings
from PIL import Image

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real image stacks."""
    if not os.environ.get("EIGENIMAGE_DATA"):
        pytest.skip("EIGENIMAGE_DATA does not name the folder of real image stacks")
    return Path(os.environ["EIGENIMAGE_DATA"]).resolve()


@pytest.fixture(scope="session")
def orl(data):
    paths = [data / f"orl/s{person}/{shot}.pgm" for person in range(1, 41) for shot in range(1, 11)]
    images = np.stack([np.asarray(Image.open(path)) for path in paths])
    images.flags.writeable = False
    return images


@pytest.fixture(scope="session")
def orl64(data):
    faces = scipy.io.loadmat(data / "olivettifaces.mat")["faces"]
    images = np.ascontiguousarray(faces.T.reshape(400, 64, 64).transpose(0, 2, 1), dtype=np.uint8)
    images.flags.writeable = False
    return images


@pytest.fixture(scope="module", params=["BLAS", "kernel"])
def route(request):
    """Send jobs of every size one way, and then the other."""
    from eigenimage.core.kernel import fewest_products

    before = fewest_products.set(0 if request.param == "kernel" else 2**99)
    yield
    fewest_products.reset(before)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def run(capsys, monkeypatch):
    """Run the command line in this process: run("info", path, "--json").json."""
    from eigenimage.cli.app import main

    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        return Outcome(ending.value.code or 0, *capsys.readouterr())

    return run
