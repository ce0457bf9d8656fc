"""A device for each process of a pool.

from migrun.multiprocessing import initializer
ProcessPoolExecutor(len(migrun.devices()), initializer=initializer)
"""

from __future__ import annotations

import sys
from typing import Any

from ._lease import lease, once

__all__ = ["initializer"]


def initializer(**options: Any) -> None:
    """Leases a device for the life of the worker; where none is free, says so and waits.

    It takes the keywords of migrun.lease(), through functools.partial.
    """
    lease(**{"on_wait": once(lambda line: print(line, file=sys.stderr)), **options})
