"""The values that a host fixes before translation: function constants, and the sizes of threadgroup memory."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, TypeVar

from anylane.api.binding.constant_buffers import as_numbers
from anylane.api.binding.keys import Key
from anylane.errors import LaunchError
from anylane.ir import Constant, Interface
from anylane.wording import listing, suggest

T = TypeVar("T")


def as_mapping(what: str, given: Mapping[Any, T] | None) -> Mapping[Any, T]:
    if not isinstance(given, Mapping | None):
        raise LaunchError(f"{what} must be a dict, not a value of type {type(given).__name__}")
    return given or {}


def by_key(interface: Interface) -> dict[object, Constant]:
    """Each constant under its name, its index and its slot."""
    keyed = {key: each for each in interface.constants for key in (each.name, each.index, each.slot)}
    return {key: constant for key, constant in keyed.items() if key is not None}


def checked(program: str, interface: Interface, given: Mapping[Key, object]) -> dict[Key, object]:
    """The values by their constants' names, as plain Python numbers where the constant has a type."""
    known, values = by_key(interface), dict[Key, object]()
    for key, value in as_mapping("the constants", given).items():
        if key not in known:
            advice = suggest(str(key), [constant.name for constant in interface.constants])
            raise LaunchError(f"{program} has no constant {key!r}; {advice}")
        values[known[key].name] = constant_value(known[key], value)
    return values


def constant_value(constant: Constant, value: object) -> object:
    if not constant.dtype:
        return value
    convert = _whole_number if isinstance(value, int) else _as_python
    return convert(value, constant.dtype, constant.shape, str(constant))


def _as_python(value: object, dtype: str, shape: tuple[int, ...], holder: str) -> object:
    return as_numbers(value, dtype, shape, holder).tolist()


_whole_number = lru_cache(maxsize=1024)(_as_python)
"""A host may ask for its constants at every launch."""


def require_all(program: str, interface: Interface, sizes: bool = True) -> None:
    """`interface` is that of the built module, which says what was given. `sizes` are those of threadgroup memory."""
    unset = [constant for constant in interface.constants if constant.required and not constant.given]
    if values := [constant for constant in unset if not constant.slot]:
        example = f"specialize({{{values[0].index}: VALUE, ...}})"
        raise LaunchError(f"{program} needs a value for {listing(values)}; call {example} first")
    if unset and sizes:
        raise LaunchError(f"{program} needs the size of {listing(unset)}; pass {unset[0].slot!r}: BYTES among the args")
