"""`migrun list` beside `nvidia-smi -L`, and its memory beside NVML's own. Needs a real GPU."""

import subprocess
import tempfile

from harness import MIGRUN, finish, peak_megabytes, report, seconds, side_by_side

NVML_ALONE = r"""
#include <dlfcn.h>
int main(void)
{
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY), *gpu;
    int (*start)(void) = dlsym(nvml, "nvmlInit_v2");
    int (*handle)(unsigned, void **) = dlsym(nvml, "nvmlDeviceGetHandleByIndex_v2");
    int (*stop)(void) = dlsym(nvml, "nvmlShutdown");
    return start() || handle(0, &gpu) || stop();
}
"""

with tempfile.TemporaryDirectory() as folder:
    alone = f"{folder}/nvml-alone"
    subprocess.run(["cc", "-xc", "-", "-o", alone, "-ldl"], input=NVML_ALONE, text=True, check=True)
    times = side_by_side(
        101,
        migrun=lambda: seconds([MIGRUN, "list"]),
        smi=lambda: seconds(["nvidia-smi", "-L"]),
        alone=lambda: seconds([alone]),
    )
    peaks = side_by_side(
        5, migrun=lambda: peak_megabytes([MIGRUN, "list"]), alone=lambda: peak_megabytes([alone])
    )
report("migrun list", times["migrun"] * 1000, "ms")
report("nvidia-smi -L", times["smi"] * 1000, "ms")
report("migrun list / nvidia-smi -L", times["migrun"] / times["smi"], "x", at_most=0.9)
report("a program that only opens one card / nvidia-smi -L", times["alone"] / times["smi"], "x")
report("peak memory of that program", peaks["alone"], "MB")
report("migrun list, beyond that", peaks["migrun"] - peaks["alone"], "MB", at_most=5)
finish()
