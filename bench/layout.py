#!/usr/bin/env python3
"""The solver's time for a card, on the simulator.

It times a whole `layout plan` process for every mix of profiles that is within a card's compute,
whether it fits or not, and for some split instances. So the figure is an upper bound on the solver.
"""

import json
import resource
import subprocess
import sys

from harness import MIGRUN, finish, report, side_by_side, simulate

MODELS = ["a30", "a100-40gb", "h100", "b200", "rtx-pro-6000", "rubin"]  # each set of placements
SPLIT = ["1c.7g:3,2c.7g:2", "1c.7g:4", "1c.3g:2,1c.2g:2,1g", "1c.4g:2,2c.4g,1c.3g:2", "1c.2g:3,1g"]
RETIMED = 5


def mixes(profiles, units):
    if not profiles:
        yield []
        return
    first, *rest = profiles
    size = int(first["name"].partition("g")[0])
    for count in range(min(first["max"], units // size) + 1):
        for others in mixes(rest, units - count * size):
            yield [first["name"]] * count + others


def milliseconds(*words):
    """Processor time, which other work on the machine disturbs least."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([MIGRUN, "layout", *words], capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode in (0, 1), done.stderr
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1000


def measure(model):
    """Runs on a machine that has one card of the model."""
    listing = subprocess.run([MIGRUN, "layout", "profiles", "--json"], capture_output=True).stdout
    profiles = json.loads(listing)["gpus"][0]["profiles"]
    units = max(int(profile["name"].partition("g")[0]) for profile in profiles)
    wants = [",".join(mix) for mix in mixes(profiles, units) if mix] + (SPLIT if units == 7 else [])

    def plan(want):
        return lambda: milliseconds("plan", "--want", want)

    suspects = sorted(wants, key=lambda want: min(plan(want)(), plan(want)()))[-RETIMED:]
    times = side_by_side(
        9, reading=lambda: milliseconds("profiles"), **{want: plan(want) for want in suspects}
    )
    reading = times.pop("reading")
    slowest = max(times.values())
    report(f"{model}: CPU of the slowest plan of {len(wants)} mixes", slowest, "ms", at_most=10)
    report(f"{model}: that, to `layout profiles`", slowest / reading, "x")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        simulate(f"{sys.argv[1]}=empty")
        measure(sys.argv[1])
        finish()
    sys.exit(max(subprocess.call([sys.executable, __file__, model]) for model in MODELS))
