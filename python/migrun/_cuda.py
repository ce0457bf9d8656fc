"""Whether CUDA has started in this process, found out without starting or loading it."""

from __future__ import annotations

import os
from _ctypes import dlclose
from ctypes import CDLL, byref, c_int

MASK_VARIABLE = "CUDA_VISIBLE_DEVICES"

_NOT_INITIALIZED = 3
_STUB_LIBRARY = 34

_started_before_fork = False


def _driver_is_initialized() -> bool:
    try:
        driver = CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    try:
        return driver.cuDeviceGetCount(byref(c_int())) not in (_NOT_INITIALIZED, _STUB_LIBRARY)
    finally:
        dlclose(driver._handle)


def has_started() -> bool:
    return _started_before_fork or _driver_is_initialized()


def _note_before_fork() -> None:
    # In the child CUDA claims not to have started, and then refuses to.
    global _started_before_fork
    _started_before_fork = has_started()


os.register_at_fork(before=_note_before_fork)
