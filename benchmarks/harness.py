"""Time a job beside its peers in one run."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

SIZES = ("tiny", "usual", "large")
"""`large` is ten times `usual`."""


@dataclass
class Case:
    """A job, and what the same job takes with other tools.

    Each callable is run several times, so one that writes a file must be able to overwrite it.
    """

    job: str
    ours: Callable[[], object]
    peers: dict[str, Callable[[], object]] = field(default_factory=dict)
    target: float | None = 2.0
    """How many times faster than the fastest peer ours should be; under 1 allows it slower."""
    scale: dict[str, float] = field(default_factory=dict)
    """What to multiply a peer's time by, where it is too slow to be given the whole input."""
    check: Callable[[object, dict[str, object]], str] | None = None
    """Given our result and the peers', a few words on how they compare in quality."""


@dataclass
class Command:
    """A run of a Python process. Its peak memory is the process's resident size."""

    arguments: list
    peak: int = 0

    def __call__(self):
        # A small go-between, because a child inherits its parent's peak resident size.
        watch = (
            "import resource, subprocess, sys, time;"
            "start = time.perf_counter();"
            "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
            "print(time.perf_counter() - start,"
            " resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        line = [sys.executable, "-S", "-c", watch, sys.executable, *map(str, self.arguments)]
        # An installed package has its bytecode, which a checkout may not be allowed to write.
        cached = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(scratch("bytecode"))}
        done = subprocess.run(line, capture_output=True, text=True, env=os.environ | cached)
        if done.returncode:
            raise RuntimeError(done.stderr)
        seconds, peak = done.stdout.split()
        self.seconds, self.peak = (
            float(seconds),
            int(peak) * (1 if sys.platform == "darwin" else 1024),
        )


def command(*arguments):
    """`eigenimage ARGUMENTS` in a fresh process."""
    return Command(["-m", "eigenimage", *arguments])


def script(code):
    """Python code in a fresh process, as the peer of a command."""
    return Command(["-c", code])


def best_time(job, budget=1.0):
    """The least time of the runs that fit in `budget` seconds, and the job's result."""
    times = []
    time.sleep(0.15)  # BLAS and OpenMP threads spin for a while after the job before
    # The first run may compile loops, so it does not count towards the budget.
    while sum(times[1:]) < budget or (len(times) < 5 and sum(times) < 10 * budget):
        start = time.perf_counter()
        result = job()
        times.append(job.seconds if isinstance(job, Command) else time.perf_counter() - start)
        if len(times) == 200:
            break
    return min(times), result


def peak_bytes(job):
    """A command's resident peak, or what a function allocates beyond its input and result."""
    if isinstance(job, Command):
        return job.peak
    tracemalloc.start()
    try:
        result = job()
        return tracemalloc.get_traced_memory()[1] - (
            result.nbytes if isinstance(result, np.ndarray) else 0
        )
    finally:
        tracemalloc.stop()


@cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="eigenimage-benchmark-")


def scratch(name):
    """A path in a folder that is removed when the run ends."""
    return Path(_scratch().name) / name


def data(name):
    """A path among the real stacks, or None where EIGENIMAGE_DATA is not set."""
    folder = os.environ.get("EIGENIMAGE_DATA")
    return Path(folder) / name if folder else None


@cache
def orl():
    """The ORL faces, or made-up images of their size where they are not at hand."""
    from eigenimage import read_stack

    return np.asarray(read_stack(data("orl"))) if data("orl") else made_up(400, 112, 92)


def made_up(n, h, w, *channels, dtype="uint8"):
    """Seeded images whose spectrum falls off as that of photographs does."""
    from scipy.fft import idctn

    rng = np.random.default_rng(0)
    distinct = min(n, max(8, 2**24 // (h * w)))
    falloff = 1 / (1 + np.hypot(*np.ogrid[:h, :w])) ** 1.3
    spectra = rng.standard_normal((distinct, *channels, h, w), dtype=np.float32)
    images = idctn(spectra * falloff.astype(np.float32), axes=(-2, -1))
    images = (128 + 40 / images.std() * images).clip(0, 255)
    images = np.moveaxis(images, 1, -1) if channels else images
    images = (images * (200 if dtype == "uint16" else 1)).astype(dtype)
    stack = np.empty((n, *images.shape[1:]), dtype)
    for turn, start in enumerate(range(0, n, distinct)):  # shifted, so that no two are the same
        stack[start : start + distinct] = np.roll(images[: n - start], (turn, turn // 7), (1, 2))
    return stack
