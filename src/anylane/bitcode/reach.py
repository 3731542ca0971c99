"""What one entry point can reach, of the functions and globals of a module that may have several."""

from __future__ import annotations

from collections.abc import Iterable

from anylane.bitcode import values as llvm


def reached_from(starts: Iterable[llvm.Value]) -> set[llvm.Value]:
    pending = list(starts)
    reached = set(pending)
    while pending:
        fresh = set(_mentioned_by(pending.pop())) - reached
        reached |= fresh
        pending += fresh
    return reached


def _mentioned_by(value: llvm.Value) -> Iterable[llvm.Value]:
    match value:
        case llvm.Function() if value.defined:
            return [instruction for block in value.body.blocks for instruction in block.instructions]
        case llvm.Instruction():
            return [*value.operands, value.callee] if value.opcode == "call" else value.operands
        case llvm.Aggregate():
            return value.elements
        case llvm.GlobalVariable() if value.initializer:
            return [value.initializer]
    return ()
