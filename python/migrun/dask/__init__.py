"""A Dask cluster with one worker on each slice or GPU.

from distributed import Client
from migrun.dask import MIGCluster

with MIGCluster() as cluster, Client(cluster) as client:
    ...
"""

from importlib.util import find_spec

if find_spec("distributed") is None:
    raise ImportError("migrun.dask needs Dask: pip install 'migrun[dask]'", name="distributed")

from ._cluster import MIGCluster
from ._plan import Slot

__all__ = ["MIGCluster", "Slot"]
