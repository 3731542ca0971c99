"""VK_KHR_portability_subset, by which a layer over another API, such as MoltenVK, says what of Vulkan it lacks.

The `vulkan` package leaves its structures out, since the extension is provisional.
"""

from __future__ import annotations

import functools
from typing import Any

import cffi

from anylane.runtime.vulkan import vk

_FEATURES = """
    constantAlphaColorBlendFactors, events, imageViewFormatReinterpretation, imageViewFormatSwizzle,
    imageView2DOn3DImage, multisampleArrayImage, mutableComparisonSamplers, pointPolygons, samplerMipLodBias,
    separateStencilMaskRef, shaderSampleRateInterpolationFunctions, tessellationIsolines, tessellationPointMode,
    triangleFans, vertexAttributeAccessBeyondStride
"""
_FEATURES_TYPE, _PROPERTIES_TYPE = 1000163000, 1000163001
STRIDE_ALIGNMENT = "minVertexInputBindingStrideAlignment"


@functools.cache
def _declarations() -> Any:
    ffi = cffi.FFI()
    ffi.cdef(f"typedef struct {{ int sType; void* pNext; uint32_t {_FEATURES}; }} Features;")
    ffi.cdef(f"typedef struct {{ int sType; void* pNext; uint32_t {STRIDE_ALIGNMENT}; }} Properties;")
    return ffi


def features_structure() -> Any:
    """An empty VkPhysicalDevicePortabilitySubsetFeaturesKHR, to end a chain."""
    return _declarations().new("Features*", {"sType": _FEATURES_TYPE})


def stride_alignment(physical: Any) -> int:
    properties = _declarations().new("Properties*", {"sType": _PROPERTIES_TYPE})
    vk.getPhysicalDeviceProperties2(physical, vk.PhysicalDeviceProperties2(pNext=properties))
    return int(getattr(properties, STRIDE_ALIGNMENT))
