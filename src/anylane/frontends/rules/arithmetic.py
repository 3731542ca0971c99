"""What each operator of a rule list means, in IR."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

from anylane.frontends.rules.model import Expression, Operator
from anylane.ir import F64, FALSE, I1, I32, I64, PRECISE, TRUE, Builder, Const, Op, Type, Value, ops

_TOLERANCE = 1e-6
_ZERO, _ONE = Const.of(F64, 0), Const.of(F64, 1)
_LITERAL_TYPES = {bool: I1, int: I64, float: F64}
_READS = (Operator.FIELD, Operator.VARIABLE, Operator.NOW)


class Arithmetic:
    def __init__(self, b: Builder, nan_is_true: bool) -> None:
        b.flags = PRECISE
        self.b = b
        self._nan_is_true = nan_is_true

    def evaluate(self, expression: Expression, read: Callable[[str], Value]) -> dict[Expression, Value]:
        """The value of each term."""
        values: dict[Expression, Value] = {}
        for term in expression.walk():
            if term.operator is Operator.LITERAL:
                values[term] = Const.of(_LITERAL_TYPES[type(term.literal)], term.literal)
            elif term.operator in _READS:
                values[term] = read(term.name)
            else:
                values[term] = _MEANINGS[term.operator](self, *(values[operand] for operand in term.operands))
        return values

    def truth(self, x: Value) -> Value:
        if x.type is not F64:
            return x if x.type is I1 else self.b.ne(x, 0)
        if (choice := x.operands_of(ops.SELECT))[1:] == (_ONE, _ZERO):
            return choice[0]
        return self.b.fne(x, _ZERO) if self._nan_is_true else self.b.flt(_ZERO, self.b.fabs(x))

    def integer(self, x: Value) -> Value:
        return self.b.ftos(x, I64) if x.type is F64 else self.b.zext(x, I64)

    def real(self, x: Value) -> Value:
        if x.type is I1:
            return self.b.select(x, _ONE, _ZERO)
        # Most CPUs have no vector conversion from 64 bits.
        return x if x.type is F64 else self.b.stof((x.operands_of(ops.SEXT) or (x,))[0], F64)

    def convert(self, x: Value, type: Type) -> Value:
        return {I1: self.truth, I64: self.integer, F64: self.real}[type](x)

    def stored(self, x: Value, type: Type) -> Value:
        """What a field or variable of this type holds once it is given `x`: a double, or 32 bits."""
        x = self.convert(x, type)
        return x if type is F64 else self.b.resize(x, I32)

    def widened(self, held: Value) -> Value:
        return self.b.sext(held, I64) if held.type is I32 else held

    def loaded(self, held: Value, type: Type) -> Value:
        return self.convert(self.widened(held), type)


def type_of(expression: Expression, type_of_name: Callable[[str], Type]) -> Type:
    arithmetic = Arithmetic(Builder(), nan_is_true=False)
    return arithmetic.evaluate(expression, lambda name: Value(type_of_name(name)))[expression].type


def _on_reals(build: Callable[..., Value], a: Arithmetic, *operands: Value) -> Value:
    return build(a.b, *map(a.real, operands))


def _logic(op: Op, empty: Value, a: Arithmetic, *operands: Value) -> Value:
    return reduce(partial(a.b.apply, op), map(a.truth, operands), empty)


def _choose(a: Arithmetic, condition: Value, x: Value, y: Value) -> Value:
    type = next(type for type in (F64, I64, I1) if type in (x.type, y.type))
    return a.b.select(a.truth(condition), a.convert(x, type), a.convert(y, type))


def _compare(on_integers: Op, on_reals: Callable[..., Value], a: Arithmetic, x: Value, y: Value) -> Value:
    if F64 in (x.type, y.type):
        return on_reals(a.b, a.real(x), a.real(y))
    return a.b.apply(on_integers, a.integer(x), a.integer(y))


def _or_zero(divide: Callable[..., Value], b: Builder, x: Value, y: Value) -> Value:
    return b.select(b.feq(y, _ZERO), _ZERO, divide(b, x, y))


def _remainder(b: Builder, x: Value, y: Value) -> Value:
    return b.apply(ops.FMOD, x, y)


def _modulo(b: Builder, x: Value, y: Value) -> Value:
    """wowlab reduces twice, which rounds unlike an exact modulo."""

    def reduced(value: Value) -> Value:
        return b.fsub(value, b.fmul(y, b.floor(b.fdiv(value, y))))

    return reduced(b.fadd(reduced(x), y))


_ON_REALS: dict[Operator, Callable[..., Value]] = {
    Operator.NEGATE: Builder.fneg,
    Operator.ABS: Builder.fabs,
    Operator.FLOOR: Builder.floor,
    Operator.CEIL: Builder.ceil,
    Operator.ADD: Builder.fadd,
    Operator.SUBTRACT: Builder.fsub,
    Operator.MULTIPLY: Builder.fmul,
    Operator.POWER: lambda b, x, y: b.apply(ops.POW, x, y),
    Operator.DIVIDE: Builder.fdiv,
    Operator.DIVIDE_OR_ZERO: partial(_or_zero, Builder.fdiv),
    Operator.REMAINDER: _remainder,
    Operator.REMAINDER_OR_ZERO: partial(_or_zero, _remainder),
    Operator.MODULO_OR_ZERO: partial(_or_zero, _modulo),
    Operator.MIN_OR_LEFT: lambda b, x, y: b.select(b.flt(y, x), y, x),
    Operator.MAX_OR_LEFT: lambda b, x, y: b.select(b.flt(x, y), y, x),
    Operator.MIN_NUMBER: Builder.fmin,
    Operator.MAX_NUMBER: Builder.fmax,
}

_MEANINGS: dict[Operator, Callable[..., Value]] = {
    **{operator: partial(_on_reals, build) for operator, build in _ON_REALS.items()},
    Operator.COMPUTED: lambda a, x: x,
    Operator.NOT: lambda a, x: a.b.not_(a.truth(x)),
    Operator.AND: partial(_logic, ops.AND, TRUE),
    Operator.OR: partial(_logic, ops.OR, FALSE),
    Operator.XOR: partial(_logic, ops.XOR, FALSE),
    Operator.CHOOSE: _choose,
    Operator.LESS: partial(_compare, ops.SLT, Builder.flt),
    Operator.AT_MOST: partial(_compare, ops.SLE, Builder.fle),
    Operator.GREATER: lambda a, x, y: _compare(ops.SLT, Builder.flt, a, y, x),
    Operator.AT_LEAST: lambda a, x, y: _compare(ops.SLE, Builder.fle, a, y, x),
    Operator.EQUAL: partial(_compare, ops.EQ, Builder.feq),
    Operator.UNEQUAL: partial(_compare, ops.NE, Builder.fne),
    Operator.NEAR: partial(_compare, ops.EQ, lambda b, x, y: b.flt(b.fabs(b.fsub(x, y)), _TOLERANCE)),
    Operator.APART: partial(_compare, ops.NE, lambda b, x, y: b.fle(_TOLERANCE, b.fabs(b.fsub(x, y)))),
}
