"""What goes round a translation."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from anylane.api.files import Naming


@contextmanager
def compiling(label: str) -> Iterator[None]:
    with Naming(label), collector_paused():
        yield


@contextmanager
def collector_paused() -> Iterator[None]:
    """Each pass builds a module of many small objects, and scanning them repeatedly takes a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
