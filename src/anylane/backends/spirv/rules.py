"""The rules for single ops that SPIR-V lacks, or defines for fewer operands than the IR does."""

from __future__ import annotations

from anylane.backends import Target
from anylane.backends.spirv.features import FLOAT_CONTROLS, allows, has
from anylane.backends.spirv.grammar import Capability
from anylane.backends.spirv.spellings.arithmetic import APPROXIMATE_FUNCTIONS
from anylane.ir import (
    APPROXIMATE,
    F16,
    F32,
    F64,
    I1,
    I8,
    I16,
    I32,
    I64,
    Builder,
    Inst,
    Op,
    Produced,
    Rule,
    Value,
    ops,
)
from anylane.passes.numbers import arithmetic
from anylane.passes.numbers.arithmetic import only_for
from anylane.passes.numbers.narrow_floats import round_halves_on_bits
from anylane.passes.numbers.opaque_floats import Compiler, uncontracted
from anylane.passes.numbers.word_pairs import BIT_OPS


def is_built_in(inst: Inst, fast_math: bool) -> bool:
    """Whether a `mathlib` op may be left to the device's own function."""
    allowed = fast_math or bool(inst.flags & APPROXIMATE)
    return allowed and inst.op in APPROXIMATE_FUNCTIONS and inst.result.type is not F64


def _round_by_floor(b: Builder, inst: Inst) -> Produced:
    """For `ftrunc` and `rint` of doubles, which lavapipe 22 gets wrong."""
    (x,) = inst.args
    with b.flagged(uncontracted(inst)):
        whole = b.floor(b.fabs(x))
        if inst.op is ops.RINT:
            rest, half = b.fsub(b.fabs(x), whole), b.fmul(whole, 0.5)
            goes_up = b.or_(b.flt(0.5, rest), b.and_(b.feq(rest, 0.5), b.fne(half, b.floor(half))))
            whole = b.select(goes_up, b.fadd(whole, 1), whole)
        return b.select(b.feq(x, 0), x, b.select(b.flt(x, 0), b.fneg(whole), whole))


def _signed_in_words(b: Builder, inst: Inst) -> Produced:
    """spirv-opt 2023 writes invalid code when it folds a cast to a narrow signed type, so none is used."""
    type = inst.result.type
    if {type, inst.args[0].type}.isdisjoint((I8, I16)) or inst.args[0].type is I1:
        return None

    def widened(x: Value) -> Value:
        spare = I32.bits - x.type.bits
        return x if x.type.is_float else b.ashr(b.shl(b.zext(x, I32), spare), spare)

    (result,) = b.append(inst.op, tuple(map(widened, inst.args)), [I32 if type in (I8, I16) else type])
    return b.trunc(result, type) if type in (I8, I16) else result


def compiler_of(target: Target) -> Compiler:
    """Every driver honours NoContraction."""
    kept = FLOAT_CONTROLS[Capability.SignedZeroInfNanPreserve]
    return Compiler(
        keeps_order=True,
        keeps_nans=frozenset(type for type, feature in kept.items() if has(target, feature)),
        cannot_hide=frozenset(() if allows(target, Capability.Int64) else [F64]),
    )


def rules_before_integers(target: Target) -> dict[Op, Rule]:
    """Most of these work on the bits of floats, and so bring in integers of any width."""
    kept = FLOAT_CONTROLS[Capability.SignedZeroInfNanPreserve]
    # Unless it is told to keep them, a compiler may assume that there are no NaNs or infinities.
    assumed_finite = [type for type in (F16, F32) if not has(target, kept[type])]
    rounds_halves = has(target, FLOAT_CONTROLS[Capability.RoundingModeRTE][F16])
    return {
        **({} if rounds_halves else {ops.FCONVERT: round_halves_on_bits}),
        **dict.fromkeys([ops.FTRUNC, ops.RINT], only_for([F64], _round_by_floor)),
        **dict.fromkeys([ops.SDIV, ops.SREM], _signed_in_words),
        ops.COPYSIGN: arithmetic.sign_on_bits,
        **dict.fromkeys([ops.IS_NAN, ops.IS_INF], only_for(assumed_finite, arithmetic.float_class)),
        **dict.fromkeys([ops.FMIN, ops.FMAX, ops.FMINIMUM, ops.FMAXIMUM], arithmetic.extreme_by_comparing),
        ops.FDIV: arithmetic.division_by_zero,
        **dict.fromkeys([ops.FTOU, ops.FTOS], arithmetic.saturating_conversion),
    }


AFTER_INTEGERS: dict[Op, Rule] = {
    **dict.fromkeys([ops.UDIV, ops.SDIV, ops.UREM], arithmetic.guarded_division),
    ops.SREM: arithmetic.signed_remainder,
    **dict.fromkeys([ops.SMIN, ops.SMAX, ops.SEXT, ops.STOF, ops.FTOS], _signed_in_words),
    **dict.fromkeys([ops.UMULH, ops.SMULH], only_for([I8, I16, I64], arithmetic.high_product)),
    **dict.fromkeys(BIT_OPS, arithmetic.bit_count_in_words),
}
