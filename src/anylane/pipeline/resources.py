"""The `Samplers` and the resources of a pipeline: what is bound where, and as what."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from anylane import Sampler
from anylane.errors import LaunchError, UnsupportedError
from anylane.ir import Kind, Shape, Slot
from anylane.pipeline.buffers import Buffer
from anylane.pipeline.document import Node, Record
from anylane.pipeline.scenes import Scenes


class View(NamedTuple):
    """What a resource's `Kind` says: its register letter, and how its buffer is read."""

    family: str
    kind: Kind
    shape: Shape | None = None
    layered: bool = False


_READ_ONLY_VIEWS = {
    "Buffer": View("t", Kind.TEXEL_BUFFER),
    "StructuredBuffer": View("t", Kind.BUFFER),
    "ByteAddressBuffer": View("t", Kind.BUFFER),
    "Texture1D": View("t", Kind.TEXTURE, Shape.D1),
    "Texture1DArray": View("t", Kind.TEXTURE, Shape.D1, layered=True),
    "Texture2D": View("t", Kind.TEXTURE, Shape.D2),
    "Texture2DArray": View("t", Kind.TEXTURE, Shape.D2, layered=True),
    "Texture3D": View("t", Kind.TEXTURE, Shape.D3),
}
VIEWS = {
    **_READ_ONLY_VIEWS,
    **{f"RW{name}": view._replace(family="u") for name, view in _READ_ONLY_VIEWS.items()},
    "AppendStructuredBuffer": View("u", Kind.BUFFER),
    "ConsumeStructuredBuffer": View("u", Kind.BUFFER),
    "TextureCube": View("t", Kind.TEXTURE, Shape.CUBE),
    "TextureCubeArray": View("t", Kind.TEXTURE, Shape.CUBE, layered=True),
    "ConstantBuffer": View("b", Kind.CONSTANT_BUFFER),
    "Sampler": View("s", Kind.SAMPLER),
    "AccelerationStructure": View("t", Kind.ACCELERATION_STRUCTURE),
}

_SPARSE_KEYS = ("IsReserved", "TilesMapped")
_RESOURCE_KEYS = ("Name", "Kind", "DirectXBinding", "HeapIndex", "HasCounter", "VulkanBinding", *_SPARSE_KEYS)
_SAMPLER_KEYS = ("Name", "Kind", "MinFilter", "MagFilter", "Address", "MinLOD", "MaxLOD", "MipLODBias", "ComparisonOp")

_COMPARES = {"Sampler": False, "SamplerComparison": True}
_FILTERS = {"Nearest": "nearest", "Linear": "linear"}
_ADDRESSES = {
    "Clamp": "clamp-to-edge",
    "Repeat": "repeat",
    "Mirror": "mirror-repeat",
    "Border": "clamp-to-border",
    "MirrorOnce": "mirror-clamp-to-edge",
}
COMPARISONS = {
    "Never": "never",
    "Less": "less",
    "Equal": "equal",
    "LessEqual": "less-equal",
    "Greater": "greater",
    "NotEqual": "not-equal",
    "GreaterEqual": "greater-equal",
    "Always": "always",
}


@dataclass(frozen=True)
class Binding:
    """A buffer, a sampler or scenes, with the place that the shader finds it in."""

    node: Node
    target: Buffer | Sampler | Scenes
    view: View
    slot: Slot | None = None
    """None for a root parameter, whose register is in the shader's root signature."""
    has_counter: bool = False


def read_sampler(node: Node) -> tuple[str, Sampler]:
    record = node.record(_SAMPLER_KEYS)
    comparison = record.choice("ComparisonOp", COMPARISONS, "Never")
    try:
        sampler = Sampler(
            min_filter=record.choice("MinFilter", _FILTERS, "Linear"),
            mag_filter=record.choice("MagFilter", _FILTERS, "Linear"),
            mip_filter="nearest",
            address=record.choice("Address", _ADDRESSES, "Clamp"),
            compare=comparison if record.choice("Kind", _COMPARES, "Sampler") else None,
            min_level=record.real("MinLOD", 0.0),
            max_level=record.real("MaxLOD", math.inf),
            bias=record.real("MipLODBias", 0.0),
        )
    except LaunchError as error:
        raise node.error(str(error)) from None
    return record["Name"].text(), sampler


def read_binding(
    node: Node,
    buffers: Mapping[str, Buffer],
    samplers: Mapping[str, Sampler],
    scenes: Mapping[str, Scenes],
    *,
    in_root: bool = False,
) -> Binding:
    record = node.record(_RESOURCE_KEYS)
    if any(key in record for key in _SPARSE_KEYS):
        raise UnsupportedError(f"{node.place}: tiled resources are not supported; remove IsReserved and TilesMapped")
    view = record["Kind"].choice(VIEWS)
    name = record["Name"]
    target: Buffer | Sampler | Scenes
    if view.kind is Kind.ACCELERATION_STRUCTURE:
        target = name.choice(scenes, "TLAS")
    else:
        target = name.choice(samplers, "sampler") if view.kind is Kind.SAMPLER else name.choice(buffers, "buffer")
    slot = None if in_root else _read_slot(record, view)
    return Binding(node, target, view, slot, "HasCounter" in record and record["HasCounter"].truth())


def _read_slot(record: Record, view: View) -> Slot:
    if "HeapIndex" in record:
        return Slot("sampler_heap" if view.kind is Kind.SAMPLER else "heap", record["HeapIndex"].integer())
    binding = record["DirectXBinding"].record(("Register", "Space"))
    return Slot(view.family, binding["Register"].integer(), binding.integer("Space", 0))
