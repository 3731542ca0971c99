"""Repeats a launch in a few microseconds, once the long way has found that its keys and its grid are right.

It takes only plain, separate arrays and numbers. For anything else it does nothing, so it never has to word an error.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from ctypes import addressof, c_char
from typing import Any

import numpy as np

from anylane.api.binding.values import MAX_BUFFER_BYTES, check_type, convert
from anylane.errors import LaunchError
from anylane.ir import Kind, Resource
from anylane.runtime import DirectLaunch

_MOST_COPIED = 4096
_BY_VALUE = (int, float, np.generic, dict, list, tuple)
_first_byte = c_char.from_buffer
"""Refuses what is read-only, empty or not contiguous, and is much quicker than NumPy's way to an address."""


class Shortcut:
    def __init__(self, launch: DirectLaunch, resources: Sequence[Resource | None], written: frozenset[str]) -> None:
        """`resources` has one for each value of a launch's arguments, or None where the value is None."""
        self._launch = launch
        places = {resource.name: 2 * place for place, resource in enumerate(launch.resources)}
        self._fitting: set[tuple[str, np.dtype[Any]]] = set()
        self._words = 2 * len(places)
        self._steps = [
            (resource, places.get(resource.name), resource.name in written, _least_size(resource)) if resource else None
            for resource in resources
        ]

    def __call__(self, values: Iterable[Any]) -> bool:
        """Whether it ran."""
        words, spans, held = [0] * self._words, [], []
        for step, value in zip(self._steps, values, strict=False):
            if step is None:
                if value is None:
                    continue
                return False
            resource, place, is_written, least_size = step
            try:
                if type(value) is np.ndarray and not value.dtype.hasobject:
                    size = value.nbytes
                    if (resource.name, value.dtype) not in self._fitting:
                        check_type(resource, value)
                        self._fitting.add((resource.name, value.dtype))
                elif is_written:
                    return False
                else:
                    value = _copy(resource, value)
                    size = len(value)
                held.append(first := _first_byte(value))
            except (TypeError, ValueError, LaunchError):
                return False
            if not least_size <= size <= MAX_BUFFER_BYTES:
                return False
            spans.append(span := (addressof(first), size))
            if place is not None:
                words[place : place + 2] = span
        end = 0
        for start, size in sorted(spans):
            if start < end:
                return False
            end = start + size
        self._launch(words)
        return True


def _least_size(resource: Resource) -> int:
    return resource.size if resource.kind is Kind.CONSTANT_BUFFER else 0


def _copy(resource: Resource, value: object) -> bytearray:
    """Empty if the value is not worth copying."""
    data: Any = value if type(value) is bytes else convert(resource, value) if isinstance(value, _BY_VALUE) else b""
    return bytearray(data if len(data) <= _MOST_COPIED else b"")
