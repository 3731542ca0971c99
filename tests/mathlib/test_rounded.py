"""Division, roots and `fma` come out correctly rounded, however poor the target's own are."""

from functools import partial

import numpy as np
import pytest
from support.ir import assert_same_bits, elementwise
from support.rounding import hard_operands

from anylane.ir import BF16, F16, F32, F64, PRECISE, apply_rules, ops
from anylane.mathlib.rounded import round_correctly

ROUNDED = (ops.FDIV, ops.SQRT, ops.FMA)


def make_sloppy(module, direction):
    """As bad as Vulkan and WGSL allow, and worse: 5 units out, doubles no better than floats, and `fma` unfused."""

    def stray(b, inst):
        (exact,) = b.append(inst.op, inst.args, inst.types)
        return b.bitcast(b.add(b.bits(exact), direction * (5 << 29 if exact.type is F64 else 5)), exact.type)

    def unfused(b, inst):
        return b.fadd(b.fmul(*inst.args[:2]), inst.args[2]) if inst.result.type is not BF16 else None

    return apply_rules(module, {ops.FDIV: stray, ops.SQRT: stray, ops.FMA: unfused})


def precisely(op, b, *operands):
    with b.flagged(PRECISE):
        return b.apply(op, *operands)


@pytest.mark.parametrize("direction", [-1, 1])
@pytest.mark.parametrize("type", [F16, BF16, F32, F64], ids=str)
@pytest.mark.parametrize("op", ROUNDED, ids=str)
@np.errstate(all="ignore")
def test_on_a_sloppy_target(op, type, direction):
    operands = hard_operands(op, type)
    passes = round_correctly, partial(make_sloppy, direction=direction)
    assert_same_bits(elementwise(partial(precisely, op), *operands, passes=passes), op.evaluate(*operands), *operands)
