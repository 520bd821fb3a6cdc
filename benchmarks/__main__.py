"""python -m benchmarks [SUITE ...] [--size tiny|usual|large] [--only TEXT]"""

import argparse
import importlib
import os
import platform
from pathlib import Path

from .harness import SIZES, best_time, peak_bytes

MODULES = {path.stem for path in Path(__file__).parent.glob("[a-z]*.py")}
SUITES = sorted(MODULES - {"harness", "noise"})  # `noise` measures errors, and times nothing


def machine():
    import numpy  # noqa: F401, loads the BLAS to report
    from threadpoolctl import threadpool_info

    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    blas = {f"{each['internal_api']} for {each.get('architecture')}" for each in threadpool_info()}
    cpu = names[0] if names else platform.processor()
    return f"{cpu}, {os.process_cpu_count()} cores, {', '.join(blas)}"


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def row(case):
    ours, result = best_time(case.ours)
    timed = {name: best_time(peer) for name, peer in case.peers.items()}
    times = {name: seconds * case.scale.get(name, 1) for name, (seconds, _) in timed.items()}
    peers = "; ".join(f"{name} {duration(times[name])}" for name in sorted(times, key=times.get))
    ratio = min(times.values()) / ours if times else None
    verdict = ""
    if ratio and case.target:
        verdict = f"{case.target:.3g}x" + ("" if ratio >= case.target else " **missed**")
    note = case.check(result, {name: got for name, (_, got) in timed.items()}) if case.check else ""
    del result, timed
    memory = f"{peak_bytes(case.ours) / 1e6:.0f}"
    speed = "" if ratio is None else f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.0f}x"
    return case.job, duration(ours), peers, speed, verdict, memory, note


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--size", choices=SIZES, action="append")
    parser.add_argument("--only", default="", help="only jobs whose name holds this text")
    arguments = parser.parse_args()
    print(machine())
    for name in arguments.suites or SUITES:
        suite = importlib.import_module(f"benchmarks.{name}")
        print(f"\n## {name}\n\n| Job | Ours | Peers | Ratio | Target | Peak MB | Quality |")
        print("|---" * 7 + "|")
        for size in arguments.size or SIZES:
            for case in suite.cases(size):
                if arguments.only in case.job:
                    print("| " + " | ".join(row(case)) + " |", flush=True)


if __name__ == "__main__":
    main()
