"""The Python package on a real GPU, with PyTorch, CuPy, distributed, dask-cuda and RMM."""

import json
import os
import sys
import textwrap
from importlib.util import find_spec

import pytest
from harness import BUILD, ROOT


def needs(*modules):
    missing = [name for name in modules if find_spec(name) is None]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")


@pytest.fixture
def python(host):
    """Runs a script in a process of its own, and returns the JSON on its last line."""

    def run(code):
        script = host.folder / "script.py"
        script.write_text("import json, os, sys, migrun\n" + textwrap.dedent(code))
        path = os.pathsep.join(filter(None, [str(ROOT / "python"), os.environ.get("PYTHONPATH")]))
        done = host.run([sys.executable, script], env={"MIGRUN_PREFIX": BUILD, "PYTHONPATH": path})
        return json.loads(done.stdout.splitlines()[-1])

    return run


@needs("torch")
def test_pytorch_lands_on_the_lease(python):
    leased, seen, count, total, held = python("""
        import torch  # importing it does not start CUDA
        with migrun.lease(wait_timeout=60) as lease:
            total = torch.ones(1000, device="cuda").sum().item()
        seen = str(torch.cuda.get_device_properties(0).uuid)
        print(json.dumps([lease.device.uuid, seen, torch.cuda.device_count(), total, lease.held]))
    """)
    assert (leased[len("GPU-") :], count, total, held) == (seen, 1, 1000, True)


@needs("torch")
def test_started_cuda_is_noticed_here_and_in_a_forked_child(python):
    refusals = python("""
        import torch
        migrun.lease(wait_timeout=60).release()
        assert torch.cuda.is_available()

        def refused():
            try:
                migrun.lease(wait=False)
            except migrun.CudaStartedError:
                return True
            return False

        if os.fork() == 0:
            os._exit(0 if refused() else 1)
        print(json.dumps([refused(), os.wait()[1] == 0]))
    """)
    assert refusals == [True, True]


@needs("distributed", "dask_cuda", "rmm", "cupy", "numba")
def test_cluster_has_its_pool_computes_and_spills(python):
    workers, total, spilled = python("""
        from distributed import Client, wait
        from migrun.dask import MIGCluster

        def pool():
            import rmm
            size = rmm.mr.get_current_device_resource().pool_size()
            return [os.environ["CUDA_VISIBLE_DEVICES"], size]

        def block(start):
            import cupy
            return cupy.arange(start, start + 10**7, dtype="int64")

        if __name__ == "__main__":
            cluster = MIGCluster(
                n_workers=1,
                rmm_pool_size="2 GB",
                device_memory_limit="200 MB",
                rmm_allocator_external_lib_list="cupy",
                dashboard_address=None,
            )
            with cluster, Client(cluster) as client:
                blocks = client.map(block, range(0, 5 * 10**7, 10**7))
                wait(blocks)
                spilled = client.run(lambda dask_worker: len(dask_worker.data.host))
                total = sum(client.gather(client.map(lambda array: int(array.sum()), blocks)))
                pools = dict(client.run(pool).values())
                assert list(pools) == list(cluster.slots)
                print(json.dumps([pools, total, sum(spilled.values())]))
    """)
    assert list(workers.values()) == [2_000_000_000]
    assert total == 5 * 10**7 * (5 * 10**7 - 1) // 2
    assert spilled == 3  # of five blocks of 80 MB, two fit


@needs("dask_cuda")
def test_compat_agrees_with_dask_cuda_on_a_whole_gpu(python):
    ours, theirs, sliced = python("""
        from dask_cuda import utils
        from migrun import compat

        def answers(module):
            return [module.get_gpu_count(), module.get_n_gpus(), module.cuda_visible_devices(0),
                    module.get_device_total_memory(0), module.parse_device_memory_limit("default"),
                    module.get_cpu_affinity(0)]

        print(json.dumps([answers(compat), answers(utils), compat.get_gpu_count_mig()]))
    """)
    if sliced:
        pytest.skip("with slices the two are meant to differ")
    assert ours == theirs
