"""Leases against a real driver's list of processes. It starts CUDA, and changes no setting."""

import os
import signal
import sys
from pathlib import Path

import pytest
from harness import MIGRUN, is_alive, wait_until

CUDA_USER = """
import ctypes, os, time
os.closerange(3, 1024)
cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert cuda.cuInit(0) == 0 and cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
print(os.getpid(), os.getppid(), flush=True)
time.sleep(120)
"""


@pytest.fixture
def run(host, tmp_path):
    """The start of a run on one device, with leases that disturb nobody else's."""
    host.env["MIGRUN_LEASE_DIR"] = str(tmp_path / "leases")
    words = [MIGRUN, "run", "--devices", host.devices()[0]["uuid"]]
    if host.run([*words, "--skip-busy", "--wait-timeout=5", "true"], status=None).returncode:
        pytest.skip("the device is in use")
    return words


def start_cuda(host, run):
    launcher = host.start([*run, sys.executable, "-c", CUDA_USER])
    return launcher, *map(int, launcher.stdout.readline().split())


def test_sigkill_to_the_launcher_ends_a_cuda_process_and_frees_its_device(host, run):
    launcher, worker, _ = start_cuda(host, run)
    host.run([*run, "--no-wait", "true"], status=125)
    launcher.kill()
    host.run([*run, "--wait-timeout=60", "true"])
    assert not is_alive(worker)


def test_a_surviving_cuda_process_keeps_its_device_from_being_leased(host, run):
    launcher, worker, keeper = start_cuda(host, run)
    launcher.send_signal(signal.SIGSTOP)
    wait_until(lambda: ") T " in Path(f"/proc/{launcher.pid}/stat").read_text())
    os.kill(keeper, signal.SIGKILL)
    wait_until(lambda: not is_alive(keeper))
    launcher.kill()
    launcher.wait()
    try:
        assert "may be left from" in host.run([*run, "--no-wait", "true"], status=125).stderr
    finally:
        os.kill(worker, signal.SIGKILL)
    host.run([*run, "--wait-timeout=60", "true"])
