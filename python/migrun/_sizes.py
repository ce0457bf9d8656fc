"""Amounts of device memory, written as dask-cuda's users write them."""

from __future__ import annotations

from typing import Union

Size = Union[int, float, str, None]

DEFAULT_LIMIT = 0.8


def needs_total(size: Size) -> bool:
    """Whether the bytes depend on the device."""
    return size in ("auto", "default") or (size is not None and _fraction(size) is not None)


def _fraction(size: int | float | str) -> float | None:
    if size == "1" or (size == 1 and not isinstance(size, float)):
        return None  # one byte
    try:
        value = float(size)
    except ValueError:
        return None
    return value if 0 < value <= 1 else None


def device_bytes(size: Size, total: int | None, alignment: int = 1) -> int | None:
    """Bytes for a part of `total` (0.8), a count, or text such as "2 GB". None for 0 or None."""
    if size is None:
        return None
    fraction = _fraction(size)
    if fraction is not None:
        if total is None:
            raise ValueError(f"cannot take {size} of a device whose memory is unknown: give bytes")
        count = int(total * fraction)
    elif isinstance(size, str):
        # Dask's reader and not migrun's, since they differ: to Dask, "5G" is 5 * 10**9.
        from dask.utils import parse_bytes

        count = parse_bytes(size)
    else:
        count = int(size)
    return count // alignment * alignment if count else None


def device_memory_limit(size: Size, total: int | None, alignment: int = 1) -> int | None:
    """As device_bytes(), with "auto" for all of the memory and "default" for 0.8 of it."""
    if size in ("auto", "default"):
        size = total if size == "auto" or total is None else DEFAULT_LIMIT
    return device_bytes(size, total, alignment)
