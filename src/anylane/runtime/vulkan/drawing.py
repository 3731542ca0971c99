"""The step of a draw."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache, partial
from math import prod

import numpy as np

from anylane.backends.launch import Launch as Situation
from anylane.errors import UnsupportedError
from anylane.ir import Module, Shape, Size, SystemValue
from anylane.ir.sizes import round_up
from anylane.passes.graphics.link import without_routing
from anylane.passes.graphics.render_targets import keep_targets, written_targets
from anylane.runtime.cache import MOST_KEPT
from anylane.runtime.code import Code
from anylane.runtime.drawing import Draw, RenderState, VertexBuffer, Viewport
from anylane.runtime.gpu.device import GpuDevice
from anylane.runtime.gpu.schedule import Step
from anylane.runtime.gpu.shaders import Shader
from anylane.runtime.vulkan import vk
from anylane.runtime.vulkan.attachments import Attachments, beginning_of_pass
from anylane.runtime.vulkan.commands import Commands
from anylane.runtime.vulkan.gpu import Gpu
from anylane.runtime.vulkan.graphics_pipeline import GraphicsPipeline, VertexLayout
from anylane.runtime.vulkan.portability import STRIDE_ALIGNMENT
from anylane.runtime.vulkan.schedule import VulkanSchedule


class VulkanDrawing:
    def __init__(self, device: GpuDevice, stages: Sequence[Module], state: RenderState, fast_math: bool) -> None:
        self._state = state
        self._shaders = cache(partial(_fit_to_frame, device, stages, fast_math))
        self._targets = written_targets(stages[-1])
        self._pipeline = lru_cache(MOST_KEPT)(GraphicsPipeline)

    def steps_of(self, draw: Draw, schedule: VulkanSchedule) -> list[Step]:
        gpu, extent, bindings = schedule.gpu, draw.extent, schedule.bindings()
        if not gpu.can_draw:
            raise UnsupportedError("this Vulkan device cannot draw; choose another with $ANYLANE_VULKAN_DEVICE")
        gpu.offers.check_limit("maxFramebufferWidth", extent.width)
        gpu.offers.check_limit("maxFramebufferHeight", extent.height)
        colors = tuple(image.format if number in self._targets else None for number, image in enumerate(draw.targets))
        attachments = Attachments(colors, draw.depth is not None, draw.frame)
        buffers = [_with_aligned_rows(gpu, each) for each in draw.vertex_buffers]
        layouts = tuple(VertexLayout(each.stride, each.per_instance, each.attributes) for each in buffers)
        shaders = self._shaders(len(colors), len(draw.viewports))
        stages = schedule.stages(shaders, draw.arguments, lambda earlier: Situation(group=len(earlier)))
        pipeline = self._pipeline(tuple(stage.compiled for stage in stages), self._state, layouts, attachments)
        if draw.groups is not None:
            _check_groups(gpu, stages[0].layout.stage, draw.groups)

        filled = [bindings.fill(stage, draw.facts) for stage in stages]
        bind = schedule.descriptors.binder(pipeline, vk.PIPELINE_BIND_POINT_GRAPHICS, stages, filled)
        images = [image for image, format in zip(draw.targets, colors, strict=True) if format]
        images += [draw.depth] if draw.depth and attachments.copies_depth else []
        views = [bindings.image(image, Shape.D2, True) for image in images]
        begin = beginning_of_pass(gpu, schedule.owner, pipeline.render_pass, attachments, views, extent)
        vertices = [schedule.constants.add(each.data) for each in buffers]
        indices = draw.indices and schedule.constants.add(draw.indices)

        def encode(commands: Commands) -> None:
            bind(commands)
            for number, window in enumerate(vertices):
                vk.cmdBindVertexBuffers(commands.handle, number, 1, [window.memory.handle], [window.offset])
            if indices:
                vk.cmdBindIndexBuffer(commands.handle, indices.memory.handle, indices.offset, vk.INDEX_TYPE_UINT32)
            vk.cmdBeginRenderPass(commands.handle, begin, vk.SUBPASS_CONTENTS_INLINE)
            _set_viewports(commands, draw.viewports, pipeline.viewport_count)
            _send(gpu, commands, draw)
            vk.cmdEndRenderPass(commands.handle)

        return schedule.step(bindings, encode)


def _fit_to_frame(
    device: GpuDevice, stages: Sequence[Module], fast_math: bool, targets: int, viewports: int
) -> list[Shader]:
    single = {SystemValue.LAYER} if viewports > 1 else {SystemValue.LAYER, SystemValue.VIEWPORT_INDEX}
    producer, fragment = without_routing(stages[-2], stages[-1], single)
    modules = *stages[:-2], producer, keep_targets(fragment, targets)
    return [device.load(Code.of(module), False, fast_math) for module in modules]


def _check_groups(gpu: Gpu, stage: str, groups: Size) -> None:
    kind = "Mesh" if stage == "mesh" else "Task"
    for axis, count in enumerate(groups):
        gpu.offers.check_limit(f"max{kind}WorkGroupCount[{axis}]", count)
    gpu.offers.check_limit(f"max{kind}WorkGroupTotalCount", prod(groups))


def _with_aligned_rows(gpu: Gpu, buffer: VertexBuffer) -> VertexBuffer:
    if (stride := round_up(buffer.stride, gpu.offers.limits.get(STRIDE_ALIGNMENT, 1))) == buffer.stride:
        return buffer
    rows = np.pad(
        np.frombuffer(buffer.data, np.uint8).reshape(-1, buffer.stride), ((0, 0), (0, stride - buffer.stride))
    )
    return buffer._replace(data=rows.tobytes(), stride=stride)


def _set_viewports(commands: Commands, given: Sequence[Viewport], count: int) -> None:
    for number in range(count):
        x, y, width, height, near, far, scissor = given[number if number < len(given) else 0]
        # The IR's y points up.
        flipped = vk.Viewport(x=x, y=y + height, width=width, height=-height, minDepth=near, maxDepth=far)
        vk.cmdSetViewport(commands.handle, number, 1, flipped)
        vk.cmdSetScissor(commands.handle, number, 1, vk.Rect2D(offset=scissor[:2], extent=scissor[2:]))


def _send(gpu: Gpu, commands: Commands, draw: Draw) -> None:
    if draw.groups is not None:
        vk.extension(gpu.instance, "CmdDrawMeshTasksEXT")(commands.handle, *draw.groups)
    elif draw.indices is None:
        vk.cmdDraw(commands.handle, draw.count, draw.instances, draw.base_vertex, draw.base_instance)
    else:
        vk.cmdDrawIndexed(commands.handle, draw.count, draw.instances, 0, draw.base_vertex, draw.base_instance)
