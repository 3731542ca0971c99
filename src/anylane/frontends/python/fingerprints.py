"""Tells whether two Python objects compile to the same code.

Equality does not: 0.0 equals -0.0, a dataclass may leave a field out of its comparison, and an array has none.
"""

from __future__ import annotations

from enum import Enum
from types import BuiltinFunctionType, MethodType

import numpy as np

_DEEPEST = 8
"""Objects may lead back to themselves, so those that lie within this many others count by their identity."""

_EXACTLY_COMPARED = (str, bytes, Enum, BuiltinFunctionType)


class _Identity:
    """It keeps its object alive, so that no other gets the same id."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self._value is other._value

    def __hash__(self) -> int:
        return id(self._value)


def fingerprint(value: object, depth: int = _DEEPEST) -> tuple[object, ...]:
    """Of an object that compares by identity, the attributes that a kernel reads are watched instead."""
    kind = type(value)
    if kind is int or kind is bool or value is None or isinstance(value, _EXACTLY_COMPARED):
        return kind, value
    if isinstance(value, np.ndarray | np.generic):
        return kind, value.dtype, value.shape, value.tobytes()
    if isinstance(value, np.dtype):
        return kind, value
    if isinstance(value, int | float):
        return kind, int(value) if isinstance(value, int) else float.hex(value)
    if isinstance(value, tuple | list | dict):
        return kind, *(fingerprint(item, depth) for item in (value.items() if isinstance(value, dict) else value))
    if isinstance(value, MethodType):
        return kind, value.__func__, fingerprint(value.__self__, depth)
    if kind.__eq__ is object.__eq__ or not depth:
        return kind, _Identity(value)
    state = object.__getstate__(value)
    return kind, fingerprint(state, depth - 1) if state else repr(value)
