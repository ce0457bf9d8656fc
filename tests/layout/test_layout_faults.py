"""A failure, or a SIGKILL, at each of an apply's calls to the driver in turn."""

import json
import signal

import pytest
from harness import BUILD
from layout_support import CHANGING, Node, config, entry

# Between them: both changes of mode, and instances and parts of one kept, destroyed and created.
CASES = {
    "slices": (
        "a100-40gb=1g.5gb@0,2g.10gb@2,1c.3g.20gb@4,1c.3g.20gb,1c.3g.20gb",
        [entry({"1g.5gb": 2, "2c.3g.20gb": 1, "1c.3g.20gb": 1})],
        ["1g.5gb@0 1g.5gb@1 3g.20gb(2c+1c)@4"],
    ),
    "modes": (
        "a30=2g.12gb a30",
        [entry(devices=[0]), entry({"4g.24gb": 1}, devices=[1])],
        ["off", "4g.24gb@0"],
    ),
}
APPLY = ("apply", "-f", "config.json", "--json")


class Sweep:
    def __init__(self, sim, case):
        machine, entries, self.new = CASES[case]
        self.node = Node(sim(machine))
        self.old = self.node.first_state
        (self.node.machine.folder / "config.json").write_text(config(*entries))
        self.state_file = self.node.machine.state / "state"
        self.saved = self.state_file.read_bytes()
        self.calls = self.node.calls(*APPLY)
        assert self.node.state() == self.new != self.old

    def apply_with(self, fault):
        with self.state_file.open("r+b") as file:
            file.write(self.saved)
        return self.node.layout(*APPLY, env={"MIGRUN_SIM_FAULTS": fault}, status=None)


def calls_to_fail(calls):
    """All of them; under the slow sanitizers, each function's first after each start or change."""
    seen = set()
    for number, call in enumerate(calls, 1):
        if any(word in call for word in ("Init", *CHANGING)):
            seen.clear()
        if call not in seen or "sanitize" not in BUILD.name:
            yield number, call
        seen.add(call)


@pytest.mark.parametrize("case", CASES)
def test_a_failure_at_any_call_ends_in_the_old_layout_or_the_new(sim, case):
    sweep = Sweep(sim, case)
    results = set()
    for number, call in calls_to_fail(sweep.calls):
        done = sweep.apply_with(f"fail:{number}")
        context = f"call {number}, {call}: {done.stderr}"
        assert done.returncode in (0, 1, 2, 3), context
        assert sweep.node.state() == (sweep.old if done.returncode else sweep.new), context
        result = json.loads(done.stdout)["result"] if done.stdout else "refused"
        assert ("the earlier layout was restored" in done.stderr) == (result == "restored"), context
        results.add(result)
    assert results == {"applied", "refused", "restored"}


@pytest.mark.parametrize("case", CASES)
def test_after_a_sigkill_at_any_step_the_same_command_finishes(sim, case):
    sweep = Sweep(sim, case)
    steps = [n for n, call in enumerate(sweep.calls, 1) if any(word in call for word in CHANGING)]
    states = set()
    for number in sorted({*steps, *(step + 1 for step in steps)}):
        assert sweep.apply_with(f"kill:{number}").returncode == -signal.SIGKILL
        states.add(tuple(sweep.node.state()))
        sweep.node.layout(*APPLY)
        assert sweep.node.state() == sweep.new, f"killed at call {number}"
    assert len(states) == len(steps) + 1
