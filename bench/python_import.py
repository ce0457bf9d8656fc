#!/usr/bin/env python3
"""`import migrun; migrun.devices()` beside the same listing through pynvml, as whole processes.

On this machine's GPUs with --real, otherwise on seven simulated slices. Needs nvidia-ml-py.
"""

import os
import sys
from functools import partial

from harness import BUILD, ROOT, finish, report, seconds, side_by_side, simulate

MIGRUN = "import migrun; assert migrun.devices()"

PYNVML = """
import pynvml as n
n.nvmlInit()
common = [n.nvmlDeviceGetUUID, n.nvmlDeviceGetName, n.nvmlDeviceGetMemoryInfo]
of_slices = [n.nvmlDeviceGetAttributes, n.nvmlDeviceGetGpuInstanceId]
found = []
for index in range(n.nvmlDeviceGetCount()):
    gpu = n.nvmlDeviceGetHandleByIndex(index)
    try:
        sliced = n.nvmlDeviceGetMigMode(gpu)[0]
    except n.NVMLError_NotSupported:
        sliced = False
    if not sliced:
        found.append([ask(gpu) for ask in common])
        continue
    for place in range(n.nvmlDeviceGetMaxMigDeviceCount(gpu)):
        try:
            mig = n.nvmlDeviceGetMigDeviceHandleByIndex(gpu, place)
        except n.NVMLError_NotFound:
            continue
        found.append([ask(mig) for ask in common + of_slices])
n.nvmlShutdown()
assert found
"""

if "--real" not in sys.argv:
    simulate("a100-40gb=1g.5gb:7")

# Both sides run from bytecode, as they do once pip has installed them.
cache = str(BUILD / "bytecode")
path = os.pathsep.join(filter(None, [str(ROOT / "python"), os.environ.get("PYTHONPATH")]))
env = {**os.environ, "MIGRUN_PREFIX": str(BUILD), "PYTHONPATH": path, "PYTHONPYCACHEPREFIX": cache}
env.pop("PYTHONDONTWRITEBYTECODE", None)
programs = {"migrun": MIGRUN, "pynvml": PYNVML, "python": "pass"}
timers = {
    name: partial(seconds, [sys.executable, "-c", code], env=env) for name, code in programs.items()
}
side_by_side(1, **timers)
medians = side_by_side(31, **timers)

report("Python alone", medians["python"] * 1000, "ms")
report("listing through pynvml", medians["pynvml"] * 1000, "ms")
report("import migrun; migrun.devices()", medians["migrun"] * 1000, "ms")
report("migrun over pynvml", medians["migrun"] / medians["pynvml"], "x", at_most=1.0)
finish()
