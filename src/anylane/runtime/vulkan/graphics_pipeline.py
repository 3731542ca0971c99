"""A graphics pipeline of any stages, with the render pass that it draws in."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from anylane.ir import Port
from anylane.ir.ports import Primitives
from anylane.ir.sampler import Compare
from anylane.runtime.drawing import RenderState, StencilTest
from anylane.runtime.vulkan import vk
from anylane.runtime.vulkan.attachments import Attachments, check_attachments, create_render_pass
from anylane.runtime.vulkan.descriptors import PipelineLayout
from anylane.runtime.vulkan.gpu import Gpu
from anylane.runtime.vulkan.images import COMPARISONS
from anylane.runtime.vulkan.shader import Compiled

_ALL_CHANNELS = 0xF
_ENCODINGS = {"float32": "SFLOAT", "int32": "SINT", "uint32": "UINT"}
_FRONT_FACES = {"cw": vk.FRONT_FACE_CLOCKWISE, "ccw": vk.FRONT_FACE_COUNTER_CLOCKWISE}
_CULL_MODES = {"none": vk.CULL_MODE_NONE, "front": vk.CULL_MODE_FRONT_BIT, "back": vk.CULL_MODE_BACK_BIT}


class VertexLayout(NamedTuple):
    """A `VertexBuffer` without its data."""

    stride: int
    per_instance: bool
    attributes: tuple[tuple[Port, int], ...]


class GraphicsPipeline:
    """Stage number N has descriptor set N. The viewports and the scissors are dynamic."""

    def __init__(
        self, stages: Sequence[Compiled], state: RenderState, vertices: Sequence[VertexLayout], attachments: Attachments
    ) -> None:
        gpu = stages[0].gpu
        check_attachments(gpu, attachments, blends=state.blend is not None)
        self.viewport_count = _viewport_count(gpu, len(attachments.frame.viewports))
        owner = gpu.lifetime_of(self)
        visible = {binding: code.stage_bit for code in stages for binding in code.output.layout.bindings}
        self.layout = PipelineLayout(gpu, owner, visible)
        self.render_pass = create_render_pass(gpu, owner, attachments)
        with ExitStack() as temporary:
            self.handle = gpu.create_pipeline(
                owner,
                "Graphics",
                pStages=[code.stage_info(temporary) for code in stages],
                **_input_states(gpu, state, vertices),
                pTessellationState=_tessellation_state(stages),
                **_raster_states(state, attachments.frame.samples, self.viewport_count),
                **_output_states(state, attachments),
                layout=self.layout.handle,
                renderPass=self.render_pass,
            )


def _input_states(gpu: Gpu, state: RenderState, vertices: Sequence[VertexLayout]) -> dict[str, Any]:
    gpu.offers.check_limit("maxVertexInputBindings", len(vertices))
    bindings, attributes = [], []
    for number, (stride, per_instance, ports) in enumerate(vertices):
        gpu.offers.check_limit("maxVertexInputBindingStride", stride)
        rate = vk.VERTEX_INPUT_RATE_INSTANCE if per_instance else vk.VERTEX_INPUT_RATE_VERTEX
        bindings.append(vk.VertexInputBindingDescription(binding=number, stride=stride, inputRate=rate))
        for port, offset in ports:
            gpu.offers.check_limit("maxVertexInputAttributeOffset", offset)
            channels = "".join(f"{letter}32" for letter in "RGBA"[: port.columns])
            format = getattr(vk, f"FORMAT_{channels}_{_ENCODINGS[port.dtype]}")
            attributes.append(
                vk.VertexInputAttributeDescription(location=port.location, binding=number, format=format, offset=offset)
            )
    return {
        "pVertexInputState": vk.PipelineVertexInputStateCreateInfo(
            pVertexBindingDescriptions=bindings, pVertexAttributeDescriptions=attributes
        ),
        "pInputAssemblyState": vk.PipelineInputAssemblyStateCreateInfo(
            topology=_constant("PRIMITIVE_TOPOLOGY", state.topology),
            primitiveRestartEnable="strip" in state.topology,
        ),
    }


def _tessellation_state(stages: Sequence[Compiled]) -> Any:
    for code in stages:
        if code.interface.stage == "hull":
            return vk.PipelineTessellationStateCreateInfo(
                patchControlPoints=max((code.interface.primitives or Primitives()).vertices_in, 1)
            )
    return None


def _viewport_count(gpu: Gpu, given: int) -> int:
    """With several, the first stands for all that are not given, as in Direct3D."""
    gpu.offers.check_limit("maxViewports", given)
    return gpu.offers.limits["maxViewports"] if given > 1 else 1


def _raster_states(state: RenderState, samples: int, viewports: int) -> dict[str, Any]:
    return {
        "pViewportState": vk.PipelineViewportStateCreateInfo(viewportCount=viewports, scissorCount=viewports),
        "pDynamicState": vk.PipelineDynamicStateCreateInfo(
            pDynamicStates=[vk.DYNAMIC_STATE_VIEWPORT, vk.DYNAMIC_STATE_SCISSOR]
        ),
        "pRasterizationState": vk.PipelineRasterizationStateCreateInfo(
            cullMode=_CULL_MODES[state.cull], frontFace=_FRONT_FACES[state.front_face], lineWidth=1.0
        ),
        "pMultisampleState": vk.PipelineMultisampleStateCreateInfo(rasterizationSamples=samples),
    }


def _output_states(state: RenderState, attachments: Attachments) -> dict[str, Any]:
    source, destination = map(_blend_factor, state.blend or ("one", "zero"))
    blending = vk.PipelineColorBlendAttachmentState(
        blendEnable=state.blend is not None,
        srcColorBlendFactor=source,
        dstColorBlendFactor=destination,
        srcAlphaBlendFactor=source,
        dstAlphaBlendFactor=destination,
        colorWriteMask=_ALL_CHANNELS,
    )
    return {
        "pColorBlendState": vk.PipelineColorBlendStateCreateInfo(pAttachments=[blending] * len(attachments.colors)),
        "pDepthStencilState": vk.PipelineDepthStencilStateCreateInfo(
            depthTestEnable=attachments.has_depth,
            depthWriteEnable=attachments.has_depth,
            depthCompareOp=COMPARISONS[Compare(state.depth_compare)],
            **_stencil_state(attachments.frame.stencil),
        ),
    }


def _stencil_state(test: StencilTest | None) -> dict[str, Any]:
    if test is None:
        return {}
    face = vk.StencilOpState(compareOp=COMPARISONS[Compare(test.compare)], compareMask=0xFF)
    return {"stencilTestEnable": True, "front": face, "back": face}


def _blend_factor(name: str) -> int:
    return _constant("BLEND_FACTOR", f"{name}-color" if name.endswith(("src", "src1", "dst")) else name)


def _constant(enumeration: str, name: str) -> int:
    """The member that has this name in WebGPU."""
    return int(getattr(vk, f"{enumeration}_{name.replace('-', '_').upper()}"))
