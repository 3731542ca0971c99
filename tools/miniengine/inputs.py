"""Made-up arguments that fit what a shader declares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import anylane as al
from anylane.ir import Interface, Kind, Member, Resource

_LAYERS, _ELEMENTS = 16, 8192


class Scale(NamedTuple):
    """No one range of numbers takes every shader past its early exits."""

    least: float
    most: float
    most_whole: int
    side: int = 64
    """Of a texture."""
    seed: int = 0


SCALES = (Scale(1 / 64, 1, 3), Scale(1 / 64, 32, 40), Scale(1 / 256, 1 / 8, 300))
SPARE_SCALES = (
    Scale(1 / 64, 1, 8000, side=1024),
    *(scale._replace(seed=seed) for seed in range(1, 9) for scale in SCALES),
)
"""For a shader that has written nothing at the others."""


class Inputs:
    def __init__(self, scale: Scale) -> None:
        self._scale, self._random = scale, np.random.default_rng([scale.most_whole, scale.seed])

    def for_shader(self, interface: Interface) -> dict[str, Any]:
        static = {each.slot for each in interface.static_samplers}
        return {each.name: self._argument(each) for each in interface.resources if each.slot not in static}

    def _argument(self, resource: Resource) -> object:
        match resource.kind:
            case Kind.CONSTANT_BUFFER:
                return self._struct(resource.members)
            case Kind.COUNTER:
                return np.zeros(1, np.uint32)
            case Kind.SAMPLER:
                return al.Sampler("linear")
            case Kind.TEXTURE:
                assert resource.texel
                channels = 4 if resource.texel.channels == 3 else resource.texel.channels
                shape = (*[_LAYERS] * resource.layered, self._scale.side, self._scale.side, channels)
                return al.Texture(self._numbers(resource.texel.component, shape))
        if len(resource.dtypes) > 1:
            # Reflection does not place the members of these. As an integer, a float is a far index or a set of flags.
            return self._numbers("float32", (_ELEMENTS * resource.size // 4,)).view(np.uint8)
        return self._numbers((*resource.dtypes, "uint32")[0], (_ELEMENTS * max(resource.size // 4, 1),))

    def _struct(self, members: Sequence[Member]) -> dict[str, object]:
        return {each.name: self._member(each, each.shape) for each in members}

    def _member(self, member: Member, shape: tuple[int, ...]) -> object:
        if member.dtype:
            return self._numbers(member.dtype, shape).tolist()
        return [self._member(member, shape[1:]) for _ in range(shape[0])] if shape else self._struct(member.members)

    def _numbers(self, dtype: str, shape: tuple[int, ...]) -> NDArray[Any]:
        least, most, most_whole, *_ = self._scale
        if np.dtype(dtype).kind == "f":
            return np.asarray(np.exp(self._random.uniform(np.log(least), np.log(most), shape)), dtype)
        return np.asarray(self._random.integers(0, most_whole + 1, shape), dtype)
