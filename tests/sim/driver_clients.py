"""Calling the simulated driver from a test, through NVIDIA's own client."""

import ctypes
import multiprocessing
import os
import traceback
from contextlib import contextmanager

import pynvml
import pytest

FORK = multiprocessing.get_context("fork")


def start_inside(machine, function, env=None):
    """Calls function() in a child that has the machine's driver. Returns the child and its pipe."""
    receiver, sender = FORK.Pipe(duplex=False)

    def child():
        try:
            os.environ.clear()
            os.environ.update({**machine.env, **(env or {})})
            for name in ("libnvidia-ml.so.1", "libcuda.so.1"):
                ctypes.CDLL(str(machine.state / "lib" / name))
            sender.send((True, function()))
        except BaseException:
            sender.send((False, traceback.format_exc()))

    process = FORK.Process(target=child, daemon=True)
    process.start()
    sender.close()
    return process, receiver


def result_of(process, receiver):
    with receiver:
        succeeded, value = receiver.recv()
    process.join()
    if not succeeded:
        pytest.fail(value, pytrace=False)
    return value


def inside(machine, function, env=None):
    return result_of(*start_inside(machine, function, env))


def on(machine, env=None):
    """A decorator that runs function(gpu0) on the machine at once, with NVML started."""

    def run(function):
        def started():
            pynvml.nvmlInit()
            return function(pynvml.nvmlDeviceGetHandleByIndex(0))

        return inside(machine, started, env)

    return run


@contextmanager
def fails(name):
    with pytest.raises(pynvml.NVMLError) as caught:
        yield
    assert caught.value.value == getattr(pynvml, f"NVML_ERROR_{name}")


def slices(gpu):
    """The card's MIG handles, by index."""
    found = {}
    for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(gpu)):
        try:
            found[index] = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, index)
        except pynvml.NVMLError_NotFound:
            continue
    return found


def of_slices(gpu, query):
    return [query(handle) for handle in slices(gpu).values()]


def profile_of(handle):
    return pynvml.nvmlDeviceGetName(handle).rpartition(" MIG ")[2]


def mib_of(handle):
    return pynvml.nvmlDeviceGetMemoryInfo(handle).total >> 20


def cuda():
    return ctypes.CDLL("libcuda.so.1")


def cuda_view():
    """cuInit's result, and the hex digits of each device's UUID."""
    library, count, uuid = cuda(), ctypes.c_int(), ctypes.create_string_buffer(16)
    result = library.cuInit(0)
    library.cuDeviceGetCount(ctypes.byref(count))
    query = getattr(library, "cuDeviceGetUuid_v2", library.cuDeviceGetUuid)
    uuids = []
    for device in range(count.value):
        assert query(uuid, device) == 0
        uuids.append(uuid.raw.hex())
    return result, uuids


def use_device(device=0):
    """Makes a context and makes it current."""
    library, context = cuda(), ctypes.c_void_p()
    assert library.cuInit(0) == 0
    assert library.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0
    assert library.cuCtxSetCurrent(context) == 0
    return library


def allocate(size):
    address = ctypes.c_uint64()
    return cuda().cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size)), address
