"""What `migrun list --json` shows, as frozen objects. Sizes are bytes, and unknown is None."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn


class Record:
    """A frozen dataclass in all but name: importing `dataclasses` costs more than a listing."""

    def __init__(self, **fields: object) -> None:
        vars(self).update(fields)

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"cannot change {name!r}: a {type(self).__name__} is frozen")

    __delattr__ = __setattr__

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(frozenset(vars(self).items()))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"

    def as_dict(self) -> dict[str, Any]:
        """The fields as the command's JSON has them."""
        return {
            name: value.as_dict() if isinstance(value, Record) else value
            for name, value in vars(self).items()
        }


class Gpu(Record):
    """A physical card."""

    index: int
    uuid: str | None
    name: str | None
    pci: str | None
    minor: int | None
    memory: int | None
    mig: str | None
    mig_pending: str | None
    error: str | None


class Holder(Record):
    """The oldest of a device's `holders`. `since` is in seconds since 1970."""

    user: str | None
    pid: int | None
    command: str | None
    since: int | None
    per_device: int | None
    holders: int


class Device(Record):
    """What a process can compute on: a slice (kind "mig"), or a GPU with MIG off ("gpu")."""

    id: str
    kind: str
    uuid: str
    gpu: int
    profile: str | None
    profile_source: str | None
    memory: int | None
    memory_used: int | None
    sms: int | None
    gi: int | None
    ci: int | None
    lease: Holder | None

    # Filled in by devices(topology=True).
    near_cpus: str | None = None
    numa: int | None = None
    nic: str | None = None


class Share(Record):
    """A device's part of the host."""

    cpus: tuple[int, ...]
    bindable: bool
    host_memory: int | None
    net_devices: str | None
