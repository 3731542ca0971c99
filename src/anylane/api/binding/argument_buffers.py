"""Packs a Metal argument buffer: a dict, or a list of them, with arrays, textures and samplers among its numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from anylane.api.binding.constant_buffers import pack
from anylane.api.binding.values import check_type, convert
from anylane.errors import LaunchError
from anylane.ir import Interface, Member, Resource
from anylane.ir.interface import ELEMENT_BITS, TAG_SHIFT
from anylane.runtime.commands import Element
from anylane.wording import listing


def elements_of(interface: Interface, buffer: Resource, value: object) -> list[tuple[Resource, int, Element]]:
    """The buffer's bytes, and what its members point to, each with its index in its resource."""
    packer = _Packer(interface)
    data = None if value is None else packer.pack(buffer, value, "")
    return [(buffer, 0, data), *packer.elements]


class _Packer:
    def __init__(self, interface: Interface) -> None:
        self.elements: list[tuple[Resource, int, Element]] = []
        self._resources = interface.resources
        self._indices: dict[int, dict[int, int]] = {}
        """For each tag, the index of each value by its identity. Equal pointers must have equal bits."""

    def pack(self, buffer: Resource, value: object, path: str) -> bytes:
        members = buffer.members
        if not isinstance(value, list | tuple):
            return pack(buffer, self._struct(members, value, path)).tobytes()
        if members[0].name == buffer.name or (len(members) == 1 and members[0].shape and not _are_structs(value)):
            return self.pack(buffer, {members[0].name: value}, path)
        structs = [self._struct(members, each, f"{path}[{index}]") for index, each in enumerate(value)]
        return b"".join(pack(buffer, struct).tobytes() for struct in structs)

    def _struct(self, members: Sequence[Member], value: object, path: str) -> dict[object, object]:
        """With the bits of a pointer in the place of each resource. A struct of one member may be given as that."""
        if not isinstance(value, Mapping):
            if len(members) > 1:
                names, subject = listing(member.name for member in members), f"member {path}" if path else "it"
                raise LaunchError(f"{subject} is a struct that holds resources; pass a dict of {names}")
            value = {members[0].name: value}
        holders = [member for member in members if member.holds and member.name in value]
        prefix = f"{path}." if path else ""
        return {**value} | {each.name: self._member(each, 0, value[each.name], prefix + each.name) for each in holders}

    def _member(self, member: Member, axis: int, value: object, path: str) -> object:
        if axis == len(member.shape):
            return self._pointer(member, value, path) if member.resource else self._struct(member.members, value, path)
        count = member.shape[axis]
        if not isinstance(value, list | tuple) or len(value) > count:
            raise LaunchError(f"member {path} is an array; pass a list of up to {count}")
        padded = [*value, *[None] * (count - len(value) if member.resource else 0)]
        return [self._member(member, axis + 1, each, f"{path}[{index}]") for index, each in enumerate(padded)]

    def _pointer(self, member: Member, value: object, path: str) -> int:
        if value is None:
            return 0
        indices = self._indices.setdefault(member.tag, {})
        if id(value) not in indices:
            if len(indices) >> ELEMENT_BITS:
                raise LaunchError(f"member {path} is past the limit of {1 << ELEMENT_BITS:,} resources; pass fewer")
            index = indices[id(value)] = len(indices)
            # A sampler that both compares and does not is two resources.
            resources = [each for each in self._resources if each.tag == member.tag]
            element = self._element(resources[0], value, path)
            self.elements += [(resource, index, element) for resource in resources]
        return member.tag + indices[id(value)] << TAG_SHIFT

    def _element(self, resource: Resource, value: object, path: str) -> Element:
        if resource.holds:
            return self.pack(resource, value, path)
        try:
            check_type(resource, value)
            return convert(resource, value)
        except LaunchError as error:
            raise LaunchError(f"member {path}: {error}") from None


def _are_structs(values: Sequence[object]) -> bool:
    return any(isinstance(each, Mapping) for each in values)
