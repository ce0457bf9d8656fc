"""Looking at the machine. Every call asks the driver afresh, and none starts CUDA."""

from __future__ import annotations

from ._errors import Error, warn
from ._library import text
from ._selection import Snapshot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from ._records import Device, Gpu
    from ._selection import Spellings


def devices(
    devices: Spellings | None = None,
    *,
    exclude: Spellings | None = None,
    kind: str | None = None,
    profile: str | Iterable[str] | None = None,
    min_memory: str | float | None = None,
    max_devices: int | None = None,
    expect: int | None = None,
    all: bool = False,
    free: bool = False,
    topology: bool = False,
) -> list[Device]:
    """The devices that this process may use, as `migrun list` shows them.

    Each keyword is the command's flag of that name. `all` looks beyond the grant, `free` leaves
    out leased devices, and `topology` fills in `near_cpus`, `numa` and `nic`.

    Raises NoDriverError, NoDeviceError where none fits, and InputError.
    """
    snapshot = Snapshot()
    selection = (snapshot.everything() if all else snapshot.grant()).narrow(
        {
            "devices": devices,
            "exclude": exclude,
            "kind": kind,
            "profile": profile,
            "min_memory": min_memory,
            "max_devices": max_devices,
            "expect": expect,
        }
    )
    selection.say_warnings()
    try:
        holders = selection.holders()
    except Error as error:
        if free:
            raise
        warn(f"leases are not shown: {error}")
        holders = []
    found = selection.devices(holders, topology)
    return [device for device in found if not (free and device.lease)]


def gpus() -> list[Gpu]:
    """Every card that the driver shows, granted or not. `Device.gpu` is an index into this."""
    return Snapshot().gpus()


def simulated() -> str | None:
    """A line that describes the simulated machine; None on a real driver."""
    return text("snapshot_simulated", Snapshot().handle)
