"""Builds acceleration structures. They last as long as their scenes."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anylane.backends.driver_faults import LOSES_ACTIVE_LEAVES
from anylane.ir.sizes import round_up
from anylane.runtime.scenes.geometry import Boxes, Geometry, Instance, Scene, Triangles, built_for
from anylane.runtime.vulkan import vk
from anylane.runtime.vulkan.buffers import Buffer
from anylane.runtime.vulkan.commands import at_once
from anylane.runtime.vulkan.gpu import Gpu

_ALIGNMENT = 256
"""The most that a device may ask of any address here."""
_INSTANCE = np.dtype([("transform", "<f4", (3, 4)), ("id", "<u4"), ("offset", "<u4"), ("model", "<u8")])
_TOP_BYTE = 24
"""An instance has its mask above its id, and its flags above its offset."""


def address_of(gpu: Gpu, owner: ExitStack, data: bytes, usage: int) -> int:
    """Put data on the device."""
    buffer = Buffer(gpu, owner, len(data) + _ALIGNMENT, usage | vk.BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT)
    find = vk.extension(gpu.instance, "GetBufferDeviceAddressKHR")
    start = int(find(gpu.device, vk.BufferDeviceAddressInfo(buffer=buffer.handle)))
    buffer.write(-start % _ALIGNMENT, np.frombuffer(data, np.uint8))
    return round_up(start, _ALIGNMENT)


class _Part(NamedTuple):
    """A VkAccelerationStructureGeometryKHR, and how many primitives it has."""

    description: Any
    primitives: int


def scene_descriptors(gpu: Gpu, elements: Sequence[object]) -> dict[str, Any]:
    """The fields of a VkWriteDescriptorSet. An element that is left out is an empty scene."""
    scenes = [each if isinstance(each, Scene) else _EMPTY for each in elements]
    handles = [built_for(each, gpu, partial(_Built, gpu, each)).handle for each in scenes]
    written = vk.WriteDescriptorSetAccelerationStructureKHR(pAccelerationStructures=handles)
    return {"pNext": written, "descriptorCount": len(handles)}


class _Built:
    def __init__(self, gpu: Gpu, scene: Scene) -> None:
        self._gpu, self._owner = gpu, gpu.lifetime_of(self)
        self._models: dict[Hashable, int] = {}
        """The address of each."""
        rows = np.array([self._instance(instance) for instance in scene.instances], _INSTANCE)
        data = vk.AccelerationStructureGeometryInstancesDataKHR(data=self._input(rows.tobytes()))
        part = _part(vk.GEOMETRY_TYPE_INSTANCES_KHR, 0, len(rows), instances=data)
        self.handle = self._build(vk.ACCELERATION_STRUCTURE_TYPE_TOP_LEVEL_KHR, [part])

    def _call(self, command: str, *args: Any) -> Any:
        return vk.extension(self._gpu.instance, f"{command}KHR")(*args)

    def _input(self, data: bytes) -> Any:
        usage = vk.BUFFER_USAGE_ACCELERATION_STRUCTURE_BUILD_INPUT_READ_ONLY_BIT_KHR
        return vk.DeviceOrHostAddressConstKHR(deviceAddress=address_of(self._gpu, self._owner, data, usage))

    def _instance(self, instance: Instance) -> tuple[object, ...]:
        is_empty = instance.model not in self._models and not any(_active(each.points).any() for each in instance.model)
        if is_empty or not instance.mask:
            instance = _HIDDEN
        if (model := instance.model) not in self._models:
            parts = [self._geometry(geometry) for geometry in model]
            built = self._build(vk.ACCELERATION_STRUCTURE_TYPE_BOTTOM_LEVEL_KHR, parts)
            info = vk.AccelerationStructureDeviceAddressInfoKHR(accelerationStructure=built)
            self._models[model] = self._call("GetAccelerationStructureDeviceAddress", self._gpu.device, info)
        words = instance.id | instance.mask << _TOP_BYTE, instance.hit_group | instance.flags << _TOP_BYTE
        return instance.transform, *words, self._models[model]

    def _geometry(self, geometry: Geometry) -> _Part:
        points = _without_nans(geometry, LOSES_ACTIVE_LEAVES in self._gpu.offers.faults)
        count, corners, axes = points.shape
        address, stride = self._input(points.tobytes()), axes * points.itemsize
        # Otherwise what an any-hit shader does to a payload would depend on how the device splits primitives.
        flags = vk.GEOMETRY_NO_DUPLICATE_ANY_HIT_INVOCATION_BIT_KHR | vk.GEOMETRY_OPAQUE_BIT_KHR * geometry.opaque
        if isinstance(geometry, Boxes):
            boxes = vk.AccelerationStructureGeometryAabbsDataKHR(data=address, stride=corners * stride)
            return _part(vk.GEOMETRY_TYPE_AABBS_KHR, flags, count, aabbs=boxes)
        triangles = vk.AccelerationStructureGeometryTrianglesDataKHR(
            vertexFormat=vk.FORMAT_R32G32B32_SFLOAT,
            vertexData=address,
            vertexStride=stride,
            maxVertex=max(count * corners - 1, 0),
            indexType=vk.INDEX_TYPE_NONE_KHR,
        )
        return _part(vk.GEOMETRY_TYPE_TRIANGLES_KHR, flags, count, triangles=triangles)

    def _build(self, type: int, parts: Sequence[_Part]) -> Any:
        owner, device, counts = self._owner, self._gpu.device, [part.primitives for part in parts]
        info = vk.AccelerationStructureBuildGeometryInfoKHR(type=type, pGeometries=[each.description for each in parts])
        sizes, on_device = vk.AccelerationStructureBuildSizesInfoKHR(), vk.ACCELERATION_STRUCTURE_BUILD_TYPE_DEVICE_KHR
        self._call("GetAccelerationStructureBuildSizes", device, on_device, info, counts, sizes)

        usage = vk.BUFFER_USAGE_ACCELERATION_STRUCTURE_STORAGE_BIT_KHR | vk.BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
        storage = Buffer(self._gpu, owner, sizes.accelerationStructureSize, usage)
        place = vk.AccelerationStructureCreateInfoKHR(buffer=storage.handle, size=storage.size, type=type)
        handle = vk.get("VkAccelerationStructureKHR", self._call, "CreateAccelerationStructure", device, place, None)
        owner.callback(vk.extension(self._gpu.instance, "DestroyAccelerationStructureKHR"), device, handle, None)

        info.pointer.dstAccelerationStructure = handle
        scratch = bytes(sizes.buildScratchSize)
        info.scratchData.deviceAddress = address_of(self._gpu, owner, scratch, vk.BUFFER_USAGE_STORAGE_BUFFER_BIT)
        ranges = [vk.AccelerationStructureBuildRangeInfoKHR(primitiveCount=count) for count in counts]
        with at_once(self._gpu) as commands:
            self._call("CmdBuildAccelerationStructures", commands.handle, 1, info, [ranges])
        return handle


_EMPTY = Scene(())
_HIDDEN = Instance(Triangles(np.zeros((3, 3))))
"""Stands for an instance that no ray can hit, and keeps its number."""
_OUT_OF_THE_WAY = np.array([1.3e15, -0.7e15, 1.9e15], np.float32)


def _active(points: NDArray[np.float32]) -> NDArray[np.bool_]:
    return ~np.isnan(points[:, 0, 0])


def _without_nans(geometry: Geometry, must: bool) -> NDArray[np.float32]:
    """An inactive primitive becomes a point. No ray hits such a triangle, but such a box must be far from them all."""
    points, active = geometry.points, _active(geometry.points)
    if active.all() or not must:
        return points
    spare = _OUT_OF_THE_WAY if isinstance(geometry, Boxes) else np.nan_to_num(points[active.argmax(), 0])
    return np.where(active[:, None, None], points, spare)


def _part(type: int, flags: int, primitives: int, **data: Any) -> _Part:
    geometry = vk.AccelerationStructureGeometryDataKHR(**data)
    return _Part(vk.AccelerationStructureGeometryKHR(geometryType=type, geometry=geometry, flags=flags), primitives)
