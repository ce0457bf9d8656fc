"""How migrun, xargs and GNU parallel stand up to faults, as a Markdown table.

There are three slots. A task is a shell whose child is the payload. A payload locks a file that
stands for its slot, and notes it when another payload has the lock.
"""

import collections
import contextlib
import os
import pty
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import MIGRUN, simulate

simulate("h100=1g.10gb:3")

PAYLOAD = """
exec 9>>slot.$2
flock -n 9 || echo overlap $1 >>log
echo start $1 $$ >>log
sleep $3
echo end $1 >>log
"""
WRAPPER = """
if [ -e daemons ]; then
    setsid sh payload $1 $2 3 >/dev/null 2>&1 &
    sleep 0.3
else
    sh payload $1 $2 1.5
    exit
fi
"""


def command(launcher, tasks, record):
    items = " ".join(map(str, range(1, tasks + 1)))
    return {
        "migrun": f"exec {MIGRUN} map --state {record} -- sh wrapper {{}} {{slot}} ::: {items}",
        "xargs": f"echo {items} >items; exec xargs -a items -n1 -P3 --process-slot-var=SLOT "
        "sh -c 'exec sh wrapper $0 $SLOT'",
        "parallel": f"exec parallel -j3 --joblog {record} --resume "
        f"sh wrapper {{}} {{%}} ::: {items}",
    }[launcher]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class Trial:
    def __init__(self, launcher, folder):
        self.launcher, self.folder = launcher, Path(folder)
        (self.folder / "payload").write_text(PAYLOAD)
        (self.folder / "wrapper").write_text(WRAPPER)
        (self.folder / "log").touch()

    def start(self, tasks=9, record="record", terminal=None):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal or subprocess.DEVNULL)
        words = ["sh", "-c", command(self.launcher, tasks, record)]
        return subprocess.Popen(
            ["setsid", *(["--ctty"] if terminal else []), *words], cwd=self.folder, **streams
        )

    def notes(self, kind):
        rows = map(str.split, (self.folder / "log").read_text().splitlines())
        return [row[1:] for row in rows if row[0] == kind]

    def living(self):
        return [int(pid) for _, pid in self.notes("start") if is_alive(pid)]

    def until_second_wave(self, **options):
        process = self.start(**options)
        while len(self.notes("start")) < 6:
            assert process.poll() is None, f"{self.launcher} ended early"
            time.sleep(0.01)
        return process

    def left_alive(self, process):
        process.wait()
        time.sleep(0.3)
        return f"{len(self.living())} of 3"

    def settle(self):
        while self.living():
            time.sleep(0.05)


def sigkill(trial):
    process = trial.until_second_wave()
    process.kill()
    left = trial.left_alive(process)
    trial.start().wait()
    trial.settle()
    ends = collections.Counter(item for (item,) in trial.notes("end"))
    return {
        "SIGKILL: payloads left alive": left,
        "rerun at once: tasks that joined a busy slot": len(trial.notes("overlap")),
        "  tasks that ran to their end twice": sum(count > 1 for count in ends.values()),
        "  tasks that never ended": 9 - len(ends),
    }


def sigterm(trial):
    process = trial.until_second_wave()
    process.send_signal(signal.SIGTERM)
    return {"SIGTERM: payloads left alive": trial.left_alive(process)}


def ctrl_c(trial):
    ours, theirs = pty.openpty()
    with contextlib.closing(os.fdopen(ours, "wb", 0)) as terminal:
        process = trial.until_second_wave(terminal=theirs)
        os.close(theirs)
        terminal.write(b"\x03")
        return {"Ctrl-C: payloads left alive": trial.left_alive(process)}


def daemons(trial):
    (trial.folder / "daemons").touch()
    trial.start(tasks=6).wait()
    return {
        "tasks leave `setsid` daemons: survivors": f"{len(trial.living())} of 6",
        "  tasks that joined a busy slot": len(trial.notes("overlap")),
    }


def two_launchers(trial):
    for process in [trial.start(tasks=3, record=record) for record in ("one", "two")]:
        process.wait()
    return {
        "two launchers at once: tasks that joined a busy slot": len(trial.notes("overlap")),
        "  tasks done": f"{len(trial.notes('end'))} of 6",
    }


columns = {}
for name in ("migrun", "xargs", "parallel"):
    columns[name] = {}
    for fault in (sigkill, sigterm, ctrl_c, daemons, two_launchers):
        with tempfile.TemporaryDirectory() as scratch:
            attempt = Trial(name, scratch)
            columns[name].update({(fault, row): cell for row, cell in fault(attempt).items()})
            attempt.settle()

print("| Fault | migrun map | xargs -P | GNU parallel |\n| --- | --- | --- | --- |")
for key in columns["migrun"]:
    title = key[1].replace("  ", "… ")
    print(f"| {title} | " + " | ".join(str(column[key]) for column in columns.values()) + " |")
harm = [cell for (_, row), cell in columns["migrun"].items() if "tasks done" not in row]
sys.exit(0 if all(str(cell).split()[0] == "0" for cell in harm) else 1)
