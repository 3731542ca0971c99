"""Reads the keywords of `Renderer` and of its `draw` that set fixed functions."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from anylane.api.graphics.geometry import checked_count
from anylane.errors import LaunchError
from anylane.runtime.drawing import MOST_ELEMENTS
from anylane.runtime.render_state import (
    ALL_BITS,
    Blend,
    DepthBias,
    DynamicState,
    Merge,
    Scissor,
    Stencil,
    StencilState,
    Viewport,
    finite,
)
from anylane.runtime.textures import Extent, Image

_CHANNELS = "rgba"
_SAMPLE_COUNTS = 1, 2, 4, 8, 16, 32, 64


class Merges:
    """`blend` and `write_mask`, each of which is one for all the targets or a list."""

    def __init__(self, blend: Any, write_mask: Any) -> None:
        is_list = _is_list(blend) and not any(isinstance(each, str) for each in blend)
        self._blends = [*map(_blend, blend)] if is_list else _blend(blend)
        self._masks = [*map(_mask, write_mask)] if _is_list(write_mask) else _mask(write_mask)
        blends = [each for each in (self._blends if isinstance(self._blends, list) else [self._blends]) if each]
        rules = (rule for each in blends for rule in (each, each.alpha or each))
        self.has_two_sources = any("src1" in rule.src_factor + rule.dst_factor for rule in rules)

    def for_targets(self, images: Sequence[Image], written: Collection[int]) -> tuple[Merge, ...]:
        """One that the shader has not `written` stays as it is."""
        blends, masks = _each("blend", self._blends, len(images)), _each("write_mask", self._masks, len(images))
        for number, (image, blend) in enumerate(zip(images, blends, strict=True)):
            if blend and image.format.encoding.is_integer:
                raise LaunchError(f"a render target of integers cannot be blended; give number {number} no blend")
        merges = enumerate(map(Merge, blends, masks))
        return tuple(merge if number in written else Merge(None, 0) for number, merge in merges)


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _each(name: str, given: Any, count: int) -> list[Any]:
    if isinstance(given, list) and len(given) != count:
        raise LaunchError(f"{name} is a list of {len(given)}, but the draw has {count} targets; give one for each")
    return given if isinstance(given, list) else [given] * count


def _blend(given: Any) -> Blend | None:
    if given is None or isinstance(given, Blend):
        return given
    if not _is_list(given) or len(given) != 2:
        raise LaunchError(f"blend must be an al.Blend or two factors, such as ('src-alpha', 'one'), not {given!r}")
    return Blend(*given)


def _mask(letters: object) -> int:
    if not isinstance(letters, str) or letters.strip(_CHANNELS):
        raise LaunchError(f"write_mask must be letters of {_CHANNELS!r}, such as 'rgb' or '', not {letters!r}")
    return sum(1 << bit for bit, letter in enumerate(_CHANNELS) if letter in letters)


def checked_samples(samples: Any) -> int:
    if not isinstance(samples, int | np.integer) or samples not in _SAMPLE_COUNTS:
        raise LaunchError(f"samples must be a power of two up to {_SAMPLE_COUNTS[-1]}, such as 4, not {samples!r}")
    return int(samples)


def checked_truth(name: str, value: object) -> bool:
    if not isinstance(value, int | np.bool_):
        raise LaunchError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def checked_bias(constant: object, slope_scale: object, clamp: object, has_no_area: bool) -> DepthBias:
    bias = DepthBias(
        checked_count("depth_bias", constant, least=-MOST_ELEMENTS),
        finite("depth_bias_slope_scale", slope_scale),
        finite("depth_bias_clamp", clamp),
    )
    if any(bias) and has_no_area:
        raise LaunchError("only triangles take a depth bias; for points and lines, add it in the vertex shader")
    return bias


def checked_stencil(front: Stencil | None, back: Stencil | None, read_mask: object, write_mask: object) -> StencilState:
    for name, face in (("stencil", front), ("stencil_back", back)):
        if not isinstance(face, Stencil | None):
            raise LaunchError(f"a Renderer's {name} must be an al.Stencil, not {type(face).__name__}")
    return StencilState(
        front or Stencil(),
        back or front or Stencil(),
        checked_count("stencil_read_mask", read_mask, ALL_BITS),
        checked_count("stencil_write_mask", write_mask, ALL_BITS),
    )


def dynamic_state(extent: Extent, viewport: Any, scissor: Any, reference: object, constant: Any) -> DynamicState:
    whole = 0, 0, extent.width, extent.height
    viewports = [_viewport(each) for each in _listed(whole if viewport is None else viewport)]
    scissors = [_scissor(each, extent) for each in _listed(whole if scissor is None else scissor)]
    if len(scissors) not in (1, len(viewports)):
        raise LaunchError(f"there are {len(scissors)} scissors for {len(viewports)} viewports; give one, or as many")
    if not _is_list(constant) or len(constant) != len(_CHANNELS):
        raise LaunchError(f"blend_constant must be red, green, blue and alpha, not {constant!r}")
    return DynamicState(
        tuple(zip(viewports, scissors * len(viewports), strict=False)),
        checked_count("stencil_reference", reference, ALL_BITS),
        tuple(finite("blend_constant", each) for each in constant),
    )


def _listed(given: Any) -> Sequence[Any]:
    """One rectangle or several."""
    is_several = _is_list(given) and len(given) and (_is_list(given[0]) or isinstance(given[0], Viewport))
    return list(given) if is_several else [given]


def _viewport(given: Any) -> Viewport:
    if isinstance(given, Viewport):
        return given
    if not _is_list(given) or len(given) not in (4, 6):
        raise LaunchError(f"a viewport is an al.Viewport, or (x, y, width, height), not {given!r}")
    return Viewport(*given)


def _scissor(given: Any, extent: Extent) -> Scissor:
    if not _is_list(given) or len(given) != len(Scissor._fields):
        raise LaunchError(f"a scissor is (x, y, width, height), not {given!r}")
    starts = [checked_count("a scissor's corner", each, least=-MOST_ELEMENTS) for each in given[:2]]
    sides = [checked_count("a scissor's side", each) for each in given[2:]]
    left, top, right, bottom = np.clip([starts, np.add(starts, sides)], 0, extent[:2]).ravel().tolist()
    return Scissor(left, top, right - left, bottom - top)
