"""On a real GPU: a PyTorch model under --persistent, in a plain loop, and under xargs.

It uses one device, changes nothing, downloads nothing, and takes about 80 seconds. Each contender
is timed whole, start-up included. xargs gets only two items, as it pays the start-up for each.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import MIGRUN, finish, report, side_by_side

ITEMS = 600

# A transformer with seeded weights. An item is the seed of a batch; its result is one number.
MODEL = """
import os, sys, torch

torch.manual_seed(0)
with torch.device("cuda"):
    layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 12).half().eval()

@torch.inference_mode()
def infer(item):
    torch.cuda.manual_seed(int(item))
    batch = torch.randn(32, 512, 1024, device="cuda", dtype=torch.half)
    print(item, f"{model(batch)[0, 0, 0].item():.3f}", flush=True)

if "MIGRUN_PROTOCOL" in os.environ:
    for line in open(3):
        infer(line.strip())
        os.write(4, b"ok\\n")
else:
    for item in sys.argv[1:]:
        infer(item)
"""


def main():
    listing = subprocess.run([MIGRUN, "list", "--uuids"], check=True, stdout=subprocess.PIPE)
    env = {**os.environ, "CUDA_VISIBLE_DEVICES": listing.stdout.decode().split()[0]}
    items = [str(n) for n in range(ITEMS)]
    results = set()

    def timed(command, **options):
        start = time.perf_counter()
        done = subprocess.run(
            command, check=True, env=env, stdout=subprocess.PIPE, text=True, **options
        )
        results.update(done.stdout.splitlines())
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder) / "model.py"
        script.write_text(MODEL)
        model = [sys.executable, script]
        timed([*model, "0"])  # reads PyTorch from disk, which no contender should pay for
        xargs = timed(["xargs", "-n1", *model], input="0 1") / 2
        states = (Path(folder) / f"state{n}" for n in range(9))
        mapping = [MIGRUN, "map", "-q", "--persistent", "--state"]
        times = side_by_side(
            2,
            loop=lambda: timed([*model, *items]),
            migrun=lambda: timed([*mapping, next(states), "--", *model, ":::", *items]),
        )
    if len(results) != ITEMS:
        sys.exit(f"the contenders disagree: {len(results)} results for {ITEMS} items")
    report(f"a loop in one process, {ITEMS} items", times["loop"], "s")
    report("map --persistent --state", times["migrun"], "s")
    report("  against the loop", times["migrun"] / times["loop"], "x", at_most=1.05)
    report("xargs, a process an item", xargs, "s/item")
    report(f"  against the loop, extrapolated to {ITEMS} items", xargs * ITEMS / times["loop"], "x")
    finish()


if __name__ == "__main__":
    main()
