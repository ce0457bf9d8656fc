"""`layout profiles` and `layout plan` against nvidia-smi, on a real card. Nothing is changed."""

import re

import pytest
from harness import GIB

PROFILE_ROW = re.compile(
    r"^\| +\d+ +MIG (\S+) +(\d+) +(\d+)/(\d+) +([\d.]+) +\w+ +(\d+) ", re.MULTILINE
)
PLACEMENT_ROW = re.compile(r"Profile ID +(\d+) Placements? *: \{([\d,]+)\}:(\d+)")


def nvidia_smi_profiles(host, index):
    def ask(flag):
        return host.run(["nvidia-smi", "mig", flag, "-i", index]).stdout

    placements = {
        int(number): {"starts": [int(start) for start in starts.split(",")], "size": int(size)}
        for number, starts, size in PLACEMENT_ROW.findall(ask("-lgipp"))
    }
    return {
        name: {
            **{"id": int(number), "free": int(free), "max": int(most)},
            **{"gib": float(gib), "sms": int(sms), **placements[int(number)]},
        }
        for name, number, free, most, gib, sms in PROFILE_ROW.findall(ask("-lgip"))
    }


@pytest.fixture
def card(host):
    """The first card that offers profiles, and what nvidia-smi says about them."""
    document = host.json("layout", "profiles")
    assert document["simulated"] is False
    for gpu in document["gpus"]:
        if gpu["profile_source"] == "driver":
            return gpu, nvidia_smi_profiles(host, gpu["index"])
    pytest.skip("needs a card whose driver lists MIG profiles")


def test_profiles_agree_with_nvidia_smi(card):
    gpu, theirs = card
    ours = {profile["name"]: profile for profile in gpu["profiles"]}
    assert set(ours) == set(theirs) != set()
    for name, expected in theirs.items():
        assert ours[name]["memory"] / GIB == pytest.approx(expected.pop("gib"), abs=0.006)
        assert {key: ours[name][key] for key in expected} == expected


def can_place(profiles, taken=frozenset()):
    if not profiles:
        return True
    first, *rest = profiles
    spans = [set(range(start, start + first["size"])) for start in first["starts"]]
    return any(not span & taken and can_place(rest, taken | span) for span in spans)


def test_plans_agree_with_nvidia_smis_placements_and_maximums(host, card):
    gpu, theirs = card
    if gpu["mig"] != "disabled":
        pytest.skip("needs a card with MIG off")
    plain = [name for name in theirs if name.endswith("gb")]
    wants = [[name] * (theirs[name]["max"] + more) for name in theirs for more in (0, 1)]
    wants += [[a] * theirs[a]["max"] + [b] for a in plain for b in plain if a != b]
    wants += [[a, b] for a in plain for b in plain if a < b]

    for want in wants:
        fits = all(want.count(name) <= theirs[name]["max"] for name in want)
        fits = fits and can_place([theirs[name] for name in want])
        words = ["layout", "plan", "--gpus", gpu["index"], "--want", ",".join(want)]
        # A card that is in use also gives status 1, so the verdict is read from the plan.
        made = host.json(*words, status=None)["gpus"][0]["create"]
        assert sorted(item["profile"] for item in made) == (sorted(want) if fits else []), want
        taken = [p for item in made for p in range(item["start"], item["start"] + item["size"])]
        assert len(taken) == len(set(taken)), want
        for item in made:
            assert item["start"] in theirs[item["profile"]]["starts"], want
            assert item["size"] == theirs[item["profile"]]["size"], want
    assert host.json("layout", "profiles")["gpus"][gpu["index"]] == gpu
