"""The simulated libcuda: which devices a process sees, and what it does to them."""

import ctypes
import json
import os
import signal

import pynvml as nvml
import pytest
from driver_clients import (
    allocate,
    cuda,
    cuda_view,
    fails,
    inside,
    of_slices,
    on,
    slices,
    start_inside,
    use_device,
)
from harness import GIB, MIB, wait_until

NOT_INITIALIZED, UNAVAILABLE, NO_DEVICE, INVALID_DEVICE = 3, 46, 100, 101


def with_mask(mask):
    return {} if mask is None else {"CUDA_VISIBLE_DEVICES": mask}


def test_masks_are_read_as_a_real_driver_reads_them(sim, shared):
    title, _, *rows = (shared / "h100/masks.tsv").read_text().splitlines()
    machine = sim("h100", "--uuids", title.split()[-1])
    assert len(rows) == 75
    for row in rows:
        mask, result, count = map(json.loads, row.split("\t"))
        found, uuids = inside(machine, cuda_view, with_mask(mask))
        assert (found, len(uuids)) == (result, count), row


@pytest.mark.parametrize(
    ("driver", "mask", "expected"),
    [
        ("535", None, "a"),
        ("535", "{c},{d}", "c"),
        ("535", "{whole},{d}", "d"),
        ("535", "0", "a"),
        ("535", "1", "whole"),
        ("535", "{card}", "a"),
        ("580", None, "a c d whole"),
        ("580", "{d},{whole},{b},{a}", "d whole b"),
        ("580", "2,0", "d a"),
        ("580", "MIG-{card}/3/0", "c"),
        ("580", "{c},MIG-{card}/3/0", INVALID_DEVICE),
        ("580", "MIG-GPU-0:0", NO_DEVICE),
        ("580", "GPU-8932f93", NO_DEVICE),
        ("580", "GPU-8932f938", "whole"),
    ],
)
def test_slices_are_enumerated_by_the_drivers_rule(sim, driver, mask, expected):
    machine = sim(
        "h100=1c.3g.40gb,2c.3g.40gb,2g.20gb/3,1g.10gb h100",
        "--driver",
        driver,
        "--uuids",
        "8932f937,8932f938",
    )

    @on(machine)
    def names(gpu):
        handles = [*slices(gpu).values(), gpu, nvml.nvmlDeviceGetHandleByIndex(1)]
        return dict(
            zip(["a", "b", "c", "d", "card", "whole"], map(nvml.nvmlDeviceGetUUID, handles))
        )

    view = inside(machine, cuda_view, with_mask(mask and mask.format(**names)))
    if isinstance(expected, int):
        assert view == (expected, [])
    else:
        assert view == (0, [names[name][4:].replace("-", "") for name in expected.split()])


def test_the_fastest_card_comes_first_unless_pci_order_is_asked_for(sim):
    machine = sim("v100 h100", "--uuids", "a,b")
    assert [uuid[0] for uuid in inside(machine, cuda_view)[1]] == ["b", "a"]
    assert [
        uuid[0] for uuid in inside(machine, cuda_view, {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"})[1]
    ] == ["a", "b"]


@pytest.mark.parametrize(
    ("fault", "result"), [("none", NO_DEVICE), ("mismatch", 803), ("fail:cuInit=2", 2)]
)
def test_cuda_does_not_start(sim, fault, result):
    assert inside(sim("h100=empty", "--fault", fault), cuda_view) == (result, [])


def test_nothing_works_before_the_start_or_in_a_child_forked_after_it(sim):
    def check():
        count = ctypes.byref(ctypes.c_int())
        assert cuda().cuDeviceGetCount(count) == NOT_INITIALIZED
        assert cuda().cuCtxGetCurrent(ctypes.byref(ctypes.c_void_p())) == NOT_INITIALIZED
        use_device()
        if not (child := os.fork()):
            os._exit(cuda().cuInit(0))
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == NOT_INITIALIZED

    inside(sim("h100"), check)


def test_memory_holds_data_and_ends_at_the_slices_size(sim):
    @on(sim("a100-40gb=1g.5gb"))
    def _(gpu):
        library, size = use_device(), ctypes.c_size_t
        result, address = allocate(4 * GIB)
        assert result == 0
        assert nvml.nvmlDeviceGetMemoryInfo(slices(gpu)[0]).used == 4 * GIB + 70 * MIB
        assert allocate(GIB)[0] == 2

        text = ctypes.create_string_buffer(6)
        assert library.cuMemsetD8_v2(address, ord("."), size(5)) == 0
        assert library.cuMemcpyHtoD_v2(address, b"mig", size(3)) == 0
        assert library.cuMemcpyDtoH_v2(text, address, size(5)) == 0
        assert text.value == b"mig.."
        assert library.cuMemsetD8_v2(address, 0, size(4 * GIB + 1)) == 1

        assert library.cuMemFree_v2(address) == 0
        assert allocate(GIB)[0] == 0
        assert library.cuDevicePrimaryCtxRelease_v2(0) == 0
        assert nvml.nvmlDeviceGetComputeRunningProcesses(gpu) == []


def test_a_process_holds_its_slice_and_its_memory_until_it_dies(sim):
    machine = sim("h100=1c.3g.40gb/2:2")

    def processes(gpu):
        return of_slices(
            gpu, lambda s: [p.pid for p in nvml.nvmlDeviceGetComputeRunningProcesses(s)]
        )

    def hold():
        use_device()
        assert allocate(30 * GIB)[0] == 0
        signal.pause()

    holder, _ = start_inside(machine, hold)
    wait_until(lambda: on(machine)(lambda gpu: nvml.nvmlDeviceGetMemoryInfo(gpu).used > 30 * GIB))
    assert on(machine)(processes) == [[holder.pid], []]
    assert (
        str(holder.pid)
        in machine.migrun("sim", "--state", machine.state, "--reboot", status=2).stderr
    )

    @on(machine)
    def _(gpu):
        os.environ["CUDA_VISIBLE_DEVICES"] = nvml.nvmlDeviceGetUUID(slices(gpu)[1])
        use_device()
        assert allocate(30 * GIB)[0] == 2  # its sibling has it
        assert hasattr(nvml.nvmlLib, "migrunSimulatedMachine")
        instance = nvml.nvmlDeviceGetGpuInstanceById(gpu, 2)
        with fails("IN_USE"):
            nvml.nvmlComputeInstanceDestroy(nvml.nvmlGpuInstanceGetComputeInstanceById(instance, 0))

    holder.kill()
    holder.join()
    assert on(machine)(processes) == [[], []]


def test_a_running_process_loses_its_slice(sim):
    machine = sim("h100=3g.40gb")

    def work():
        library = use_device()
        assert library.cuCtxSynchronize() == 0
        machine.change("--fault", "lost:0:0")
        assert library.cuCtxSynchronize() == UNAVAILABLE

    inside(machine, work)
