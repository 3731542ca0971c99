"""Refuses by name the draws that WebGPU, or this adapter, would reject."""

from __future__ import annotations

from math import ceil

from anylane.errors import UnsupportedError
from anylane.runtime.drawing import Draw
from anylane.runtime.gpu.images import DEPTHS_AND_STENCIL
from anylane.runtime.webgpu.adapter import ADAPTER_FORMATS, Adapter
from anylane.runtime.webgpu.textures import can_draw_into

_SAMPLE_COUNTS = 1, 4


def check_draw(draw: Draw, adapter: Adapter) -> None:
    state, targets = draw.state, draw.targets
    if state.samples not in _SAMPLE_COUNTS:
        raise UnsupportedError(f"WebGPU has 1 or 4 samples a pixel, not {state.samples}; try vulkan")
    for number, (image, merge) in enumerate(zip(targets.colors, state.merges, strict=True)):
        format = image.format
        if not can_draw_into(adapter, format):
            raise UnsupportedError(f"WebGPU cannot draw into {format}; give render target {number} another format")
        if merge.blend and format.name.endswith("32float") and "float32-blendable" not in adapter.features:
            raise UnsupportedError(f"this adapter cannot blend {format}; make render target {number} float16")
        is_wide = format.fields[0].width == 32 and format.name != "r32float"
        if state.samples > 1 and is_wide and ADAPTER_FORMATS not in adapter.features:
            raise UnsupportedError(f"this adapter cannot multisample {format}; give render target {number} 16 bits")
    if targets.stencil and DEPTHS_AND_STENCIL not in adapter.features:
        raise UnsupportedError(f"a stencil needs {DEPTHS_AND_STENCIL}, which this adapter lacks; draw on vulkan")
    viewport, _ = draw.dynamic.viewports[0]
    sides = (ceil(abs(each)) for each in (viewport.x, viewport.y, viewport.width, viewport.height))
    needed = {"maxTextureDimension2D": max(*targets.extent[:2], *sides), "maxColorAttachments": len(targets.colors)}
    for limit, amount in needed.items():
        if amount > (offered := adapter.limits[limit]):
            raise UnsupportedError(f"the draw needs {limit} to be {amount}, but this adapter has {offered}; split it")
