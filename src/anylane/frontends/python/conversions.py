"""The type that operands have in common, and the conversions between types."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from anylane.frontends.python.source import Mistake
from anylane.frontends.python.values import (
    Choice,
    HeldFloat,
    HeldInt,
    Lanes,
    Scalar,
    Struct,
    Vector,
    describe,
    fields_of,
    is_literal,
    is_number,
    is_static,
    parts_of,
    type_name,
    with_parts,
)
from anylane.frontends.python.views import View
from anylane.ir import F32, FALSE, I1, I32, Builder, Const, Value, ops
from anylane.language import types
from anylane.language.types import Element, ScalarType, bool_, f32, f64, i32, i64, u32, u64


class Common(NamedTuple):
    kind: ScalarType
    loose: bool = False


def promote(operands: Sequence[Any]) -> Common:
    """Booleans and literals take the type of the other operands."""
    for operand in operands:
        if not is_number(operand):
            raise Mistake(f"a number is needed here, not {describe(operand)}{_way_to_a_number(operand)}")
    numbers = [each for each in operands if not isinstance(each, bool) and getattr(each, "kind", None) is not bool_]
    firm = [each.kind for each in numbers if isinstance(each, Scalar) and not each.loose]
    weak = [each for each in numbers if not isinstance(each, Scalar) or each.loose]
    if not firm:
        return Common(_default_type(weak), True) if weak else Common(bool_)
    kind = reduce(_wider, firm)
    if not kind.is_float and weak and _default_type(weak).is_float:
        return Common(f32)
    if variables := [each for each in weak if isinstance(each, Scalar | HeldInt | HeldFloat)]:
        least = _default_type(variables)
        if least.is_float == kind.is_float and least.bits > kind.bits:
            return Common(least, loose=least.is_integer)
    return Common(kind)


def _way_to_a_number(value: object) -> str:
    if value is None:
        return "; does a function lack its return?"
    if callable(value) and types.element_type(value) is None:
        return "; call it"
    return "; use a number" if is_static(value) else "; take one element of it at a time"


def _default_type(weak: Sequence[Any]) -> ScalarType:
    if any(each.kind.is_float if isinstance(each, Scalar) else isinstance(each, float) for each in weak):
        return f32
    numbers = [number for each in weak for number in (each.kind.limits if isinstance(each, Scalar) else (each,))]
    return next((kind for kind in (i32, u32, i64) if all(map(kind.holds, numbers))), u64)


def _wider(x: ScalarType, y: ScalarType) -> ScalarType:
    if x.is_float != y.is_float:
        return x if x.is_float else y
    if x.is_signed != y.is_signed:
        raise Mistake(f"cannot mix signed and unsigned integers, {x} and {y}; convert one with al.{x}() or al.{y}()")
    return f32 if x.bits == y.bits and x is not y else max(x, y, key=lambda kind: kind.bits)


def convert(b: Builder, number: Any, kind: ScalarType) -> Value:
    """As calling the type does. Integers wrap, and floats saturate."""
    if not isinstance(number, Scalar):
        return _constant(b, number, kind)
    value, source, target = number.value, number.kind, kind.held_as
    if source is kind:
        return value
    if kind is bool_:
        return b.fne(value, 0) if source.is_float else b.ne(value, 0)
    if number.exact is not None and (kind is f64 if source.is_float else kind.is_float or kind.bits > source.bits):
        value, source = number.exact, f64
    if source.is_float:
        if kind.is_float:
            return b.fconvert(b.fconvert(value, F32) if value.type.bits == kind.bits == 16 else value, target)
        return b.convert(ops.FTOS if kind.is_signed else ops.FTOU, value, target)
    if kind.is_float:
        return b.convert(
            ops.STOF if source.is_signed else ops.UTOF, b.zext(value, I32) if source is bool_ else value, target
        )
    return b.resize(value, target, source.is_signed)


def _constant(b: Builder, number: float, kind: ScalarType) -> Value:
    if kind is bool_:
        return Const(I1, bool(number))
    if kind.is_float:
        if isinstance(number, int) and number.bit_length() >= 1024:
            raise Mistake("this integer is too large for any type; use al.inf for an infinity")
        return Const.of(kind.held_as, float(number))
    if isinstance(number, float):
        return convert(b, Scalar(f64, Const.of(f64.held_as, number)), kind)
    return Const(kind.held_as, number)


def adapt(b: Builder, number: Any, common: Common) -> Scalar:
    """A conversion that nobody asked for, so a literal must keep its value."""
    kind, loose = common
    if is_literal(number) and not kind.holds(number):
        raise Mistake(f"{number} does not fit {kind}; use a wider type, or write al.{kind}({number}) to convert it")
    return Scalar(kind, convert(b, number, kind), loose, convert(b, number, f64) if loose and kind.is_float else None)


def typed(b: Builder, number: Any) -> Scalar:
    return number if isinstance(number, Scalar) else adapt(b, number, promote([number]))


def integer(b: Builder, number: Any, what: str) -> Scalar:
    if not is_number(number) or not (scalar := typed(b, number)).kind.is_integer:
        advice = "; use // to divide, or convert it with al.i32()" if is_number(number) else _way_to_a_number(number)
        raise Mistake(f"{what} must be an integer, not {describe(number)}{advice}")
    return scalar


def truth(b: Builder, value: Any) -> Value:
    if isinstance(value, Scalar):
        return convert(b, value, bool_)
    if isinstance(value, Choice):
        return _is_among(b, value, [option for option in value.options if option])
    if isinstance(value, tuple) or is_static(value):
        return Const(I1, bool(value))
    advice = "use any() or all() on it" if isinstance(value, Vector) else "test one element of it"
    raise Mistake(f"{describe(value)} is neither true nor false; {advice}")


def _is_among(b: Builder, choice: Choice, wanted: Sequence[object]) -> Value:
    matches = [b.eq(choice.items[0].value, index) for index, option in enumerate(choice.options) if option in wanted]
    return reduce(b.or_, [FALSE, *matches])


def same_choice(b: Builder, x: Any, y: Any) -> Value:
    """Whether two values are equal, of which at least one is a `Choice`."""
    choice, other = (x, y) if isinstance(x, Choice) else (y, x)
    if not isinstance(other, Choice):
        return _is_among(b, choice, [other])
    options = dict.fromkeys(choice.options)
    return reduce(b.or_, [b.and_(_is_among(b, x, [each]), _is_among(b, y, [each])) for each in options])


def cast(b: Builder, value: Any, kind: ScalarType) -> Scalar | Lanes:
    if isinstance(value, Lanes):
        return type(value)(tuple(cast(b, item, kind) for item in value.items))
    promote([value])
    return Scalar(kind, convert(b, value, kind))


def assignable(b: Builder, value: Any, element: Element) -> Any:
    """The value as a place of this type holds it. As in NumPy it may narrow, but no fraction is dropped unasked."""
    if isinstance(element, types.Vector):
        items = value.items if isinstance(value, Vector) else value if isinstance(value, tuple) else None
        if items is not None and len(items) != element.length:
            raise Mistake(f"{element.length} lanes are needed here, not {describe(value)}")
        return Vector(tuple(assignable(b, item, element.kind) for item in items or [value] * element.length))
    if isinstance(element, np.dtype):
        return _struct(b, value, element)
    if not is_number(value):
        raise Mistake(f"one {element} is needed here, not {describe(value)}{_way_to_a_number(value)}")
    if isinstance(value, float) and value.is_integer() and not element.is_float:
        value = int(value)
    is_typed_number = isinstance(value, Scalar) and value.kind is not bool_
    if is_typed_number and (element is bool_ or (value.kind.is_float and element.is_integer)):
        raise Mistake(f"{element} is needed here, not {value.kind}; convert the value with al.{element}()")
    return adapt(b, value, Common(element))


def _struct(b: Builder, value: Any, dtype: np.dtype[np.void]) -> Struct:
    fields = [element for element, _ in fields_of(dtype).values()]
    items = value.items if isinstance(value, Struct) and value.dtype.names == dtype.names else value
    if not isinstance(items, tuple) or len(items) != len(fields):
        raise Mistake(f"a {type_name(dtype)} is needed here, not {describe(value)}; give a tuple of its fields")
    return Struct(tuple(assignable(b, item, field) for item, field in zip(items, fields, strict=True)), dtype)


def vector_of(b: Builder, numbers: Sequence[Any]) -> Vector:
    if not 1 <= len(numbers) <= types.LONGEST_VECTOR:
        raise Mistake(f"a vector has 1 to {types.LONGEST_VECTOR} lanes, not {len(numbers)}; use al.local() for more")
    common = promote(numbers)
    return Vector(tuple(adapt(b, number, common) for number in numbers))


def zero_like(b: Builder, value: Any) -> Any:
    if isinstance(value, Scalar):
        return adapt(b, False, Common(value.kind, value.loose))
    if isinstance(value, View):
        return replace(value, inside=FALSE)
    if (parts := parts_of(value)) is not None:
        return with_parts(value, [zero_like(b, part) for part in parts])
    return 0 if is_literal(value) else value
