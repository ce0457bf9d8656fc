"""map on a real device, with PyTorch."""

import json
import sys

import pytest

pytest.importorskip("torch")

# Each entry of the product is 64 * item, which floats hold exactly.
JOB = """
import json, os, sys, torch
item = int(sys.argv[1])
ones = torch.ones(64, 64, device="cuda")
print(json.dumps({
    "sum": int((ones @ (ones * item)).sum()),
    "count": torch.cuda.device_count(),
    "seen": str(torch.cuda.get_device_properties(0).uuid),
    "given": os.environ["MIGRUN_UUID"],
    "slot": int(os.environ["MIGRUN_SLOT"]),
}))
"""


def test_pytorch_over_20_items_with_four_slots_a_device(host):
    devices = host.devices()[:5]
    options = ["--max-devices", 5, "--per-device", 4, "--stdout", "out/{}.json"]
    host.migrun(
        "map", *options, "--", sys.executable, "-c", JOB, "{}", ":::", *range(20), timeout=230
    )

    results = [json.loads((host.folder / f"out/{item}.json").read_text()) for item in range(20)]
    assert [result["sum"] for result in results] == [64**3 * item for item in range(20)]
    assert {result["slot"] for result in results} == set(range(4 * len(devices)))
    for result in results:
        device = devices[result["slot"] // 4]
        assert (result["given"], result["count"]) == (device["uuid"], 1)
        # PyTorch may name a slice by its card.
        assert device["kind"] == "mig" or device["uuid"] == "GPU-" + result["seen"]
