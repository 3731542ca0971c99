"""Reduces an angle of any size to a number of quarter turns and a remainder of about an eighth of a turn at most."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise

from anylane.ir import F32, F64, I32, Access, Root, Space, Type
from anylane.mathlib.coefficients import TWO_OVER_PI
from anylane.mathlib.floats import BIAS, FRACTION_BITS, exact_sum, high_and_low, nearest_integer, pieces, settled
from anylane.mathlib.terms import Term, called, fma, select, unless

HALF_PI = 1 / TWO_OVER_PI

_HUGE = {F32: 2.0**20, F64: 2.0**30}
_WINDOW_WORDS = {F32: 3, F64: 6}
"""Enough for the significand, for a remainder as near zero as any float has (2^-30 and 2^-62), and for its own bits."""
_LEADING_ZEROS = 32


def _digits_of_two_over_pi(type: Type) -> Root:
    count = (BIAS[type] - FRACTION_BITS[type] + _LEADING_ZEROS) // 32 + _WINDOW_WORDS[type] + 1
    words = [int(TWO_OVER_PI * 2 ** (32 * (index + 1) - _LEADING_ZEROS)) & I32.mask for index in range(count)]
    data = b"".join(word.to_bytes(4, "little") for word in words)
    return Root(f"two_over_pi_{type}", Space.TABLE, len(data), data)


_DIGITS = {type: _digits_of_two_over_pi(type) for type in (F32, F64)}


def quarter_turns(angle: Term) -> list[Term]:
    """An i32 whose low two bits count quarter turns, and the remainder. The angle must not be negative."""
    type, k, remainder = angle.type, nearest_integer(angle, TWO_OVER_PI), angle
    precision = FRACTION_BITS[type] + 1
    *leading, last = pieces(HALF_PI, type, precision, precision)
    huge = _HUGE[type]
    if angle.loose:
        # An unfused product is exact only if each factor has half the bits.
        leading = [half for piece in leading for half in pieces(Fraction(piece), type, precision // 2)]
        huge = 2.0 ** (precision // 2)
    for piece in (*leading, last):
        remainder = settled(fma(k.to_float(type), -piece, remainder))
    return unless(angle >= huge, [k, remainder], lambda: called(_reduce_huge, angle))


def _reduce_huge(angle: Term) -> list[Term]:
    """Multiply by only those bits of 2/pi that do not make whole turns (Payne and Hanek, 1983)."""
    type, shift = angle.type, FRACTION_BITS[angle.type]
    significand = angle.bits & ((1 << shift) - 1) | 1 << shift
    words = [(significand >> start).resize() for start in range(0, type.bits, 32)]
    exponent = (angle.bits >> shift).resize() - (BIAS[type] + shift)
    top, *rest = _low_product(words, _window(exponent, type))[::-1]
    k = (top + (1 << 29)) >> 30
    return [k, select(angle < math.inf, _to_radians([top - (k << 30), *rest[: len(rest) * 2 // 3]], type), math.nan)]


def _window(exponent: Term, type: Type) -> list[Term]:
    """The words of 2^exponent 2/pi, lowest first, from two bits before the point."""
    b, start = exponent.b, exponent + (_LEADING_ZEROS - 2)
    loaded = [
        exponent.wrap(b.load(_DIGITS[type], (start >> 5).value, Access(I32.size, I32.size * index), I32)[0])
        for index in range(_WINDOW_WORDS[type] + 1)
    ]
    return [high << start | low.unsigned_shift(1).unsigned_shift(~start) for high, low in pairwise(loaded)][::-1]


def _low_product(short: Sequence[Term], long: Sequence[Term]) -> list[Term]:
    """As many of a product's low words as the longer factor has."""
    zero = long[0].constant(0)
    total = [zero] * len(long)
    for position, word in enumerate(short):
        carry = zero
        for index in range(position, len(long)):
            low, high = word * long[index - position], word.high_product(long[index - position])
            for addend in (carry, total[index]):
                low = low + addend
                high = select(low.unsigned_below(addend), high + 1, high)
            total[index], carry = low, high
    return total


def _to_radians(words: Sequence[Term], type: Type) -> Term:
    """A signed number of quarter turns, highest word first, with two bits before the point."""
    sign = words[0] >> 31
    halves = [(word ^ sign) >> shift & 0xFFFF for word in words for shift in (16, 0)]
    high, *parts = [half.to_float(type) * 2.0 ** (-14 - 16 * index) for index, half in enumerate(halves)]
    low = high.constant(0)
    for part in parts:
        high, error = exact_sum(high, part)
        low = low + error
    factor, factor_low = high_and_low(HALF_PI, type)
    radians = fma(high, factor, fma(high, factor_low, low * factor))
    return select(sign < 0, -radians, radians)
