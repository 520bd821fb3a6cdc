"""The kernel in fresh processes: on other CPUs, from its cache, and where it cannot write one."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import eigenimage
from eigenimage import Eigenimage

FIT = """
import numpy as np
from eigenimage.core.conversion import as_stack
from eigenimage.core.moments import moments
images = np.random.default_rng(0).integers(0, 256, (100, 64, 64), "u1")
assert np.isclose(moments(as_stack(images)).energy, images.var(axis=0).sum() * 100)
"""


def python(*arguments, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")} | variables
    line = [sys.executable, *map(str, arguments)]
    done = subprocess.run(line, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.mark.parametrize("features", ["", "+avx2,+fma"], ids=["generic", "AVX2"])
def test_other_cpus(features):
    from numba.core.codegen import get_host_cpu_features

    if features and "+avx2" not in get_host_cpu_features():
        pytest.skip(f"this {platform.machine()} CPU has no AVX2")
    loops = Path(__file__).with_name("test_loops.py")
    done = python(
        *("-m", "pytest", "-q", "-p", "no:cacheprovider", loops),
        NUMBA_CPU_NAME="generic",
        NUMBA_CPU_FEATURES=features,
    )
    assert " passed" in done.stdout


@pytest.fixture
def install(tmp_path):
    """A copy of the package in which, even for root, no cache folder can be made."""
    package = tmp_path / "site/eigenimage"
    source = Path(eigenimage.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "core/kernel/__pycache__").touch()
    return package


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache folder as Linux does")
def test_a_read_only_install_compiles_once_and_says_so(install, tmp_path):
    places = {"PYTHONPATH": str(install.parent), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    assert python("-c", FIT, **places).stderr.count("compiling") == 1
    assert python("-c", FIT, **places).stderr == ""
    with (install / "core/kernel/vectors.py").open("a") as file:
        file.write("# an upgrade that leaves the loops' own file as it was\n")
    assert "compiling" in python("-c", FIT, **places).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache folder as Linux does")
def test_no_folder_can_be_written(install):
    places = {"PYTHONPATH": str(install.parent), "XDG_CACHE_HOME": str(install / "py.typed/cache")}
    assert "compiling" in python("-c", FIT, **places).stderr


def test_with_numba_switched_off():
    assert python("-c", FIT, NUMBA_DISABLE_JIT="1").stderr == ""


def test_commands_on_small_stacks_do_without_numba(tmp_path):
    stack, model = tmp_path / "stack.npy", tmp_path / "model"
    np.save(stack, np.random.default_rng(0).integers(0, 256, (400, 112, 92), "u1"))
    Eigenimage(4).fit(np.load(stack)).save(model)
    for command in (["fit", stack], ["reconstruct", model, stack]):
        output = tmp_path / f"{command[0]}.npy"
        imports = python("-X", "importtime", "-m", "eigenimage", *command, "-o", output).stderr
        assert "numpy" in imports
        assert "numba" not in imports
