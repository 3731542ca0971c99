"""Geometry shaders: a primitive in, and strips of vertices out."""

from __future__ import annotations

from anylane.backends import Target
from anylane.backends.situation import Situation
from anylane.backends.spirv.assembler import Id
from anylane.backends.spirv.grammar import Capability, ExecutionMode, ExecutionModel, Opcode
from anylane.backends.spirv.ports import clear_outputs
from anylane.backends.spirv.stages import graphics
from anylane.backends.spirv.stages.stage import Stage
from anylane.backends.spirv.writer import Writer
from anylane.errors import UnsupportedError
from anylane.ir import Inst, Module, Primitive, ops
from anylane.passes.graphics.limit_emits import limit_emits

_TAKES: dict[Primitive | None, ExecutionMode] = {
    Primitive.POINT: ExecutionMode.InputPoints,
    Primitive.LINE: ExecutionMode.InputLines,
    Primitive.TRIANGLE: ExecutionMode.Triangles,
    Primitive.LINE_ADJACENCY: ExecutionMode.InputLinesAdjacency,
    Primitive.TRIANGLE_ADJACENCY: ExecutionMode.InputTrianglesAdjacency,
}
_MAKES: dict[Primitive | None, ExecutionMode] = {
    Primitive.POINT: ExecutionMode.OutputPoints,
    Primitive.LINE: ExecutionMode.OutputLineStrip,
    Primitive.TRIANGLE: ExecutionMode.OutputTriangleStrip,
}
_OPCODES = {
    ops.EMIT_VERTEX: (Opcode.EmitVertex, Opcode.EmitStreamVertex),
    ops.END_STRIP: (Opcode.EndPrimitive, Opcode.EndStreamPrimitive),
}


def _lower(module: Module, target: Target, launch: Situation) -> Module:
    if module.primitives.takes not in _TAKES:
        raise UnsupportedError("a geometry shader cannot take a patch in Vulkan; launch its as_compute()")
    return graphics.lower(limit_emits(module), target, *graphics.notes_on_vertices(module))


def _to_stream(w: Writer, inst: Inst) -> None:
    plain, numbered = _OPCODES[inst.op]
    if w.module.primitives.streams == 1:
        w.do(plain)
    else:
        w.asm.need(Capability.GeometryStreams)
        w.do(numbered, *w.ids(inst.args))


def _declare(w: Writer, entry: Id) -> None:
    asm, primitives = w.asm, w.module.primitives
    asm.need(Capability.Geometry)
    asm.execution_mode(entry, _TAKES[primitives.takes])
    asm.execution_mode(entry, ExecutionMode.Invocations, primitives.instances)
    asm.execution_mode(entry, _MAKES[primitives.makes])
    asm.execution_mode(entry, ExecutionMode.OutputVertices, max(primitives.vertices_out, 1))
    graphics.declare(w, entry)


_SPELLINGS = {**graphics.SPELLINGS, **dict.fromkeys(_OPCODES, _to_stream)}
STAGE = Stage(ExecutionModel.Geometry, _lower, _SPELLINGS, _declare, clear_outputs)
