"""Stands in for the texture ops that neither WGSL nor Vulkan has, where the sampler is not known.

Where it is, as in any launch, they are done exactly, by loads.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from anylane.ir import (
    APPROXIMATE,
    F32,
    I32,
    Builder,
    Const,
    Inst,
    Module,
    Produced,
    Role,
    Shape,
    Value,
    apply_rules,
    ops,
)
from anylane.passes.graphics.fragments import explicit_gradients
from anylane.passes.textures.native import Operands, has_small_offset, operands_of, resource_of, texture_size
from anylane.passes.textures.software.addressing import snap
from anylane.passes.textures.software.cubes import Face
from anylane.passes.textures.software.detail import squared_step

GRADIENTS = Role.GRADIENT_X, Role.GRADIENT_Y

_LEAST_STEP = 2.0**-100
"""Keeps a logarithm finite, as WGSL wants it."""
_LEVEL_QUERY = (
    "a level of detail is worked out for a sampler with no bias, anisotropy or range; give samplers= for any other"
)
_OFFSET = (
    "a computed offset moves the coordinate by texels of the nearest mip level, so it differs where two levels are "
    "blended, or the sampler has a bias, anisotropy or a range; give samplers= to have it exact"
)


def needs_estimates(instructions: Iterable[Inst]) -> bool:
    return any(inst.op is ops.TEXTURE_LEVEL or _has_computed_offset(inst) for inst in instructions)


def estimate_textures(module: Module) -> Module:
    if not needs_estimates(module.instructions):
        return module
    if ops.TEXTURE_LEVEL in module.ops:
        module = module.with_notes(_LEVEL_QUERY)
    if any(map(_has_computed_offset, module.instructions)):
        module = explicit_gradients(module.with_notes(_OFFSET), _has_computed_offset)
    return apply_rules(module, {ops.TEXTURE_LEVEL: _level, ops.TEXTURE_SAMPLE: _sample})


def level_of_detail(b: Builder, inst: Inst, operands: Operands) -> Value:
    face = Face(b, operands[Role.COORDINATE]) if resource_of(inst).shape is Shape.CUBE else None
    steps = [squared_step(b, operands[role], texture_size(b, inst), face) for role in GRADIENTS]
    with b.flagged(APPROXIMATE):
        return b.fmul(b.apply(ops.LOG2, b.fmax(b.fmax(*steps), _LEAST_STEP)), 0.5)


def move_by_offset(b: Builder, inst: Inst, operands: Operands, level: Value) -> None:
    """Put the offset, in texels of this level, into the coordinate."""
    axes = zip(operands[Role.COORDINATE], operands.pop(Role.OFFSET), texture_size(b, inst), strict=False)
    operands[Role.COORDINATE] = [
        b.fadd(coordinate, b.fdiv(b.stof(offset, F32), b.utof(b.umax(b.lshr(side, level), 1), F32)))
        for coordinate, offset, side in axes
    ]


def centre_gather(b: Builder, inst: Inst, operands: Operands) -> None:
    """Aim at the middle of the four texels that Direct3D picks, since other APIs do not round the coordinate first."""
    if resource_of(inst).shape is not Shape.CUBE:
        sides = [b.utof(side, F32) for side in texture_size(b, inst)]
        operands[Role.COORDINATE] = [
            b.fdiv(b.fadd(b.floor(snap(b, b.fmul(coordinate, side), 0.5)), 1), side)
            for coordinate, side in zip(operands[Role.COORDINATE], sides, strict=False)
        ]


def _has_computed_offset(inst: Inst) -> bool:
    return inst.op in (ops.TEXTURE_SAMPLE, ops.TEXTURE_SAMPLE_IMPLICIT) and not has_small_offset(operands_of(inst))


def _within_levels(b: Builder, inst: Inst, level: Value) -> Value:
    *_, levels, _ = texture_size(b, inst)
    return b.fmax(b.fmin(level, b.utof(b.sub(levels, 1), F32)), 0)


def _level(b: Builder, inst: Inst) -> Produced:
    detail = level_of_detail(b, inst, operands_of(inst))
    return _within_levels(b, inst, detail), detail


def _sample(b: Builder, inst: Inst) -> Produced:
    if not _has_computed_offset(inst):
        return None
    operands = operands_of(inst)
    given = operands.get(Role.LEVEL, [Const(F32, 0)])
    (level,) = [level_of_detail(b, inst, operands)] if Role.GRADIENT_X in operands else given
    level = reduce(b.fmax, operands.get(Role.MIN_LEVEL, ()), reduce(b.fadd, operands.get(Role.BIAS, ()), level))
    move_by_offset(b, inst, operands, b.ftou(b.rint(_within_levels(b, inst, level)), I32))
    return b.texture(inst.op, operands, inst.types)
