"""Brings the operands of a sample within a small range that picks the same texels, for a GPU that would overflow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from anylane.ir import Builder, Inst, Module, Produced, Role, apply_rules, ops
from anylane.passes.textures.native import operands_of
from anylane.passes.textures.software.addressing import LAST_LEVEL, reduce_range
from anylane.passes.textures.software.loads import Pair, pair_of

_FAR = 10
"""Outside even a texture of one texel, whatever the offset (Direct3D's functional specification, 7.18.6)."""


def reduce_ranges(module: Module, modes: Mapping[Pair, Sequence[str]]) -> Module:
    """`modes` has a pair's address mode for each axis. Samples at an implicit level need their coordinates whole."""

    def sample(b: Builder, inst: Inst) -> Produced:
        if (address := modes.get(pair_of(inst))) is None:
            return None
        operands = operands_of(inst)
        axes = zip(operands[Role.COORDINATE], address, strict=False)
        operands[Role.COORDINATE] = [b.fmin(b.fmax(reduce_range(b, *axis), -_FAR), _FAR) for axis in axes]
        operands[Role.LEVEL] = [b.fmax(b.fmin(level, LAST_LEVEL), -LAST_LEVEL) for level in inst.operands(Role.LEVEL)]
        return b.texture(inst.op, operands, inst.types)

    return apply_rules(module, {ops.TEXTURE_SAMPLE: sample}) if modes else module
