"""Images and samplers in the device."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from anylane.ir import Shape
from anylane.ir.sampler import Address, Compare
from anylane.runtime.gpu.images import ImageKind, ImageView, Level
from anylane.runtime.gpu.memory import Window
from anylane.runtime.textures import Sampler
from anylane.runtime.vulkan import vk
from anylane.runtime.vulkan.commands import Commands, at_once
from anylane.runtime.vulkan.formats import BORDERS, format_of_image, image_fields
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
_BOTH_ASPECTS = vk.IMAGE_ASPECT_DEPTH_BIT | vk.IMAGE_ASPECT_STENCIL_BIT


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


class DeviceImage:
    """Each level is in the general layout from when it is first filled."""

    def __init__(self, gpu: Gpu, kind: ImageKind) -> None:
        owner, (width, height, depth, layers, levels, samples) = gpu.lifetime_of(self), kind.extent
        sizes = {"extent": (width, height, depth), "mipLevels": levels, "arrayLayers": layers, "samples": samples}
        self.handle = gpu.create(owner, "Image", **image_fields(gpu, kind), **sizes)
        requirements = vk.get("VkMemoryRequirements", vk.getImageMemoryRequirements, gpu.device, self.handle)
        block = gpu.allocator.allocate(owner, requirements, 0, vk.MEMORY_PROPERTY_DEVICE_LOCAL_BIT, is_image=True)
        vk.bindImageMemory(gpu.device, self.handle, block.memory, block.offset)
        if kind.has_stencil:
            # Its aspects are filled apart, but change their layout together.
            with at_once(gpu) as commands:
                _make_general(commands, self.handle, (_BOTH_ASPECTS, 0, 1, 0, 1))


def _aspect(kind: ImageKind) -> int:
    name = "STENCIL" if kind.is_stencil else "DEPTH" if kind.format.is_depth else "COLOR"
    return int(getattr(vk, f"IMAGE_ASPECT_{name}_BIT"))


def create_view(
    gpu: Gpu, owner: ExitStack, view: ImageView, shape: Shape = Shape.D2, layered: bool = False, aspects: int = 0
) -> Any:
    part = vk.ImageSubresourceRange(
        aspectMask=aspects or _aspect(view.kind),
        baseMipLevel=view.levels[0].number,
        levelCount=len(view.levels),
        baseArrayLayer=view.first_layer,
        layerCount=view.layers,
    )
    type, format = getattr(vk, f"IMAGE_VIEW_TYPE_{shape.upper()}" + "_ARRAY" * layered), format_of_image(view.kind)
    return gpu.create(owner, "ImageView", image=view.handle.handle, viewType=type, format=format, subresourceRange=part)


def create_attachment_view(gpu: Gpu, owner: ExitStack, view: ImageView) -> Any:
    return create_view(gpu, owner, view, aspects=_BOTH_ASPECTS * view.kind.has_stencil)


def copy_texels(commands: Commands, level: Level, rows: Window, to_image: bool) -> None:
    image, layers, general = level.handle, level.kind.extent.layers, vk.IMAGE_LAYOUT_GENERAL
    part = vk.ImageSubresourceLayers(aspectMask=_aspect(level.kind), mipLevel=level.number, layerCount=layers)
    size = level.kind.extent.at(level.number)[:3]
    region = vk.BufferImageCopy(bufferOffset=rows.offset, imageSubresource=part, imageExtent=size)
    if to_image:
        discard(commands, level)
        vk.cmdCopyBufferToImage(commands.handle, rows.memory.handle, image.handle, general, 1, region)
    else:
        vk.cmdCopyImageToBuffer(commands.handle, image.handle, general, rows.memory.handle, 1, region)


def discard(commands: Commands, level: Level) -> None:
    if not (kind := level.kind).has_stencil:
        _make_general(commands, level.handle.handle, (_aspect(kind), level.number, 1, 0, kind.extent.layers))


def _make_general(commands: Commands, image: Any, part: tuple[int, ...]) -> None:
    access = vk.ACCESS_MEMORY_READ_BIT | vk.ACCESS_MEMORY_WRITE_BIT
    transition = vk.ImageMemoryBarrier(
        dstAccessMask=access, newLayout=vk.IMAGE_LAYOUT_GENERAL, image=image, subresourceRange=part
    )
    stages = vk.PIPELINE_STAGE_ALL_COMMANDS_BIT
    vk.cmdPipelineBarrier(commands.handle, stages, stages, 0, 0, None, 0, None, 1, transition)
