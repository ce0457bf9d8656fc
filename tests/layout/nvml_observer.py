"""For each line of input, prints the cards' layouts as NVIDIA's own binding sees them."""

import ctypes
import json
import sys

import pynvml as nv

assert hasattr(ctypes.CDLL("libnvidia-ml.so.1"), "migrunSimulatedMachine"), "not the simulator"


def profiles(query, count):
    for number in range(count):
        try:
            yield query(number)
        except (nv.NVMLError_NotSupported, nv.NVMLError_InvalidArgument):
            continue


def listed(query, owner, profile, kind):
    handles, count = (kind * profile.instanceCount)(), ctypes.c_uint()
    query(owner, profile.id, handles, ctypes.byref(count))
    return handles[: count.value]


def slices(instance):
    def query(number):
        return nv.nvmlGpuInstanceGetComputeInstanceProfileInfo(instance, number, 0, version=1)

    for profile in profiles(query, nv.NVML_COMPUTE_INSTANCE_PROFILE_COUNT):
        query_all = nv.nvmlGpuInstanceGetComputeInstances
        for handle in listed(query_all, instance, profile, nv.c_nvmlComputeInstance_t):
            yield nv.nvmlComputeInstanceGetInfo(handle).placement.start, profile.sliceCount


def instances(gpu):
    def query(number):
        return nv.nvmlDeviceGetGpuInstanceProfileInfo(gpu, number)

    for profile in profiles(query, nv.NVML_GPU_INSTANCE_PROFILE_COUNT):
        for handle in listed(nv.nvmlDeviceGetGpuInstances, gpu, profile, nv.c_nvmlGpuInstance_t):
            name = profile.name.removeprefix("MIG ")
            parts = [units for _, units in sorted(slices(handle))]
            if parts != [profile.sliceCount]:
                name += "(" + "+".join(f"{units}c" for units in parts) + ")"
            yield nv.nvmlGpuInstanceGetInfo(handle).placement.start, name


def describe(gpu):
    """Such as "off", "empty" or "1g.5gb@0 3g.20gb(1c+2c)@4"."""
    try:
        current, pending = nv.nvmlDeviceGetMigMode(gpu)
    except nv.NVMLError_NotSupported:
        return "unsupported"
    text = "off"
    if current:
        text = " ".join(f"{name}@{start}" for start, name in sorted(instances(gpu))) or "empty"
    return text if current == pending else f"{text} pending"


for _ in sys.stdin:
    nv.nvmlInit()
    gpus = [nv.nvmlDeviceGetHandleByIndex(index) for index in range(nv.nvmlDeviceGetCount())]
    print(json.dumps([describe(gpu) for gpu in gpus]), flush=True)
    nv.nvmlShutdown()
