"""The worker's side of `migrun map --persistent`."""

from __future__ import annotations

import os
import sys

from ._errors import Error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import TracebackType

_PROTOCOL = "1"
_MESSAGE_BYTES = 3900

# How the frameworks, and CUDA itself, name or word a failed allocation on the device.
_OUT_OF_MEMORY = ("outofmemory", "out of memory", "out_of_memory", "resource_exhausted")

# After one of these CUDA fails every call, so only a new process can do the next item.
_BROKEN_CONTEXT = (
    "device-side assert",
    "illegal instruction",
    "illegal memory access",
    "misaligned address",
    "uncorrectable ecc error",
    "unspecified launch failure",
)


class Item(str):
    """One item of work. It is its own text, so it can be opened or parsed as it is.

    It counts as done when the loop asks for the next, unless fail() was called. In a `with item:`
    block, an exception fails the item and the loop goes on, unless it has left CUDA unusable.
    """

    fields: dict[str, str]
    """The request by name: "item", "out" with --out, and the columns of a --table."""

    _answer = b"ok\n"

    @property
    def out(self) -> str | None:
        """Where to write the result, with --out. Close it before the next item."""
        return self.fields.get("out")

    def fail(self, message: object = "", *, oom: bool = False) -> None:
        """Marks the item as failed; with `oom`, for want of device memory (--on-oom)."""
        line = " ".join(["oom" if oom else "fail", *str(message).split()])
        cut = line.encode(errors="replace")[:_MESSAGE_BYTES]
        self._answer = cut.decode(errors="ignore").encode() + b"\n"

    def __enter__(self) -> Item:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        message = f"{type(error).__name__}: {error}"
        broken = any(sign in message.lower() for sign in _BROKEN_CONTEXT)
        if broken or not isinstance(error, Exception):
            return False
        sys.excepthook(type(error), error, traceback)
        self.fail(message, oom=any(sign in message.lower() for sign in _OUT_OF_MEMORY))
        return True


class _Channel:
    """The launcher's two descriptors. There is one, so that a second loop resumes the first."""

    def __init__(self) -> None:
        protocol = os.environ.pop("MIGRUN_PROTOCOL", None)  # the descriptors are not for children
        if protocol is None:
            raise Error(
                "migrun.items() has nobody to ask for items. Start this program with "
                "'migrun map --persistent -- COMMAND ::: ITEMS'"
            )
        if protocol != _PROTOCOL:
            raise Error(
                f"the migrun command speaks protocol {protocol!r} and this package {_PROTOCOL!r}: "
                "install the same release of both"
            )
        try:
            self._names = os.environ["MIGRUN_FIELDS"].split("\t")
            requests = int(os.environ["MIGRUN_ITEM_FD"])
            self._answers = int(os.environ["MIGRUN_ANSWER_FD"])
            os.set_inheritable(requests, False)
            os.set_inheritable(self._answers, False)
        except (KeyError, ValueError, OSError) as error:
            raise Error(
                f"the descriptors of 'migrun map --persistent' did not reach this process "
                f"({error}). Wrappers must leave MIGRUN_ITEM_FD and MIGRUN_ANSWER_FD open"
            ) from None
        self._requests = open(requests, "rb", closefd=False)  # noqa: SIM115
        self.pending: Item | None = None

    def answer(self) -> None:
        item, self.pending = self.pending, None
        if item is None:
            return
        # What was printed for an item must not be lost once the item counts as done.
        if sys.stdout and not sys.stdout.closed:
            sys.stdout.flush()
        os.write(self._answers, item._answer)

    def receive(self) -> Item | None:
        fields = {}
        for name in self._names:
            line = self._requests.readline()
            if not line.endswith(b"\n"):
                return None
            fields[name] = os.fsdecode(line[:-1])
        self.pending = Item(fields[self._names[0]])
        self.pending.fields = fields
        return self.pending


_channel: _Channel | None = None


def items() -> Iterator[Item]:
    """Yields this worker's items until `migrun map --persistent` has no more.

    An item on which the loop ends, by an exception or by `break`, is never reported as done.
    """
    global _channel
    _channel = _channel or _Channel()
    if _channel.pending is not None and _channel.pending._answer == Item._answer:
        _channel.pending.fail("the worker left its loop during this item")
    return _serve(_channel)


def _serve(channel: _Channel) -> Iterator[Item]:
    channel.answer()
    while (item := channel.receive()) is not None:
        yield item
        channel.answer()
