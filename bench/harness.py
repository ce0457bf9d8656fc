"""What the benchmarks share: timing peers side by side, and reporting against a target."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = (ROOT / os.environ.get("MIGRUN_BUILD", "build")).resolve()
MIGRUN = str(BUILD / "bin" / "migrun")

missed = []


def simulate(machine, *options):
    """Starts this script again on a simulated machine, unless it is on one already."""
    if "MIGRUN_SYSROOT" not in os.environ:
        os.execv(MIGRUN, [MIGRUN, "sim", *options, machine, "--", sys.executable, *sys.argv])


def seconds(command, **options):
    """Wall time of a command that must succeed."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    start = time.perf_counter()
    subprocess.run(command, check=True, **{**quiet, **options})
    return time.perf_counter() - start


def peak_megabytes(command, **options):
    """Peak resident memory. GNU time starts it, since a child of Python counts Python's too."""
    timed = ["/usr/bin/time", "--format", "%M", *command]
    done = subprocess.run(
        timed, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **options
    )
    return int(done.stderr.split()[-1]) * 1024 / 1e6


def side_by_side(runs, **contenders):
    """The median of each function's results. They take turns, so that drift hits all alike."""
    results = {name: [] for name in contenders}
    for _ in range(runs):
        for name, measure in contenders.items():
            results[name].append(measure())
    return {name: statistics.median(values) for name, values in results.items()}


def report(what, value, unit="", at_most=None, at_least=None):
    verdict = ""
    if at_most is not None or at_least is not None:
        holds = value <= at_most if at_least is None else value >= at_least
        target = f"<= {at_most}" if at_least is None else f">= {at_least}"
        verdict = f"target {target}: {'holds' if holds else 'MISSED'}"
        if not holds:
            missed.append(what)
    figure = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    print(f"{what:<58}{figure:>10} {unit:<8}{verdict}".rstrip(), flush=True)


def finish():
    sys.exit(1 if missed else 0)
