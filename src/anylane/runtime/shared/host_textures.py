"""Lets a device that only has buffers run a launch with textures, samplers and texel buffers."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from anylane.errors import LaunchError
from anylane.ir import Kind, Module, Resource
from anylane.ir.formats import Format, implied_format
from anylane.passes.textures.software import lower_textures, records_name
from anylane.passes.textures.software.surface import RECORD_WORDS, Storage
from anylane.passes.textures.texel_buffers import lower_texel_buffers
from anylane.runtime import Arguments, Bytes
from anylane.runtime.resident import Resident
from anylane.runtime.shared.texture_memory import TextureMemory
from anylane.runtime.textures import Image, Sampler, Texture, image_of


class BoundTextures:
    """A launch with its textures turned into buffers. `lower()` gives the same code for all with the same `key`."""

    def __init__(self, module: Module, arguments: Arguments, native: bool = False) -> None:
        """A device with `native` textures and samplers has only its texel buffers turned."""
        self.arguments = dict(arguments)
        self.module = module
        self._formats: dict[str, list[Format | None]] = {}
        self._textures: dict[str, list[Storage | None]] = {}
        self._samplers: dict[str, list[Sampler | None]] = {}
        self.memory = TextureMemory(module.interface, arguments)
        for resource in module.interface.resources:
            if resource.kind is Kind.TEXEL_BUFFER or (resource.kind in _BINDERS and not native):
                _BINDERS[resource.kind](self, resource)

    @property
    def key(self) -> Hashable:
        kinds: Sequence[Mapping[str, Sequence[Hashable]]] = self._formats, self._textures, self._samplers
        return tuple(tuple(elements) for kind in kinds for elements in kind.values())

    def lower(self) -> Module:
        return lower_textures(lower_texel_buffers(self.module, self._formats), self._textures, self._samplers)

    def _bind_texel_buffer(self, resource: Resource) -> None:
        views = [self._texels(element, resource) for element in self.arguments[resource.name]]
        self._formats[resource.name] = [format for format, _ in views]
        self.arguments[resource.name] = [data for _, data in views]

    def _texels(self, element: object, resource: Resource) -> tuple[Format, Bytes | Resident] | tuple[None, None]:
        data: Bytes | Resident
        if image := _image(element, resource):
            format, data = image.format, self.memory.bytes_of(image, resource)
        elif isinstance(element, np.ndarray | Resident):
            assert resource.texel is not None
            format, data = implied_format(resource.texel), element
        else:
            return None, None
        # What is left over after the last whole texel is not part of the buffer.
        return format, data[:-excess] if (excess := len(data) % format.size) else data

    def _bind_texture(self, resource: Resource) -> None:
        images = [_image(element, resource) for element in self.arguments[resource.name]]
        records = np.zeros((len(images), RECORD_WORDS), np.uint32)
        for record, image in zip(records, images, strict=True):
            if image:
                starts = np.cumsum([0, *(level.nbytes // image.format.size for level in image.levels[:-1])])
                record[: len(image.extent) + len(starts)] = (*image.extent, *starts)
        self._textures[resource.name] = [image and Storage(image.format, image.extent.levels > 1) for image in images]
        self.arguments[resource.name] = [image and self.memory.bytes_of(image, resource) for image in images]
        self.arguments[records_name(resource)] = [records.reshape(-1).view(np.uint8)]

    def _bind_sampler(self, resource: Resource) -> None:
        samplers = [each if isinstance(each, Sampler) else None for each in self.arguments.pop(resource.name)]
        if resource.comparison and any(sampler and sampler.compare is None for sampler in samplers):
            # A heap also holds the samplers that are meant for its other views.
            if resource.slot.family != "sampler_heap":
                raise LaunchError(f'{resource.name!r} compares, so it needs a rule such as Sampler(compare="less")')
            samplers = [sampler if sampler and sampler.compare else None for sampler in samplers]
        self._samplers[resource.name] = samplers


_BINDERS = {
    Kind.TEXEL_BUFFER: BoundTextures._bind_texel_buffer,
    Kind.TEXTURE: BoundTextures._bind_texture,
    Kind.SAMPLER: BoundTextures._bind_sampler,
}


def _image(element: object, resource: Resource) -> Image | None:
    return image_of(element, resource) if isinstance(element, Texture) else None


@contextmanager
def bind_textures(module: Module, arguments: Arguments) -> Iterator[BoundTextures]:
    """Run the launch inside the block. Leaving it updates the textures that had to be copied."""
    bound = BoundTextures(module, arguments)
    yield bound
    bound.memory.write_back()
