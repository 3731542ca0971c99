"""What the functions share: the anatomy of a float, polynomials, and arithmetic that keeps its rounding error."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction

from anylane.ir import F32, F64, I32, INTEGER_OF_WIDTH, Const, Type
from anylane.mathlib.coefficients import Polynomial
from anylane.mathlib.terms import Like, Term, fma

FRACTION_BITS = {F32: 23, F64: 52}
BIAS = {F32: 127, F64: 1023}

_LONGEST_CHAIN = 8


def polynomial(x: Term, coefficients: Polynomial) -> Term:
    """Horner's rule. In a long polynomial the high terms, which matter least, run as two chains side by side."""
    terms: list[Like] = list(coefficients[x.type])
    if len(terms) > _LONGEST_CHAIN:
        high, square = terms[3:], x * x
        terms[3:] = [fma(_horner(square, high[1::2]), x, _horner(square, high[::2]))]
    return _horner(x, terms)


def _horner(x: Term, terms: Sequence[Like]) -> Term:
    total = fma(x, terms[-1], terms[-2])
    for term in terms[-3::-1]:
        total = fma(total, x, term)
    return total


def odd_polynomial(x: Term, coefficients: Polynomial) -> Term:
    """x + x^3 P(x^2)."""
    square = x * x
    return fma(polynomial(square, coefficients) * square, x, x)


def pieces(value: Fraction, type: Type, *widths: int) -> list[float]:
    """Floats that add up to a constant: one with each given number of significant bits, and then a whole one."""
    parts = []
    for width in (*widths, FRACTION_BITS[type] + 1):
        unit = Fraction(2) ** (math.frexp(value)[1] - width)
        parts.append(round(value / unit) * unit)
        value -= parts[-1]
    return [float(part) for part in parts]


def high_and_low(value: Fraction, type: Type) -> list[float]:
    return pieces(value, type, FRACTION_BITS[type] + 1)


def nearest_integer(x: Term, factor: Like) -> Term:
    """The i32 nearest to a product, which must be below 2^22 for f32.

    Adding a large number pushes the fraction out. It is taken off again as an integer, which no target can simplify.
    """
    large = 1.5 * 2 ** FRACTION_BITS[x.type]
    return fma(x, factor, large).bits.resize() - (Const.of(x.type, large).bits & I32.mask)


def power_of_two(exponent: Term, type: Type) -> Term:
    """For the exponent of a normal number."""
    return ((exponent + BIAS[type]).resize(INTEGER_OF_WIDTH[type.bits]) << FRACTION_BITS[type]).bitcast(type)


def normalised(size: Term) -> tuple[Term, Term]:
    """The significand, with a denormal's shifted up to its full length, and the biased exponent as an i32."""
    shift = FRACTION_BITS[size.type]
    exponent = (size.bits >> shift).at_least(1)
    significand = size.bits - ((exponent - 1) << shift)
    slack = significand.leading_zeros() - (size.type.bits - 1 - shift)
    return significand << slack, (exponent - slack).resize()


def is_positive_normal(x: Term) -> Term:
    least, infinity = 1 << FRACTION_BITS[x.type], Const.of(x.type, math.inf).bits
    return (x.bits - least).unsigned_below(infinity - least)


def flip_sign(x: Term, bits: Term) -> Term:
    """Negate `x` where the top bit of an integer of its width is set."""
    return (x.bits ^ (bits & (1 << (x.type.bits - 1)))).bitcast(x.type)


def settled(x: Term) -> Term:
    """A finite `x`, rounded just as it is written. A loose target cannot reorder across a clamp that it must keep."""
    return x.at_most(2.0 ** BIAS[x.type]) if x.loose else x


def exact_sum(larger: Term, smaller: Term) -> tuple[Term, Term]:
    """A sum and its rounding error (Dekker's Fast2Sum). The first operand may also be zero."""
    total = settled(larger + smaller)
    return total, settled(smaller - settled(total - larger))


def exact_product(x: Term, y: Term) -> tuple[Term, Term]:
    """A product and its rounding error, from the products of halves where `fma` may be unfused (Dekker, 1971)."""
    product = settled(x * y)
    error = -product
    for first, second in itertools.product(_halves(x), _halves(y)) if x.loose else [(x, y)]:
        error = settled(fma(first, second, error))
    return product, error


def _halves(x: Term) -> tuple[Term, Term]:
    high = (x.bits & -(1 << (FRACTION_BITS[x.type] // 2 + 1))).bitcast(x.type)
    return high, settled(x - high)
