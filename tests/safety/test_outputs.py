"""Permissions, drafts, and file systems that lack what others have."""

import errno
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal
from oracles import images

from eigenimage import read_stack, write_stack

IMAGES = images(20, 16, 16, dtype="uint8")
pytestmark = pytest.mark.skipif(os.name != "posix", reason="modes, owners and signals are POSIX's")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize("name", ["out", "out.zarr"])
def test_a_private_folder_stays_private_throughout(name):
    write_stack(name, IMAGES[:12])
    for path in [Path(name), *Path(name).rglob("*")]:
        path.chmod(0o700 if path.is_dir() else 0o600)
    write_stack(name, IMAGES, overwrite=True)
    assert {mode(path) for path in [Path(name), *Path(name).rglob("*")]} == {0o700, 0o600}


def test_a_new_gallery_is_private_and_an_old_one_keeps_its_mode_and_owner(run):
    write_stack("in/", IMAGES)
    for label, frames in ("a", "0:2"), ("b", "2:4"):
        assert run("enroll", "g", "in", "--frames", frames, "--label", label).status == 0
    assert mode("g") == 0o600
    owner = (1234, 4321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown("g", *owner)
    Path("g").chmod(0o640)
    assert run("remove", "g", "b").status == 0
    assert (mode("g"), Path("g").stat().st_uid, Path("g").stat().st_gid) == (0o640, *owner)


WRITER = """
import signal, sys, numpy as np
from eigenimage import write_stack
signal.signal(signal.SIGINT, signal.default_int_handler)
class Slow:
    shape, dtype = (10**5, 256, 256), np.dtype("u1")
    def __getitem__(self, span):
        if span.start > 200:
            print(flush=True)
        return np.random.default_rng(0).integers(0, 255, (span.stop - span.start, 256, 256), "u1")
write_stack(sys.argv[1], Slow())
"""


@pytest.mark.parametrize("name", ["a.zarr", "a.npy"])
@pytest.mark.parametrize("number", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_draft(tmp_path, name, number):
    number = getattr(signal, number)
    line = [sys.executable, "-c", WRITER, name]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as writer:
        writer.stdout.readline()
        assert list(tmp_path.iterdir())
        writer.send_signal(number)
        writer.communicate(timeout=60)
    assert writer.returncode == -number
    assert not list(tmp_path.iterdir())


def test_a_file_system_with_no_inodes(monkeypatch):
    real = Path.stat

    def without_inode(path, **options):
        found = real(path, **options)
        return os.stat_result((found.st_mode, 0, *found[2:]))

    write_stack("in/", IMAGES)
    stack = read_stack("in")
    monkeypatch.setattr(Path, "stat", without_inode)
    write_stack("out.npy", stack)
    with pytest.raises(ValueError, match="lies in the input"):
        write_stack("in/out.npy", stack)


def test_a_folder_that_cannot_be_synced(monkeypatch):
    def files_only(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", files_only)
    write_stack("out.npy", IMAGES)
    assert_array_equal(read_stack("out.npy"), IMAGES)
