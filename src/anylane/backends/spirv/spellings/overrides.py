"""The values that the host sets when it makes the pipeline."""

from __future__ import annotations

from anylane.backends.spirv.assembler import Id
from anylane.backends.spirv.grammar import Opcode
from anylane.backends.spirv.writer import Spelling, Writer
from anylane.ir import I1, I32, Inst, Op
from anylane.ir.overrides import OVERRIDE, id_of


def _override(w: Writer, inst: Inst) -> Id:
    constant, type = w.variables.override(id_of(inst))
    if type is I1:
        return w.op(Opcode.Select, w.type(I32), constant, w.asm.word(1), w.asm.word(0))
    return w.cast(constant, w.asm.scalar(type), w.type(I32))


SPELLINGS: dict[Op, Spelling] = {OVERRIDE: _override}
