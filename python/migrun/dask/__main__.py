"""`dask cuda worker` for one slice: migrun each -- python -m migrun.dask ADDRESS [OPTIONS]

dask-cuda asks a slice's parent card for its memory, even where it was told every size, and a
container refuses that. It also widens the worker's CPUs to all of the card's. This is dask-cuda's
own command with those two questions answered from the slice.
"""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec

from .. import Error, devices


def main() -> None:
    if find_spec("dask_cuda") is None:
        sys.exit("migrun: this is a wrapper around `dask cuda worker`: pip install dask-cuda")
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
            f"this starts one worker, but sees {len(others) + 1} devices. Put `migrun each --` "
            "before the command"
        )
    os.environ["CUDA_VISIBLE_DEVICES"] = device.uuid

    from dask_cuda import utils, worker_common

    for module in utils, worker_common:
        module.get_device_total_memory = lambda *_, **__: device.memory
        module.has_device_memory_resource = lambda *_, **__: device.memory is not None
        module.get_cpu_affinity = lambda *_, **__: sorted(os.sched_getaffinity(0))


if __name__ == "__main__":
    main()
