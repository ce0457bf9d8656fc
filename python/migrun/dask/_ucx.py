"""dask-cuda's UCX switches, as the settings of distributed-ucxx."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from .._errors import InputError, warn
from .._records import Device

CREATE_CONTEXT = "distributed-ucxx.create-cuda-context"


def is_ucx(protocol: str | None) -> bool:
    return protocol is not None and protocol.removesuffix("://") in ("ucx", "ucxx")


@dataclass(frozen=True)
class Transports:
    """None leaves a transport to UCX."""

    tcp: bool | None
    infiniband: bool | None
    nvlink: bool | None
    rdmacm: bool | None

    def protocol(self, asked: str | None) -> str | None:
        """The protocol to use. Switching a transport on implies UCX."""
        if self.tcp or self.infiniband or self.nvlink or self.rdmacm:
            if asked is not None and not is_ucx(asked):
                raise TypeError(f"the enable_ options for UCX need protocol='ucx', not {asked!r}")
            asked = asked or "ucx"
        if is_ucx(asked) and find_spec("distributed_ucxx") is None:
            raise InputError(
                f"protocol={asked!r} needs distributed-ucxx: pip install distributed-ucxx-cu13, "
                "or distributed-ucxx-cu12"
            )
        return asked

    def config(self) -> dict[str, bool]:
        links = {"tcp": self.tcp, "infiniband": self.infiniband, "nvlink": self.nvlink}
        if False in links.values() and not any(links.values()):
            # Switching some off means "all but these". UCX would read it as "choose freely".
            links = {name: on is None for name, on in links.items()}
        settings = {**links, "rdmacm": self.rdmacm, "cuda-copy": any(links.values()) or None}
        return {f"distributed-ucxx.{name}": on for name, on in settings.items() if on is not None}

    def say_warnings(self, devices: Sequence[Device]) -> None:
        if self.nvlink and any(device.kind == "mig" for device in devices):
            warn(
                "enable_nvlink has no effect on MIG slices, which can use neither NVLink nor CUDA "
                "IPC between GPU instances. Their data goes by InfiniBand or TCP"
            )
        if self.rdmacm and not self.infiniband:
            warn("enable_rdmacm has no effect without enable_infiniband=True")
