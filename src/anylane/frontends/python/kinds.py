"""The types of numbers that nobody declared, and the type that NumPy gives to a mix of two."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from anylane.frontends.python.source import Mistake
from anylane.frontends.python.widths.whole import WHOLE, Span
from anylane.language.types import SCALAR_TYPES, ScalarType, bool_, f16, f32, f64, i32, i64, u64


class Loose(ScalarType):
    """It mixes as `like` does, but is held as a Python number is, in as few bits as `widths` finds that it needs."""

    def __init__(self, like: ScalarType, name: str = "") -> None:
        vars(self).update(vars(like))
        self.like, self.name = like, name or like.name
        self.held_as = WHOLE if like.is_integer else f64.held_as if like.is_float else like.held_as

    @property
    def limits(self) -> tuple[int, int]:
        return self.like.limits

    def holds(self, number: float) -> bool:
        return isinstance(number, int) if self is INT else self.like.holds(number)


BOOL, INT, FLOAT = PYTHON = Loose(bool_, "bool"), Loose(i64, "int"), Loose(f64, "float")
"""Python's own, which take the type of a NumPy number that they meet."""

LONG, ULONG, DOUBLE = IMPLIED = Loose(i64), Loose(u64), Loose(f64)
"""What NumPy chooses unasked, as for the sum of an array or the quotient of two integers."""

EITHER = {kind: Loose(kind) for kind in SCALAR_TYPES.values() if kind not in (bool_, f64)}
"""For each type, what is of that type on some paths and a Python number on others."""

_AS_NUMPY = {BOOL: bool_, INT: LONG, FLOAT: DOUBLE}


def declared(kind: ScalarType) -> ScalarType:
    return kind.like if isinstance(kind, Loose) else kind


def is_either(kind: ScalarType) -> bool:
    return kind is EITHER.get(declared(kind))


def is_whole(kind: ScalarType) -> bool:
    return kind.held_as is WHOLE


def is_boolean(kind: ScalarType) -> bool:
    return kind is bool_ or kind is BOOL


def is_narrow(kind: ScalarType) -> bool:
    return kind.is_integer and kind.bits < i32.bits


def span_of(kind: ScalarType) -> Span:
    return Span(*kind.limits)


def in_python(kind: ScalarType) -> ScalarType:
    return FLOAT if kind.is_float else INT if kind.is_integer else BOOL


def in_numpy(kind: ScalarType) -> ScalarType:
    return _AS_NUMPY[kind] if isinstance(kind, Loose) and kind in PYTHON else kind


def common(kinds: Iterable[ScalarType]) -> ScalarType:
    """The type of arithmetic on these, by NumPy's rules for scalars (NEP 50)."""
    given = list(kinds)
    weak = FLOAT if FLOAT in given else INT if INT in given else BOOL
    firm = [declared(kind) if is_either(kind) else kind for kind in given if kind not in PYTHON]
    if not firm:
        return weak
    kind = reduce(_wider, firm)
    if kind is bool_ or (weak is FLOAT and not kind.is_float):
        return in_numpy(weak)
    return EITHER[kind] if is_narrow(kind) and any(map(is_either, given)) else kind


def float_for(kind: ScalarType) -> ScalarType:
    """The float in which NumPy takes a function of this type."""
    if kind in PYTHON:
        return FLOAT
    return kind if kind.is_float else f16 if kind.bits <= 8 else f32 if kind.bits == 16 else DOUBLE


def _wider(x: ScalarType, y: ScalarType) -> ScalarType:
    if x is y or bool_ in (x, y):
        return y if x is bool_ else x
    if x.is_float != y.is_float:
        number, integer = (x, y) if x.is_float else (y, x)
        return number if number.bits >= float_for(integer).bits else float_for(integer)
    if x.is_signed != y.is_signed:
        signed, unsigned = (x, y) if x.is_signed else (y, x)
        if signed.bits <= unsigned.bits:
            advice = f"convert one with al.{x}() or al.{y}(), or both with int()"
            raise Mistake(f"cannot mix signed and unsigned integers, {x} and {y}; {advice}")
        return signed
    if x.bits == y.bits == f16.bits:
        return f32
    return max(x, y, key=lambda kind: (kind.bits, kind not in IMPLIED))


def joined(x: ScalarType, y: ScalarType) -> ScalarType:
    """The type of what is one of these on one path, and the other on another."""
    kind = common([x, y])
    if x is y or kind in PYTHON:
        return x if x is y else kind
    is_mixed = any(each in (INT, FLOAT) or is_either(each) for each in (x, y))
    return EITHER.get(kind, kind) if is_mixed else kind
