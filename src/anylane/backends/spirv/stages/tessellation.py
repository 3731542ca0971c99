"""Hull and domain shaders. As in Direct3D, the hull shader sets the tessellator up.

Vulkan's domain has its origin at the upper left unless a pipeline says otherwise, and then winds as Direct3D's does.
"""

from __future__ import annotations

from functools import partial

from anylane.backends.spirv import ports
from anylane.backends.spirv.assembler import Id
from anylane.backends.spirv.features import ISOLINES, POINT_MODE
from anylane.backends.spirv.grammar import Capability, ExecutionMode, ExecutionModel, Opcode, Scope, StorageClass
from anylane.backends.spirv.stages import graphics
from anylane.backends.spirv.stages.stage import Stage
from anylane.backends.spirv.writer import Spelling, Writer
from anylane.ir import Domain, Inst, Op, Primitive, Spacing, ops

_DOMAINS: dict[Domain | None, ExecutionMode] = {
    Domain.ISOLINE: ExecutionMode.Isolines,
    Domain.TRIANGLE: ExecutionMode.Triangles,
    Domain.QUAD: ExecutionMode.Quads,
}
_SPACINGS: dict[Spacing | None, ExecutionMode] = {
    Spacing.INTEGER: ExecutionMode.SpacingEqual,
    Spacing.FRACTIONAL_ODD: ExecutionMode.SpacingFractionalOdd,
    Spacing.FRACTIONAL_EVEN: ExecutionMode.SpacingFractionalEven,
}
_NO_SEMANTICS = 0


def _barrier(w: Writer, inst: Inst) -> None:
    """In this stage, any control barrier orders the outputs."""
    w.do(Opcode.ControlBarrier, *map(w.asm.word, (Scope.Workgroup, Scope.Invocation, _NO_SEMANTICS)))


def _declare_domain(w: Writer, entry: Id) -> None:
    w.asm.need(Capability.Tessellation)
    if w.module.primitives.domain is Domain.ISOLINE:
        w.asm.need_whole_vulkan(ISOLINES)
    w.asm.execution_mode(entry, _DOMAINS[w.module.primitives.domain])
    graphics.declare(w, entry)


def _declare_hull(w: Writer, entry: Id) -> None:
    asm, primitives = w.asm, w.module.primitives
    _declare_domain(w, entry)
    asm.execution_mode(entry, ExecutionMode.OutputVertices, max(primitives.vertices_out, 1))
    asm.execution_mode(entry, _SPACINGS[primitives.spacing])
    asm.execution_mode(entry, ExecutionMode.VertexOrderCw if primitives.clockwise else ExecutionMode.VertexOrderCcw)
    if primitives.makes is Primitive.POINT:
        asm.need_whole_vulkan(POINT_MODE)
        asm.execution_mode(entry, ExecutionMode.PointMode)


_HULL_SPELLINGS: dict[Op, Spelling] = {
    **graphics.SPELLINGS,
    ops.READ_OUTPUT: partial(ports.read, storage=StorageClass.Output),
    ops.BARRIER: _barrier,
}
HULL = Stage(ExecutionModel.TessellationControl, graphics.lower_before_rasteriser, _HULL_SPELLINGS, _declare_hull)
DOMAIN = Stage(
    ExecutionModel.TessellationEvaluation,
    graphics.lower_before_rasteriser,
    graphics.SPELLINGS,
    _declare_domain,
    ports.clear_outputs,
)
