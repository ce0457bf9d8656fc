"""--group auto against an equal split, on equal slices whose speeds differ. Tasks only sleep."""

import tempfile
from pathlib import Path

from harness import MIGRUN, finish, report, seconds, simulate

STARTUP = 0.1
STARTUPS_A_RUN = 100
ITEMS = 2000
SPEEDS = [(2.4, 2, 1, 0.6), (1, 1, 1, 1), (7, 1, 1), (0.5, 3), (1, 1.5, 2, 2.5, 3, 3.5, 4)]

# $1 items; then each slot's seconds an item, in millionths.
TASK = """count=$(wc -l < "$1"); shift $((MIGRUN_SLOT + 1))
exec sleep "$((count * $1 + {startup}))e-6"
"""


def run(listed, speeds, group):
    work = STARTUPS_A_RUN * STARTUP * sum(speeds) / ITEMS
    costs = [str(round(work / speed * 1e6)) for speed in speeds]
    script = TASK.replace("{startup}", str(round(STARTUP * 1e6)))
    options = ["--from", listed, "--max-devices", str(len(speeds)), "--group", str(group)]
    taken = seconds([MIGRUN, "map", *options, "--", "sh", "-c", script, "sh", "{list}", *costs])
    return taken / ((STARTUPS_A_RUN + 1) * STARTUP)


def main():
    simulate("a100-40gb=1g.5gb:7")
    with tempfile.TemporaryDirectory() as folder:
        listed = Path(folder) / "list"
        listed.write_text("".join(f"item-{n}\n" for n in range(ITEMS)))
        print("Time over (work / total speed + one start-up)")
        for speeds in SPEEDS:
            name = ", ".join(map(str, speeds))
            report(f"speeds {name}: auto", run(listed, speeds, "auto"), "x", at_most=1.10)
            report("  equal split", run(listed, speeds, -(-ITEMS // len(speeds))), "x")
    finish()


if __name__ == "__main__":
    main()
