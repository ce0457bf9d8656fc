"""The rules that the simulator holds a changing layout to."""

import ctypes

import pynvml as nvml
import pytest
from driver_clients import fails, of_slices, on, profile_of, slices, start_inside
from harness import wait_until

ONE, ONE_MEDIA, ONE_DOUBLE, TWO, THREE, FOUR = 19, 20, 15, 14, 9, 5


@pytest.fixture
def simulated(sim):
    """These tests change cards, so each first proves that it is talking to the simulator."""

    def start(*arguments):
        machine = sim(*arguments)
        assert on(machine)(lambda gpu: hasattr(nvml.nvmlLib, "migrunSimulatedMachine"))
        return machine

    return start


def create_at(gpu, profile, start, size):
    place = nvml.c_nvmlGpuInstancePlacement_t(start, size)
    return nvml.nvmlDeviceCreateGpuInstanceWithPlacement(gpu, profile, ctypes.byref(place))


def instances_of(gpu, index):
    handle = slices(gpu)[index]
    outer = nvml.nvmlDeviceGetGpuInstanceById(gpu, nvml.nvmlDeviceGetGpuInstanceId(handle))
    return outer, nvml.nvmlGpuInstanceGetComputeInstanceById(
        outer, nvml.nvmlDeviceGetComputeInstanceId(handle)
    )


def test_the_order_of_creation_matters_when_the_driver_places(simulated):
    @on(simulated("2xa100-40gb=empty"))
    def _(gpu):
        for profile in (ONE, ONE, TWO):
            nvml.nvmlDeviceCreateGpuInstance(gpu, profile)
        with fails("INSUFFICIENT_RESOURCES"):
            nvml.nvmlDeviceCreateGpuInstance(gpu, THREE)
        for profile in (THREE, ONE, TWO, ONE):
            nvml.nvmlDeviceCreateGpuInstance(nvml.nvmlDeviceGetHandleByIndex(1), profile)


def test_placements_and_maximums_hold(simulated):
    @on(simulated("a100-40gb=1g.5gb+me@6"))
    def _(gpu):
        capacity = [
            nvml.nvmlDeviceGetGpuInstanceRemainingCapacity(gpu, p)
            for p in (ONE, ONE_MEDIA, ONE_DOUBLE, THREE)
        ]
        assert capacity == [6, 0, 3, 1]
        for code, profile, start, size in (
            ("INSUFFICIENT_RESOURCES", ONE_MEDIA, 0, 1),
            ("INSUFFICIENT_RESOURCES", THREE, 4, 4),
            ("INVALID_ARGUMENT", FOUR, 4, 4),
            ("INVALID_ARGUMENT", TWO, 0, 1),
            ("INVALID_ARGUMENT", ONE, 99, 1),
            ("NOT_SUPPORTED", 77, 0, 1),
        ):
            with fails(code):
                create_at(gpu, profile, start, size)
        info = nvml.nvmlGpuInstanceGetInfo(create_at(gpu, TWO, 2, 2))
        assert (info.id, info.profileId, info.placement.start) == (4, TWO, 2)


def test_compute_instances_share_out_an_instance(simulated):
    @on(simulated("h100=0c.3g.40gb/2,0c.1g.20gb/3"))
    def _(gpu):
        three, double = (nvml.nvmlDeviceGetGpuInstanceById(gpu, gi) for gi in (2, 3))
        assert not slices(gpu)
        nvml.nvmlGpuInstanceCreateComputeInstance(three, 0)
        with fails("INSUFFICIENT_RESOURCES"):
            nvml.nvmlGpuInstanceCreateComputeInstance(three, 2)
        nvml.nvmlGpuInstanceCreateComputeInstance(three, 1)
        assert nvml.nvmlGpuInstanceGetComputeInstanceRemainingCapacity(three, 0) == 0
        assert of_slices(gpu, profile_of) == ["1c.3g.40gb", "2c.3g.40gb"]
        assert (
            nvml.nvmlGpuInstanceGetComputeInstanceProfileInfo(three, 1, 0).name == "MIG 2c.3g.40gb"
        )
        sms = [
            nvml.nvmlGpuInstanceGetComputeInstanceProfileInfo(double, p, 0).multiprocessorCount
            for p in (0, 7)
        ]
        assert sms == [16, 26]


