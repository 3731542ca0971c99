"""Metal's maths and common functions. A `fast_` form may use a GPU's own approximation, and is otherwise the same."""

from __future__ import annotations

import math
from functools import partial, reduce

from anylane.bitcode.importer import Pointer
from anylane.bitcode.importer.intrinsics import fraction_and_whole, round_half_away, significand_and_exponent
from anylane.frontends.air.library.table import Site, Table
from anylane.ir import APPROXIMATE, F32, PRECISE, Builder, Const, Op, Trait, Type, Value, Values, ops

TABLE = Table()

_LEAST_INTEGER, _GREATEST_INTEGER = -(1 << 31), (1 << 31) - 1


def apply(op: Op, site: Site, *operands: Value) -> Value:
    with site.b.flagged(_flags(op, site, operands[0].type)):
        return site.b.apply(op, *operands)


def _flags(op: Op, site: Site, type: Type) -> int:
    """`precise::sqrt` and `precise::divide` are correctly rounded even amid fast maths. Only floats have both kinds."""
    is_rounded = op in (ops.SQRT, ops.FDIV)
    if site.name.fast:
        return APPROXIMATE * (is_rounded or Trait.MATHLIB in op.traits)
    return PRECISE * (is_rounded and type is F32)


_SAME_NAME = (
    "fabs copysign floor ceil rint fma fmin fmax fmod sqrt rsqrt exp exp2 exp10 expm1 log log2 log10 log1p pow erf "
    "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh"
)
for _stem, _op in {**{name: ops.BY_NAME[name] for name in _SAME_NAME.split()}, "trunc": ops.FTRUNC}.items():
    TABLE.add(_stem, " ".join(_op.operands), partial(apply, _op))
TABLE.add("divide", "F F", partial(apply, ops.FDIV))
TABLE.add("ldexp", "F N", partial(apply, ops.LDEXP))
TABLE.add("round", "F", lambda site, x: round_half_away(site.b, x))


# Order. These serve integers too.


def _extreme(name: str, site: Site, *operands: Value) -> Value:
    return reduce(partial(site.b.apply, site.op(name, operands[0].type)), operands)


_least, _greatest = partial(_extreme, "min"), partial(_extreme, "max")
TABLE.add("min", "T T", _least)
TABLE.add("max", "T T", _greatest)
TABLE.add("min3 fmin3", "T T T", _least)
TABLE.add("max3 fmax3", "T T T", _greatest)


@TABLE.define("median3 fmedian3", "T T T")
def _median(site: Site, x: Value, y: Value, z: Value) -> Value:
    return _greatest(site, _least(site, x, y), _least(site, _greatest(site, x, y), z))


@TABLE.define("clamp", "T T T")
def _clamp(site: Site, x: Value, low: Value, high: Value) -> Value:
    return _least(site, _greatest(site, x, low), high)


# Common functions


@TABLE.define("saturate", "F")
def _saturate(site: Site, x: Value) -> Value:
    return site.b.fmin(site.b.fmax(x, 0), 1)


@TABLE.define("mix", "F F F")
def _mix(site: Site, x: Value, y: Value, amount: Value) -> Value:
    return site.b.fadd(x, site.b.fmul(site.b.fsub(y, x), amount))


@TABLE.define("sign", "F")
def _sign(site: Site, x: Value) -> Value:
    b = site.b
    return b.select(b.is_nan(x), 0, b.select(b.feq(x, 0), x, b.copysign(1, x)))


@TABLE.define("step", "F F")
def _step(site: Site, edge: Value, x: Value) -> Value:
    return site.b.select(site.b.flt(x, edge), Const(x.type, 0), 1)


@TABLE.define("smoothstep", "F F F")
def _smoothstep(site: Site, low: Value, high: Value, x: Value) -> Value:
    b = site.b
    t = _saturate(site, b.fdiv(b.fsub(x, low), b.fsub(high, low)))
    return b.fmul(b.fmul(t, t), b.fsub(3, b.fmul(t, 2)))


@TABLE.define("fdim", "F F")
def _positive_difference(site: Site, x: Value, y: Value) -> Value:
    return site.b.select(site.b.fle(x, y), 0, site.b.fsub(x, y))


