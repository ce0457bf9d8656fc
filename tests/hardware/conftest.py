import os

import pytest
from harness import Host, clean_environment


@pytest.fixture
def host(tmp_path):
    """The real machine. The mask and the Slurm job that the checks were started in still hold."""
    kept = {
        name: value for name, value in os.environ.items() if name.startswith(("CUDA_", "SLURM"))
    }
    host = Host(tmp_path, {**clean_environment(), **kept})
    yield host
    host.close()
