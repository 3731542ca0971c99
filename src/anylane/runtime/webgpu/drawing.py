"""Draws into textures, and reads them back. The vertex stage binds in group 0, and the fragment stage in group 1."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import wgpu
from numpy.typing import NDArray

from anylane.backends.layout import vertex_format
from anylane.backends.wgsl.ports import BUILTINS, DEPTHS
from anylane.errors import UnsupportedError
from anylane.ir import Module, Shape, SystemValue
from anylane.ir.formats import FORMATS
from anylane.passes.graphics.distances import cull_by_discarding, pass_on_distances
from anylane.passes.graphics.link import with_zero_inputs, without_routing
from anylane.passes.graphics.render_targets import written_targets
from anylane.runtime import Arguments
from anylane.runtime.drawing import Draw, RenderState, VertexBuffer
from anylane.runtime.shared.kept import Kept
from anylane.runtime.shared.launches import (
    describe_stage,
    facts_of_draw,
)
from anylane.runtime.textures import Extent, Image
from anylane.runtime.webgpu import textures
from anylane.runtime.webgpu.adapter import Adapter
from anylane.runtime.webgpu.compiled import Compiled, Transfers
from anylane.runtime.webgpu.draw_limits import check_draw
from anylane.runtime.webgpu.shader import Shader

_ONLY_ONE = {SystemValue.LAYER, SystemValue.VIEWPORT_INDEX, SystemValue.VIEW_INDEX}
_DEPTH_FORMAT = "depth32float"
_FILL_DEPTH = """
@group(0) @binding(0) var depths: texture_2d<f32>;

@vertex fn corner(@builtin(vertex_index) index: u32) -> @builtin(position) vec4f {
    return vec4f(f32(index & 1u) * 4.0 - 1.0, f32(index & 2u) * 2.0 - 1.0, 0.0, 1.0);
}

