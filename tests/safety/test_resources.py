"""Threads, forks and memory."""

import json
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from oracles import images
from threadpoolctl import threadpool_info

from eigenimage import Eigenimage, Recognizer, compress, write_stack
from eigenimage.core import memory
from eigenimage.recognition import gallery


def python(code, *arguments):
    subprocess.run([sys.executable, "-c", code, *map(str, arguments)], check=True, timeout=120)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_fork_while_another_thread_reads(tmp_path):
    for number in range(300):
        (tmp_path / f"{number}.pgm").write_bytes(b"P5 64 64 255\n" + bytes(4096))
    code = """
import os, signal, sys, threading
from eigenimage import read_stack
stack, done = read_stack(sys.argv[1]), threading.Event()
def read():
    while not done.is_set():
        stack[:]
threading.Thread(target=read, daemon=True).start()
for _ in range(20):
    if not (child := os.fork()):
        signal.alarm(20)
        os._exit(int(stack[:].any()))
    assert os.waitpid(child, 0)[1] == 0
done.set()
"""
    python(code, tmp_path)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_fork_after_threads_have_read_a_video(data):
    pytest.importorskip("av")
    code = """
import multiprocessing, sys, threading
from eigenimage import read_stack
stack, has_read = read_stack(sys.argv[1]), threading.Event()
def read():
    stack[5], has_read.set(), threading.Event().wait()
threading.Thread(target=read, daemon=True).start()
has_read.wait()
child = multiprocessing.get_context("fork").Process(target=lambda: stack[:9], daemon=True)
child.start()
child.join(20)
child.kill()
assert child.exitcode == 0
"""
    python(code, data / "shop.avi")


@pytest.mark.parametrize("name", ["out.png", "out.mrc", "out.eig"])
def test_a_kept_exception_holds_no_blas_threads(tmp_path, name, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    stack = np.random.default_rng(0).random((600, 64, 64)) * 1e300
    monkeypatch.setattr("zipfile.ZipFile.writestr", interrupt)
    before = threadpool_info()
    with pytest.raises((ValueError, KeyboardInterrupt)) as kept:
        compress(stack, tmp_path / name, psnr=30) if "eig" in name else write_stack(
            tmp_path / name, stack
        )
    assert kept.value.__traceback__
    assert threadpool_info()[: len(before)] == before


def test_fits_on_many_threads_leave_blas_as_it_was():
    code = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np, threadpoolctl
from eigenimage import Eigenimage
before = threadpoolctl.threadpool_info()
images = np.random.default_rng(0).random((300, 64, 64), "f4")
with ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda _: Eigenimage(4).fit(images), range(60)))
assert threadpoolctl.threadpool_info()[: len(before)] == before
with threadpoolctl.threadpool_limits(1):
    Eigenimage(4).fit(images)
    assert {each["num_threads"] for each in threadpoolctl.threadpool_info()} == {1}
"""
    python(code)


def test_importing_changes_nothing():
    code = """
import logging, os, signal, threading, tracemalloc, warnings
import numpy, threadpoolctl
def state():
    handlers = [signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)]
    handlers += logging.root.handlers
    return dict(os.environ), handlers, threading.active_count(), numpy.geterr()
before = state()
tracemalloc.start()
from eigenimage import compress, denoise, read_stack, write_stack
assert state() == before
assert tracemalloc.get_traced_memory()[1] < 2e7
"""
    python(code)


@pytest.mark.parametrize("as_json", [False, True])
def test_identify_prints_as_it_goes(run, tmp_path, monkeypatch, as_json):
    stack = images(40, 12, 12, dtype="uint8")
    Recognizer().fit(stack, np.arange(40) % 8).save(tmp_path / "g")
    monkeypatch.setattr(gallery, "PROBES_AT_ONCE", 100)
    monkeypatch.setattr("eigenimage.cli.output.TABLE_BATCH", 70)
    peaks = []
    for copies in (10, 10, 100):
        np.save(tmp_path / "probes.npy", np.tile(stack, (copies, 1, 1)))
        with (tmp_path / "out").open("w") as out, monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", out)
            tracemalloc.start()
            run("identify", tmp_path / "g", tmp_path / "probes.npy", *["--json"][:as_json])
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]
    text = (tmp_path / "out").read_text()
    labels = (
        [x["label"] for x in json.loads(text)]
        if as_json
        else [int(x.split()[1]) for x in text.splitlines()[1:]]
    )
    assert labels == list(range(8)) * 500


GROUPS = {
    "version 2": ("0::/job/step", "job", "memory.max", "memory.current", "inactive_file"),
    "version 1": (
        *("4:memory:/job\n3:cpu,cpuacct:/", "memory/job"),
        *("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
    ),
}


@pytest.mark.parametrize("version", GROUPS)
def test_a_cgroups_limit_counts(tmp_path, monkeypatch, version):
    own, folder, limit, used, cache = GROUPS[version]
    (tmp_path / folder / "step").mkdir(parents=True)
    files = {
        limit: 10**9,
        used: 9 * 10**8,
        "memory.stat": f"anon 5\n{cache} {2 * 10**8}",
        "step/memory.max": "max",
    }
    for name, text in files.items():
        (tmp_path / folder / name).write_text(f"{text}\n")
    (tmp_path / "own").write_text(own)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    memory.require_memory(25 * 10**7, "This", "")
    with pytest.raises(MemoryError, match=r"0\.35 GB .* 0\.30 GB is free"):
        memory.require_memory(35 * 10**7, "This", "")


@pytest.mark.parametrize(
    "variables",
    [{"SLURM_MEM_PER_NODE": "500"}, {"SLURM_MEM_PER_CPU": "250", "SLURM_CPUS_ON_NODE": "2"}],
)
def test_slurms_limit_counts(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    model, stack = Eigenimage(2).fit(images()), np.broadcast_to(np.uint8(0), (2 * 10**6, 12, 9))
    with pytest.raises(MemoryError, match="is free for this process"):
        model.reconstruct(stack)
