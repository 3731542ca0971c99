"""Holds each i8 and i16 in an i32, for targets that cannot compute in them.

The upper bits of such a word are left as they fall, and are cleared or filled with the sign only for an op that would
see them. The narrow types remain only where they meet memory or a float's bits, with a change of width next to them.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto

from anylane.ir import (
    I8,
    I16,
    I32,
    Access,
    Const,
    Inst,
    Module,
    Op,
    Produced,
    TextureAccess,
    Type,
    Value,
    Values,
    apply_rules,
    ops,
)
from anylane.passes.cleanup.inline import inline_collectives
from anylane.passes.numbers.arithmetic import bit_count_in_words, high_product, only_for
from anylane.passes.numbers.retyping import Retyper
from anylane.passes.numbers.word_pairs import BIT_OPS
from anylane.passes.subgroups.native import SUBGROUP_RULES

_NARROW = (I8, I16)


def widen_narrow_integers(module: Module) -> Module:
    if module.types.isdisjoint(_NARROW):
        return module
    return _Widener(apply_rules(inline_collectives(module), _IN_WORDS)).run()


_IN_WORDS = {
    op: only_for(_NARROW, rule)
    for op, rule in {
        **SUBGROUP_RULES,
        **dict.fromkeys(BIT_OPS, bit_count_in_words),
        **dict.fromkeys([ops.UMULH, ops.SMULH], high_product),
    }.items()
}


class _Fill(Enum):
    """What the upper bits of a word hold."""

    ZEROS = auto()
    SIGN = auto()


_NEEDED: dict[Op, _Fill] = {
    **dict.fromkeys([ops.UDIV, ops.UREM, ops.UMIN, ops.UMAX, ops.LSHR, ops.ZEXT, ops.UTOF], _Fill.ZEROS),
    **dict.fromkeys([ops.EQ, ops.NE, ops.ULT, ops.ULE], _Fill.ZEROS),
    **dict.fromkeys([ops.SDIV, ops.SREM, ops.SMIN, ops.SMAX, ops.ASHR, ops.SEXT, ops.STOF], _Fill.SIGN),
    **dict.fromkeys([ops.SLT, ops.SLE], _Fill.SIGN),
}
"""The result is then filled in the same way, except that of `sdiv`: the least integer divided by -1 overflows."""


class _Widener(Retyper):
    def __init__(self, module: Module) -> None:
        super().__init__(module, dict.fromkeys(_NARROW, I32))
        self._filled: set[tuple[Value, Type, _Fill]] = set()
        """The words that are known to be filled above the bits of a type."""

    def rewrite(self, inst: Inst) -> Produced:
        op = inst.op
        if not any(value.type in _NARROW for value in inst.args + inst.results):
            return super().rewrite(inst)
        if op is ops.BITCAST or isinstance(inst.attr, Access):
            return self._keep_narrow(inst)
        if op in (ops.FTOU, ops.FTOS):
            return self._saturate(inst)
        if isinstance(inst.attr, TextureAccess):
            return self._append(inst, [self._fill(arg, _texel_fill(inst)) for arg in inst.args])
        if op.evaluate is None:
            return super().rewrite(inst)
        return self._compute(inst)

    def _append(self, inst: Inst, args: Sequence[Value]) -> Values:
        return self.b.append(inst.op, tuple(args), self.types(inst.types), inst.attr)

    def _compute(self, inst: Inst) -> Value:
        op, type, needed = inst.op, inst.result.type, _NEEDED.get(inst.op)
        if op in (ops.SHL, ops.LSHR, ops.ASHR):
            args = [self._fill(inst.args[0], needed), self.b.urem(*self.lookup(inst.args[1:]), type.bits)]
        else:
            args = [self._fill(arg, needed) for arg in inst.args]
        (word,) = self._append(inst, args)
        if needed and op is not ops.SDIV:
            self._filled.add((word, type, needed))
        elif op in (ops.AND, ops.OR, ops.XOR, ops.SELECT):
            self._filled |= {(word, type, fill) for fill in _Fill if all(self._has(x, type, fill) for x in args[-2:])}
        return word

    def _has(self, word: Value, type: Type, fill: _Fill) -> bool:
        """Whether a word is known to be filled, by this pass or by the code that unpacked it."""
        if (word, type, fill) in self._filled:
            return True
        largest = type.mask if fill is _Fill.ZEROS else type.mask >> 1
        bound = word.operands_of(ops.AND)[1] if word.operands_of(ops.AND) else word
        if isinstance(bound, Const):
            return bound.bits <= largest
        shift = word.operands_of(ops.LSHR)
        return bool(shift) and isinstance(shift[1], Const) and I32.mask >> shift[1].bits <= largest

    def _fill(self, old: Value, fill: _Fill | None) -> Value:
        b, (word,) = self.b, self.lookup([old])
        if fill is None or old.type not in _NARROW or self._has(word, old.type, fill):
            return word
        spare = I32.bits - old.type.bits
        word = b.and_(word, old.type.mask) if fill is _Fill.ZEROS else b.ashr(b.shl(word, spare), spare)
        self._filled.add((word, old.type, fill))
        return word

    def _keep_narrow(self, inst: Inst) -> Values:
        b, words = self.b, self.lookup(inst.args)
        args = [
            b.trunc(new, old.type) if old.type in _NARROW else new for old, new in zip(inst.args, words, strict=True)
        ]
        results = b.append(inst.op, tuple(args), inst.types, inst.attr)
        return tuple([self._extend(result) if result.type in _NARROW else result for result in results])

    def _extend(self, narrow: Value) -> Value:
        word = self.b.zext(narrow, I32)
        self._filled.add((word, narrow.type, _Fill.ZEROS))
        return word

    def _saturate(self, inst: Inst) -> Value:
        b, type = self.b, inst.result.type
        (word,) = self._append(inst, self.lookup(inst.args))
        if inst.op is ops.FTOU:
            word, fill = b.umin(word, type.mask), _Fill.ZEROS
        else:
            word, fill = b.smax(b.smin(word, type.mask >> 1), ~(type.mask >> 1)), _Fill.SIGN
        self._filled.add((word, type, fill))
        return word


def _texel_fill(inst: Inst) -> _Fill:
    resource = inst.root.resource
    assert resource and resource.texel
    return _Fill.SIGN if resource.texel.component.startswith("int") else _Fill.ZEROS
