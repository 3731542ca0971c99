"""The `MATHLIB` ops, built from basic ones, so that every target computes the same thing.

Each function is written once for f32 and f64. Its common path has no branch and reads no table, which suits SIMD lanes,
and at f32 it needs no 64-bit type. docs/numerics.md has the measured errors.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from anylane.ir import F32, F64, PRECISE, Builder, Inst, Module, Op, Produced, Value, apply_rules, ops
from anylane.mathlib import algebraic, exponentials, logarithms, trigonometry
from anylane.mathlib.terms import Term
from anylane.passes.numbers.opaque_floats import uncontracted


class _Definition(NamedTuple):
    function: Callable[..., Term | tuple[Term, ...]]
    result: int = 0
    """Which of the function's results the op is. Ops that share a function share their calls too."""


_DEFINITIONS: dict[Op, _Definition] = {
    ops.RSQRT: _Definition(algebraic.rsqrt),
    ops.LDEXP: _Definition(algebraic.ldexp),
    ops.FMOD: _Definition(algebraic.fmod),
    ops.EXP: _Definition(exponentials.exp),
    ops.EXP2: _Definition(exponentials.exp2),
    ops.EXP10: _Definition(exponentials.exp10),
    ops.EXPM1: _Definition(exponentials.expm1),
    ops.SINH: _Definition(exponentials.sinh),
    ops.COSH: _Definition(exponentials.cosh),
    ops.TANH: _Definition(exponentials.tanh),
    ops.ERF: _Definition(exponentials.erf),
    ops.LOG: _Definition(logarithms.log),
    ops.LOG2: _Definition(logarithms.log2),
    ops.LOG10: _Definition(logarithms.log10),
    ops.LOG1P: _Definition(logarithms.log1p),
    ops.POW: _Definition(logarithms.power),
    ops.ASINH: _Definition(logarithms.asinh),
    ops.ACOSH: _Definition(logarithms.acosh),
    ops.ATANH: _Definition(logarithms.atanh),
    ops.SIN: _Definition(trigonometry.sin_and_cos, 0),
    ops.COS: _Definition(trigonometry.sin_and_cos, 1),
    ops.TAN: _Definition(trigonometry.tan),
    ops.ASIN: _Definition(trigonometry.asin),
    ops.ACOS: _Definition(trigonometry.acos),
    ops.ATAN: _Definition(trigonometry.atan),
    ops.ATAN2: _Definition(trigonometry.atan2),
}


def expand_maths(
    module: Module, keep: Callable[[Inst], bool] = lambda inst: False, loose: bool = False, has_ldexp: bool = False
) -> Module:
    """Replace each `MATHLIB` instruction with a call to a helper, except those that the target would rather `keep`.

    A `loose` target may reorder floats or leave `fma` unfused, and gets longer code that is accurate all the same.
    One that `has_ldexp`, rounded once, for f32 and f64 gets shorter code with the same results.
    """

    def rule(b: Builder, inst: Inst) -> Produced:
        is_native = has_ldexp and inst.op is ops.LDEXP and inst.result.type in (F32, F64)
        return None if is_native or keep(inst) else _expand(b, inst, loose, has_ldexp)

    return apply_rules(module, dict.fromkeys(_DEFINITIONS, rule))


def _expand(b: Builder, inst: Inst, loose: bool, has_ldexp: bool) -> Value:
    function, result = _DEFINITIONS[inst.op]
    working = F64 if inst.result.type is F64 else F32

    def build(inner: Builder, *parameters: Value) -> Produced:
        terms = function(*(Term(inner, parameter, loose, has_ldexp) for parameter in parameters))
        return [term.value for term in (terms if isinstance(terms, tuple) else (terms,))]

    outer, b.flags = b.flags, uncontracted(inst) if loose else PRECISE
    args = [b.fconvert(arg, working) if arg.type.is_float else arg for arg in inst.args]
    value = b.fconvert(b.call(f"{function.__name__}_{working}", build, *args)[result], inst.result.type)
    b.flags = outer
    return value
