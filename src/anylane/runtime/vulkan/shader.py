"""One stage's SPIR-V on the device, and the pipeline that a compute shader makes by itself."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from anylane.backends.layout import Output
from anylane.backends.spirv.features import FULL_SUBGROUPS
from anylane.ir import Interface
from anylane.runtime.vulkan import vk
from anylane.runtime.vulkan.descriptors import PipelineLayout
from anylane.runtime.vulkan.gpu import Gpu

STAGE_BITS: dict[str, int] = {
    "compute": vk.SHADER_STAGE_COMPUTE_BIT,
    "vertex": vk.SHADER_STAGE_VERTEX_BIT,
    "hull": vk.SHADER_STAGE_TESSELLATION_CONTROL_BIT,
    "domain": vk.SHADER_STAGE_TESSELLATION_EVALUATION_BIT,
    "geometry": vk.SHADER_STAGE_GEOMETRY_BIT,
    "amplification": vk.SHADER_STAGE_TASK_BIT_EXT,
    "mesh": vk.SHADER_STAGE_MESH_BIT_EXT,
    "fragment": vk.SHADER_STAGE_FRAGMENT_BIT,
    "ray_generation": vk.SHADER_STAGE_RAYGEN_BIT_KHR,
    "intersection": vk.SHADER_STAGE_INTERSECTION_BIT_KHR,
    "any_hit": vk.SHADER_STAGE_ANY_HIT_BIT_KHR,
    "closest_hit": vk.SHADER_STAGE_CLOSEST_HIT_BIT_KHR,
    "miss": vk.SHADER_STAGE_MISS_BIT_KHR,
    "callable": vk.SHADER_STAGE_CALLABLE_BIT_KHR,
}


@dataclass(frozen=True, eq=False)
class Compiled:
    gpu: Gpu
    interface: Interface
    output: Output

    @property
    def stage_bit(self) -> int:
        return STAGE_BITS[self.interface.stage]

    @cached_property
    def compute_pipeline(self) -> ComputePipeline:
        return ComputePipeline(self)

    def stage_info(self, owner: ExitStack) -> Any:
        """A VkPipelineShaderStageCreateInfo, which lasts as long as `owner`."""
        code, layout, size = self.output.code, self.output.layout, None
        if layout.subgroup_size and self.gpu.offers.most_subgroups:
            size = vk.PipelineShaderStageRequiredSubgroupSizeCreateInfo(requiredSubgroupSize=layout.subgroup_size)
        module = self.gpu.create(owner, "ShaderModule", codeSize=len(code), pCode=code)
        self.gpu.raise_complaints()
        return vk.PipelineShaderStageCreateInfo(
            pNext=size,
            flags=vk.PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT * (FULL_SUBGROUPS in layout.features),
            stage=self.stage_bit,
            module=module,
            pName=layout.entry_point,
        )


class ComputePipeline:
    def __init__(self, code: Compiled) -> None:
        gpu = code.gpu
        owner = gpu.lifetime_of(self)
        self.layout = PipelineLayout(gpu, owner, dict.fromkeys(code.output.layout.bindings, code.stage_bit))
        with ExitStack() as temporary:
            self.handle = gpu.create_pipeline(
                owner, "Compute", stage=code.stage_info(temporary), layout=self.layout.handle
            )
