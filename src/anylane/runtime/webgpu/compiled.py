"""Compiles WGSL and binds its arguments, from its layout alone, as a host in any other language would."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import wgpu

from anylane.backends.layout import Binding, BufferEntry, Output, StorageTextureEntry
from anylane.errors import LaunchError
from anylane.ir import Module
from anylane.ir.sizes import WORD, round_up
from anylane.passes.memory.packed_buffers import PACKED, packed_bytes
from anylane.passes.memory.parameters import PARAMETERS
from anylane.runtime import Arguments, Bytes
from anylane.runtime.resident import Resident
from anylane.runtime.shared.launches import (
    Facts,
    hidden_parameters,
)
from anylane.runtime.textures import Sampler, Texture, image_of
from anylane.runtime.webgpu import textures
from anylane.runtime.webgpu.adapter import Adapter
from anylane.runtime.webgpu.memory import WebGpuMemory

_NOTHING: Bytes = np.empty(0, np.uint8)


class Compiled:
    def __init__(self, adapter: Adapter, module: Module, output: Output, least_groups: int) -> None:
        self.adapter = adapter
        self.module = module
        self.layout = layout = output.layout
        device = adapter.device
        count = max([least_groups, *(binding.group + 1 for binding in layout.bindings)])
        self.groups = [[binding for binding in layout.bindings if binding.group == group] for group in range(count)]
        self.group_layouts = [
            device.create_bind_group_layout(entries=[_entry(binding, layout.stage) for binding in group])
            for group in self.groups
        ]
        self.stage = {"module": device.create_shader_module(code=output.code), "entry_point": layout.entry_point}

    @cached_property
    def compute_pipeline(self) -> Any:
        device = self.adapter.device
        layout = device.create_pipeline_layout(bind_group_layouts=self.group_layouts)
        return device.create_compute_pipeline(layout=layout, compute=self.stage)


def _entry(binding: Binding, stage: str) -> dict[str, Any]:
    kind = "storage_texture" if isinstance(binding.entry, StorageTextureEntry) else binding.entry.key
    return {"binding": binding.binding, "visibility": wgpu.ShaderStage[stage.upper()], kind: asdict(binding.entry)}


def _bytes(element: object) -> Bytes | Resident:
    return element if isinstance(element, np.ndarray | Resident) else _NOTHING


def _on_host(element: object) -> Bytes:
    data = _bytes(element)
    return data.memory.read()[: data.size] if isinstance(data, Resident) else data


class Transfers:
    """Copies one stage's arguments to the GPU, and those that it may write back again."""

    def __init__(self, compiled: Compiled, arguments: Arguments, allocations: ExitStack) -> None:
        self._adapter = compiled.adapter
        self._device = compiled.adapter.device
        self._layout = compiled.layout
        self._resources = {resource.name: resource for resource in compiled.module.interface.resources}
        if packed := self._layout.packed:
            arguments = {**arguments, PACKED: [packed_bytes([_on_host(arguments[name][0]) for name in packed])]}
        self._arguments = arguments
        self._allocations = allocations
        self._written_buffers: list[tuple[Any, Bytes]] = []
        self._written_textures: list[tuple[Any, Texture]] = []
        bound = {binding: self._upload(binding) for binding in self._layout.bindings}
        self._hidden = next((bound[binding]["buffer"] for binding in bound if binding.name == PARAMETERS), None)
        self.groups = [
            self._device.create_bind_group(
                layout=layout, entries=[{"binding": each.binding, "resource": bound[each]} for each in bindings]
            )
            for layout, bindings in zip(compiled.group_layouts, compiled.groups, strict=True)
        ]

    def fill_parameters(self, facts: Facts) -> None:
        if self._hidden is not None:
            self._device.queue.write_buffer(self._hidden, 0, hidden_parameters(self._layout, self._arguments, facts))

    def _upload(self, binding: Binding) -> Any:
        """What to put in a bind group for a binding."""
        element = None if binding.name == PARAMETERS else self._arguments[binding.name][binding.element or 0]
        if isinstance(binding.entry, BufferEntry):
            return self._buffer(binding.name, binding.entry, _bytes(element))
        if isinstance(element, Sampler):
            return textures.create_sampler(self._device, element, self._resources[binding.name])
        assert isinstance(element, Texture)
        resource = self._resources[binding.name]
        usage = wgpu.TextureUsage.STORAGE_BINDING if resource.writable else wgpu.TextureUsage.TEXTURE_BINDING
        texture = textures.upload(self._device, image_of(element, resource), resource.shape, usage)
        self._allocations.callback(texture.destroy)
        if resource.writable:
            self._written_textures.append((texture, element))
        return textures.create_view(texture, binding.entry)

    def _buffer(self, name: str, entry: BufferEntry, data: Bytes | Resident) -> dict[str, Any]:
        if entry.type == "uniform":
            usage, size = wgpu.BufferUsage.UNIFORM, entry.min_binding_size
            data = data[:size]
        else:
            usage, size = wgpu.BufferUsage.STORAGE, round_up(max(len(data), 1), entry.min_binding_size)
        if size > (
            most := min(self._adapter.limits[each] for each in ("maxStorageBufferBindingSize", "maxBufferSize"))
        ):
            raise LaunchError(
                f"{name!r} has {len(data)} bytes, and this adapter binds {most}; split it, or use the cpu"
            )
        if isinstance(data, Resident):
            assert isinstance(data.memory, WebGpuMemory)
            return {"buffer": data.memory.buffer, "size": min(size, data.memory.buffer.size)}
        usage |= wgpu.BufferUsage.COPY_DST | wgpu.BufferUsage.COPY_SRC
        buffer = self._device.create_buffer(size=size, usage=usage, mapped_at_creation=True)
        self._allocations.callback(buffer.destroy)
        if len(data):
            buffer.write_mapped(np.pad(data, (0, -len(data) % WORD)) if len(data) % WORD else data)
        buffer.unmap()
        if entry.type == "storage" and len(data):
            self._written_buffers.append((buffer, data))
        return {"buffer": buffer}

    def download(self) -> None:
        queue = self._adapter.queue
        for buffer, data in self._written_buffers:
            queue.read_buffer(buffer, data)
        for texture, element in self._written_textures:
            queue.read_texture(texture, element.levels[0])
        if not self._written_buffers:
            queue.wait()
