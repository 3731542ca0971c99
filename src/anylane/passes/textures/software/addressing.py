"""Finds the texels that a coordinate selects along one axis, under a sampler's address mode."""

from __future__ import annotations

from typing import NamedTuple

from anylane.ir import F32, I32, TRUE, Builder, Const, Value
from anylane.ir.sampler import Address

LAST_LEVEL = 64.0
"""Past that of any texture, whatever the bias. It stands for infinity, which WGSL cannot spell."""
_STEPS = 256
"""Direct3D's fixed point has so many in a texel, and between two mip levels."""
_FAR = 2.0**30
"""Past the edge of any texture, and still safe to add an offset to."""


class Tap(NamedTuple):
    position: Value
    """Always inside the level, so that reading needs no bounds test."""
    inside: Value = TRUE
    """False where the border stands in."""


def taps(b: Builder, coordinate: Value, side: Value, offset: Value, mode: str, linear: bool) -> tuple[list[Tap], Value]:
    """The nearest texel, or the two to blend, and the weight of the second."""
    periodic = mode in (Address.REPEAT, Address.MIRROR)
    period = b.shl(side, 1) if mode == Address.MIRROR else side
    scaled = b.fmul(reduce_range(b, coordinate, mode), b.stof(side, F32))
    first, weight = split(b, scaled if periodic else b.fmin(b.fmax(scaled, -_FAR), _FAR), linear)
    if mode == Address.MIRROR:
        first = b.add(first, b.select(b.slt(first, 0), period, 0))
    if periodic and offset != Const(I32, 0):
        offset = _wrap(b, b.srem(offset, period), period)
    positions = [b.add(b.add(first, offset), step) for step in range(1 + linear)]
    if periodic:
        positions = [_wrap(b, position, period) for position in positions]
    return [_resolve(b, position, side, mode) for position in positions], weight


def reduce_range(b: Builder, coordinate: Value, mode: str) -> Value:
    """Without its whole periods, if the mode repeats. A NaN is 0."""
    if mode == Address.REPEAT:
        return b.fmax(b.fsub(coordinate, b.floor(coordinate)), 0)
    if mode == Address.MIRROR:
        coordinate = b.fma(b.ftrunc(b.fmul(coordinate, 0.5)), -2, coordinate)
    return b.select(b.is_nan(coordinate), 0, coordinate)


def snap(b: Builder, number: Value, less: float = 0) -> Value:
    """`number - less`, rounded to the nearest step of Direct3D's fixed point."""
    steps = b.fma(number, _STEPS, -less * _STEPS) if less else b.fmul(number, _STEPS)
    return b.fmul(b.rint(steps), 1 / _STEPS)


def split(b: Builder, scaled: Value, linear: bool) -> tuple[Value, Value]:
    """A coordinate in texels as a whole number and a fraction. Blending starts from the centre before it."""
    snapped = snap(b, scaled, 0.5 * linear)
    whole = b.floor(snapped)
    return b.ftos(whole, I32), b.fsub(snapped, whole)


def clamp(b: Builder, position: Value, count: Value) -> Value:
    return b.smax(b.smin(position, b.sub(count, 1)), 0)


def _wrap(b: Builder, position: Value, period: Value) -> Value:
    """Bring in a position at most one period out. SIMD lanes cannot divide, but a negative is huge as an unsigned."""
    position = b.umin(position, b.add(position, period))
    return b.umin(position, b.sub(position, period))


def _resolve(b: Builder, position: Value, side: Value, mode: str) -> Tap:
    if mode == Address.REPEAT:
        return Tap(position)
    if mode == Address.MIRROR:
        return Tap(b.umin(position, b.add(b.shl(side, 1), b.not_(position))))
    if mode == Address.MIRROR_ONCE:
        position = b.smax(position, b.not_(position))
    return Tap(clamp(b, position, side), b.ult(position, side) if mode == Address.BORDER else TRUE)
