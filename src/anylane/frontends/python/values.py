"""What an expression can give: one of these classes, a `View`, a tuple, or any Python object known at compile time.

A Python number is a literal: it has no type until it meets one.
"""

from __future__ import annotations

import inspect
from dataclasses import dataclass, replace
from typing import Any, TypeGuard

import numpy as np

from anylane.frontends.python.source import Mistake
from anylane.ir import Const, Value
from anylane.language import types
from anylane.language.types import Element, ScalarType


class RunTime:
    """The base of values that only exist on the device."""


@dataclass(frozen=True)
class Scalar(RunTime):
    kind: ScalarType
    value: Value
    loose: bool = False
    """Whether it comes from literals alone, so that it still adapts to the type that it meets."""
    exact: Value | None = None
    """A float that has the number without the rounding or the limits of `kind`. If unused, it is dead code."""


@dataclass(frozen=True)
class Aggregate(RunTime):
    items: tuple[Any, ...]


class Lanes(Aggregate):
    """Scalars of one type, on which arithmetic works one by one."""

    @property
    def kind(self) -> ScalarType:
        kind: ScalarType = self.items[0].kind
        return kind


class Vector(Lanes):
    pass


class Matrix(Lanes):
    """The elements that this thread holds of a subgroup's matrix."""


@dataclass(frozen=True)
class Struct(Aggregate):
    dtype: np.dtype[np.void]


@dataclass(frozen=True)
class Choice(Aggregate):
    """One of some strings, or None. Its only item is the index."""

    options: tuple[str | None, ...]

    def __str__(self) -> str:
        return "a string that is chosen at run time"


@dataclass(frozen=True)
class Range(RunTime):
    start: Any
    stop: Any
    step: Any


class HeldInt(int):
    """A literal that was put in a variable. It still adapts, but not below 32 bits: `total = 0` can add up bytes."""


class HeldFloat(float):
    """Likewise."""


def held(value: Any) -> Any:
    return HeldInt(value) if type(value) is int else HeldFloat(value) if type(value) is float else value


def is_literal(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float)


def is_number(value: object) -> bool:
    return isinstance(value, Scalar | int | float)


def is_static(value: object) -> bool:
    return all(map(is_static, value)) if isinstance(value, tuple) else not isinstance(value, RunTime)


def parts_of(value: object) -> tuple[Any, ...] | None:
    return value.items if isinstance(value, Aggregate) else value if isinstance(value, tuple) else None


def with_parts(value: object, parts: list[Any]) -> Any:
    if isinstance(value, Aggregate):
        return replace(value, items=tuple(parts))
    return getattr(value, "_make", tuple)(parts)


def known(value: Any) -> Any:
    """A scalar as a literal if its value is known at compile time. Anything else is left alone."""
    if not (isinstance(value, Scalar) and isinstance(value.value, Const)):
        return value
    if value.kind is types.bool_:
        return bool(value.value.bits)
    return value.value.signed if value.kind.is_signed else value.value.number


def known_integer(value: object, what: str) -> int:
    number = known(value)
    if isinstance(number, Scalar) and number.kind.is_integer:
        raise Mistake(f"{what} must be known at compile time; use a literal, a global or an al.Const[int] parameter")
    if not isinstance(number, int):
        raise Mistake(f"{what} must be an integer, not {describe(value)}")
    return int(number)


def known_type(value: object) -> Element:
    if (element := types.element_type(value)) is None:
        raise Mistake(f"{describe(value)} is not a type that kernels have; use one such as al.f32, or an array's dtype")
    return element


def fields_of(dtype: np.dtype[np.void]) -> dict[str, tuple[Element, int]]:
    """The type and the offset of each field."""
    assert dtype.names and dtype.fields
    return {name: (known_type(dtype[name]), dtype.fields[name][1]) for name in dtype.names}


def type_name(element: Element) -> str:
    return f"struct({', '.join(element.names or ())})" if isinstance(element, np.dtype) else str(element)


def describe(value: object) -> str:
    """A value as a message names it."""
    match value:
        case Scalar():
            return str(value.kind)
        case Vector():
            return f"a vector of {len(value.items)} {value.kind}"
        case Matrix():
            return f"a matrix of {value.kind}"
        case Struct():
            return f"a {type_name(value.dtype)}"
        case Range():
            return "a range"
        case RunTime():
            return str(value)
        case tuple():
            return f"a tuple of {len(value)}"
        case int() | float() | str() | None:
            return repr(value)
        case ScalarType() | types.Vector() | types.Array():
            return f"the type {value}"
    if callable(value) or inspect.ismodule(value):
        return getattr(value, "__name__", repr(value))
    return f"a Python {type(value).__name__}"
