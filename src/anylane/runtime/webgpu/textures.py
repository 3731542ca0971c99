"""WebGPU's own textures and samplers, for the launches that they can serve."""

from __future__ import annotations

from typing import Any

import numpy as np
import wgpu

from anylane.backends.layout import Entry, StorageTextureEntry, TextureEntry, sampler_descriptor
from anylane.errors import LaunchError
from anylane.ir import Kind, Module, Resource, Shape
from anylane.ir.formats import Encoding, implied_format
from anylane.ir.interface import FACES
from anylane.runtime import Arguments
from anylane.runtime.shared.launches import shares_written_memory
from anylane.runtime.textures import Image, Sampler, Texture, image_of
from anylane.runtime.webgpu.adapter import Adapter

_DEPTH_FORMAT = "depth16unorm"
"""The only one that WebGPU lets a host fill."""


def native_formats(module: Module, arguments: Arguments, adapter: Adapter) -> dict[str, str]:
    """The format of each texture, if WebGPU can hold them all. Otherwise nothing."""
    formats = {}
    resources = module.resources
    for resource in resources:
        if resource.kind is Kind.TEXTURE:
            found = {_native_format(element, resource, adapter) for element in arguments[resource.name]}
            if len(found) != 1 or (format := found.pop()) is None:
                return {}
            formats[resource.name] = format
    return {} if formats and shares_written_memory(resources, arguments) else formats


def _native_format(texture: object, resource: Resource, adapter: Adapter) -> str | None:
    if not isinstance(texture, Texture) or resource.multisampled or not resource.texel:
        return None
    try:
        format, extent, _ = image_of(texture, resource)
    except LaunchError:
        return None
    is_depth = format.is_depth
    is_optional = format.encoding in (Encoding.UNORM, Encoding.SNORM) and format.fields[0].width == 16 and not is_depth
    if format.name not in wgpu.TextureFormat or is_optional or (format.name == _DEPTH_FORMAT) != resource.comparison:
        return None
    declared = implied_format(resource.texel).encoding
    if (is_depth and not resource.comparison) or (declared.is_integer and declared is not format.encoding):
        return None
    # How a store rounds or clamps to a narrower format is up to the GPU, and a storage texture is one level.
    if resource.writable and (format.fields[0].width < 32 or extent.levels > 1):
        return None
    longest = adapter.limits["maxTextureDimension3D" if resource.shape is Shape.D3 else "maxTextureDimension2D"]
    fits = max(extent[:3]) <= longest and extent.layers * FACES <= adapter.limits["maxTextureArrayLayers"]
    return format.name if fits else None


def create_sampler(device: Any, sampler: Sampler, resource: Resource) -> Any:
    compare = sampler.compare if resource.comparison else None
    return device.create_sampler(**sampler_descriptor(sampler) | {"compare": compare})


def upload(device: Any, image: Image, shape: Shape | None, usage: int) -> Any:
    def size(level: int) -> tuple[int, int, int]:
        width, height, depth, layers, *_ = image.extent.at(level)
        return width, height, depth * layers * (FACES if shape is Shape.CUBE else 1)

    texture = device.create_texture(
        size=size(0),
        dimension="3d" if shape is Shape.D3 else "2d",
        format=image.format.name,
        mip_level_count=len(image.levels),
        usage=usage | wgpu.TextureUsage.COPY_DST | wgpu.TextureUsage.COPY_SRC,
    )
    for number, level in enumerate(image.levels):
        width, height, _ = size(number)
        rows = {"bytes_per_row": width * image.format.size, "rows_per_image": height}
        data = np.ascontiguousarray(level).reshape(-1).view(np.uint8)
        device.queue.write_texture({"texture": texture, "mip_level": number}, data, rows, size(number))
    return texture


def create_view(texture: Any, entry: Entry) -> Any:
    assert isinstance(entry, TextureEntry | StorageTextureEntry)
    levels = 1 if isinstance(entry, StorageTextureEntry) else texture.mip_level_count
    return texture.create_view(dimension=entry.view_dimension, mip_level_count=levels)
