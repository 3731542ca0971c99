"""What gradients select, before a sampler's bias and range apply (Direct3D's functional specification, 7.18.11)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from anylane.ir import F32, Builder, Value, ops
from anylane.passes.textures.software.addressing import snap
from anylane.passes.textures.software.blending import is_finite
from anylane.passes.textures.software.cubes import Face


class Line(NamedTuple):
    """The long axis of a pixel's footprint, along which an anisotropic filter takes its samples."""

    detail: Value
    samples: Value
    """How many, as a float."""
    span: list[Value]
    """From the first sample's coordinates to the last's."""


def in_texels(b: Builder, gradient: Sequence[Value], sides: Sequence[Value], face: Face | None = None) -> list[Value]:
    """How far a gradient moves in the base level."""
    slopes = face.slopes(gradient) if face else gradient
    return [b.fmul(slope, b.stof(side, F32)) for slope, side in zip(slopes, sides, strict=False)]


def squared_step(b: Builder, gradient: Sequence[Value], sides: Sequence[Value], face: Face | None) -> Value:
    """Half the logarithm of the longer of two is the isotropic level."""
    return _squared_length(b, in_texels(b, gradient, sides, face))


def line_of_anisotropy(b: Builder, gradients: Sequence[Sequence[Value]], sides: Sequence[Value], most: int) -> Line:
    (xu, xv), (yu, yv) = steps = [in_texels(b, gradient, sides) for gradient in gradients]
    area = b.fabs(b.fsub(b.fmul(xu, yv), b.fmul(xv, yu)))
    axis = _major_axis(b, steps, area)
    major = b.sqrt(_squared_length(b, axis))
    minor = b.fmax(b.fdiv(area, major), b.fmul(major, 1 / most))
    # There is nothing to gain from samples less than a texel apart.
    ratio = b.fmin(b.fmax(b.fdiv(major, b.fmax(minor, 1)), 1), most)
    # Each sample covers a part of the axis, so those at the ends lie half of such a part within it.
    share = b.fsub(1, b.fdiv(1, ratio))
    span = [b.fdiv(b.fmul(each, share), b.stof(side, F32)) for each, side in zip(axis, sides, strict=False)]
    count = b.ceil(snap(b, ratio))
    return Line(b.apply(ops.LOG2, minor), count, [b.select(b.flt(1, count), each, 0) for each in span])


def _major_axis(b: Builder, steps: Sequence[Sequence[Value]], area: Value) -> list[Value]:
    """That of the ellipse which the two steps span. Where it has no area or is a circle, it is the longer step."""
    (xu, xv), (yu, yv) = steps
    across, down = _squared_length(b, (xu, yu)), _squared_length(b, (xv, yv))
    excess, skew = b.fsub(across, down), b.fmul(b.fadd(b.fmul(xu, xv), b.fmul(yu, yv)), 2)
    spread = b.sqrt(_squared_length(b, (excess, skew)))
    lead, is_wide = b.fadd(spread, b.fabs(excess)), b.fle(down, across)
    direction = b.select(is_wide, lead, skew), b.select(is_wide, skew, lead)
    squared_major = b.fmul(b.fadd(b.fadd(across, down), spread), 0.5)
    squared_direction = _squared_length(b, direction)
    is_ellipse = reduce(b.and_, [b.flt(0, area), b.flt(0, squared_direction), is_finite(b, squared_direction)])
    scale = b.sqrt(b.fdiv(squared_major, squared_direction))
    x_is_longer = b.flt(_squared_length(b, steps[1]), _squared_length(b, steps[0]))
    return [
        b.select(is_ellipse, b.fmul(along, scale), b.select(x_is_longer, x, y))
        for along, x, y in zip(direction, *steps, strict=True)
    ]


def _squared_length(b: Builder, vector: Sequence[Value]) -> Value:
    return reduce(b.fadd, [b.fmul(each, each) for each in vector])
