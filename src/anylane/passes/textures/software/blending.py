"""Makes one texel of several, as a sampler's reduction says.

A blend lies between its texels, so a constant picture stays exactly that, and a texel whose weight is 0 has no effect.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from anylane.ir import F32, RARE, Builder, Const, Value, Values
from anylane.ir.formats import Format
from anylane.ir.sampler import Reduction

_Pair = Callable[[Value, Value, Value], Value]
"""Combines two channels, given the weight of the second, which is below 1."""


def is_finite(b: Builder, number: Value) -> Value:
    """By its bits, since a GPU's compiler may take every float to be finite."""
    return b.ult(b.and_(b.bits(number), 0x7FFF_FFFF), Const.of(F32, float("inf")).bits)


@dataclass(frozen=True)
class Blender:
    b: Builder
    reduction: str
    format: Format

    def blend(self, texels: Sequence[Values], weights: Sequence[Value]) -> Values:
        """There are two texels along each axis, with the first axis changing fastest, and a weight for each axis."""
        return tuple(self._channel(channel, weights) for channel in zip(*texels, strict=True))

    def _channel(self, values: Sequence[Value], weights: Sequence[Value]) -> Value:
        b = self.b
        if self.reduction != Reduction.AVERAGE:
            return _fold(self._extreme, values, weights)
        quick = _fold(self._stepped, values, weights)
        if not (weights and self.format.encoding.has_infinities):
            return quick

        def again() -> Value:
            with b.flagged(RARE):
                return _fold(lambda *pair: b.call("weighted_sum", _weighted_sum, *pair)[0], values, weights)

        return b.if_(is_finite(b, quick), lambda: quick, again)[0]

    def _stepped(self, start: Value, end: Value, weight: Value) -> Value:
        """Right unless the step is infinite, and then the result is not finite either."""
        return self.b.fma(weight, self.b.fsub(end, start), start)

    def _extreme(self, start: Value, end: Value, weight: Value) -> Value:
        extreme = self.b.fmin if self.reduction == Reduction.MINIMUM else self.b.fmax
        return self.b.select(self.b.flt(0, weight), extreme(start, end), start)


def mean_of_three(b: Builder, values: Sequence[Value], missing: Sequence[Value]) -> Value:
    """Of four values, one of which is missing."""
    present = [b.select(reduce(b.or_, missing[: place + 1]), values[place + 1], values[place]) for place in range(3)]
    mean = b.fmul(reduce(b.fadd, present), 1 / 3)
    return b.select(b.is_nan(mean), mean, b.fmin(b.fmax(mean, reduce(b.fmin, present)), reduce(b.fmax, present)))


def _fold(combine: _Pair, values: Sequence[Value], weights: Sequence[Value]) -> Value:
    for weight in weights:
        values = [combine(start, end, weight) for start, end in zip(values[::2], values[1::2], strict=True)]
    return values[0]


def _weighted_sum(b: Builder, start: Value, end: Value, weight: Value) -> Value:
    is_mixed = b.and_(b.flt(0, weight), b.ne(b.bits(start), b.bits(end)))
    return b.select(is_mixed, b.fma(weight, end, b.fmul(b.fsub(1, weight), start)), start)
