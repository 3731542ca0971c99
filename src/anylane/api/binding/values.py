"""Turns one value of a launch into what a device takes: a view of the user's bytes, a texture or a sampler."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anylane.api.binding.constant_buffers import pack
from anylane.api.binding.dtypes import channel_dtype, check_dtype, declared_dtypes, typed_numbers
from anylane.api.device_arrays import DeviceArray, in_place, memory_of, share
from anylane.errors import LaunchError
from anylane.ir import Kind, Resource
from anylane.ir.formats import FORMATS, implied_format
from anylane.runtime import Bytes
from anylane.runtime.rays import Scene
from anylane.runtime.resident import Resident
from anylane.runtime.textures import Sampler, Texture, image_of

Element = Bytes | Resident | Texture | Sampler | Scene | None

MAX_BUFFER_BYTES = 2**31 - 1
"""What a signed 32-bit offset reaches."""

_BYTE = np.dtype(np.uint8)
_WANTED = {
    Kind.TEXTURE: "an al.Texture or an array",
    Kind.SAMPLER: "an al.Sampler",
    Kind.CONSTANT_BUFFER: "a dict of its members or an array",
}


def convert(resource: Resource, value: object) -> Element:
    return None if value is None else _CONVERTERS[resource.kind](resource, value)


def _buffer(resource: Resource, value: object) -> Bytes | Resident:
    array = _as_array(resource, value)
    return _resident(array) if isinstance(array, DeviceArray) else _bytes_of(array)


def _constant_buffer(resource: Resource, value: object) -> Bytes:
    """The user's may lack the padding after the last member."""
    array = _as_array(resource, value)
    view = _bytes_of(array.numpy() if isinstance(array, DeviceArray) else array)
    if view.size < (needed := max((member.end for member in resource.members), default=resource.size)):
        advice = "pass a dict of its members" if resource.members else "pass them all"
        raise LaunchError(f"it has {needed} bytes with the padding between members, not {view.size}; {advice}")
    return view if view.size >= resource.size else np.concatenate([view, np.zeros(resource.size - view.size, _BYTE)])


def _texel_buffer(resource: Resource, value: object) -> Bytes | Resident | Texture:
    return _texture(resource, value) if isinstance(value, Texture) else _buffer(resource, value)


def _texture(resource: Resource, value: object) -> Texture:
    given = value if isinstance(value, Texture) else _as_array(resource, value)
    if isinstance(given, DeviceArray):
        raise LaunchError(f"a texture cannot stay on {given.device}; pass al.Texture(array.numpy())")
    texture = given if isinstance(given, Texture) else Texture(given)
    image_of(texture, resource)
    return texture


def _sampler(resource: Resource, value: object) -> Sampler:
    if not isinstance(value, Sampler):
        raise _wrong_type(resource, value)
    return value


def _scene(resource: Resource, value: object) -> Scene:
    if not isinstance(value, Scene):
        raise LaunchError("an acceleration structure comes from a pipeline file; describe it there, for run_pipeline")
    return value


_CONVERTERS: dict[Kind, Callable[[Resource, object], Element]] = {
    Kind.BUFFER: _buffer,
    Kind.COUNTER: _buffer,
    Kind.CONSTANT_BUFFER: _constant_buffer,
    Kind.TEXEL_BUFFER: _texel_buffer,
    Kind.TEXTURE: _texture,
    Kind.SAMPLER: _sampler,
    Kind.ACCELERATION_STRUCTURE: _scene,
}


def _wrong_type(resource: Resource, value: object) -> LaunchError:
    kind, wanted = resource.kind.replace("_", " "), _WANTED.get(resource.kind, "a NumPy array")
    return LaunchError(f"a {kind} takes {wanted}, not a value of type {type(value).__name__}")


def _bytes_of(array: NDArray[Any]) -> Bytes:
    if not array.flags.c_contiguous:
        raise LaunchError("the array is not C-contiguous; pass np.ascontiguousarray(...) and read results from that")
    if array.dtype.hasobject:
        raise LaunchError("the array holds Python objects; give it a numeric dtype")
    _check_size(array.nbytes)
    return array.ravel().view(_BYTE)


def _resident(array: DeviceArray) -> Resident:
    if (memory := memory_of(array)) is None:
        raise LaunchError("the array is not C-contiguous; pass a contiguous copy and read results from that")
    _check_size(memory.size)
    return Resident(memory, memory.size)


def _check_size(size: int) -> None:
    if size > MAX_BUFFER_BYTES:
        raise LaunchError(f"the array has {size} bytes, and offsets reach only {MAX_BUFFER_BYTES}; split it")


def _as_array(resource: Resource, value: object) -> NDArray[Any] | DeviceArray:
    if isinstance(value, Mapping) and (resource.members or resource.kind is Kind.CONSTANT_BUFFER):
        return pack(resource, value)
    if isinstance(value, bytes | bytearray | memoryview):
        return np.asarray(memoryview(value))
    if isinstance(value, np.void):
        return np.frombuffer(value.tobytes(), _BYTE)
    if isinstance(value, np.generic | int | float | list | tuple) and resource.kind is not Kind.TEXTURE:
        # Read-only, since no result could get back into it.
        return np.frombuffer(_numbers(resource, value).tobytes(), _BYTE)
    if (array := np.asarray(value) if isinstance(value, np.ndarray) else in_place(value)) is None:
        raise _wrong_type(resource, value)
    return array


def _numbers(resource: Resource, value: object) -> NDArray[Any]:
    if resource.kind is Kind.CONSTANT_BUFFER and len(resource.members) == 1:
        member = resource.members[0]
        if np.array(value, object).size == math.prod(member.shape):
            return pack(resource, {member.name: value})
    return typed_numbers(resource, value)


def check_type(resource: Resource, value: object) -> None:
    """Arrays are never converted, since results must get back into them."""
    if isinstance(value, Texture):
        # A named format says how to read the bytes, but NumPy's 64-bit defaults get there by accident.
        if value.format and (dtype := value.levels[0].dtype) in (np.float64, np.int64):
            check_dtype(dtype, [channel_dtype(FORMATS[value.format])], 0)
    elif resource.kind is not Kind.TEXTURE:
        array = value if isinstance(value, np.ndarray) else share(value)
        if array is not None:
            size = implied_format(resource.texel).size if resource.texel else resource.size
            check_dtype(array.dtype, declared_dtypes(resource), 0 if resource.kind is Kind.CONSTANT_BUFFER else size)
