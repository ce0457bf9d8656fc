"""gres.conf from the real driver, and a job's positions through it. Needs no Slurm."""

import os
from pathlib import Path

NO_JOB = dict.fromkeys(name for name in os.environ if name.startswith(("SLURM", "CUDA_")))


def test_gres_conf_names_real_files_and_maps_back(host):
    plan = host.json("slurm", "gres")
    if not plan["simulated"]:
        assert all(Path(file).is_char_device() for row in plan["devices"] for file in row["files"])

    host.migrun("slurm", "gres", "--links", "--write", "gres.conf")
    conf = host.folder / "slurm.conf"
    conf.write_text(f"GresTypes=gpu\nNodeName=n1 Gres={plan['gres']}\n")
    env = {**NO_JOB, "SLURM_CONF": conf, "SLURMD_NODENAME": "n1"}
    env["MIGRUN_SYSROOT"] = os.environ.get("MIGRUN_SYSROOT")
    assert host.json("slurm", "check", "--slurm-version=24.11", env=env)["matches"]

    for row in plan["devices"]:
        job = {**env, "SLURM_JOB_ID": "1", "SLURM_JOB_GPUS": row["position"]}
        assert host.json("slurm", "prolog", env=job)["devices"] == [row["uuid"]]
