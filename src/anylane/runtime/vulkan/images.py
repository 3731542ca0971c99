"""Images and samplers in the device."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from anylane.ir import Shape
from anylane.ir.sampler import Address, Compare
from anylane.runtime.gpu.images import ImageKind, ImageView, Level
from anylane.runtime.gpu.memory import Window
from anylane.runtime.textures import Extent, Sampler
from anylane.runtime.vulkan import vk
from anylane.runtime.vulkan.commands import Commands
from anylane.runtime.vulkan.formats import BORDERS, image_fields, vulkan_format
from anylane.runtime.vulkan.gpu import Gpu

_ADDRESS_MODES = {
    Address.CLAMP: vk.SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE,
    Address.REPEAT: vk.SAMPLER_ADDRESS_MODE_REPEAT,
    Address.MIRROR: vk.SAMPLER_ADDRESS_MODE_MIRRORED_REPEAT,
    Address.MIRROR_ONCE: vk.SAMPLER_ADDRESS_MODE_MIRROR_CLAMP_TO_EDGE,
    Address.BORDER: vk.SAMPLER_ADDRESS_MODE_CLAMP_TO_BORDER,
}
COMPARISONS = {
    Compare.NEVER: vk.COMPARE_OP_NEVER,
    Compare.LESS: vk.COMPARE_OP_LESS,
    Compare.EQUAL: vk.COMPARE_OP_EQUAL,
    Compare.LESS_EQUAL: vk.COMPARE_OP_LESS_OR_EQUAL,
    Compare.GREATER: vk.COMPARE_OP_GREATER,
    Compare.NOT_EQUAL: vk.COMPARE_OP_NOT_EQUAL,
    Compare.GREATER_EQUAL: vk.COMPARE_OP_GREATER_OR_EQUAL,
    Compare.ALWAYS: vk.COMPARE_OP_ALWAYS,
}
_LAST_LEVEL = 1000.0


def create_sampler(gpu: Gpu, owner: ExitStack, sampler: Sampler, compares: bool) -> Any:
    return gpu.create(
        owner,
        "Sampler",
        magFilter=getattr(vk, f"FILTER_{sampler.mag_filter.upper()}"),
        minFilter=getattr(vk, f"FILTER_{sampler.min_filter.upper()}"),
        mipmapMode=getattr(vk, f"SAMPLER_MIPMAP_MODE_{sampler.mip_filter.upper()}"),
        **{f"addressMode{axis}": _ADDRESS_MODES[Address(m)] for axis, m in zip("UVW", sampler.address, strict=True)},
        mipLodBias=sampler.bias,
        anisotropyEnable=sampler.max_anisotropy > 1,
        maxAnisotropy=sampler.max_anisotropy,
        compareEnable=compares,
        compareOp=COMPARISONS[Compare(sampler.compare or Compare.NEVER)],
        minLod=min(max(sampler.min_level, -_LAST_LEVEL), _LAST_LEVEL),
        maxLod=min(max(sampler.max_level, -_LAST_LEVEL), _LAST_LEVEL),
        borderColor=BORDERS.get(sampler.border, 0),
    )


def create_image(gpu: Gpu, owner: ExitStack, fields: dict[str, int], extent: Extent, samples: int = 1) -> Any:
    sizes = {"extent": extent[:3], "mipLevels": extent.levels, "arrayLayers": extent.layers, "samples": samples}
    image = gpu.create(owner, "Image", **fields, **sizes)
    requirements = vk.get("VkMemoryRequirements", vk.getImageMemoryRequirements, gpu.device, image)
    block = gpu.allocator.allocate(owner, requirements, 0, vk.MEMORY_PROPERTY_DEVICE_LOCAL_BIT, is_image=True)
    vk.bindImageMemory(gpu.device, image, block.memory, block.offset)
    return image


class DeviceImage:
    """Each level is in the general layout from when it is first filled."""

    def __init__(self, gpu: Gpu, kind: ImageKind) -> None:
        self.handle = create_image(gpu, gpu.lifetime_of(self), image_fields(gpu, kind), kind.extent)
        self.aspect = vk.IMAGE_ASPECT_DEPTH_BIT if kind.format.is_depth else vk.IMAGE_ASPECT_COLOR_BIT


def create_view(gpu: Gpu, owner: ExitStack, view: ImageView, shape: Shape = Shape.D2, layered: bool = False) -> Any:
    part = vk.ImageSubresourceRange(
        aspectMask=view.handle.aspect,
        baseMipLevel=view.levels[0].number,
        levelCount=len(view.levels),
        baseArrayLayer=view.first_layer,
        layerCount=view.layers,
    )
    type, format = getattr(vk, f"IMAGE_VIEW_TYPE_{shape.upper()}" + "_ARRAY" * layered), vulkan_format(view.kind.format)
    return gpu.create(owner, "ImageView", image=view.handle.handle, viewType=type, format=format, subresourceRange=part)


def copy_texels(commands: Commands, level: Level, rows: Window, to_image: bool) -> None:
    image, layers, general = level.handle, level.kind.extent.layers, vk.IMAGE_LAYOUT_GENERAL
    part = vk.ImageSubresourceLayers(aspectMask=image.aspect, mipLevel=level.number, layerCount=layers)
    size = level.kind.extent.at(level.number)[:3]
    region = vk.BufferImageCopy(bufferOffset=rows.offset, imageSubresource=part, imageExtent=size)
    if not to_image:
        vk.cmdCopyImageToBuffer(commands.handle, image.handle, general, rows.memory.handle, 1, region)
        return
    transition = vk.ImageMemoryBarrier(
        dstAccessMask=vk.ACCESS_TRANSFER_WRITE_BIT,
        newLayout=general,
        image=image.handle,
        subresourceRange=(image.aspect, level.number, 1, 0, layers),
    )
    stages = vk.PIPELINE_STAGE_ALL_COMMANDS_BIT, vk.PIPELINE_STAGE_TRANSFER_BIT
    vk.cmdPipelineBarrier(commands.handle, *stages, 0, 0, None, 0, None, 1, transition)
    vk.cmdCopyBufferToImage(commands.handle, rows.memory.handle, image.handle, general, 1, region)
