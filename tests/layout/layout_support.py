"""What the layout tests share."""

import json
import subprocess
import sys
from pathlib import Path

from harness import MIGRUN, ROOT

EXAMPLE = ROOT / "examples" / "layouts" / "config.yaml"
BALANCED = "a100-40gb=1g.5gb@0,1g.5gb@1,2g.10gb@2,3g.20gb@4"
BALANCED_STATE = "1g.5gb@0 1g.5gb@1 2g.10gb@2 3g.20gb@4"
SEVEN_STATE = " ".join(f"1g.5gb@{start}" for start in range(7))
CHANGING = ("Create", "Destroy", "SetMigMode")


def entry(slices=None, devices="all", **more):
    """One entry of a config; without slices, MIG is off."""
    wanted = {} if slices is None else {"mig-devices": slices}
    more = {key.replace("_", "-"): value for key, value in more.items()}
    return {"devices": devices, "mig-enabled": slices is not None, **wanted, **more}


def config(*entries):
    return json.dumps({"version": "v1", "mig-configs": {"lab": entries}}, indent=1)


def places(items):
    return [f"{item['profile']}@{item['start']}" for item in items]


class Node:
    """A machine that tests may change, since both migrun and the observer say it is simulated."""

    def __init__(self, machine):
        self.machine = machine
        assert machine.json("list", "--all", status=None)["simulated"] is True
        observer = Path(__file__).with_name("nvml_observer.py")
        self.observer = machine.start([sys.executable, observer], stdin=subprocess.PIPE)
        self.first_state = self.state()

    def state(self):
        """Each card's layout by nvidia-ml-py."""
        print(file=self.observer.stdin, flush=True)
        return json.loads(self.observer.stdout.readline() or self.observer.stderr.read())

    def uuids(self):
        return [device["uuid"] for device in self.machine.devices("--all")]

    def layout(self, *words, **options):
        return self.machine.migrun("layout", *words, **options)

    def apply(self, want, *words, **options):
        return self.layout("apply", "--want", want, *words, **options)

    def start(self, *words, **options):
        return self.machine.start([MIGRUN, "layout", *words], **options)

    def calls(self, *words, **options):
        """The NVML functions that a layout command calls, in order."""
        trace = self.machine.folder / "trace"
        trace.write_text("")
        self.layout(*words, env={"MIGRUN_SIM_TRACE": trace}, **options)
        return trace.read_text().split()

    def changes(self, *words, **options):
        calls = self.calls(*words, **options)
        assert calls
        return [call for call in calls if any(word in call for word in CHANGING)]
