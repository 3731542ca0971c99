"""Turns a pipeline's resources into the `args` of a launch. They are views, so the launch updates the buffers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anylane import Sampler, Texture
from anylane.api.binding.keys import HEAPS, SlotKey, places_of
from anylane.ir import Interface, Kind, Resource, Shape
from anylane.ir.formats import ENCODING_OF_KIND, implied_format, plain_format
from anylane.ir.interface import FACES
from anylane.pipeline.buffers import Buffer
from anylane.pipeline.description import Pipeline
from anylane.pipeline.resources import Binding, View
from anylane.pipeline.scenes import Scenes


def bind(pipeline: Pipeline, interface: Interface, counters: dict[str, NDArray[np.uint32]]) -> dict[SlotKey, object]:
    """Give one shader's arguments, and add to the counters by buffer. Resources that it does not have are left out."""
    args: dict[SlotKey, object] = {}
    taken: dict[SlotKey, Binding] = {}
    for binding in (*pipeline.bindings, *_root_bindings(pipeline, interface)):
        target = binding.target
        count = 1 if isinstance(target, Sampler) else len(target.data)
        for index in range(count):
            assert binding.slot is not None
            key = SlotKey(binding.slot._replace(number=binding.slot.number + index))
            if (other := taken.setdefault(key, binding)) is not binding:
                raise binding.node.error(f"{key} is already bound at {other.node.place}; choose another register")
            declared = [resource for resource, _ in places_of(interface, key)]
            if key.slot.family in HEAPS:
                declared = [resource for resource in declared if resource.kind is binding.view.kind]
            if declared:
                args[key] = _value(binding, index, declared[0])
            if binding.has_counter and isinstance(target, Buffer):
                values = counters.setdefault(target.name, np.zeros(count, np.uint32))
                if places_of(interface, counter := key._replace(counter=True)):
                    args[counter] = values[index : index + 1]
    return _with_null_elements(args, interface)


def _root_bindings(pipeline: Pipeline, interface: Interface) -> Iterator[Binding]:
    # Of the stages that draw, only some may carry the root signature.
    if pipeline.drawing and not interface.root_parameters:
        return
    for position, binding in enumerate(pipeline.root_parameters):
        if binding is None:
            continue
        declared = interface.root_parameters[position : position + 1]
        slot = declared[0].slot if declared else None
        if slot is None or slot.family != binding.view.family:
            raise binding.node.error(
                f"the shader's root signature has no '{binding.view.family}' register as parameter {position}; "
                "list RootParameters in the order of its [RootSignature(...)]"
            )
        yield replace(binding, slot=slot)


def _with_null_elements(args: dict[SlotKey, object], interface: Interface) -> dict[SlotKey, object]:
    """Direct3D lets a table cover only part of a resource array."""
    for resource in interface.resources:
        first = resource.slot
        keys = [SlotKey(first._replace(number=first.number + index)) for index in range(resource.count or 0)]
        if any(key in args for key in keys):
            args = dict.fromkeys(keys) | args
    return args


def _value(binding: Binding, index: int, declared: Resource) -> object:
    buffer, view = binding.target, binding.view
    if isinstance(buffer, Sampler):
        return buffer
    if isinstance(buffer, Scenes):
        return buffer.data[index]
    data = buffer.data[index]
    if view.kind not in (Kind.TEXTURE, Kind.TEXEL_BUFFER):
        # A file describes memory as Direct3D sees it: untyped, and zero past the end of a constant buffer.
        data = data.view(np.uint8)
        return np.pad(data, (0, max(declared.size - data.size, 0))) if declared.kind is Kind.CONSTANT_BUFFER else data
    format = _texel_format(buffer, declared)
    return Texture(_levels(buffer, data, view) if view.kind is Kind.TEXTURE else data, format)


def _texel_format(buffer: Buffer, resource: Resource) -> str:
    dtype = buffer.format.dtype
    if buffer.format.name == "Depth32":
        return "depth32float"
    if dtype.itemsize <= 2 and resource.texel and resource.texel.component in ("unorm", "snorm") and dtype.kind != "f":
        encoding = implied_format(resource.texel).encoding
    else:
        encoding = ENCODING_OF_KIND[dtype.kind]
    return plain_format(encoding, 8 * dtype.itemsize, buffer.channels).name


def _levels(buffer: Buffer, data: NDArray[Any], view: View) -> list[NDArray[Any]]:
    """Split a texture into its mip levels. The data has each slice in turn, and within a slice each level in turn."""
    extent = buffer.extent
    if extent is None:
        raise buffer.node.error(f"{buffer.name} is bound as a texture, so it needs OutputProps with Width and Height")
    dimensions = {Shape.D1: 1, Shape.D3: 3}.get(view.shape or Shape.D2, 2)
    shapes = [(*shape[-dimensions:], buffer.channels) for shape in extent.level_shapes()]
    sizes = [math.prod(shape) for shape in shapes]
    faces = (FACES,) if view.shape is Shape.CUBE else ()
    layers = (max(extent.slices // math.prod(faces), 1),) if view.layered else ()
    slices = math.prod((*layers, *faces))
    if data.size != slices * sum(sizes):
        raise buffer.node.error(
            f"{buffer.name} has {data.size} values, but its OutputProps and Channels call for {slices * sum(sizes)}"
        )
    parts = np.split(data.reshape(slices, -1), np.cumsum(sizes)[:-1], axis=1)
    return [part.reshape(*layers, *faces, *shape) for part, shape in zip(parts, shapes, strict=True)]
