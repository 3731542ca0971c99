"""Makes explicit the bounds of the shared variables whose sizes the host sets."""

from __future__ import annotations

from anylane.ir import IN_BOUNDS, Access, Builder, Const, Inst, Module, Produced, Type, Value, Values, apply_rules, ops
from anylane.ir.overrides import ScaledRoot, bytes_of


def guard_scaled_accesses(module: Module) -> Module:
    is_needed = any(isinstance(root, ScaledRoot) for root in module.roots)
    return apply_rules(module, dict.fromkeys(ops.ACCESSES, _guarded)) if is_needed else module


def _guarded(b: Builder, inst: Inst) -> Produced:
    if not isinstance(inst.root, ScaledRoot):
        return None
    root, index, *operands = inst.args
    size = bytes_of(b, inst.root)

    def scalar(place: int, type: Type, values: list[Value], types: tuple[Type, ...]) -> Values:
        access: Access = inst.attr._replace(offset=inst.attr.offset + place * type.size)
        end = min(access.offset + type.size, size.type.mask)
        fits = b.and_(b.ule(end, size), b.ule(index, b.udiv(b.sub(size, end), max(access.stride, 1))))
        with b.flagged(IN_BOUNDS):
            zeros = [Const(each, 0) for each in types]
            return b.if_(fits, lambda: b.append(inst.op, (root, index, *values), types, access), lambda: zeros)

    if inst.op is ops.STORE:
        return [each for place, value in enumerate(operands) for each in scalar(place, value.type, [value], ())]
    return [each for place, type in enumerate(inst.types) for each in scalar(place, type, operands, (type,))]
