"""Arithmetic on Python integers as they are held in 32 or 64 bits.

Each op builds every form of its result that its span may call for, and what nobody reads is dead code. So a product
that only becomes an index takes 32 bits, and the same product takes 64 where it is divided.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from anylane.frontends.python import arithmetic
from anylane.frontends.python.widths import spans, whole
from anylane.frontends.python.widths.whole import INT32, INT64, Span
from anylane.ir import FALSE, I32, I64, INTEGER_OF_WIDTH, PRECISE, TRUE, Builder, Const, Op, Type, Value, ops


class Held(NamedTuple):
    span: Span
    """Its bits are read as signed if this starts below zero."""
    low: Value
    """Its low 32 bits."""
    wide: Value | None = None
    """Its low 64 bits, if 32 may not hold it."""
    spilled: Value = FALSE
    """Whether even those do not, or did not hold a number that it was made from."""

    @staticmethod
    def constant(number: int) -> Held:
        span = spans.of_constant(number)
        return Held(span, Const(I32, number), Const(I64, number), FALSE if span.bits else TRUE)

    @staticmethod
    def of(b: Builder, value: Value, span: Span, signed: bool) -> Held:
        """From bits of any width."""
        return Held(span, b.resize(value, I32, signed), None if span.bits == 32 else b.resize(value, I64, signed))

    @property
    def signed(self) -> bool:
        return self.span.low < 0

    def bits(self, b: Builder, type: Type) -> Value:
        if type is I64:
            return self.wide or b.resize(self.low, I64, self.signed)
        return b.resize(self.low, type)

    def spilled_from(self, b: Builder, signed: bool) -> Value:
        """Whether its 64 bits, read as signed or not, are another number."""
        is_large = self.span.high > INT64.high and not self.signed
        return b.or_(self.spilled, b.slt(self.bits(b, I64), 0)) if signed and is_large else self.spilled

    def narrowed(self, span: Span) -> Held:
        """Where a branch has told more about it."""
        if span.bits == 32 and self.span.bits == 32:
            return Held(span, self.low)
        return self._replace(span=span, spilled=FALSE if span.bits else self.spilled)


def width(*numbers: Held) -> Type:
    """One that holds them all, and reads them all as signed or all as unsigned."""
    span = Span(min(each.span.low for each in numbers), max(each.span.high for each in numbers))
    return INTEGER_OF_WIDTH[span.bits or 64]


# Ops whose low bits depend on the operands' low bits alone


def _overflows_adding(b: Builder, x: Value, y: Value, total: Value, signed: bool) -> Value:
    return b.slt(b.and_(b.xor(total, x), b.xor(total, y)), 0) if signed else b.ult(total, x)


def _overflows_subtracting(b: Builder, x: Value, y: Value, difference: Value, signed: bool) -> Value:
    return b.slt(b.and_(b.xor(difference, x), b.xor(x, y)), 0) if signed else FALSE


def _overflows_multiplying(b: Builder, x: Value, y: Value, product: Value, signed: bool) -> Value:
    return b.ne(b.smulh(x, y), b.ashr(product, 63)) if signed else b.ne(b.umulh(x, y), 0)


def _overflows_shifting(b: Builder, x: Value, y: Value, shifted: Value, signed: bool) -> Value:
    return b.ne((arithmetic.signed_shift_right if signed else arithmetic.unsigned_shift_right)(b, shifted, y), x)


MODULAR: dict[Op, tuple[Op, Callable[..., Value] | None]] = {
    whole.ADD: (ops.ADD, _overflows_adding),
    whole.SUB: (ops.SUB, _overflows_subtracting),
    whole.MUL: (ops.MUL, _overflows_multiplying),
    whole.SHL: (ops.SHL, _overflows_shifting),
    whole.AND: (ops.AND, None),
    whole.OR: (ops.OR, None),
    whole.XOR: (ops.XOR, None),
}


def modular(b: Builder, op: Op, span: Span, x: Held, y: Held) -> Held:
    plain, overflows = MODULAR[op]

    def at(type: Type) -> Value:
        operands = x.bits(b, type), y.bits(b, type)
        may_empty = op is whole.SHL and y.span.high >= type.bits
        return arithmetic.shift_left(b, *operands) if may_empty else b.apply(plain, *operands)

    if span.bits:
        return Held(span, at(I32), None if span.bits == 32 else at(I64))
    signed, wide = x.signed or y.signed or span.low < 0, at(I64)
    spilled = b.or_(x.spilled_from(b, signed), y.spilled_from(b, signed))
    if overflows:
        spilled = b.or_(spilled, overflows(b, x.bits(b, I64), y.bits(b, I64), wide, signed))
    return Held(span, at(I32), wide, spilled)


# Ops that need all of their operands, which have been checked not to have spilled


def compare(b: Builder, test: Op, x: Held, y: Held) -> Value:
    type = INTEGER_OF_WIDTH[max(x.span.bits or 64, y.span.bits or 64)]
    first, second, most = x.bits(b, type), y.bits(b, type), type.mask >> 1
    signed, unsigned = _COMPARISONS[test]
    if not (x.signed or y.signed):
        return b.apply(unsigned, first, second)
    if max(x.span.high, y.span.high) <= most:
        return b.apply(signed, first, second)
    # One may be negative, and the other may have its top bit set.
    if x.signed and test is not whole.EQ:
        return b.or_(b.slt(first, 0), b.apply(unsigned, first, second))
    return b.and_(b.sle(0, first if x.signed else second), b.apply(unsigned, first, second))


_COMPARISONS = {whole.LT: (ops.SLT, ops.ULT), whole.LE: (ops.SLE, ops.ULE), whole.EQ: (ops.EQ, ops.EQ)}


def plain_op(op: Op, signed: bool) -> Op:
    """What a modular op, `MIN` or `MAX` is on bits."""
    if op in MODULAR:
        return MODULAR[op][0]
    return (ops.SMIN if signed else ops.UMIN) if op is whole.MIN else ops.SMAX if signed else ops.UMAX


def extreme(b: Builder, op: Op, span: Span, x: Held, y: Held) -> Held:
    if width(x, y) is I32:
        return Held.of(b, b.apply(plain_op(op, x.signed or y.signed), x.low, y.low), span, span.low < 0)
    is_first = compare(b, whole.LT, *((x, y) if op is whole.MIN else (y, x)))
    low, wide = (b.select(is_first, x.bits(b, type), y.bits(b, type)) for type in (I32, I64))
    if span.bits:
        return Held(span, low, None if span.bits == 32 else wide)
    return Held(span, low, wide, b.select(is_first, x.spilled_from(b, True), y.spilled_from(b, True)))


def divide(b: Builder, op: Op, span: Span, x: Held, y: Held) -> Held:
    signed = x.signed or y.signed

    def at(type: Type) -> Value:
        first, second = x.bits(b, type), y.bits(b, type)
        if op is whole.MOD:
            return arithmetic.signed_remainder(b, first, second) if signed else b.urem(first, second)
        if signed:
            return arithmetic.signed_floor_divide(b, first, second)
        return b.udiv(first, second) if y.span.low else arithmetic.unsigned_floor_divide(b, first, second)

    low = b.resize(at(width(x, y)), I32)
    if span.bits:
        return Held(span, low, None if span.bits == 32 else at(I64))
    return Held(span, low, at(I64), b.and_(b.eq(x.bits(b, I64), INT64.low), b.eq(y.bits(b, I64), -1)))


def shift_right(b: Builder, span: Span, x: Held, amount: Held) -> Held:
    type = width(x)
    operands = x.bits(b, type), amount.bits(b, type)
    if amount.span.high < type.bits:
        return Held.of(b, b.apply(ops.ASHR if x.signed else ops.LSHR, *operands), span, x.signed)
    shift = arithmetic.signed_shift_right if x.signed else arithmetic.unsigned_shift_right
    return Held.of(b, shift(b, *operands), span, x.signed)


def absolute(b: Builder, span: Span, x: Held) -> Held:
    value = x.bits(b, width(x))
    return Held.of(b, b.smax(value, b.sub(0, value)) if x.signed else value, span, False)


def reaches_stop(b: Builder, counter: Held, step: Held, stop: Held) -> Value:
    """Whether one more step would. The distance that is left cannot wrap, where the sum could."""
    type = I32 if width(counter, stop) is width(step) is I32 else I64
    now, stride, end = (each.bits(b, type) for each in (counter, step, stop))
    descends = TRUE if step.span.high < 0 else b.slt(stride, 0) if step.signed else FALSE
    return b.select(descends, b.ule(b.sub(now, end), b.sub(0, stride)), b.ule(b.sub(end, now), stride))


# Floats


def from_float(b: Builder, number: Value, span: Span) -> Held:
    if span.within(INT32):
        return Held(span, b.ftos(number, I32))
    return Held(span, _low_bits_of(b, number, I32), _low_bits_of(b, number, I64), b.fle(2.0**63, b.fabs(number)))


def _low_bits_of(b: Builder, number: Value, type: Type) -> Value:
    """Each step is exact. A conversion alone would saturate."""
    size = 2.0**type.bits
    with b.flagged(PRECISE):
        rest = b.fsub(number, b.fmul(b.rint(b.fmul(number, 1 / size)), size))
        return b.ftos(b.select(b.feq(rest, size / 2), -size / 2, rest), type)
