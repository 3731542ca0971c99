"""WebGPU's own textures, for the commands that they can serve."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import wgpu

from anylane.ir import Resource, Shape
from anylane.ir.formats import FORMATS, Encoding, Format, implied_format
from anylane.runtime.gpu.images import ImageKind, ImageView, Level
from anylane.runtime.gpu.memory import Window
from anylane.runtime.textures import Image
from anylane.runtime.webgpu.adapter import Adapter

FLOAT_DEPTHS = "depth32float"
_SAMPLED_DEPTHS = "depth16unorm"
"""The only format of depths that WebGPU copies into."""
_FILL_DEPTH = """
@group(0) @binding(0) var depths: texture_2d<f32>;

@vertex fn corner(@builtin(vertex_index) index: u32) -> @builtin(position) vec4f {
    return vec4f(f32(index & 1u) * 4.0 - 1.0, f32(index & 2u) * 2.0 - 1.0, 0.0, 1.0);
}

@fragment fn copy(@builtin(position) position: vec4f) -> @builtin(frag_depth) f32 {
    return textureLoad(depths, vec2u(position.xy), 0).x;
}
"""


def holds(adapter: Adapter, image: Image, resource: Resource) -> bool:
    assert resource.texel and resource.shape
    format, declared = image.format, implied_format(resource.texel).encoding
    if not _exists(format) or (format.name == _SAMPLED_DEPTHS) != resource.comparison:
        return False
    if (format.is_depth and not resource.comparison) or (declared.is_integer and declared is not format.encoding):
        return False
    # A storage texture is one level.
    if resource.writable and not (_is_stored_exactly(format) and image.extent.levels == 1):
        return False
    return can_create(adapter, ImageKind.of(image, resource.shape))


def can_create(adapter: Adapter, kind: ImageKind) -> bool:
    longest = adapter.limits["maxTextureDimension3D" if kind.shape is Shape.D3 else "maxTextureDimension2D"]
    return max(kind.extent[:3]) <= longest and kind.extent.layers <= adapter.limits["maxTextureArrayLayers"]


def can_draw_into(adapter: Adapter, format: Format) -> bool:
    if format.name == "rg11b10ufloat":
        return "rg11b10ufloat-renderable" in adapter.features
    return _exists(format) and format.encoding is not Encoding.SNORM


def _exists(format: Format) -> bool:
    is_optional = format.encoding in (Encoding.UNORM, Encoding.SNORM) and format.fields[0].width == 16
    return format.name in wgpu.TextureFormat and (format.is_depth or not is_optional)


def _is_stored_exactly(format: Format) -> bool:
    """How a store rounds or clamps to a narrower format is up to the GPU."""
    return format.fields[0].width == 32 and not format.is_depth


def create_image(adapter: Adapter, kind: ImageKind) -> Any:
    usage = wgpu.TextureUsage.COPY_DST | wgpu.TextureUsage.COPY_SRC | wgpu.TextureUsage.TEXTURE_BINDING
    usage |= wgpu.TextureUsage.STORAGE_BINDING * _is_stored_exactly(kind.format)
    usage |= wgpu.TextureUsage.RENDER_ATTACHMENT * (kind.shape is Shape.D2 and can_draw_into(adapter, kind.format))
    return adapter.device.create_texture(
        size=_size(kind, 0),
        dimension="3d" if kind.shape is Shape.D3 else "2d",
        format=kind.format.name,
        mip_level_count=kind.extent.levels,
        usage=usage,
    )


def create_view(view: ImageView, dimension: str = "2d") -> Any:
    return view.handle.create_view(
        dimension=dimension,
        base_mip_level=view.levels[0].number,
        mip_level_count=len(view.levels),
        base_array_layer=view.first_layer,
        array_layer_count=view.layers,
    )


def copy_texels(adapter: Adapter, encoder: Any, level: Level, rows: Window, pitch: int, to_image: bool) -> None:
    _, height, _ = size = _size(level.kind, level.number)
    buffer = {"buffer": rows.memory.handle, "offset": rows.offset, "bytes_per_row": pitch, "rows_per_image": height}
    texture = {"texture": level.handle, "mip_level": level.number}
    if not to_image:
        encoder.copy_texture_to_buffer(texture, buffer, size)
    elif level.kind.format.name != FLOAT_DEPTHS:
        encoder.copy_buffer_to_texture(buffer, texture, size)
    else:
        for layer in range(level.kind.extent.layers):
            _draw_depths(adapter, encoder, level, layer, buffer | {"offset": rows.offset + layer * pitch * height})


def _draw_depths(adapter: Adapter, encoder: Any, level: Level, layer: int, buffer: dict[str, Any]) -> None:
    """WebGPU copies nothing into a texture of float depths."""
    plane = level.kind.extent.at(level.number)._replace(layers=1, levels=1)
    source = create_image(adapter, ImageKind(FORMATS["r32float"], Shape.D2, plane))
    encoder.copy_buffer_to_texture(buffer, {"texture": source}, source.size)
    target = {"view": create_view(ImageView([level], layer, 1)), "depth_load_op": "clear", "depth_clear_value": 0.0}
    render = encoder.begin_render_pass(
        color_attachments=[], depth_stencil_attachment=target | {"depth_store_op": "store"}
    )
    pipeline = _depth_filler(adapter.device)
    render.set_pipeline(pipeline)
    entries = [{"binding": 0, "resource": source.create_view()}]
    render.set_bind_group(
        0, adapter.device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
    )
    render.draw(3)
    render.end()


@lru_cache(maxsize=1)
def _depth_filler(device: Any) -> Any:
    module = device.create_shader_module(code=_FILL_DEPTH)
    return device.create_render_pipeline(
        layout="auto",
        vertex={"module": module, "entry_point": "corner"},
        fragment={"module": module, "entry_point": "copy", "targets": []},
        depth_stencil={"format": FLOAT_DEPTHS, "depth_write_enabled": True, "depth_compare": "always"},
    )


def _size(kind: ImageKind, level: int) -> tuple[int, int, int]:
    width, height, depth, layers, *_ = kind.extent.at(level)
    return width, height, depth * layers
