"""The devices by name. Each is imported and opened when it is first used."""

from __future__ import annotations

import importlib
import os
import threading

from anylane.errors import DeviceError
from anylane.runtime import Device
from anylane.wording import suggest

DEVICES = {
    "cpu": "anylane.runtime.cpu",
    "check": "anylane.runtime.check",
    "vulkan": "anylane.runtime.vulkan",
    "webgpu": "anylane.runtime.webgpu",
    "cuda": "anylane.runtime.cuda",
}


_opened: dict[str, Device] = {}
_opening = threading.RLock()
"""One for all devices, since `vulkan` and `webgpu` may start the same driver."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_opening.acquire, after_in_parent=_opening.release, after_in_child=_opening.release)


def open_device(name: str) -> Device:
    try:
        return _opened[name]
    except (KeyError, TypeError):
        pass
    if not isinstance(name, str) or name not in DEVICES:
        raise DeviceError(f"there is no device {name!r}; {suggest(str(name), DEVICES)}")
    with _opening:
        if name not in _opened:
            _opened[name] = importlib.import_module(DEVICES[name]).open_device()
    return _opened[name]


def why_absent(name: str) -> str | None:
    try:
        open_device(name)
    except DeviceError as error:
        return str(error)
    return None


def devices() -> list[str]:
    """The names of the devices that work on this machine."""
    return [name for name in DEVICES if why_absent(name) is None]
