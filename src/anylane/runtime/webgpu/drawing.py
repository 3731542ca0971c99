"""The step of a draw. The vertex stage binds in group 0, and the fragment stage in group 1."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import wgpu
from cachetools import LRUCache

from anylane.backends.launch import Launch as Situation
from anylane.backends.layout import vertex_format
from anylane.backends.wgsl.ports import BUILTINS, DEPTHS
from anylane.errors import UnsupportedError
from anylane.ir import Module, Shape, SystemValue
from anylane.passes.graphics.distances import cull_by_discarding, pass_on_distances
from anylane.passes.graphics.link import with_zero_inputs, without_routing
from anylane.passes.graphics.ports import without_point_size
from anylane.passes.graphics.render_targets import written_targets
from anylane.runtime.cache import MOST_KEPT
from anylane.runtime.code import Code
from anylane.runtime.drawing import Draw, RenderState, VertexBuffer
from anylane.runtime.gpu.bindings import Bindings
from anylane.runtime.gpu.schedule import Step
from anylane.runtime.textures import Image
from anylane.runtime.webgpu.compiled import Compiled
from anylane.runtime.webgpu.device import WebGpuDevice
from anylane.runtime.webgpu.draw_limits import check_draw
from anylane.runtime.webgpu.schedule import Encoder, WebGpuSchedule
from anylane.runtime.webgpu.textures import FLOAT_DEPTHS, create_view

_ONLY_ONE = {SystemValue.LAYER, SystemValue.VIEWPORT_INDEX, SystemValue.VIEW_INDEX}


class WebGpuDrawing:
    def __init__(self, device: WebGpuDevice, stages: Sequence[Module], state: RenderState, fast_math: bool) -> None:
        for module in stages:
            if module.interface.stage not in BUILTINS:
                raise UnsupportedError(f"WebGPU has no {module.interface.stage} stage; draw on vulkan")
        self._adapter = device.adapter
        self._state = state
        self._chooses_viewport = any(port.system is SystemValue.VIEWPORT_INDEX for port in stages[0].interface.outputs)
        stages = [with_zero_inputs(each, _ONLY_ONE) for each in without_routing(stages[0], stages[1], _ONLY_ONE)]
        if state.topology != "point-list":
            stages = [without_point_size(stages[0]), stages[1]]
        stages = cull_by_discarding(*pass_on_distances(*stages))
        self._shaders = [device.load(Code.of(module), False, fast_math) for module in stages]
        self._targets = written_targets(stages[-1])
        self._writes_depth = any(port.system in DEPTHS for port in stages[-1].interface.outputs)
        self._pipelines: LRUCache[Hashable, Any] = LRUCache(MOST_KEPT)

    @property
    def _device(self) -> Any:
        return self._adapter.device

    def steps_of(self, draw: Draw, schedule: WebGpuSchedule) -> list[Step]:
        check_draw(draw, self._state, self._adapter)
        if self._chooses_viewport and len(draw.viewports) > 1:
            raise UnsupportedError(
                "WebGPU has one viewport, and the vertex shader chooses among several; draw on vulkan"
            )
        bindings = schedule.bindings()
        stages = schedule.stages(self._shaders, draw.arguments, lambda earlier: Situation(group=len(earlier)))
        pipeline = self._pipeline([stage.compiled for stage in stages], draw)
        groups = [stage.compiled.bind_groups(bindings.fill(stage, draw.facts)) for stage in stages]
        attachments = self._attachments(draw, bindings)
        vertices = [schedule.constants.add(each.data) for each in draw.vertex_buffers]
        indices = draw.indices and schedule.constants.add(draw.indices)

        def encode(encoder: Encoder) -> None:
            render = encoder.between_passes().begin_render_pass(**attachments)
            _set_viewport(render, draw)
            render.set_pipeline(pipeline)
            for number, own in enumerate(groups):
                if own:
                    render.set_bind_group(number, own[number])
            for slot, (memory, offset, size) in enumerate(vertices):
                render.set_vertex_buffer(slot, memory.handle, offset, size)
            if indices:
                render.set_index_buffer(indices.memory.handle, "uint32", indices.offset, indices.size)
                render.draw_indexed(draw.count, draw.instances, 0, draw.base_vertex, draw.base_instance)
            else:
                render.draw(draw.count, draw.instances, draw.base_vertex, draw.base_instance)
            render.end()

        return schedule.step(bindings, encode)

    # Pipelines

    def _pipeline(self, stages: Sequence[Compiled], draw: Draw) -> Any:
        (vertex, fragment), state = stages, self._state
        is_strip = state.topology.endswith("strip")
        # WebGPU wants somewhere to put a depth, where other APIs drop it.
        compare = state.depth_compare if draw.depth else "always" if self._writes_depth else None
        descriptor = {
            "vertex": vertex.stage | {"buffers": list(map(_buffer_layout, draw.vertex_buffers))},
            "fragment": fragment.stage | {"targets": [self._blending(*each) for each in enumerate(draw.targets)]},
            "primitive": {"topology": state.topology, "cull_mode": state.cull, "front_face": state.front_face}
            | ({"strip_index_format": "uint32"} if is_strip else {}),
            "depth_stencil": compare
            and {"format": FLOAT_DEPTHS, "depth_write_enabled": True, "depth_compare": compare},
            "multisample": {"count": draw.frame.samples},
        }
        if (key := (*stages, repr(descriptor))) not in self._pipelines:
            nothing = self._device.create_bind_group_layout(entries=[])
            layouts = [each.group_layouts[-1] if each.group_layouts else nothing for each in stages]
            layout = self._device.create_pipeline_layout(bind_group_layouts=layouts)
            self._pipelines[key] = self._device.create_render_pipeline(layout=layout, **descriptor)
        return self._pipelines[key]

    def _blending(self, number: int, image: Image) -> dict[str, Any]:
        if number not in self._targets:
            return {"format": image.format.name, "write_mask": 0}
        if self._state.blend is None:
            return {"format": image.format.name}
        factors = dict(zip(("src_factor", "dst_factor"), self._state.blend, strict=True), operation="add")
        return {"format": image.format.name, "blend": {"color": factors, "alpha": factors}}

    # Targets

    def _attachments(self, draw: Draw, bindings: Bindings) -> dict[str, Any]:
        def blank(format: str) -> Any:
            size, usage, samples = draw.extent[:3], wgpu.TextureUsage.RENDER_ATTACHMENT, draw.frame.samples
            return self._device.create_texture(
                size=size, format=format, usage=usage, sample_count=samples
            ).create_view()

        def color(image: Image) -> dict[str, Any]:
            view = create_view(bindings.image(image, Shape.D2, True))
            if draw.frame.samples == 1:
                return {"view": view, "load_op": "load", "store_op": "store"}
            return {"view": blank(image.format.name), "resolve_target": view, "load_op": "clear", "store_op": "store"}

        depth = None
        if draw.depth and draw.frame.samples == 1:
            depth = {"view": create_view(bindings.image(draw.depth, Shape.D2, True)), "depth_load_op": "load"}
        elif draw.depth or self._writes_depth:
            depth = {"view": blank(FLOAT_DEPTHS), "depth_load_op": "clear", "depth_clear_value": 1.0}
        return {
            "color_attachments": [color(image) for image in draw.targets],
            "depth_stencil_attachment": depth and depth | {"depth_store_op": "store"},
        }


def _buffer_layout(buffer: VertexBuffer) -> dict[str, Any]:
    attributes = [
        {"format": vertex_format(port), "offset": offset, "shader_location": port.location}
        for port, offset in buffer.attributes
    ]
    step = "instance" if buffer.per_instance else "vertex"
    return {"array_stride": buffer.stride, "step_mode": step, "attributes": attributes}


def _set_viewport(render: Any, draw: Draw) -> None:
    """WebGPU wants the scissor inside the targets."""
    *viewport, (x, y, width, height), right, bottom = *draw.viewports[0], *draw.extent[:2]
    x, y = min(x, right), min(y, bottom)
    render.set_viewport(*viewport)
    render.set_scissor_rect(x, y, min(width, right - x), min(height, bottom - y))