def test_changes_outlast_their_process_and_move_the_capability_files(simulated):
    machine = simulated("a100-40gb=3g.20gb@0,3g.20gb@4", "--minors", "1")
    root = machine.state / "root"

    def capabilities():
        return sorted(
            int(node.name[len("nvidia-cap") :]) for node in root.glob("dev/nvidia-caps/*")
        )

    before = on(machine)(lambda gpu: of_slices(gpu, nvml.nvmlDeviceGetUUID))
    assert capabilities() == [1, 2, 147, 148, 156, 157]

    @on(machine)
    def _(gpu):
        outer, inner = instances_of(gpu, 0)
        with fails("IN_USE"):
            nvml.nvmlGpuInstanceDestroy(outer)
        nvml.nvmlComputeInstanceDestroy(inner)
        nvml.nvmlGpuInstanceDestroy(outer)
        with fails("INVALID_ARGUMENT"):
            nvml.nvmlGpuInstanceGetInfo(outer)
        nvml.nvmlGpuInstanceCreateComputeInstance(create_at(gpu, ONE, 0, 1), 0)

    after = on(machine)(lambda gpu: of_slices(gpu, nvml.nvmlDeviceGetUUID))
    assert after[0] != before[0] and after[1] == before[1]
    assert capabilities() == [1, 2, 156, 157, 201, 202]
    instances = root / "proc/driver/nvidia/capabilities/gpu1/mig"
    assert sorted(path.name for path in instances.iterdir()) == ["gi2", "gi7"]
    assert (instances / "gi2/ci0/access").read_text().startswith("DeviceFileMinor: 157\n")
    minors = (root / "proc/driver/nvidia-caps/mig-minors").read_text().splitlines()
    assert len(minors) == 4322 and "gpu3/gi10/ci0/access 499" in minors

    machine.change("--fault", "no-caps:0:1")
    assert capabilities() == [1, 2, 201, 202]


def test_a_busy_slice_stays(simulated):
    @on(simulated("h100=3g.40gb:2", "--fault", "busy:0:1"))
    def _(gpu):
        with fails("IN_USE"):
            nvml.nvmlComputeInstanceDestroy(instances_of(gpu, 1)[1])
        with fails("IN_USE"):
            nvml.nvmlDeviceSetMigMode(gpu, 0)
        nvml.nvmlComputeInstanceDestroy(instances_of(gpu, 0)[1])
        assert list(slices(gpu)) == [1]


def test_a_plain_user_may_read_profiles_but_not_instances(simulated):
    machine = simulated("h100=3g.40gb/2", "--caller", "user")

    @on(machine)
    def _(gpu):
        assert nvml.nvmlDeviceGetGpuInstanceProfileInfo(gpu, 0).name == "MIG 1g.10gb"
        for call, argument in (
            (nvml.nvmlDeviceGetGpuInstanceById, 2),
            (nvml.nvmlDeviceCreateGpuInstance, ONE),
            (nvml.nvmlDeviceSetMigMode, 0),
        ):
            with fails("NO_PERMISSION"):
                call(gpu, argument)

    assert on(machine, {"MIGRUN_SIM_CALLER": "admin"})(lambda gpu: bool(instances_of(gpu, 0)[1]))


@pytest.mark.parametrize(
    ("card", "fault", "activation", "modes", "after_reboot"),
    [
        ("a100-40gb", "none", 0, [1, 1], [1, 1]),
        ("a100-40gb", "busy:0", nvml.NVML_ERROR_IN_USE, [0, 1], [1, 1]),
        ("a100-40gb", "needs-reset", nvml.NVML_ERROR_RESET_REQUIRED, [0, 1], [1, 1]),
        ("h100", "none", 0, [1, 1], [0, 0]),
    ],
)
def test_mig_mode_across_a_reboot(simulated, card, fault, activation, modes, after_reboot):
    machine = simulated(card, "--fault", fault)
    assert on(machine)(lambda gpu: nvml.nvmlDeviceSetMigMode(gpu, 1)) == activation
    assert on(machine)(nvml.nvmlDeviceGetMigMode) == modes
    machine.change("--reboot")
    assert on(machine)(nvml.nvmlDeviceGetMigMode) == after_reboot


def test_a_failed_call_changes_nothing(simulated):
    @on(simulated("h100=empty", "--fault", "fail:nvmlDeviceCreateGpuInstance:1"))
    def _(gpu):
        with fails("UNKNOWN"):
            nvml.nvmlDeviceCreateGpuInstance(gpu, FOUR)
        nvml.nvmlDeviceCreateGpuInstance(gpu, FOUR)


def test_the_machine_survives_callers_killed_in_mid_change(simulated, tmp_path):
    machine = simulated("h100=empty")
    instances = machine.state / "root/proc/driver/nvidia/capabilities/gpu0/mig"

    def find(gpu):
        found, count = (nvml.c_nvmlGpuInstance_t * 7)(), ctypes.c_uint()
        nvml.nvmlDeviceGetGpuInstances(gpu, ONE, found, ctypes.byref(count))
        return found[: count.value]

    def churn():
        nvml.nvmlInit()
        gpu = nvml.nvmlDeviceGetHandleByIndex(0)
        while True:
            for instance in find(gpu):
                nvml.nvmlGpuInstanceDestroy(instance)
            for _ in range(7):
                nvml.nvmlDeviceCreateGpuInstance(gpu, ONE)

    for attempt in range(15):
        trace = tmp_path / str(attempt)
        process, _ = start_inside(machine, churn, {"MIGRUN_SIM_TRACE": str(trace)})
        wait_until(lambda trace=trace: trace.exists() and "Destroy" in trace.read_text())
        process.kill()
        process.join()
        ids = on(machine)(lambda gpu: [nvml.nvmlGpuInstanceGetInfo(i).id for i in find(gpu)])
        assert {path.parent.name for path in instances.glob("*/access")} == {f"gi{i}" for i in ids}
        assert len(list(machine.state.glob("root/dev/nvidia-caps/*"))) == 2 + len(ids)
        assert all(path.stat().st_size for path in instances.glob("*/access"))
