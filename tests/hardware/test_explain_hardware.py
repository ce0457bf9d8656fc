"""doctor, snapshots and pastes, against a real machine."""

import json

import pytest
from harness import MIB, MIGRUN

IDLE = {"CUDA_VISIBLE_DEVICES": None, "SLURM_JOB_ID": None}


def replayed(host, file, *command):
    return json.loads(host.migrun("sim", file, "--", MIGRUN, *command, env=IDLE).stdout)


def test_smoke_passes_and_cuda_agrees_with_the_rules(host):
    predicted, smoked = host.json("doctor"), host.json("doctor", "--smoke")
    assert smoked["cuda"]["source"] == "cuda"
    assert smoked["cuda"]["devices"] == predicted["cuda"]["devices"] != []
    assert [(r["uuid"], r["ok"]) for r in smoked["smoke"]] == [
        (device["uuid"], True) for device in host.devices()
    ]


def test_an_empty_mask_is_an_error_and_cuda_agrees(host):
    report = host.json("doctor", "--smoke", env={"CUDA_VISIBLE_DEVICES": ""}, status=1)
    assert (report["cuda"]["source"], report["cuda"]["count"]) == ("cuda", 0)


def test_snapshot_replay_snapshot_gives_the_same_machine(host):
    host.migrun("snapshot", "--write", "real.json")
    real = json.loads((host.folder / "real.json").read_text())
    again = replayed(host, "real.json", "snapshot")
    assert again["simulated"]
    assert real["topology"]
    for gpu in real["gpus"] + again["gpus"]:
        if gpu["mig"] == "enabled":
            del gpu["memory_used"]  # the simulator adds it up from the slices
    for key in ("driver", "gpus", "devices"):
        assert again[key] == real[key]
    assert host.json("diff", "real.json")["same"]


@pytest.mark.parametrize("outputs", [["-L"], [""], ["-q"], ["-q -x"], ["", "-L", "-q -x"]], ids=str)
def test_nvidia_smi_replays_as_this_machine(host, outputs):
    text = "".join(host.run(["nvidia-smi", *flags.split()]).stdout for flags in outputs)
    (host.folder / "paste.txt").write_text(text)
    real = host.devices("--all")
    again = replayed(host, "paste.txt", "list", "--all", "--json")["devices"]
    assert [(d["id"], d["profile"]) for d in again] == [(d["id"], d["profile"]) for d in real]
    if outputs != ["-L"]:
        assert [d["memory"] for d in again] == pytest.approx([d["memory"] for d in real], abs=MIB)
    if "-L" in outputs:
        assert [d["uuid"] for d in again] == [d["uuid"] for d in real]
