"""Splits each i64 into two i32, for targets that have no 64-bit integers.

Most 64-bit arithmetic is on indices, whose upper words are zero or unused. Folding and the removal of dead code leave
nothing of those words.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from anylane.errors import UnsupportedError
from anylane.ir import (
    BF16,
    F16,
    F32,
    I32,
    I64,
    Builder,
    Const,
    Inst,
    Module,
    Op,
    Produced,
    Rewriter,
    TextureAccess,
    Type,
    Undef,
    Value,
    Values,
    apply_rules,
    ops,
)
from anylane.passes.cleanup.dead_code import remove_dead_code
from anylane.passes.cleanup.inline import inline_collectives
from anylane.passes.numbers import word_pairs as pairs
from anylane.passes.numbers.arithmetic import high_product, only_for
from anylane.passes.numbers.narrow_floats import widen_float_arithmetic
from anylane.passes.numbers.word_pairs import Pair
from anylane.passes.subgroups.native import SUBGROUP_RULES


def split_wide_integers(module: Module) -> Module:
    if I64 not in module.types:
        return module
    module = apply_rules(widen_float_arithmetic(inline_collectives(module), BF16), _SIMPLIFIED)
    return remove_dead_code(_Splitter(module).run())


_SIMPLIFIED = {
    op: only_for([I64], rule)
    for op, rule in {**SUBGROUP_RULES, ops.UMULH: high_product, ops.SMULH: high_product}.items()
}
"""Ops that first become simpler 64-bit ones."""

_ON_PAIRS: dict[Op, Callable[..., Produced]] = {
    ops.ADD: pairs.add,
    ops.SUB: pairs.subtract,
    ops.MUL: pairs.multiply,
    **{op: partial(pairs.divide, op) for op in (ops.UDIV, ops.SDIV, ops.UREM, ops.SREM)},
    ops.UMIN: partial(pairs.minimum, ops.ULT),
    ops.UMAX: partial(pairs.maximum, ops.ULT),
    ops.SMIN: partial(pairs.minimum, ops.SLT),
    ops.SMAX: partial(pairs.maximum, ops.SLT),
    **{op: partial(pairs.wordwise, op) for op in (ops.AND, ops.OR, ops.XOR, ops.NOT)},
    ops.SHL: pairs.shift_left,
    ops.LSHR: partial(pairs.shift_right, ops.LSHR),
    ops.ASHR: partial(pairs.shift_right, ops.ASHR),
    **pairs.BIT_OPS,
    ops.EQ: pairs.equal,
    ops.NE: pairs.not_equal,
    ops.ULT: partial(pairs.compare, ops.ULT, ops.ULT),
    ops.ULE: partial(pairs.compare, ops.ULT, ops.ULE),
    ops.SLT: partial(pairs.compare, ops.SLT, ops.ULT),
    ops.SLE: partial(pairs.compare, ops.SLT, ops.ULE),
    ops.SELECT: pairs.select,
    ops.ZEXT: pairs.extend,
    ops.SEXT: partial(pairs.extend, signed=True),
}


def _convert(b: Builder, op: Op, words: Values, type: Type) -> Produced:
    if op is ops.TRUNC:
        return b.trunc(words[0], type)
    if op in (ops.FTOU, ops.FTOS):
        (x,) = words
        return pairs.from_float(b, b.fconvert(x, F32) if x.type is F16 else x, signed=op is ops.FTOS)
    return b.fconvert(pairs.to_float(b, Pair(*words), F32 if type is F16 else type, signed=op is ops.STOF), type)


def _refuse_indivisible(inst: Inst) -> None:
    if inst.op is ops.BITCAST:
        raise UnsupportedError("the bits of a double need 64-bit integers, which the target lacks; use the cpu device")
    if inst.op in (ops.ATOMIC, ops.COMPARE_EXCHANGE, ops.TEXTURE_ATOMIC):
        raise UnsupportedError(f"the target has no 64-bit atomics, which '{inst.root.name}' needs; use the cpu device")
    if isinstance(inst.attr, TextureAccess):
        raise UnsupportedError(f"the target has no 64-bit texels, which '{inst.root.name}' holds; use the cpu device")


class _Splitter(Rewriter):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._pairs: dict[Value, Pair] = {}

    def types(self, old: Sequence[Type]) -> Sequence[Type]:
        return [new for type in old for new in ((I32, I32) if type is I64 else (type,))]

    def _pair(self, old: Value) -> Pair:
        if isinstance(old, Undef):
            return Pair(Undef(I32), Undef(I32))
        return pairs.constant(old.bits) if isinstance(old, Const) else self._pairs[old]

    def _held(self, old: Value) -> Pair | Value:
        return self._pair(old) if old.type is I64 else self.values.get(old, old)

    def lookup(self, old: Sequence[Value]) -> Values:
        return tuple([new for held in map(self._held, old) for new in (held if isinstance(held, Pair) else (held,))])

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        rest = iter(new)
        for value in old:
            if value.type is not I64:
                super().bind([value], [next(rest)])
                continue
            pair = self._pairs[value] = Pair(next(rest), next(rest))
            if value.name:
                pair.low.suggest_name(f"{value.name}_low")
                pair.high.suggest_name(f"{value.name}_high")

    def rewrite(self, inst: Inst) -> Produced:
        if any(value.type is I64 for value in inst.args + inst.results):
            _refuse_indivisible(inst)
            if inst.op in _ON_PAIRS:
                return _ON_PAIRS[inst.op](self.b, *map(self._held, inst.args))
            if inst.op.converts:
                return _convert(self.b, inst.op, self.lookup(inst.args), inst.result.type)
        return super().rewrite(inst)
