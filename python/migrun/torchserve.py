"""A device for each TorchServe worker. The whole of the model's handler file:

from migrun.torchserve import leased_handler
handle = leased_handler("ts.torch_handler.image_classifier:ImageClassifier")
"""

from __future__ import annotations

import importlib
import logging
from collections.abc import Callable
from typing import Any

from ._errors import Error, InputError
from ._lease import lease, once

__all__ = ["leased_handler"]

_log = logging.getLogger(__name__)

Handle = Callable[[Any, Any], Any]


def leased_handler(handler: str, **options: Any) -> Handle:
    """An entry point that leases a device, and only then imports and starts `handler`.

    `handler` is "module:Class" or "module:function". It is text because importing
    ts.torch_handler starts CUDA. The handler sees `gpu_id` 0, which is the leased device.
    `options` are the keywords of migrun.lease().
    """
    if not isinstance(handler, str):
        raise TypeError(
            f"give the handler as 'module:Class', not {handler!r}: importing it may start CUDA"
        )
    module, _, name = handler.partition(":")
    if not module or not name:
        raise InputError(f"handler {handler!r} is not of the form 'module:Class'")
    started: Handle | None = None

    def handle(data: Any, context: Any) -> Any:
        nonlocal started
        if started is None:
            _lease_for(context, options)
            started = _start(getattr(importlib.import_module(module), name), context)
            if data is None:
                return None
        return started(data, context)

    return handle


def _lease_for(context: Any, options: dict[str, Any]) -> None:
    try:
        device = lease(**{"on_wait": once(_log.warning), **options}).device
    except Error as error:
        # TorchServe reports any RuntimeError that mentions CUDA as "System out of memory".
        raise Error(str(error)) from error
    _log.info("migrun: this worker has device %s (%s)", device.id, device.uuid)
    context.system_properties["gpu_id"] = 0


def _start(entry: Handle | type[Any], context: Any) -> Handle:
    """Initialises a handler as TorchServe's own loader would."""
    if not isinstance(entry, type):
        entry(None, context)
        return entry
    instance = entry()
    instance.initialize(context)
    handle: Handle = instance.handle
    return handle
