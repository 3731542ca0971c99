"""The fields of the interface's records as JSON values, and back, by their type hints."""

from __future__ import annotations

import dataclasses
from enum import Enum
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

_field_types = cache(get_type_hints)


def to_plain(value: Any) -> Any:
    """A record keeps only the fields that differ from their defaults."""
    if dataclasses.is_dataclass(value):
        changed = (field.name for field in dataclasses.fields(value) if getattr(value, field.name) != field.default)
        return {name: to_plain(getattr(value, name)) for name in changed}
    if isinstance(value, tuple):
        return [to_plain(item) for item in value]
    return value.value if isinstance(value, Enum) else value


def from_plain(hint: Any, plain: Any) -> Any:
    """Raises `TypeError`, `ValueError` or `KeyError` if the value does not fit."""
    if hint is object:
        return plain
    arguments = get_args(hint)
    if get_origin(hint) is UnionType:
        return None if plain is None else from_plain(arguments[0], plain)
    if get_origin(hint) is tuple:
        hints = arguments[:1] * len(plain) if arguments[-1] is ... else arguments
        return tuple(from_plain(*pair) for pair in zip(hints, plain, strict=True))
    if dataclasses.is_dataclass(hint) and isinstance(hint, type):
        return hint(**{name: from_plain(_field_types(hint)[name], item) for name, item in dict(plain).items()})
    if issubclass(hint, tuple):
        return hint(*(from_plain(*pair) for pair in zip(_field_types(hint).values(), plain, strict=True)))
    if not issubclass(hint, Enum) and type(plain) is not hint and (hint, type(plain)) != (float, int):
        raise TypeError(f"{plain!r} is not of type {hint.__name__}")
    return hint(plain)