@TABLE.define("powr", "F F")
def _power_of_positive(site: Site, x: Value, y: Value) -> Value:
    """It is `exp(y log x)`, so it has no result wherever that product has none."""
    b = site.b
    zero_by_infinity = b.or_(b.and_(b.feq(y, 0), b.or_(b.feq(x, 0), b.is_inf(x))), b.and_(b.feq(x, 1), b.is_inf(y)))
    undefined = reduce(b.or_, [b.flt(x, 0), b.is_nan(x), b.is_nan(y), zero_by_infinity])
    return b.select(undefined, math.nan, apply(ops.POW, site, b.fabs(x), y))


# Angles in half turns, which can be reduced exactly


def _within_half_turn(b: Builder, x: Value) -> Value:
    wide = b.fconvert(x, F32)
    return b.fsub(wide, b.fmul(b.rint(b.fmul(wide, 0.5)), 2))


def _sine_of_turns(site: Site, x: Value) -> Value:
    b = site.b
    angle = _within_half_turn(b, x)
    angle = b.select(b.flt(0.5, b.fabs(angle)), b.fsub(b.copysign(1, angle), angle), angle)
    return b.select(b.feq(angle, 0), b.copysign(0, b.fconvert(x, F32)), apply(ops.SIN, site, b.fmul(angle, math.pi)))


def _cosine_of_turns(site: Site, x: Value) -> Value:
    b = site.b
    return apply(ops.SIN, site, b.fmul(b.fsub(0.5, b.fabs(_within_half_turn(b, x))), math.pi))


def _tangent_of_turns(site: Site, x: Value) -> Value:
    return site.b.fdiv(_sine_of_turns(site, x), _cosine_of_turns(site, x))


TABLE.add("sinpi", "F", lambda site, x: site.b.fconvert(_sine_of_turns(site, x), x.type))
TABLE.add("cospi", "F", lambda site, x: site.b.fconvert(_cosine_of_turns(site, x), x.type))
TABLE.add("tanpi", "F", lambda site, x: site.b.fconvert(_tangent_of_turns(site, x), x.type))


# The parts of a number


@TABLE.define("sincos", "F* P")
def _sine_and_cosine(site: Site, angles: Values, cosines: Pointer) -> list[Value]:
    site.store(cosines, [apply(ops.COS, site, x) for x in angles])
    return [apply(ops.SIN, site, x) for x in angles]


@TABLE.define("fract", "F")
def _fraction(site: Site, x: Value) -> Value:
    """Never 1, to which the difference rounds for a tiny negative number."""
    b, below_one = site.b, Const(x.type, Const.of(x.type, 1).bits - 1)
    return b.select(b.is_inf(x), b.copysign(0, x), b.apply(ops.FMINIMUM, b.fsub(x, b.floor(x)), below_one))


@TABLE.define("modf", "F* P")
def _modf(site: Site, numbers: Values, wholes: Pointer) -> list[Value]:
    parts = [fraction_and_whole(site.b, x) for x in numbers]
    site.store(wholes, [whole for _, whole in parts])
    return [fraction for fraction, _ in parts]


@TABLE.define("frexp", "F* P")
def _frexp(site: Site, numbers: Values, exponents: Pointer) -> list[Value]:
    parts = [significand_and_exponent(site.b, x) for x in numbers]
    site.store(exponents, [exponent for _, exponent in parts])
    return [significand for significand, _ in parts]


@TABLE.define("ilogb", "F")
def _exponent(site: Site, x: Value) -> Value:
    b = site.b
    significand, exponent = significand_and_exponent(b, x)
    finite = b.select(b.or_(b.feq(significand, 0), b.is_nan(x)), _LEAST_INTEGER, b.sub(exponent, 1))
    return b.select(b.is_inf(x), _GREATEST_INTEGER, finite)


@TABLE.define("nextafter", "F F")
def _next_after(site: Site, x: Value, toward: Value) -> Value:
    b, sign = site.b, 1 << x.type.bits - 1
    bits, goal = b.bits(x), b.bits(toward)
    is_zero = b.eq(b.shl(bits, 1), 0)
    grows = b.and_(b.ult(bits, goal), b.sle(0, b.xor(bits, goal)))
    stepped = b.select(is_zero, b.or_(b.and_(goal, sign), 1), b.select(grows, b.add(bits, 1), b.sub(bits, 1)))
    is_there = b.or_(b.eq(bits, goal), b.and_(is_zero, b.eq(b.shl(goal, 1), 0)))
    return b.select(
        b.or_(b.is_nan(x), b.is_nan(toward)), math.nan, b.bitcast(b.select(is_there, goal, stepped), x.type)
    )
