"""`dask cuda worker` for one slice: migrun each -- python -m migrun.dask ADDRESS [OPTIONS]

dask-cuda asks a slice's parent card for its memory, even where it was told every size, and a
container refuses that. It also widens the worker's CPUs to all of the card's. This is dask-cuda's
own command with those two questions answered from the slot.
"""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec
from typing import Any

from .. import Error, devices
from ._plan import POOL_ALIGNMENT


def main() -> None:
    if find_spec("dask_cuda") is None:
        sys.exit("migrun: this is a wrapper around 'dask cuda worker': pip install dask-cuda")
    if "--help" not in sys.argv:
        try:
            _answer_from_own_device()
        except Error as error:
            sys.exit(f"migrun: {error}")

    from dask_cuda.cli import worker

    worker(prog_name="python -m migrun.dask")


def _answer_from_own_device() -> None:
    device, *others = devices()
    if others:
        raise Error(
            f"this starts one worker, but sees {len(others) + 1} devices. Put 'migrun each --' "
            "before the command"
        )
    os.environ["CUDA_VISIBLE_DEVICES"] = device.uuid
    memory = int(os.environ.get("MIGRUN_MEMORY") or 0) or device.memory

    from dask_cuda import plugins, utils, worker_common

    def rmm_setup_in_bytes(**options: Any) -> Any:
        # The plugin would work out a fraction in the worker's process, from card 0.
        for size in "initial_pool_size", "maximum_pool_size", "release_threshold":
            options[size] = utils.parse_device_bytes(options[size], alignment_size=POOL_ALIGNMENT)
        return plugins.RMMSetup(**options)

    worker_common.RMMSetup = rmm_setup_in_bytes
    for module in utils, worker_common:
        module.get_device_total_memory = lambda *_, **__: memory
        module.has_device_memory_resource = lambda *_, **__: memory is not None
        module.get_cpu_affinity = lambda *_, **__: sorted(os.sched_getaffinity(0))


if __name__ == "__main__":
    main()
