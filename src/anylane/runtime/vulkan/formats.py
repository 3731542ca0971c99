"""Says which textures, texel buffers and samplers the device's own can stand for. The rest are done in software."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from anylane.backends.spirv.features import COMPARISON_SAMPLERS, SAMPLER_BIAS
from anylane.backends.spirv.texture_rules import beyond_vulkan
from anylane.errors import LaunchError
from anylane.ir import Inst, Kind, Resource, Role, Shape
from anylane.ir.formats import Encoding, Format, implied_format
from anylane.ir.interface import FACES
from anylane.ir.sampler import Address
from anylane.runtime.textures import Image, Sampler, Texture, image_of
from anylane.runtime.vulkan import vk
from anylane.runtime.vulkan.capabilities import ANISOTROPY, MIRROR_ONCE
from anylane.runtime.vulkan.gpu import Gpu

BORDERS: dict[tuple[float, ...], int] = {
    (0, 0, 0, 0): vk.BORDER_COLOR_FLOAT_TRANSPARENT_BLACK,
    (0, 0, 0, 1): vk.BORDER_COLOR_FLOAT_OPAQUE_BLACK,
    (1, 1, 1, 1): vk.BORDER_COLOR_FLOAT_OPAQUE_WHITE,
}

_IRREGULAR = {
    "bgra8unorm": "B8G8R8A8_UNORM",
    "bgra8unorm-srgb": "B8G8R8A8_SRGB",
    "rgb10a2uint": "A2B10G10R10_UINT_PACK32",
    "rgb10a2unorm": "A2B10G10R10_UNORM_PACK32",
    "rg11b10ufloat": "B10G11R11_UFLOAT_PACK32",
    "depth16unorm": "D16_UNORM",
    "depth32float": "D32_SFLOAT",
}
_WORD_BITS = 32


def vulkan_format(format: Format) -> int:
    channels = "".join(f"{letter}{field.width}" for letter, field in zip("RGBA", format.fields, strict=False))
    encoding = "SFLOAT" if format.encoding is Encoding.FLOAT else format.encoding.name
    return int(getattr(vk, "FORMAT_" + _IRREGULAR.get(format.name, f"{channels}_{encoding}")))


def lacks_sampler(gpu: Gpu, sampler: Sampler, lookups: Sequence[Inst]) -> bool:
    compares = any(Role.REFERENCE in inst.attr.roles for inst in lookups)
    most_anisotropy = gpu.offers.limits["maxSamplerAnisotropy"] if ANISOTROPY in gpu.offers.features else 1
    return beyond_vulkan(sampler, lookups) or not (
        (Address.BORDER not in sampler.address or sampler.border in BORDERS)
        and (Address.MIRROR_ONCE not in sampler.address or MIRROR_ONCE in gpu.offers.extensions)
        and (not compares or COMPARISON_SAMPLERS in gpu.offers.features)
        and (not sampler.bias or SAMPLER_BIAS in gpu.offers.features)
        and abs(sampler.bias) <= gpu.offers.limits["maxSamplerLodBias"]
        and sampler.max_anisotropy <= most_anisotropy
    )


def features_of(gpu: Gpu, format: Format) -> Any:
    return vk.get("VkFormatProperties", vk.getPhysicalDeviceFormatProperties, gpu.physical, vulkan_format(format))


def image_usage(resource: Resource) -> int:
    return int(vk.IMAGE_USAGE_STORAGE_BIT if resource.writable else vk.IMAGE_USAGE_SAMPLED_BIT)


def image_kind(format: Format, shape: Shape, usage: int) -> dict[str, int]:
    """The fields of a VkImageCreateInfo that decide whether the device has such images, in the order that it asks."""
    return {
        "format": vulkan_format(format),
        "imageType": vk.IMAGE_TYPE_2D if shape is Shape.CUBE else getattr(vk, f"IMAGE_TYPE_{shape.upper()}"),
        "tiling": vk.IMAGE_TILING_OPTIMAL,
        "usage": usage | vk.IMAGE_USAGE_TRANSFER_SRC_BIT | vk.IMAGE_USAGE_TRANSFER_DST_BIT,
        "flags": vk.IMAGE_CREATE_CUBE_COMPATIBLE_BIT * (shape is Shape.CUBE),
    }


def native_format(gpu: Gpu, texture: object, resource: Resource, atomic: bool, sampled: bool) -> str | None:
    """The format of a texture or texel buffer, if the device can hold it and gives the IR's results for it."""
    if not isinstance(texture, Texture) or resource.multisampled:
        return None
    try:
        image = image_of(texture, resource)
    except LaunchError:
        return None
    if resource.writable and image.extent.levels > 1:  # A storage image is one level.
        return None
    format = image.format
    # With integers, Vulkan allows neither a sampler that filters nor a border of floats.
    if not _is_exact(format, resource, atomic) or (sampled and format.encoding.is_integer):
        return None
    if resource.kind is Kind.TEXEL_BUFFER:
        return format.name if _has_texel_buffer(gpu, image, resource) else None
    needed = vk.FORMAT_FEATURE_TRANSFER_SRC_BIT | vk.FORMAT_FEATURE_TRANSFER_DST_BIT
    needed |= vk.FORMAT_FEATURE_STORAGE_IMAGE_BIT if resource.writable else vk.FORMAT_FEATURE_SAMPLED_IMAGE_BIT
    needed |= vk.FORMAT_FEATURE_SAMPLED_IMAGE_FILTER_LINEAR_BIT * sampled
    offered = features_of(gpu, format).optimalTilingFeatures
    return format.name if offered & needed == needed and _has_image(gpu, image, resource) else None


def _has_texel_buffer(gpu: Gpu, image: Image, resource: Resource) -> bool:
    needed = getattr(vk, f"FORMAT_FEATURE_{'STORAGE' if resource.writable else 'UNIFORM'}_TEXEL_BUFFER_BIT")
    fits = 0 < image.extent.width <= gpu.offers.limits["maxTexelBufferElements"]
    return bool(fits and features_of(gpu, image.format).bufferFeatures & needed)


def _has_image(gpu: Gpu, image: Image, resource: Resource) -> bool:
    assert resource.shape
    # Only a queue that can draw may fill a depth image.
    if image.format.is_depth and not (gpu.can_draw and resource.shape in (Shape.D2, Shape.CUBE)):
        return False
    kind = image_kind(image.format, resource.shape, image_usage(resource)).values()
    try:
        most = vk.get("VkImageFormatProperties", vk.getPhysicalDeviceImageFormatProperties, gpu.physical, *kind)
    except vk.Failure:
        return False
    extent, sides = image.extent, most.maxExtent
    needed = *extent[:3], extent.levels, extent.layers * (FACES if resource.shape is Shape.CUBE else 1)
    return all(
        map(operator.le, needed, (sides.width, sides.height, sides.depth, most.maxMipLevels, most.maxArrayLayers))
    )


def _is_exact(format: Format, resource: Resource, atomic: bool) -> bool:
    assert resource.texel
    declared, width = implied_format(resource.texel), format.fields[0].width
    if max(width, declared.fields[0].width) > _WORD_BITS or format.is_depth != resource.comparison:
        return False
    if declared.encoding.is_integer and declared.encoding is not format.encoding:
        return False
    # How a store rounds or clamps to a narrower format is up to the device.
    return not resource.writable or (width == _WORD_BITS and (len(format.fields) == 1 or not atomic))
