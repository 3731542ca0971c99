"""Interval arithmetic: the span of each op's result, from those of its operands."""

from __future__ import annotations

import math
from collections.abc import Callable

from anylane.frontends.python.widths import whole
from anylane.frontends.python.widths.whole import ANY, INT64, UINT64, Span
from anylane.ir import Op

_FAR = 1 << 128
"""Past this, an end is as good as infinite."""


def _span(*ends: float) -> Span:
    low, high = min(ends), max(ends)
    return Span(-math.inf if low < -_FAR else min(low, _FAR), math.inf if high > _FAR else max(high, -_FAR))


def of_constant(number: int) -> Span:
    return _span(number)


def held(x: Span) -> Span:
    """What is left of a span once the number has been checked to fit 64 bits."""
    limits = INT64 if x.low < 0 else UINT64
    return limits if x.low > limits.high or x.high < limits.low else x.cut_to(limits)


def add(x: Span, y: Span) -> Span:
    return _span(x.low + y.low, x.high + y.high)


def negate(x: Span) -> Span:
    return Span(-x.high, -x.low)


def multiply(x: Span, y: Span) -> Span:
    return _span(*[a * b if a and b else 0 for a in x for b in y])


def _absolute(x: Span) -> Span:
    return Span(max(x.low, -x.high, 0), x.magnitude)


def _floor_divide(x: Span, y: Span) -> Span:
    x, y = held(x), held(y)
    divisors = [each for each in (*y, -1, 1) if each and y.low <= each <= y.high]
    return _span(*[a // b for a in x for b in divisors], *[0] * (y.low <= 0 <= y.high))


def _remainder(x: Span, y: Span) -> Span:
    y = held(y)
    high = max(y.high - 1, 0)
    return Span(min(y.low + 1, 0), min(high, x.high) if x.low >= 0 else high)


def _same_bits(x: Span, y: Span) -> Span:
    """All the numbers that need no more bits than these do."""
    low, high = x.hull(y)
    if math.isinf(low) or math.isinf(high):
        return Span(0, math.inf) if low >= 0 else ANY
    end = 1 << int(max(high, -low - 1)).bit_length()
    return Span(0 if low >= 0 else -end, end - 1)


def _and(x: Span, y: Span) -> Span:
    masks = [each.high for each in (x, y) if each.low >= 0]
    return Span(0, min(masks)) if masks else _same_bits(x, y)


def _shift_left(x: Span, amount: Span) -> Span:
    return multiply(x, _span(*[1 << int(min(max(end, 0), 129)) for end in amount]))


def _shift_right(x: Span, amount: Span) -> Span:
    return _span(*[int(a) >> int(min(max(b, 0), 64)) for a in held(x) for b in amount])


def _advance(counter: Span, step: Span, stop: Span) -> Span:
    low, high = counter.hull(stop)
    return Span(counter.low if step.low >= 0 else low, counter.high if step.high <= 0 else high)


RULES: dict[Op, Callable[..., Span]] = {
    whole.ADD: add,
    whole.SUB: lambda x, y: add(x, negate(y)),
    whole.MUL: multiply,
    whole.AND: _and,
    whole.OR: _same_bits,
    whole.XOR: _same_bits,
    whole.MIN: lambda x, y: Span(*map(min, held(x), held(y))),
    whole.MAX: lambda x, y: Span(*map(max, held(x), held(y))),
    whole.FLOORDIV: _floor_divide,
    whole.MOD: _remainder,
    whole.SHL: _shift_left,
    whole.SHR: _shift_right,
    whole.ABS: lambda x: _absolute(held(x)),
    whole.ADVANCE: lambda *operands: _advance(*map(held, operands)),
}


ADDED: dict[Op, Callable[[Span, Span], Span]] = {
    whole.ADD: lambda x, y: y,
    whole.SUB: lambda x, y: negate(y),
    whole.MIN: lambda x, y: Span(min(y.low - x.high, 0), 0),
    whole.MAX: lambda x, y: Span(0, max(y.high - x.low, 0)),
}
"""How far each op's result lies from its first operand."""


def decide(test: Op, x: Span, y: Span) -> bool | None:
    """What a comparison gives for all such numbers, if they agree."""
    if test is whole.EQ:
        return False if x.high < y.low or y.high < x.low else True if x.low == x.high == y.low == y.high else None
    gap = test is whole.LT
    return True if x.high + gap <= y.low else False if x.low + gap > y.high else None
