"""What leases and supervision cost. On the simulator, or with --real on this machine's GPU."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness import MIGRUN, finish, report, seconds, side_by_side, simulate

if "--real" not in sys.argv:
    simulate("a100-40gb=1g.5gb:7")
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
ONE = ["--max-devices", "1"]


def hand_over(kill):
    """From the end of one command, or a SIGKILL to its launcher, to the waiter's first output."""
    command = [MIGRUN, "run", *ONE, "--", "sh", "-c", "echo; read _"]
    with subprocess.Popen(command, **PIPES) as holder:
        holder.stdout.readline()
        with subprocess.Popen(command, **PIPES) as waiter:
            assert any(b"waiting" in line for line in waiter.stderr)
            time.sleep(0.3)
            start = time.perf_counter()
            holder.kill() if kill else holder.stdin.close()
            assert waiter.stdout.readline()
            return time.perf_counter() - start


def wakes(pids):
    """How often the processes' threads have been given a CPU."""
    return sum(
        int(line.split()[1])
        for pid in pids
        for status in Path(f"/proc/{pid}/task").glob("*/status")
        for line in status.read_text().splitlines()
        if "ctxt_switches" in line
    )


def idle_wakes(interval):
    words = ["each", "--restart=always", "--no-label", "sh", "-c", "echo $PPID; exec sleep 600"]
    with subprocess.Popen([MIGRUN, *words], **PIPES) as launcher:
        pids = [launcher.pid, *(int(launcher.stdout.readline()) for _ in devices)]
        time.sleep(0.5)
        before = wakes(pids)
        time.sleep(interval)
        after = wakes(pids)
        launcher.terminate()
    return after - before


def waiter_cpu_share(interval):
    command = [MIGRUN, "run", *ONE, "--", "sh", "-c", "echo; read _"]
    with subprocess.Popen(command, **PIPES) as holder:
        holder.stdout.readline()
        with subprocess.Popen(command, **PIPES) as waiter:
            time.sleep(1)
            clock = Path(f"/proc/{waiter.pid}/schedstat")
            before = int(clock.read_text().split()[0])
            time.sleep(interval)
            after = int(clock.read_text().split()[0])
            waiter.terminate()
    return (after - before) / 1e9 / interval


listing = subprocess.run([MIGRUN, "list", "--json"], check=True, capture_output=True).stdout
devices = json.loads(listing)["devices"]

times = side_by_side(
    201, run=lambda: seconds([MIGRUN, "run", "--", "true"]), list=lambda: seconds([MIGRUN, "list"])
)
report("migrun list", times["list"] * 1000, "ms")
report("migrun run -- true, beyond that", (times["run"] - times["list"]) * 1000, "ms", at_most=3)

clean = [hand_over(kill=False) * 1000 for _ in range(21)]
report("a freed device reaches a waiter, median", statistics.median(clean), "ms", at_most=20)
report("  slowest of 21", max(clean), "ms")
killed = [hand_over(kill=True) * 1000 for _ in range(11)]
report("  after SIGKILL to the holder, median", statistics.median(killed), "ms")

report("wakes of an idle each and its keepers in 5 s", idle_wakes(5), at_most=0)
report("CPU of a waiting run", waiter_cpu_share(5) * 100, "%")

if "--real" not in sys.argv:
    crowd = [MIGRUN, "each", *ONE, "--per-device", "4096", "--", "true"]
    report("each with 4,096 slots, start to end", seconds(crowd, timeout=120), "s")
finish()
