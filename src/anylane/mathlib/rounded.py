"""Division, square roots and `fma`, correctly rounded, for targets whose own need not be.

The target's division and root only make a guess, from operands near 1, and may be wrong by several units in the last
place, or for doubles be no better than a float's. Integers then find the exact remainder and round, so nothing leans on
`fma`, on the order of float arithmetic, or on the target's denormals, infinities and NaNs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from itertools import chain
from typing import NamedTuple

from anylane.ir import (
    BF16,
    F16,
    F32,
    F64,
    PRECISE,
    Builder,
    Const,
    Inst,
    Module,
    Produced,
    Type,
    Value,
    apply_rules,
    ops,
)
from anylane.mathlib.floats import BIAS, FRACTION_BITS, flip_sign, is_positive_normal, nearest_integer, normalised
from anylane.mathlib.terms import Term, fma, select, unless
from anylane.passes.numbers.arithmetic import only_for
from anylane.passes.numbers.narrow_floats import fma_through_single
from anylane.passes.numbers.opaque_floats import is_strict, unknown_zero

_NEWTON_STEPS = {F32: 0, F64: 2}


def round_correctly(module: Module, except_for: Collection[Type] = ()) -> Module:
    """Replace each `precise` division, root and `fma` with a call to a helper."""
    if not any(inst.op in _FUNCTIONS and is_strict(inst) for inst in module.instructions):
        return module
    return apply_rules(module, dict.fromkeys(_FUNCTIONS, only_for({F16, BF16, F32, F64} - {*except_for}, _replace)))


def _replace(b: Builder, inst: Inst) -> Produced:
    type, function = inst.result.type, _FUNCTIONS[inst.op]
    if not is_strict(inst):
        return None
    if inst.op is ops.FMA and type.bits < F32.bits:
        return fma_through_single(b, inst) if type is F16 else None
    # An f32 has more than twice the digits of a narrower float, so rounding twice does no harm.
    args = [b.fconvert(arg, F64 if type is F64 else F32) for arg in inst.args]
    if inst.op is ops.FDIV and _is_moderate_power_of_two(args[1]):
        return b.fconvert(_scale(*(Term(b, arg) for arg in args)).value, type)
    return b.fconvert(_call(function, *(Term(b, arg) for arg in args)).value, type)


def _call(function: Callable[..., Term], *args: Term) -> Term:
    def build(inner: Builder, *parameters: Value) -> Value:
        return function(*(Term(inner, parameter) for parameter in parameters)).value

    b = args[0].b
    outer, b.flags = b.flags, 0
    (result,) = b.call(f"{function.__name__}_{args[0].type}", build, *(arg.value for arg in args))
    b.flags = outer
    return args[0].wrap(result)


def _is_moderate_power_of_two(value: Value) -> bool:
    return isinstance(value, Const) and abs(math.frexp(value.number)[0]) == 0.5 and 2**-64 < abs(value.number) < 2**64


def _scale(x: Term, divisor: Term) -> Term:
    """A product with the reciprocal is exact, but for a target that flushes denormals."""
    least_normal = x.constant(2.0 ** (1 - BIAS[x.type]))
    least_safe = abs(divisor).at_least(1) * least_normal
    is_tiny = (_size(x) - 1).unsigned_below(least_safe.bits - 1)
    return unless(is_tiny, [x * (1 / divisor)], lambda: [_call(divide, x, divisor)])[0]


# Taking floats apart, and putting them together


class _Parts(NamedTuple):
    sign: Term
    """The sign bit, in its place."""
    significand: Term
    """With its leading 1, even for a denormal."""
    exponent: Term
    is_zero: Term
    is_infinite: Term
    is_nan: Term


def _infinity(type: Type) -> int:
    return Const.of(type, math.inf).bits


def _nan(type: Type) -> int:
    return Const.of(type, math.nan).bits


def _size(x: Term) -> Term:
    return x.bits & (x.bits.type.mask >> 1)


def _parts(x: Term) -> _Parts:
    size, infinity = _size(x), _infinity(x.type)
    return _Parts(
        x.bits ^ size, *normalised(size.bitcast(x.type)), size.equals(0), size.equals(infinity), size > infinity
    )


def _one_if(condition: Term, like: Term) -> Term:
    return select(condition, like.constant(1), 0)


def _rounded(digits: Term, exponent: Term, type: Type) -> Term:
    """The bits of the nearest float. `digits` has its leading 1 just below the sign bit, and ends in 1 if inexact."""
    spare = type.bits - 2 - FRACTION_BITS[type]
    shift = (1 - exponent).at_least(0).at_most(type.bits - 1).resize(digits.type)
    kept = digits >> shift
    kept = kept | _one_if(~(kept << shift).equals(digits), digits)
    significand = (kept + ((1 << spare - 1) - 1) + ((kept >> spare) & 1)).unsigned_shift(spare)
    # The leading 1 adds one to the exponent, and so does a carry out of the significand.
    bits = ((exponent.at_least(1) - 1).resize(digits.type) << FRACTION_BITS[type]) + significand
    return select(exponent > 2 * BIAS[type], _infinity(type), bits)


def _is_moderate(x: Term) -> Term:
    """Whether it is positive, and so near 1 that a quotient of two such is normal."""
    reach = (BIAS[x.type] // 2 - 1) << FRACTION_BITS[x.type]
    return (x.bits - (Const.of(x.type, 1).bits - reach)).unsigned_below(2 * reach)


def _unpacked(is_rare: Term, *sizes: Term) -> list[Term]:
    """The significand and the exponent of each."""
    fraction = FRACTION_BITS[sizes[0].type]
    pairs = [((x.bits & ((1 << fraction) - 1)) | (1 << fraction), (x.bits >> fraction).resize()) for x in sizes]
    return unless(is_rare, [*chain(*pairs)], lambda: [*chain(*map(normalised, sizes))])


class _Result(NamedTuple):
    """`nearest` has one digit more than a float, and is less than 1 from the truth. The remainder says which way."""

    nearest: Term
    remainder: Term
    exponent: Term

    @property
    def _below(self) -> Term:
        return self.nearest - _one_if(self.remainder < 0, self.nearest)

    def normal_bits(self, type: Type) -> Term:
        """No normal quotient or root is half-way between two floats."""
        return ((self.exponent - 1).resize(self.nearest.type) << FRACTION_BITS[type]) + ((self._below + 1) >> 1)

    def any_bits(self, type: Type) -> Term:
        is_inexact = _one_if(~self.remainder.equals(0), self.nearest)
        return _rounded((self._below << (type.bits - 3 - FRACTION_BITS[type])) | is_inexact, self.exponent, type)


def _near_one(significand: Term, type: Type) -> Term:
    """The float from 1 to 2 with these digits."""
    return (significand + ((BIAS[type] - 1) << FRACTION_BITS[type])).bitcast(type)


def _guessed_digits(guess: Term) -> Term:
    """A float from about 1 to 2, as an integer with one digit more. Just outside that range, its error may double."""
    return (guess.bits - ((BIAS[guess.type] - 1) << FRACTION_BITS[guess.type])) << 1


def _reciprocal(x: Term) -> Term:
    guess = 1 / x
    for _ in range(_NEWTON_STEPS[x.type]):
        guess = fma(guess, fma(-x, guess, 1), guess)
    return guess


# The functions. A remainder is small, so it does not matter that the products which give it wrap.


def divide(x: Term, y: Term) -> Term:
    type, fraction, sizes = x.type, FRACTION_BITS[x.type], [_size(each).bitcast(x.type) for each in (x, y)]
    is_rare = ~(_is_moderate(sizes[0]) & _is_moderate(sizes[1]))
    significand, high, divisor, low = _unpacked(is_rare, *sizes)
    is_less, reciprocal = significand < divisor, _reciprocal(_near_one(divisor, type))
    dividend = select(is_less, significand << 1, significand) << (fraction + 1)
    quotient = _guessed_digits(_near_one(significand, type) * reciprocal * select(is_less, x.constant(2), 1))
    error = nearest_integer((dividend - quotient * divisor).to_float(type), reciprocal * 2.0**-fraction)
    quotient = quotient + error.resize(quotient.type)
    result = _Result(quotient, dividend - quotient * divisor, high - low + BIAS[type] - _one_if(is_less, high))

    def in_any_case() -> list[Term]:
        top, bottom = _parts(x), _parts(y)
        is_infinite, is_zero = top.is_infinite | bottom.is_zero, top.is_zero | bottom.is_infinite
        size = select(is_infinite, _infinity(type), select(is_zero, 0, result.any_bits(type)))
        return [select(top.is_nan | bottom.is_nan | (is_infinite & is_zero), _nan(type), size)]

    (size,) = unless(is_rare, [result.normal_bits(type)], in_any_case)
    return flip_sign(size.bitcast(type), x.bits ^ y.bits)


def square_root(x: Term) -> Term:
    type, fraction, is_rare = x.type, FRACTION_BITS[x.type], ~is_positive_normal(x)
    significand, exponent = _unpacked(is_rare, _size(x).bitcast(type))
    is_odd = ((exponent - BIAS[type]) & 1).equals(1)
    square = select(is_odd, significand << 1, significand) << (fraction + 2)
    scaled = _near_one(significand, type) * select(is_odd, x.constant(2), 1)
    guess = scaled.sqrt()
    for _ in range(_NEWTON_STEPS[type]):
        guess = fma(fma(-guess, guess, scaled), 0.5 / guess, guess)
    root = _guessed_digits(guess)
    error = nearest_integer((square - root * root).to_float(type), 2.0 ** -(fraction + 2) / guess)
    root = root + error.resize(root.type)
    bits = _Result(root, square - root * root, (exponent + BIAS[type]) >> 1).normal_bits(type)

    is_its_own = _size(x).equals(0) | x.bits.equals(_infinity(type))
    has_root = x.bits.unsigned_below(_infinity(type))
    return select(is_its_own, x.bits, select(has_root, bits, _nan(type))).bitcast(type)


def fused(x: Term, y: Term, z: Term) -> Term:
    """Most GPUs do fuse, and then all that this costs is the test."""
    step = 2.0 ** -(FRACTION_BITS[x.type] // 2 + 2)
    zero = x.wrap(unknown_zero(x.b, x.bits.resize().value)).resize(x.bits.type)
    trial = (x.constant(1 + step).bits | zero).bitcast(x.type)
    with x.b.flagged(PRECISE):
        own, tiny = fma(x, y, z), fma(trial, trial, -(1 + 2 * step))
    return unless(tiny.bits.equals(0), [own], lambda: [fused_in_integers(x, y, z)])[0]


class _Wide(NamedTuple):
    """An integer of two words."""

    high: Term
    low: Term

    def where(self, condition: Term, otherwise: _Wide) -> _Wide:
        return _Wide(select(condition, self.high, otherwise.high), select(condition, self.low, otherwise.low))

    def plus(self, other: _Wide) -> _Wide:
        low = self.low + other.low
        return _Wide(self.high + other.high + _one_if(low.unsigned_below(self.low), low), low)

    def negated_if(self, condition: Term) -> _Wide:
        return _Wide(~self.high + _one_if(self.low.equals(0), self.low), -self.low).where(condition, self)

    def shifted_down(self, amount: Term) -> _Wide:
        """A positive number, which then ends in 1 if it has lost any."""
        width = self.low.type.bits
        amount = amount.at_most(2 * width - 1).resize(self.low.type)
        by_a_word = _Wide(self.low.constant(0), self.high)
        (high, low), rest = by_a_word.where(amount >= width, self), amount & (width - 1)
        lost = select(amount >= width, self.low, 0) | (low << 1 << (width - 1 - rest))
        low = low.unsigned_shift(rest) | (high << 1 << (width - 1 - rest))
        return _Wide(high >> rest, low | _one_if(~lost.equals(0), low))

    def leading_digits(self) -> tuple[Term, Term]:
        """Those that `_rounded` takes, and how far they were shifted up. With no high word, the last bit must be 0."""
        width, is_short = self.low.type.bits, self.high.equals(0)
        high, low = _Wide(self.low.unsigned_shift(1), self.low.constant(0)).where(is_short, self)
        shift = high.leading_zeros() - 1
        digits = (high << shift) | low.unsigned_shift(1).unsigned_shift(width - 1 - shift)
        return digits | _one_if(~(low << shift).equals(0), low), (shift + select(is_short, low.constant(width - 1), 0))


def fused_in_integers(x: Term, y: Term, z: Term) -> Term:
    type, left, right, last = x.type, _parts(x), _parts(y), _parts(z)
    # Both terms start three or four bits below the top of two words, which leaves room for a carry and a sign.
    room = type.bits - FRACTION_BITS[type] - 2
    u, v = left.significand << room, right.significand << room
    product, addend = _Wide(u.high_product(v), u * v), _Wide(last.significand << (room - 1), u.constant(0))
    sign, exponent = left.sign ^ right.sign, left.exponent + right.exponent + (1 - BIAS[type])
    lead = exponent - last.exponent
    leads = (lead >= 0) | last.is_zero
    larger, smaller = product.where(leads, addend), addend.where(leads, product)
    total = larger.plus(smaller.shifted_down(lead.at_least(-lead)).negated_if((sign ^ last.sign) < 0))
    digits, shift = total.negated_if(total.high < 0).leading_digits()
    size = _rounded(digits, select(leads, exponent, last.exponent) + 1 - shift.resize(), type)
    bits = size | (select(leads, sign, last.sign) ^ (total.high & (1 << type.bits - 1)))

    is_infinite, is_zero = left.is_infinite | right.is_infinite, left.is_zero | right.is_zero
    bits = select(is_zero & last.is_zero, sign & last.sign, select((total.high | total.low).equals(0), 0, bits))
    bits = select(last.is_infinite | (is_zero & ~last.is_zero), z.bits, bits)
    opposed = last.is_infinite & ((sign ^ last.sign) < 0)
    is_nan = left.is_nan | right.is_nan | last.is_nan | (is_infinite & (is_zero | opposed))
    return select(is_nan, _nan(type), select(is_infinite, sign | _infinity(type), bits)).bitcast(type)


_FUNCTIONS: dict[ops.Op, Callable[..., Term]] = {ops.FDIV: divide, ops.SQRT: square_root, ops.FMA: fused}
