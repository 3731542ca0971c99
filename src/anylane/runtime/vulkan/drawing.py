"""Draws into images, and reads them back."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, lru_cache, partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anylane.errors import UnsupportedError
from anylane.ir import Module, Size, SystemValue
from anylane.ir.sizes import round_up
from anylane.passes.graphics.link import without_routing
from anylane.passes.graphics.render_targets import keep_targets, written_targets
from anylane.runtime import Arguments
from anylane.runtime.drawing import Draw, RenderState, VertexBuffer, Viewport
from anylane.runtime.shared.kept import MOST_KEPT
from anylane.runtime.shared.launches import (
    describe_stage,
    facts_of_draw,
)
from anylane.runtime.vulkan import vk
from anylane.runtime.vulkan.attachments import Attachments, begin_pass, upload_attachments
from anylane.runtime.vulkan.buffers import Buffer
from anylane.runtime.vulkan.commands import Commands, record
from anylane.runtime.vulkan.descriptors import Transfers, upload_stages
from anylane.runtime.vulkan.gpu import Gpu, Settings, current_gpu
from anylane.runtime.vulkan.graphics_pipeline import GraphicsPipeline, VertexLayout
from anylane.runtime.vulkan.images import bytes_of
from anylane.runtime.vulkan.portability import STRIDE_ALIGNMENT
from anylane.runtime.vulkan.shader import Code, Shader


class VulkanDrawing:
    def __init__(self, settings: Settings, stages: Sequence[Module], state: RenderState, fast_math: bool) -> None:
        self._settings = settings
        self._state = state
        self._shaders = cache(partial(_fit_to_frame, stages, fast_math))
        self._targets = written_targets(stages[-1])
        self._pipeline = lru_cache(MOST_KEPT)(GraphicsPipeline)

    def draw(self, arguments: Sequence[Arguments], draw: Draw) -> None:
        gpu = current_gpu(self._settings)
        if not gpu.can_draw:
            raise UnsupportedError("this Vulkan device cannot draw; choose another with $ANYLANE_VULKAN_DEVICE")
        draw = replace(draw, vertex_buffers=[_with_aligned_rows(gpu, each) for each in draw.vertex_buffers])
        extent = draw.extent
        gpu.offers.check_limit("maxFramebufferWidth", extent.width)
        gpu.offers.check_limit("maxFramebufferHeight", extent.height)
        colors = tuple(image.format if number in self._targets else None for number, image in enumerate(draw.targets))
        attachments = Attachments(colors, draw.depth is not None, draw.frame)
        vertices = tuple(VertexLayout(each.stride, each.per_instance, each.attributes) for each in draw.vertex_buffers)
        shaders = self._shaders(len(colors), len(draw.viewports))
        with ExitStack() as bindings:
            stages = [
                bindings.enter_context(shader.bind(gpu, given, partial(describe_stage, group)))
                for group, (shader, given) in enumerate(zip(shaders, arguments, strict=True))
            ]
            pipeline = self._pipeline(tuple(code for code, _ in stages), self._state, vertices, attachments)
            if draw.groups is not None:
                _check_groups(gpu, stages[0][0], draw.groups)
            with record(gpu) as commands:
                transfers = _bind_arguments(commands, pipeline, stages, draw)
                images = upload_attachments(commands, attachments, draw)
                _bind_vertices(commands, draw)
                commands.barrier()
                begin_pass(commands, pipeline.render_pass, attachments, images, extent)
                _set_viewports(commands, draw.viewports, pipeline.viewport_count)
                _send(commands, draw)
                vk.cmdEndRenderPass(commands.handle)
                commands.barrier()
                for each in transfers:
                    each.download()
                for image in images:
                    image.download(commands)


def _fit_to_frame(stages: Sequence[Module], fast_math: bool, targets: int, viewports: int) -> list[Shader]:
    single = {SystemValue.LAYER} if viewports > 1 else {SystemValue.LAYER, SystemValue.VIEWPORT_INDEX}
    producer, fragment = without_routing(stages[-2], stages[-1], single)
    return [Shader(module, fast_math) for module in (*stages[:-2], producer, keep_targets(fragment, targets))]


def _with_aligned_rows(gpu: Gpu, buffer: VertexBuffer) -> VertexBuffer:
    if (stride := round_up(buffer.stride, gpu.offers.limits.get(STRIDE_ALIGNMENT, 1))) == buffer.stride:
        return buffer
    rows = np.pad(buffer.data.reshape(-1, buffer.stride), ((0, 0), (0, stride - buffer.stride)))
    return buffer._replace(data=rows.reshape(-1), stride=stride)


def _check_groups(gpu: Gpu, first: Code, groups: Size) -> None:
    kind = "Mesh" if first.module.interface.stage == "mesh" else "Task"
    for axis, count in enumerate(groups):
        gpu.offers.check_limit(f"max{kind}WorkGroupCount[{axis}]", count)
    gpu.offers.check_limit(f"max{kind}WorkGroupTotalCount", prod(groups))


def _bind_arguments(
    commands: Commands, pipeline: GraphicsPipeline, stages: Sequence[tuple[Code, Arguments]], draw: Draw
) -> list[Transfers]:
    transfers, descriptors = upload_stages(commands, stages, facts_of_draw(draw))
    vk.cmdBindPipeline(commands.handle, vk.PIPELINE_BIND_POINT_GRAPHICS, pipeline.handle)
    pipeline.layout.bind(commands, vk.PIPELINE_BIND_POINT_GRAPHICS, descriptors)
    return transfers


def _bind_vertices(commands: Commands, draw: Draw) -> None:
    def upload(data: NDArray[Any], usage: int) -> Any:
        return Buffer.filled(commands, bytes_of(data), data.nbytes, usage).handle

    for number, each in enumerate(draw.vertex_buffers):
        vk.cmdBindVertexBuffers(commands.handle, number, 1, [upload(each.data, vk.BUFFER_USAGE_VERTEX_BUFFER_BIT)], [0])
    if draw.indices is not None:
        indices = upload(draw.indices, vk.BUFFER_USAGE_INDEX_BUFFER_BIT)
        vk.cmdBindIndexBuffer(commands.handle, indices, 0, vk.INDEX_TYPE_UINT32)


def _set_viewports(commands: Commands, given: Sequence[Viewport], count: int) -> None:
    for number in range(count):
        x, y, width, height, near, far, scissor = given[number if number < len(given) else 0]
        # The IR's y points up.
        flipped = vk.Viewport(x=x, y=y + height, width=width, height=-height, minDepth=near, maxDepth=far)
        vk.cmdSetViewport(commands.handle, number, 1, flipped)
        vk.cmdSetScissor(commands.handle, number, 1, vk.Rect2D(offset=scissor[:2], extent=scissor[2:]))


def _send(commands: Commands, draw: Draw) -> None:
    if draw.groups is not None:
        vk.extension(commands.gpu.instance, "CmdDrawMeshTasksEXT")(commands.handle, *draw.groups)
    elif draw.indices is None:
        vk.cmdDraw(commands.handle, draw.count, draw.instances, draw.base_vertex, draw.base_instance)
    else:
        vk.cmdDrawIndexed(commands.handle, draw.count, draw.instances, 0, draw.base_vertex, draw.base_instance)
