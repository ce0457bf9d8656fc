"""As much of PyTorch as TorchServe's worker needs. It starts CUDA at the first question."""

import ctypes
import uuid


class Tensor:
    pass


def device_uuids():
    """Starts CUDA, and returns the digits of the UUID of each device that it shows."""
    driver, count, digits = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), (ctypes.c_char * 16)()
    assert driver.cuInit(0) == 0
    driver.cuDeviceGetCount(ctypes.byref(count))
    found = []
    for ordinal in range(count.value):
        driver.cuDeviceGetUuid_v2(digits, ordinal)
        found.append(str(uuid.UUID(bytes=digits.raw)))
    return found
