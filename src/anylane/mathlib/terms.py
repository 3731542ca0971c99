"""IR values with Python's operators, so that formulas read as formulas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction

from anylane.ir import I32, RARE, Builder, Const, Op, Operand, Type, Value, ops

Number = float | Fraction


def _operator(on_floats: Op | None, on_integers: Op | None, swap: bool = False) -> Callable[[Term, Like], Term]:
    def apply(term: Term, other: Like) -> Term:
        op = on_floats if term.type.is_float else on_integers
        assert op is not None
        return _apply(op, other, term) if swap else _apply(op, term, other)

    return apply


class Term:
    """A value and the builder that its arithmetic goes to. Integers are signed, and nothing is fused unless asked.

    `loose` says that the target may reorder float arithmetic, and may leave `fma` unfused.
    """

    def __init__(self, b: Builder, value: Value, loose: bool = False, has_ldexp: bool = False) -> None:
        self.b = b
        self.value = value
        self.type = value.type
        self.loose = loose
        self.has_ldexp = has_ldexp

    def wrap(self, value: Value) -> Term:
        """Another value of the same formula."""
        return Term(self.b, value, self.loose, self.has_ldexp)

    __add__ = __radd__ = _operator(ops.FADD, ops.ADD)
    __mul__ = __rmul__ = _operator(ops.FMUL, ops.MUL)
    __sub__ = _operator(ops.FSUB, ops.SUB)
    __rsub__ = _operator(ops.FSUB, ops.SUB, swap=True)
    __truediv__ = _operator(ops.FDIV, None)
    __rtruediv__ = _operator(ops.FDIV, None, swap=True)
    __and__ = _operator(None, ops.AND)
    __or__ = _operator(None, ops.OR)
    __xor__ = _operator(None, ops.XOR)
    __lshift__ = _operator(None, ops.SHL)
    __rshift__ = _operator(None, ops.ASHR)
    __lt__ = _operator(ops.FLT, ops.SLT)
    __le__ = _operator(ops.FLE, ops.SLE)
    __gt__ = _operator(ops.FLT, ops.SLT, swap=True)
    __ge__ = _operator(ops.FLE, ops.SLE, swap=True)
    equals = _operator(ops.FEQ, ops.EQ)
    ldexp = _operator(ops.LDEXP, None)
    with_sign_of = _operator(ops.COPYSIGN, None)
    unsigned_below = _operator(None, ops.ULT)
    unsigned_shift = _operator(None, ops.LSHR)
    high_product = _operator(None, ops.UMULH)

    def __neg__(self) -> Term:
        return _apply(ops.FNEG, self) if self.type.is_float else 0 - self

    def __abs__(self) -> Term:
        return _apply(ops.FABS, self)

    def __invert__(self) -> Term:
        return _apply(ops.NOT, self)

    def __bool__(self) -> bool:
        raise TypeError("a term has no value until the program runs")

    def sqrt(self) -> Term:
        return _apply(ops.SQRT, self)

    def floor(self) -> Term:
        return _apply(ops.FLOOR, self)

    def leading_zeros(self) -> Term:
        return _apply(ops.LEADING_ZEROS, self)

    def at_most(self, limit: Like) -> Term:
        """A NaN stays one."""
        return select(self > limit, limit, self) if self.type.is_float else _apply(ops.SMIN, self, limit)

    def at_least(self, limit: Like) -> Term:
        """A NaN stays one."""
        return select(self < limit, limit, self) if self.type.is_float else _apply(ops.SMAX, self, limit)

    def constant(self, number: Number) -> Term:
        """A number of this term's type."""
        return self.wrap(Const.of(self.type, _plain(number)))

    @property
    def bits(self) -> Term:
        return self.wrap(self.b.bits(self.value))

    def bitcast(self, type: Type) -> Term:
        return self.wrap(self.b.bitcast(self.value, type))

    def resize(self, type: Type = I32) -> Term:
        return self.wrap(self.b.resize(self.value, type, signed=True))

    def to_float(self, type: Type) -> Term:
        return self.wrap(self.b.stof(self.value, type))


Like = Term | Number


def _plain(number: Number) -> float:
    return float(number) if isinstance(number, Fraction) else number


def _apply(op: Op, *operands: Like) -> Term:
    term = next(operand for operand in operands if isinstance(operand, Term))
    plain: list[Operand] = [operand.value if isinstance(operand, Term) else _plain(operand) for operand in operands]
    return term.wrap(term.b.apply(op, *plain))


def fma(x: Like, y: Like, z: Like) -> Term:
    return _apply(ops.FMA, x, y, z)


def select(condition: Term, then: Like, otherwise: Like) -> Term:
    return _apply(ops.SELECT, condition, then, otherwise)


def called(function: Callable[[Term], Sequence[Term]], x: Term) -> list[Term]:
    """`function(x)` as a call, so that a long formula is compiled once however often it is used."""

    def build(b: Builder, parameter: Value) -> list[Value]:
        return [term.value for term in function(Term(b, parameter, x.loose, x.has_ldexp))]

    return [x.wrap(result) for result in x.b.call(f"{function.__name__.lstrip('_')}_{x.type}", build, x.value)]


def unless(rare: Term, usual: Sequence[Term], instead: Callable[[], Sequence[Term]]) -> list[Term]:
    """The usual values, or others that cost nothing to SIMD lanes while the condition holds for none of them."""

    def seldom() -> list[Value]:
        with rare.b.flagged(RARE):
            return [each.value for each in instead()]

    results = rare.b.if_(rare.value, seldom, lambda: [each.value for each in usual])
    return [rare.wrap(result) for result in results]
