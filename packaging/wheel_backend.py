"""scikit-build-core's build backend, with a wheel tag that names the glibc it needs.

The wheel brings every other library, so it is a manylinux wheel. Which one is known only once it
is built, and is often older than the build machine's.
"""

import platform
import re
import subprocess
import sys
import zipfile
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
)

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    wheel = Path(wheel_directory, build.build_wheel(wheel_directory, config_settings))
    minor = _glibc_minor(wheel)
    if minor is None:
        return wheel.name
    tag = f"manylinux_2_{minor}_{platform.machine()}"
    retag = [sys.executable, "-m", "wheel", "tags", "--remove", "--platform-tag", tag, wheel]
    return subprocess.check_output(retag, text=True).strip()


def _glibc_minor(wheel):
    """The newest symbol version that its programs ask for: 34 for GLIBC_2.34. None on musl."""
    with zipfile.ZipFile(wheel) as archive:
        files = map(archive.read, archive.namelist())
        programs = b"".join(file for file in files if file.startswith(b"\x7fELF"))
    return max(map(int, re.findall(rb"\0GLIBC_2\.(\d+)", programs)), default=None)
