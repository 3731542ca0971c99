"""Chooses one stage's code for the arguments of a launch or a draw, and keeps it for the next one like it."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

from anylane.backends import Target
from anylane.backends.layout import Output
from anylane.backends.spirv import emit
from anylane.backends.spirv.features import FULL_SUBGROUPS
from anylane.errors import UnsupportedError
from anylane.ir import Kind, Module, Role, ops
from anylane.passes.memory.parameters import PARAMETERS
from anylane.runtime import Arguments
from anylane.runtime.shared.host_textures import bind_textures
from anylane.runtime.shared.kept import Kept
from anylane.runtime.shared.launches import (
    Describe,
    Facts,
    hidden_parameters,
    shares_written_memory,
)
from anylane.runtime.shared.native_sampling import NativeSampling
from anylane.runtime.vulkan import vk
from anylane.runtime.vulkan.formats import lacks_sampler, native_format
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


_OPAQUE = Kind.TEXEL_BUFFER, Kind.TEXTURE


@dataclass(frozen=True, eq=False)
class Code:
    """One stage's SPIR-V for one device, and the module that it was written from."""

    gpu: Gpu
    module: Module
    output: Output

    @property
    def stage_bit(self) -> int:
        return STAGE_BITS[self.module.interface.stage]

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

    def hidden_parameters(self, arguments: Arguments, facts: Facts) -> Arguments:
        return {PARAMETERS: [hidden_parameters(self.output.layout, arguments, facts)]}


class Shader:
    def __init__(self, module: Module, fast_math: bool) -> None:
        self._module = module
        self._fast_math = fast_math
        self._sampling = NativeSampling(module)
        self._lock = threading.Lock()
        self._lowered: Kept[Hashable, Module] = Kept()
        self._written: Kept[Hashable, Code] = Kept()
        self._needs_software: set[Hashable] = set()

    @contextmanager
    def bind(self, gpu: Gpu, arguments: Arguments, describe: Describe) -> Iterator[tuple[Code, Arguments]]:
        """The code and what it takes, to be run inside the block. Textures are the device's own if they can be."""
        if code := self._with_native_textures(gpu, arguments, describe):
            yield code, arguments
            return
        with bind_textures(self._module, arguments) as bound:
            with self._lock:
                if (module := self._lowered.get(bound.key)) is None:
                    module = self._lowered[bound.key] = bound.lower()
            yield self._code(gpu, module, bound.arguments, describe, {}), bound.arguments

    def _with_native_textures(self, gpu: Gpu, arguments: Arguments, describe: Describe) -> Code | None:
        module = self._sampling.fit(arguments, partial(lacks_sampler, gpu), gpu.offers.faults)
        formats = _native_formats(gpu, module, arguments) if module else {}
        if module and formats and (key := (module, *formats.items())) not in self._needs_software:
            try:
                return self._code(gpu, module, arguments, describe, formats)
            except UnsupportedError:
                self._needs_software.add(key)
        return None

    def _code(
        self, gpu: Gpu, module: Module, arguments: Arguments, describe: Describe, formats: dict[str, str]
    ) -> Code:
        launch = describe(module, arguments)
        sizes = {name: len(arguments[name]) for name in launch.elements}
        key = gpu, module, repr((launch, sizes, formats))
        with self._lock:
            if key not in self._written:
                target = Target(
                    features=gpu.offers.features_in(STAGE_BITS[module.interface.stage]),
                    limits=gpu.offers.limits,
                    subgroup_size=_subgroup_size(gpu, module),
                    array_sizes=sizes,
                    formats=formats,
                    fast_math=self._fast_math,
                    loses_loop_results=gpu.offers.is_old_lavapipe,
                )
                self._written[key] = Code(gpu, module, emit(module, target, launch))
            return self._written[key]


def _native_formats(gpu: Gpu, module: Module, arguments: Arguments) -> dict[str, str]:
    """The format of each texture and texel buffer, if the device can stand for them all. Otherwise nothing."""
    formats = {}
    for resource in module.resources:
        if resource.kind in _OPAQUE:
            uses = module.texture_accesses[resource.name]
            atomic = any(inst.op is ops.TEXTURE_ATOMIC for inst in uses)
            sampled = any(Role.SAMPLER in inst.attr.roles for inst in uses)
            found = {native_format(gpu, element, resource, atomic, sampled) for element in arguments[resource.name]}
            if len(found) != 1 or (format := found.pop()) is None:
                return {}
            formats[resource.name] = format
    return {} if formats and shares_written_memory(module.resources, arguments) else formats


def _subgroup_size(gpu: Gpu, module: Module) -> int | None:
    """The best size that the program allows and the device can give to such a group."""
    if module.interface.stage != "compute":
        return None
    threads, most = prod(module.group_size), gpu.offers.most_subgroups
    fitting = [size for size in gpu.offers.subgroup_sizes if most is None or threads <= most * size]
    return next((size for size in module.interface.subgroup_sizes if size in fitting), None)
