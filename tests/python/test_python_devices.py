import sys

import pytest
from python_harness import (
    HYBRID,
    SEVEN,
    TWO_SOCKET_OPTIONS,
    UNEQUAL,
    answer,
    environment,
    heard,
    start,
    two_sockets,
)

pytestmark = pytest.mark.plain_build


@pytest.mark.parametrize(
    "machine",
    [
        (HYBRID,),
        (SEVEN, "--driver", "450"),
        (SEVEN, "--container", "0:0,0:2"),
        ("h200=1c.3g.71gb,2c.3g.71gb",),
    ],
)
def test_records_are_the_commands_json(sim, machine):
    m = sim(*machine)
    listing = m.json("list")
    devices, gpus, simulated = answer(
        m, "show([migrun.devices(), migrun.gpus(), migrun.simulated()])"
    )
    assert devices == listing["devices"]
    assert gpus == listing["gpus"]
    assert simulated


def test_topology_and_holder_are_the_commands_json(sim, tmp_path):
    m = sim(HYBRID, *TWO_SOCKET_OPTIONS)
    env = {"HWLOC_XMLFILE": two_sockets(tmp_path)}
    heard(start(m, "show(migrun.lease().device); import signal; signal.pause()"))
    devices, free = answer(
        m, "show([migrun.devices(topology=True), migrun.devices(free=True)])", **env
    )
    assert devices == m.devices("--topology", env=env)
    assert [d["nic"] for d in devices] == ["mlx5_0", "mlx5_0", "mlx5_1"]
    assert [d["id"] for d in free] == ["0:0", "1"]


def test_keywords_select(sim):
    cases = {
        "0": ["0:0", "0:1"],
        "'1,0:1'": ["1", "0:1"],
        "[1, '0:1']": ["1", "0:1"],
        "range(2), kind='gpu'": ["1"],
        "migrun.devices()[1]": ["0:1"],
        "exclude=0": ["1"],
        "exclude=[]": ["0:0", "0:1", "1"],
        "profile=['3g', '1g.5gb'], max_devices=1": ["0:0"],
        "min_memory='10G', expect=2": ["0:0", "1"],
        "min_memory=30e9": ["1"],
    }
    calls = ", ".join(f"[d.id for d in migrun.devices({case})]" for case in cases)
    assert answer(sim(HYBRID), f"show([{calls}])") == list(cases.values())


def test_mask_is_a_ceiling(sim):
    m = sim(HYBRID)
    mask = m.devices()[1]["uuid"]
    code = "show([migrun.devices(), len(migrun.devices(all=True)), raised(migrun.devices, 1)])"
    granted, everything, outside = answer(m, code, CUDA_VISIBLE_DEVICES=mask)
    assert ([d["uuid"] for d in granted], everything) == ([mask], 3)
    assert outside.startswith("InputError")
    empty = answer(m, "show(raised(migrun.devices))", CUDA_VISIBLE_DEVICES="")
    assert empty.startswith("NoDeviceError")


def test_bad_keywords_are_refused(sim):
    cases = {
        "devices='Foo'": "InputError",
        "devices=[]": "InputError",
        "devices=''": "InputError",
        "devices='0:0\\0,0:1'": "InputError",
        "devices=True": "TypeError",
        "devices=b'0'": "TypeError",
        "devices=[None]": "TypeError",
        "kind='slice'": "InputError",
        "min_memory=-1": "InputError",
        "min_memory=float('nan')": "InputError",
        "min_memory='1T'": "NoDeviceError",
        "max_devices=1.5": "InputError",
        "expect=4": "NoDeviceError",
    }
    calls = ", ".join(f"raised(migrun.devices, {case})" for case in cases)
    found = answer(sim(UNEQUAL), f"show([{calls}])")
    assert dict(zip(cases, (str(error).partition(":")[0] for error in found))) == cases


def test_errors_carry_the_librarys_message(sim):
    m = sim(UNEQUAL)
    message = answer(m, "show(raised(migrun.devices, expect=4))").partition(": ")[2]
    assert message.splitlines()[0] in m.migrun("list", "--expect", "4", status=3).stderr
    m.change("--fault", "no-driver")
    assert answer(m, "show(raised(migrun.devices))").startswith("NoDriverError")


def test_lost_card_is_a_warning_at_the_callers_line(sim):
    code = """
        with warnings.catch_warnings(record=True) as caught:
            count = len(migrun.devices())
        show([count, [(w.category.__name__, w.filename == __file__) for w in caught]])
    """
    assert answer(sim("3xh100", "--fault", "lost:1"), code) == [2, [["MigrunWarning", True]]]


def test_unusable_lease_folder_spoils_only_what_rests_on_it(sim, tmp_path):
    (tmp_path / "file").touch()
    code = "show([len(migrun.devices()), raised(migrun.devices, free=True), raised(migrun.lease)])"
    count, *errors = answer(sim(UNEQUAL), code, MIGRUN_LEASE_DIR=tmp_path / "file")
    assert count == 3 and all(str(tmp_path / "file") in error for error in errors)


def test_records_are_frozen_values(sim):
    code = """
        import pickle
        first, second = migrun.devices()[:2]
        assert len({first, pickle.loads(pickle.dumps(first)), migrun.devices()[0], second}) == 2
        show([raised(setattr, first, "memory", 1), raised(delattr, first, "id"), repr(first)])
    """
    changed, deleted, shown = answer(sim(UNEQUAL), code)
    assert changed.startswith("AttributeError") and deleted.startswith("AttributeError")
    assert shown.startswith("Device(id='0:0', kind='mig'")


def test_missing_library_names_the_variable(host, tmp_path):
    assert "MIGRUN_PREFIX" in answer(host, "show(raised(migrun.devices))", MIGRUN_PREFIX=tmp_path)


def test_listing_imports_nothing_heavy(sim):
    code = "import sys, migrun; migrun.devices(); print(*sys.modules)"
    loaded = sim(SEVEN).run([sys.executable, "-S", "-c", code], env=environment()).stdout.split()
    assert "migrun" in loaded
    assert not {"typing", "dataclasses", "re", "enum", "subprocess", "threading"} & set(loaded)
