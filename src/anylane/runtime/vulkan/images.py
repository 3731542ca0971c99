"""Images and samplers in the device."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anylane.ir import Shape
from anylane.ir.interface import FACES
from anylane.ir.sampler import Address, Compare
from anylane.runtime import Bytes
from anylane.runtime.textures import Extent, Image, Sampler
from anylane.runtime.vulkan import vk
from anylane.runtime.vulkan.buffers import Buffer
from anylane.runtime.vulkan.commands import Commands
from anylane.runtime.vulkan.formats import BORDERS, image_kind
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


def bytes_of(level: NDArray[Any]) -> Bytes:
    return np.ascontiguousarray(level).reshape(-1).view(np.uint8)


def read_level(commands: Commands, buffer: Buffer, level: NDArray[Any]) -> None:
    """Like `Buffer.read`, for an array that need not be contiguous."""
    data = np.empty(level.nbytes, np.uint8)
    buffer.read(commands, data)
    commands.afterwards.append(lambda: np.copyto(level, data.view(level.dtype).reshape(level.shape)))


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


def create_image(
    commands: Commands, kind: dict[str, int], extent: Extent, samples: int, view_type: int, whole: Any
) -> tuple[Any, Any]:
    """An image and a view of the `whole` of it, which last as long as the commands."""
    gpu, owner = commands.gpu, commands.owner
    sizes = {"extent": extent[:3], "mipLevels": whole.levelCount, "arrayLayers": whole.layerCount, "samples": samples}
    image = gpu.create(owner, "Image", **kind, **sizes)
    requirements = vk.get("VkMemoryRequirements", vk.getImageMemoryRequirements, gpu.device, image)
    block = gpu.allocator.allocate(owner, requirements, 0, vk.MEMORY_PROPERTY_DEVICE_LOCAL_BIT)
    vk.bindImageMemory(gpu.device, image, block.memory, 0)
    view = gpu.create(
        owner, "ImageView", image=image, viewType=view_type, format=kind["format"], subresourceRange=whole
    )
    return image, view


class DeviceImage:
    """A copy of a texture, which stays in the general layout."""

    def __init__(self, commands: Commands, image: Image, shape: Shape, usage: int, layered: bool = False) -> None:
        """It lasts as long as the commands, and is filled for those that come after a barrier."""
        self._image, extent, is_cube = image, image.extent, shape is Shape.CUBE
        self._layers = extent.layers * (FACES if is_cube else 1)
        self._aspect = vk.IMAGE_ASPECT_DEPTH_BIT if image.format.is_depth else vk.IMAGE_ASPECT_COLOR_BIT
        self._whole = vk.ImageSubresourceRange(
            aspectMask=self._aspect, levelCount=extent.levels, layerCount=self._layers
        )
        view_type = getattr(vk, f"IMAGE_VIEW_TYPE_{shape.upper()}" + "_ARRAY" * layered)
        kind = image_kind(image.format, shape, usage)
        self._handle, self.view = create_image(commands, kind, extent, 1, view_type, self._whole)
        self._upload(commands)

    def _upload(self, commands: Commands) -> None:
        transition = vk.ImageMemoryBarrier(
            dstAccessMask=vk.ACCESS_TRANSFER_WRITE_BIT,
            newLayout=vk.IMAGE_LAYOUT_GENERAL,
            image=self._handle,
            subresourceRange=self._whole,
            srcQueueFamilyIndex=commands.gpu.queue_family,
            dstQueueFamilyIndex=commands.gpu.queue_family,
        )
        stages = vk.PIPELINE_STAGE_TOP_OF_PIPE_BIT, vk.PIPELINE_STAGE_TRANSFER_BIT
        vk.cmdPipelineBarrier(commands.handle, *stages, 0, 0, None, 0, None, 1, transition)
        for number, level in enumerate(self._image.levels):
            staging = Buffer.filled(commands, bytes_of(level), level.nbytes)
            region = self._region(number)
            vk.cmdCopyBufferToImage(commands.handle, staging.handle, self._handle, vk.IMAGE_LAYOUT_GENERAL, 1, region)

    def download(self, commands: Commands) -> None:
        """One that is written has a single level."""
        level = self._image.levels[0]
        staging = Buffer(commands.gpu, commands.owner, level.nbytes)
        vk.cmdCopyImageToBuffer(
            commands.handle, self._handle, vk.IMAGE_LAYOUT_GENERAL, staging.handle, 1, self._region(0)
        )
        read_level(commands, staging, level)

    def _region(self, level: int) -> Any:
        layers = vk.ImageSubresourceLayers(aspectMask=self._aspect, mipLevel=level, layerCount=self._layers)
        return vk.BufferImageCopy(imageSubresource=layers, imageExtent=self._image.extent.at(level)[:3])
