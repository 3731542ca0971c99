"""What a draw paints on: the render pass that describes it, and its images."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from anylane.errors import UnsupportedError
from anylane.ir.formats import FORMATS, Format
from anylane.runtime.drawing import Frame
from anylane.runtime.gpu.images import ImageView
from anylane.runtime.textures import Extent
from anylane.runtime.vulkan import vk
from anylane.runtime.vulkan.formats import features_of, vulkan_format
from anylane.runtime.vulkan.gpu import Gpu
from anylane.runtime.vulkan.images import create_image, create_view

_DEPTH_FORMAT = FORMATS["depth32float"]
_UNUSED = (1 << 32) - 1


class Attachments(NamedTuple):
    """In the pass, the copies of the arrays come first, and then the images that are `_Blank`."""

    colors: tuple[Format | None, ...]
    """None for a target that the fragment shader does not write."""
    has_depth: bool
    frame: Frame

    @property
    def copies_depth(self) -> bool:
        return self.has_depth and not self.frame.has_own_depths


class _Blank(NamedTuple):
    """An image that starts cleared, and is not read back."""

    format: int
    usage: int
    aspect: int


def _blank_images(attachments: Attachments) -> list[_Blank]:
    frame, usage, aspect = attachments.frame, vk.IMAGE_USAGE_COLOR_ATTACHMENT_BIT, vk.IMAGE_ASPECT_COLOR_BIT
    blanks = [_Blank(vulkan_format(each), usage, aspect) for each in attachments.colors if each and frame.samples > 1]
    if attachments.has_depth and frame.has_own_depths:
        format = vk.FORMAT_D32_SFLOAT_S8_UINT if frame.stencil else vulkan_format(_DEPTH_FORMAT)
        aspect = vk.IMAGE_ASPECT_DEPTH_BIT | (vk.IMAGE_ASPECT_STENCIL_BIT if frame.stencil else 0)
        blanks.append(_Blank(format, vk.IMAGE_USAGE_DEPTH_STENCIL_ATTACHMENT_BIT, aspect))
    return blanks


def check_attachments(gpu: Gpu, attachments: Attachments, blends: bool) -> None:
    gpu.offers.check_limit("maxColorAttachments", len(attachments.colors))
    needed = vk.FORMAT_FEATURE_COLOR_ATTACHMENT_BLEND_BIT if blends else vk.FORMAT_FEATURE_COLOR_ATTACHMENT_BIT
    for number, format in enumerate(attachments.colors):
        if format and not features_of(gpu, format).optimalTilingFeatures & needed:
            verb = "blend" if blends else "draw"
            raise UnsupportedError(
                f"this device cannot {verb} into {format}; give render target {number} another format"
            )
    depth_features = features_of(gpu, _DEPTH_FORMAT).optimalTilingFeatures
    if attachments.has_depth and not depth_features & vk.FORMAT_FEATURE_DEPTH_STENCIL_ATTACHMENT_BIT:
        raise UnsupportedError(f"this device has no depth buffer of {_DEPTH_FORMAT}; leave depth out")
    samples = attachments.frame.samples
    if not all(_sample_counts(gpu, blank) & samples for blank in _blank_images(attachments)):
        what = "a stencil buffer" if samples == 1 else f"{samples} samples a pixel in these formats"
        raise UnsupportedError(f"this device cannot draw with {what}; change SampleCount or StencilState")


def _sample_counts(gpu: Gpu, blank: _Blank) -> int:
    kind = blank.format, vk.IMAGE_TYPE_2D, vk.IMAGE_TILING_OPTIMAL, blank.usage, 0
    try:
        most = vk.get("VkImageFormatProperties", vk.getPhysicalDeviceImageFormatProperties, gpu.physical, *kind)
    except vk.Failure:
        return 0
    return int(most.sampleCounts)


def create_render_pass(gpu: Gpu, owner: ExitStack, attachments: Attachments) -> Any:
    """Each attachment stays in the general layout."""
    described: list[Any] = []
    general, samples = vk.IMAGE_LAYOUT_GENERAL, attachments.frame.samples

    def attach(format: int, **handling: int) -> Any:
        described.append(vk.AttachmentDescription(format=format, finalLayout=general, **handling))
        return vk.AttachmentReference(attachment=len(described) - 1, layout=general)

    def keep(format: Format) -> Any:
        load, store = vk.ATTACHMENT_LOAD_OP_LOAD, vk.ATTACHMENT_STORE_OP_STORE
        return attach(vulkan_format(format), samples=1, loadOp=load, storeOp=store, initialLayout=general)

    unused, clear = vk.AttachmentReference(attachment=_UNUSED), vk.ATTACHMENT_LOAD_OP_CLEAR
    kept = [keep(format) if format else unused for format in attachments.colors]
    depth = keep(_DEPTH_FORMAT) if attachments.copies_depth else None
    blanks = (
        attach(blank.format, samples=samples, loadOp=clear, stencilLoadOp=clear) for blank in _blank_images(attachments)
    )
    drawn = [next(blanks) if format else unused for format in attachments.colors] if samples > 1 else kept
    subpass = vk.SubpassDescription(
        pipelineBindPoint=vk.PIPELINE_BIND_POINT_GRAPHICS,
        pColorAttachments=drawn,
        pResolveAttachments=kept if samples > 1 else None,
        pDepthStencilAttachment=next(blanks, depth),
    )
    return gpu.create(owner, "RenderPass", pAttachments=described, pSubpasses=[subpass])


def beginning_of_pass(
    gpu: Gpu, owner: ExitStack, render_pass: Any, attachments: Attachments, images: Sequence[ImageView], extent: Extent
) -> Any:
    """A VkRenderPassBeginInfo."""
    frame, (width, height) = attachments.frame, extent[:2]
    views = [create_view(gpu, owner, image) for image in images]
    clears: list[object] = [{} for _ in images]
    for blank in _blank_images(attachments):
        views.append(_blank_view(gpu, owner, blank, extent, frame.samples))
        far = {"depthStencil": (1.0, frame.stencil.value if frame.stencil else 0)}
        clears.append(far if blank.aspect & vk.IMAGE_ASPECT_DEPTH_BIT else {})
    framebuffer = gpu.create(
        owner, "Framebuffer", renderPass=render_pass, pAttachments=views, width=width, height=height, layers=1
    )
    whole = vk.Rect2D(extent=(width, height))
    return vk.RenderPassBeginInfo(
        renderPass=render_pass, framebuffer=framebuffer, renderArea=whole, pClearValues=clears
    )


def _blank_view(gpu: Gpu, owner: ExitStack, blank: _Blank, extent: Extent, samples: int) -> Any:
    whole = vk.ImageSubresourceRange(aspectMask=blank.aspect, levelCount=1, layerCount=1)
    fields = {"format": blank.format, "imageType": vk.IMAGE_TYPE_2D, "usage": blank.usage}
    image = create_image(gpu, owner, fields, extent, samples)
    return gpu.create(
        owner, "ImageView", image=image, viewType=vk.IMAGE_VIEW_TYPE_2D, format=blank.format, subresourceRange=whole
    )