@fragment fn copy(@builtin(position) position: vec4f) -> @builtin(frag_depth) f32 {
    return textureLoad(depths, vec2u(position.xy), 0).x;
}
"""


class WebGpuDrawing:
    def __init__(self, adapter: Adapter, stages: Sequence[Module], state: RenderState, fast_math: bool) -> None:
        for module in stages:
            if module.interface.stage not in BUILTINS:
                raise UnsupportedError(f"WebGPU has no {module.interface.stage} stage; draw on vulkan")
        self._adapter = adapter
        self._state = state
        self._chooses_viewport = any(port.system is SystemValue.VIEWPORT_INDEX for port in stages[0].interface.outputs)
        stages = [with_zero_inputs(each, _ONLY_ONE) for each in without_routing(stages[0], stages[1], _ONLY_ONE)]
        stages = cull_by_discarding(*pass_on_distances(*stages))
        self._shaders = [Shader(adapter, module, fast_math) for module in stages]
        self._writes_depth = any(port.system in DEPTHS for port in stages[-1].interface.outputs)
        self._pipelines: Kept[Hashable, Any] = Kept()

    @property
    def _device(self) -> Any:
        return self._adapter.device

    def draw(self, arguments: Sequence[Arguments], draw: Draw) -> None:
        check_draw(draw, self._state, self._adapter)
        if self._chooses_viewport and len(draw.viewports) > 1:
            raise UnsupportedError(
                "WebGPU has one viewport, and the vertex shader chooses among several; draw on vulkan"
            )
        compare = self._state.depth_compare
        if draw.depth is None and self._writes_depth:
            # WebGPU wants somewhere to put a depth, where other APIs drop it.
            draw, compare = replace(draw, depth=np.zeros(draw.extent[1::-1], np.float32)), "always"
        with self._adapter.session(), ExitStack() as allocations:
            chosen = [
                shader.choose(given, partial(describe_stage, group))
                for group, (shader, given) in enumerate(zip(self._shaders, arguments, strict=True))
            ]
            pipeline = self._pipeline([compiled for compiled, _ in chosen], draw, compare)
            transfers = [Transfers(compiled, bound.arguments, allocations) for compiled, bound in chosen]
            for each in transfers:
                each.fill_parameters(facts_of_draw(draw))
            targets = [self._target(image, allocations) for image in draw.targets]
            encoder, depth = self._device.create_command_encoder(), None
            if draw.frame.samples > 1:
                render = self._begin_multisampled(encoder, targets, draw, allocations)
            else:
                depth = None if draw.depth is None else self._depth(draw.depth, allocations)
                render = _begin(encoder, targets, depth)
            _set_viewport(render, draw)
            render.set_pipeline(pipeline)
            for group, each in enumerate(transfers):
                render.set_bind_group(group, each.groups[group])
            self._send_vertices(render, draw, allocations)
            render.end()
            self._adapter.queue.submit(encoder)

            for each in transfers:
                each.download()
            for texture, image in zip(targets, draw.targets, strict=True):
                self._adapter.queue.read_texture(texture, image.levels[0])
            if depth and draw.depth is not None:
                self._adapter.queue.read_texture(depth, draw.depth)
        for _, bound in chosen:
            bound.memory.write_back()

    def _send_vertices(self, render: Any, draw: Draw, allocations: ExitStack) -> None:
        def upload(data: NDArray[Any], usage: int) -> Any:
            buffer = self._device.create_buffer_with_data(data=data, usage=usage)
            allocations.callback(buffer.destroy)
            return buffer

        for slot, each in enumerate(draw.vertex_buffers):
            render.set_vertex_buffer(slot, upload(each.data, wgpu.BufferUsage.VERTEX))
        if draw.indices is None:
            render.draw(draw.count, draw.instances, draw.base_vertex, draw.base_instance)
        else:
            render.set_index_buffer(upload(draw.indices, wgpu.BufferUsage.INDEX), "uint32")
            render.draw_indexed(draw.count, draw.instances, 0, draw.base_vertex, draw.base_instance)

    # Pipelines

    def _pipeline(self, stages: Sequence[Compiled], draw: Draw, depth_compare: str) -> Any:
        (vertex, fragment), state = stages, self._state
        is_strip = state.topology.endswith("strip")
        descriptor = {
            "vertex": vertex.stage | {"buffers": list(map(_buffer_layout, draw.vertex_buffers))},
            "fragment": fragment.stage
            | {"targets": [self._blending(*each, fragment) for each in enumerate(draw.targets)]},
            "primitive": {"topology": state.topology, "cull_mode": state.cull, "front_face": state.front_face}
            | ({"strip_index_format": "uint32"} if is_strip else {}),
            "depth_stencil": None if draw.depth is None else _depth_state(depth_compare),
            "multisample": {"count": draw.frame.samples},
        }
        if (key := (*stages, repr(descriptor))) not in self._pipelines:
            layouts = [each.group_layouts[group] for group, each in enumerate(stages)]
            layout = self._device.create_pipeline_layout(bind_group_layouts=layouts)
            self._pipelines[key] = self._device.create_render_pipeline(layout=layout, **descriptor)
        return self._pipelines[key]

    def _blending(self, number: int, image: Image, fragment: Compiled) -> dict[str, Any]:
        if number not in written_targets(fragment.module):
            return {"format": image.format.name, "write_mask": 0}
        if self._state.blend is None:
            return {"format": image.format.name}
        factors = dict(zip(("src_factor", "dst_factor"), self._state.blend, strict=True), operation="add")
        return {"format": image.format.name, "blend": {"color": factors, "alpha": factors}}

    # Targets

    def _target(self, image: Image, allocations: ExitStack, usage: int = wgpu.TextureUsage.RENDER_ATTACHMENT) -> Any:
        texture = textures.upload(self._device, image, Shape.D2, usage)
        allocations.callback(texture.destroy)
        return texture

    def _begin_multisampled(self, encoder: Any, targets: Sequence[Any], draw: Draw, allocations: ExitStack) -> Any:
        def blank(format: str) -> Any:
            size, usage = draw.extent[:3], wgpu.TextureUsage.RENDER_ATTACHMENT
            texture = self._device.create_texture(
                size=size, format=format, usage=usage, sample_count=draw.frame.samples
            )
            allocations.callback(texture.destroy)
            return texture.create_view()

        depth = {"depth_load_op": "clear", "depth_clear_value": 1.0, "depth_store_op": "store"}
        return encoder.begin_render_pass(
            color_attachments=[
                {
                    "view": blank(each.format),
                    "resolve_target": each.create_view(),
                    "load_op": "clear",
                    "store_op": "store",
                }
                for each in targets
            ],
            depth_stencil_attachment=None if draw.depth is None else {"view": blank(_DEPTH_FORMAT), **depth},
        )

    def _depth(self, array: NDArray[np.float32], allocations: ExitStack) -> Any:
        """WebGPU copies nothing into a texture of float depths, so they are drawn into it."""
        height, width = array.shape
        image = Image(FORMATS["r32float"], Extent(width, height), (array,))
        source = self._target(image, allocations, wgpu.TextureUsage.TEXTURE_BINDING)
        usage = wgpu.TextureUsage.RENDER_ATTACHMENT | wgpu.TextureUsage.COPY_SRC
        depth = self._device.create_texture(size=source.size, format=_DEPTH_FORMAT, usage=usage)
        allocations.callback(depth.destroy)
        entries = [{"binding": 0, "resource": source.create_view()}]
        encoder = self._device.create_command_encoder()
        render = _begin(encoder, [], depth)
        pipeline = _depth_filler(self._device)
        render.set_pipeline(pipeline)
        layout = pipeline.get_bind_group_layout(0)
        render.set_bind_group(0, self._device.create_bind_group(layout=layout, entries=entries))
        render.draw(3)
        render.end()
        self._adapter.queue.submit(encoder)
        return depth


@lru_cache(maxsize=1)
def _depth_filler(device: Any) -> Any:
    module = device.create_shader_module(code=_FILL_DEPTH)
    return device.create_render_pipeline(
        layout="auto",
        vertex={"module": module, "entry_point": "corner"},
        fragment={"module": module, "entry_point": "copy", "targets": []},
        depth_stencil=_depth_state("always"),
    )


def _buffer_layout(buffer: VertexBuffer) -> dict[str, Any]:
    attributes = [
        {"format": vertex_format(port), "offset": offset, "shader_location": port.location}
        for port, offset in buffer.attributes
    ]
    step = "instance" if buffer.per_instance else "vertex"
    return {"array_stride": buffer.stride, "step_mode": step, "attributes": attributes}


def _depth_state(compare: str) -> dict[str, Any]:
    return {"format": _DEPTH_FORMAT, "depth_write_enabled": True, "depth_compare": compare}


def _set_viewport(render: Any, draw: Draw) -> None:
    """WebGPU wants the scissor inside the targets."""
    *viewport, (x, y, width, height), right, bottom = *draw.viewports[0], *draw.extent[:2]
    x, y = min(x, right), min(y, bottom)
    render.set_viewport(*viewport)
    render.set_scissor_rect(x, y, min(width, right - x), min(height, bottom - y))


def _begin(encoder: Any, targets: Sequence[Any], depth: Any) -> Any:
    return encoder.begin_render_pass(
        color_attachments=[{"view": each.create_view(), "load_op": "load", "store_op": "store"} for each in targets],
        depth_stencil_attachment=depth
        and {"view": depth.create_view(), "depth_load_op": "load", "depth_store_op": "store"},
    )
