"""Refuses by name the draws that WebGPU, or this adapter, would reject."""

from __future__ import annotations

from anylane.errors import UnsupportedError
from anylane.runtime.drawing import Draw, RenderState
from anylane.runtime.webgpu.adapter import ADAPTER_FORMATS, Adapter
from anylane.runtime.webgpu.textures import can_draw_into

_SAMPLE_COUNTS = 1, 4


def check_draw(draw: Draw, state: RenderState, adapter: Adapter) -> None:
    for number, image in enumerate(draw.targets):
        if not can_draw_into(adapter, image.format):
            raise UnsupportedError(
                f"WebGPU cannot draw into {image.format}; give render target {number} another format"
            )
        if state.blend and image.format.name.endswith("32float") and "float32-blendable" not in adapter.features:
            raise UnsupportedError(f"this adapter cannot blend {image.format}; make render target {number} float16")
        is_wide = image.format.name.endswith("32float") and ADAPTER_FORMATS not in adapter.features
        if draw.frame.samples > 1 and (is_wide or image.format.encoding.is_integer):
            raise UnsupportedError(f"this adapter cannot resolve the samples of {image.format}; draw on vulkan")
    if draw.frame.stencil or draw.frame.samples not in _SAMPLE_COUNTS:
        raise UnsupportedError("a draw on webgpu has 1 or 4 samples a pixel, and no stencil test; draw on vulkan")
    arrays = [*(each.data for each in draw.vertex_buffers), draw.indices]
    needed = {
        "maxTextureDimension2D": max(draw.extent[:2]),
        "maxColorAttachments": len(draw.targets),
        "maxBufferSize": max((len(each) for each in arrays if each is not None), default=0),
    }
    for limit, amount in needed.items():
        if amount > (offered := adapter.limits[limit]):
            raise UnsupportedError(f"the draw needs {limit} to be {amount}, but this adapter has {offered}; split it")
