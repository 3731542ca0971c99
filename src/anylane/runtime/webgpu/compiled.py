"""Compiles WGSL and binds its arguments, from its layout alone, as a host in any other language would."""

from __future__ import annotations

from dataclasses import asdict
from functools import cached_property
from typing import Any

import wgpu

from anylane.backends.layout import Binding, Output, StorageTextureEntry, TextureEntry, sampler_descriptor
from anylane.runtime.gpu.bindings import Filled
from anylane.runtime.gpu.images import ImageView
from anylane.runtime.gpu.memory import Window
from anylane.runtime.textures import Sampler
from anylane.runtime.webgpu.textures import create_view


class Compiled:
    def __init__(self, device: Any, output: Output) -> None:
        self._device, layout = device, output.layout
        count = max((binding.group + 1 for binding in layout.bindings), default=0)
        self._groups = [[binding for binding in layout.bindings if binding.group == group] for group in range(count)]
        self.group_layouts = [
            device.create_bind_group_layout(entries=[_entry(binding, layout.stage) for binding in group])
            for group in self._groups
        ]
        self.stage = {"module": device.create_shader_module(code=output.code), "entry_point": layout.entry_point}

    @cached_property
    def compute_pipeline(self) -> Any:
        layout = self._device.create_pipeline_layout(bind_group_layouts=self.group_layouts)
        return self._device.create_compute_pipeline(layout=layout, compute=self.stage)

    def bind_groups(self, filled: Filled) -> list[Any]:
        return [
            self._device.create_bind_group(
                layout=layout,
                entries=[{"binding": each.binding, "resource": self._resource(each, *filled[each])} for each in group],
            )
            for layout, group in zip(self.group_layouts, self._groups, strict=True)
        ]

    def _resource(self, binding: Binding, element: Window | ImageView | Sampler) -> Any:
        if isinstance(element, Window):
            return {"buffer": element.memory.handle, "offset": element.offset, "size": element.size}
        if isinstance(element, ImageView):
            assert isinstance(binding.entry, TextureEntry | StorageTextureEntry)
            return create_view(element, binding.entry.view_dimension)
        compare = element.compare if getattr(binding.entry, "type", None) == "comparison" else None
        return self._device.create_sampler(**sampler_descriptor(element) | {"compare": compare})


def _entry(binding: Binding, stage: str) -> dict[str, Any]:
    kind = "storage_texture" if isinstance(binding.entry, StorageTextureEntry) else binding.entry.key
    return {"binding": binding.binding, "visibility": wgpu.ShaderStage[stage.upper()], kind: asdict(binding.entry)}
