"""Discovery and the mask rules, against nvidia-smi and CUDA on a real machine."""

import random
import re
import sys
import xml.etree.ElementTree as ElementTree
from concurrent.futures import ThreadPoolExecutor

from harness import MIB

ASK_CUDA = """
import ctypes
cuda, count, uuid = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.create_string_buffer(16)
if cuda.cuInit(0) == 0:
    cuda.cuDeviceGetCount(ctypes.byref(count))
for device in range(count.value):
    cuda.cuDeviceGetUuid_v2(uuid, device)
    print(uuid.raw.hex())
"""


def mib(text):
    return int(text.split()[0]) if text.endswith("MiB") else None


def in_mib(size):
    return None if size is None else size // MIB


def test_list_agrees_with_nvidia_smi(host):
    listing = host.json("list", "--all")
    report = ElementTree.fromstring(host.run(["nvidia-smi", "-q", "-x"]).stdout)
    names = host.run(["nvidia-smi", "-L"]).stdout
    assert listing["simulated"] is False
    assert listing["driver"] in (report.findtext("driver_version"), report.findtext("kmd_version"))
    assert len(listing["gpus"]) == len(report.findall("gpu")) > 0

    devices = {device["id"]: device for device in listing["devices"]}
    for gpu, card in zip(listing["gpus"], report.findall("gpu")):
        modes = [card.findtext(f"mig_mode/{when}_mig").lower() for when in ("current", "pending")]
        assert f"GPU {gpu['index']}: {gpu['name']} (UUID: {gpu['uuid']})" in names
        assert gpu["uuid"] == card.findtext("uuid")
        assert card.findtext("pci/pci_bus_id").lower().endswith(gpu["pci"])
        assert gpu["minor"] == int(card.findtext("minor_number"))
        assert in_mib(gpu["memory"]) == mib(card.findtext("fb_memory_usage/total"))
        assert [gpu["mig"], gpu["mig_pending"]] == [m.replace("n/a", "unsupported") for m in modes]
        assert gpu["error"] is None
        if gpu["mig"] != "enabled":
            device = devices.pop(str(gpu["index"]))
            assert (device["uuid"], device["memory"]) == (gpu["uuid"], gpu["memory"])
            assert (
                abs(in_mib(device["memory_used"]) - mib(card.findtext("fb_memory_usage/used"))) < 64
            )
        for row in card.findall("mig_devices/mig_device"):
            index = row.findtext("index")
            device = devices.pop(f"{gpu['index']}:{index}")
            profile, uuid = re.escape(device["profile"]), device["uuid"]
            assert re.search(rf"MIG {profile} +Device +{index}: \(UUID: {uuid}\)", names)
            assert device["gi"] == int(row.findtext("gpu_instance_id"))
            assert device["ci"] == int(row.findtext("compute_instance_id"))
            assert device["sms"] == int(
                row.findtext("device_attributes/shared/multiprocessor_count")
            )
            assert in_mib(device["memory"]) == mib(row.findtext("fb_memory_usage/total"))
    assert not devices


def generated_masks(uuids, count):
    rng = random.Random(1)

    def entry():
        uuid = rng.choice(uuids)
        number = rng.choice([0, 0, 0, rng.randrange(len(uuids) + 2), -1, 2**32, 2**32 + 1])
        if rng.random() < 0.4:
            before = rng.choice(["", "", "", " ", "+", "00", "\t", "x"])
            return f"{before}{number}{rng.choice(['', '', '', ' ', ':1', '-2', 'gpu', '.0'])}"
        digits = rng.choice([uuid[4:], uuid[4:], uuid[4 : rng.randrange(4, 40)], "0f" + uuid[4:]])
        digits = rng.choice([digits, digits, digits.upper(), digits.replace("-", ""), "-" + digits])
        prefix = rng.choice([uuid[:4]] * 5 + ["MIG-", "GPU-", "gpu-", " GPU-", ""])
        return prefix + digits + rng.choice(["", "", "", "", "z", "0", " ", "-", "/1/0"])

    masks = set()
    while len(masks) < count:
        masks.add(",".join(entry() for _ in range(rng.choice([1, 1, 2, 3]))))
    return sorted(masks)


def test_the_prediction_agrees_with_cuda_on_150_masks(host):
    def both(mask):
        env = {"CUDA_VISIBLE_DEVICES": mask}
        predicted = host.json("doctor", env=env, status=None)["cuda"]["devices"]
        seen = host.run([sys.executable, "-S", "-c", ASK_CUDA], env=env).stdout.split()
        return mask, [uuid[4:].replace("-", "") for uuid in predicted], seen

    masks = generated_masks([device["uuid"] for device in host.devices("--all")], 150)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(both, masks))
    assert 30 < sum(bool(seen) for _, _, seen in answers) < 120, "the masks should be a mixture"
    assert [answer for answer in answers if answer[1] != answer[2]] == []
