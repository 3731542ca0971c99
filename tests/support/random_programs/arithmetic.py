"""Statements that compute."""

from functools import cache

from anylane.ir import F32, I32, Access, Builtin, ops
from anylane.ir.signatures import WITH_AXES
from support.edge_values import ARITHMETIC, typings
from support.random_programs.generator import REALS, ROUNDED_WORDS

_ROUNDING = frozenset([ops.FDIV, ops.SQRT])
_FUNCTIONS = (ops.FDIV, ops.SQRT, *(op for op in ops.MATHLIB_OPS if op is not ops.LDEXP))


@cache
def _typed_arithmetic(types, without_ops):
    typed = ([(op, *typing) for typing in typings(op, types)] for op in ARITHMETIC if op not in without_ops)
    return [choices for choices in typed if choices]


def arithmetic(g, scope):
    without = g.features.without_ops if g.features.any_floats else g.features.without_ops | _ROUNDING
    for _ in range(g.random.randint(1, 3)):
        op, types, result = g.random.choice(g.random.choice(_typed_arithmetic(g.features.types, without)))
        args = g.operands(scope, types)
        if op in (ops.BITCAST, ops.COPYSIGN):
            args = list(map(g.canonical, args))
        if g.is_tamed(result) and op is ops.BITCAST:
            g.keep(scope, g.tame(g.b.bits(args[0]), result))
        elif g.is_tamed(result) and op in (ops.UTOF, ops.STOF):
            g.keep(scope, *g.b.append(op, (g.b.and_(args[0], 127),), (result,)))
        else:
            g.keep(scope, *g.b.append(op, tuple(args), (result,)))


def maths(g, scope):
    """The result may be rounded either way, so nothing else uses it."""
    b, op = g.b, g.random.choice(_FUNCTIONS)
    places = [b.and_(g.scramble(g.operand(scope, I32)), REALS - 1) for _ in op.operands]
    result = b.apply(op, *(b.load(g.reals, place, Access(4), F32)[0] for place in places))
    slot = Access(4 * ROUNDED_WORDS, 4 * g.random.randrange(ROUNDED_WORDS))
    b.store(g.rounded, g.thread, slot, b.select(b.is_nan(result), 7, result))


def position(g, scope):
    if g.uses_subgroups and g.chance(0.4):
        value = g.b.builtin(g.random.choice((Builtin.LANE, Builtin.SUBGROUP_ID, Builtin.SUBGROUP_SIZE)))
    else:
        value = g.b.builtin(g.random.choice(WITH_AXES), g.random.randrange(3))
    g.keep(scope, value)
