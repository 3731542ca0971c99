"""Rules for single ops that a target lacks, or defines for fewer operands. A back end picks those that it needs.

Each is exact. Several keep their op, and only see to it that it gets operands on which every target agrees.
"""

from __future__ import annotations

from collections.abc import Collection

from anylane.ir import F32, I32, I64, Builder, Const, Inst, Produced, Rule, Type, Value, ops
from anylane.passes.numbers import word_pairs


def only_for(types: Collection[Type], rule: Rule) -> Rule:
    """`rule`, where the first operand has one of these types."""
    return lambda b, inst: rule(b, inst) if inst.args[0].type in types else None


def _sign_bit(type: Type) -> int:
    return 1 << (type.bits - 1)


# Integers


def high_product(b: Builder, inst: Inst) -> Produced:
    """For `umulh` and `smulh`."""
    x, y = inst.args
    type, signed = x.type, inst.op is ops.SMULH
    if type.bits < I32.bits:
        return b.trunc(b.lshr(b.mul(b.resize(x, I32, signed), b.resize(y, I32, signed)), type.bits), type)
    (product,) = b.call(f"multiply_high_u{type.bits}", _multiply_halves, x, y)
    if signed:
        product = b.sub(product, b.add(b.and_(b.ashr(x, type.bits - 1), y), b.and_(b.ashr(y, type.bits - 1), x)))
    return product


def _multiply_halves(b: Builder, x: Value, y: Value) -> Value:
    half = x.type.bits // 2
    mask = x.type.mask >> half
    x_low, x_high, y_low, y_high = b.and_(x, mask), b.lshr(x, half), b.and_(y, mask), b.lshr(y, half)
    first = b.add(b.mul(x_high, y_low), b.lshr(b.mul(x_low, y_low), half))
    second = b.add(b.mul(x_low, y_high), b.and_(first, mask))
    return b.add(b.mul(x_high, y_high), b.add(b.lshr(first, half), b.lshr(second, half)))


def guarded_division(b: Builder, inst: Inst) -> Produced:
    """For the four divisions: never by zero, and never the least integer by -1."""
    x, y = inst.args
    faulty = b.eq(y, 0)
    if inst.op in (ops.SDIV, ops.SREM):
        faulty = b.or_(faulty, b.and_(b.eq(x, _sign_bit(x.type)), b.eq(y, -1)))
    return b.apply(inst.op, x, b.select(faulty, 1, y))


def signed_remainder(b: Builder, inst: Inst) -> Produced:
    """For `srem`, which Vulkan leaves undefined for negative operands."""
    x, y = inst.args
    y = b.select(b.eq(y, 0), 1, y)
    return b.sub(x, b.mul(b.sdiv(x, y), y))


def bit_count_in_words(b: Builder, inst: Inst) -> Produced:
    """For `count_ones`, `leading_zeros`, `trailing_zeros` and `reverse_bits`: at 32 bits only."""
    (x,) = inst.args
    if x.type is I32:
        return None
    if x.type is I64:
        return word_pairs.join(b, word_pairs.BIT_OPS[inst.op](b, word_pairs.split(b, x)))
    word, spare = b.zext(x, I32), I32.bits - x.type.bits
    match inst.op:
        case ops.LEADING_ZEROS:
            word = b.sub(b.leading_zeros(word), spare)
        case ops.TRAILING_ZEROS:
            word = b.trailing_zeros(b.or_(word, 1 << x.type.bits))
        case ops.REVERSE_BITS:
            word = b.lshr(b.reverse_bits(word), spare)
        case _:
            word = b.count_ones(word)
    return b.trunc(word, x.type)


# Floats. A GPU's compiler may assume that there is no NaN or infinity, but it cannot see through tests on the bits.


def sign_on_bits(b: Builder, inst: Inst) -> Produced:
    """For `copysign`, `fneg` and `fabs`."""
    type = inst.result.type
    bits, sign = b.bits(inst.args[0]), _sign_bit(type)
    bits = b.xor(bits, sign) if inst.op is ops.FNEG else b.and_(bits, sign - 1)
    if inst.op is ops.COPYSIGN:
        bits = b.or_(bits, b.and_(b.bits(inst.args[1]), sign))
    return b.bitcast(bits, type)


def float_class(b: Builder, inst: Inst) -> Produced:
    """For `is_nan` and `is_inf`."""
    (x,) = inst.args
    magnitude, infinity = b.and_(b.bits(x), _sign_bit(x.type) - 1), Const.of(x.type, float("inf")).bits
    return b.ult(infinity, magnitude) if inst.op is ops.IS_NAN else b.eq(magnitude, infinity)


def extreme_by_comparing(b: Builder, inst: Inst) -> Produced:
    """For the minima and maxima. A GPU's own may give either of two zeros, which only a constant can rule out."""
    x, y = inst.args
    if inst.op in (ops.FMIN, ops.FMAX) and any(isinstance(each, Const) and abs(each.number) > 0 for each in (x, y)):
        return None
    first_is_better = b.flt(x, y) if inst.op in (ops.FMIN, ops.FMINIMUM) else b.flt(y, x)
    return b.select(b.or_(first_is_better, b.is_nan(y if inst.op in (ops.FMIN, ops.FMAX) else x)), x, y)


def division_by_zero(b: Builder, inst: Inst) -> Produced:
    """For `fdiv` by a constant zero, which lavapipe takes to be undefined."""
    x, y = inst.args
    return b.fmul(x, b.fdiv(Const.of(y.type, 1), y)) if isinstance(y, Const) and y.number == 0 else None


def saturating_conversion(b: Builder, inst: Inst) -> Produced:
    """For `ftou` and `ftos`: only of numbers that the integer type can hold."""
    type, signed = inst.result.type, inst.op is ops.FTOS
    least, beyond = (-_sign_bit(type), _sign_bit(type)) if signed else (0, 1 << type.bits)

    def convert(b: Builder, x: Value) -> Value:
        too_high = b.fle(beyond, x)
        inside = b.select(b.or_(too_high, b.is_nan(x)), 0, b.select(b.flt(x, least), least, x))
        result = b.select(too_high, beyond - 1, b.convert(inst.op, inside, type))
        return b.select(b.is_nan(x), 0, result)

    # A half cannot hold the limits.
    x = b.fconvert(inst.args[0], F32) if inst.args[0].type.bits < F32.bits else inst.args[0]
    return b.call(f"{x.type}_to_{'i' if signed else 'u'}{type.bits}_saturated", convert, x)
