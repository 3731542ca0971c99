"""The parameters that a host binds: buffers, textures, samplers, and threadgroup memory that it gives a size."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from enum import IntEnum

from anylane.bitcode.bitstream import damaged
from anylane.bitcode.metadata import Node
from anylane.bitcode.types import PointerType
from anylane.errors import UnsupportedError
from anylane.frontends import resource_name
from anylane.frontends.air.interface.members import Scope, array_of, numeric_member, struct_members
from anylane.frontends.air.interface.metadata import Entry, Parameter
from anylane.frontends.air.interface.ports import Typed
from anylane.ir import Access, Constant, Kind, Member, Module, Resource, Shape, Slot, Texel, ops
from anylane.ir.interface import ELEMENT_BITS, TAG_SHIFT
from anylane.passes.memory.aliases import replace_resources

_MAX_CONSTANT_BYTES = 1 << 16
"""A longer array in the constant address space is treated as any other buffer."""

_MOST_TEXTURES = 128
_MOST_MEMBERS = (1 << 64 - TAG_SHIFT - ELEMENT_BITS) - 1

OPAQUE = Kind.TEXTURE, Kind.TEXEL_BUFFER, Kind.SAMPLER

_FUNCTION_TABLE = "visible_function_table"
_IN_ARGUMENT_BUFFERS = "buffer", "indirect_buffer", "texture", "sampler", _FUNCTION_TABLE
_WRITES = "write", "read_write"
_TEXTURE_TYPE = re.compile(r"(?:texture|depth)(1d|2d|3d|cube|_buffer)(_ms)?(_array)?<(\w+)")


class AddressSpace(IntEnum):
    THREAD = 0
    DEVICE = 1
    CONSTANT = 2
    THREADGROUP = 3


class Bindings:
    def __init__(self, entry: Entry, typed: Typed, constants: Iterable[Constant], visible: tuple[str, ...]) -> None:
        self._visible = visible
        self.resources: dict[Parameter, Resource] = {}
        self.threadgroup_sizes: dict[Parameter, Constant] = {}
        self.members: list[Resource] = []
        """What the members of argument buffers refer to."""
        self._member_count = 0
        self._open_structs: list[Node | None] = []
        self._names = {constant.name for constant in constants}
        for parameter, type in typed:
            space = type.address_space if isinstance(type, PointerType) else AddressSpace.THREAD
            if parameter.role == "buffer" and space == AddressSpace.THREADGROUP:
                self.threadgroup_sizes[parameter] = self._threadgroup_size(parameter)
            elif parameter.role in _RESOURCES:
                family = _RESOURCES[parameter.role][0]
                slot = _slot(family, parameter)
                count = parameter.properties.integer("location_index", 1, position=1)
                plain = Resource(self._unique_name(parameter.name, parameter, slot), Kind.BUFFER, slot, count=count)
                if not 1 <= count <= _MOST_TEXTURES:
                    raise damaged(f"{plain.name!r} takes {count} slots")
                ordered = "raster_order_group" in parameter.properties and entry.stage == "fragment"
                optional = family == "buffer" or bool(parameter.condition) or not parameter.is_used
                plain = replace(plain, ordered=ordered, optional=optional)
                self.resources[parameter] = self._described(plain, parameter, space, 0)
        self.members.sort(key=lambda resource: resource.tag)

    def _described(self, plain: Resource, parameter: Parameter, space: int, depth: int) -> Resource:
        resource = _RESOURCES[parameter.role][1](plain, parameter, space)
        if parameter.role == _FUNCTION_TABLE:
            return replace(resource, functions=self._visible)
        if _RESOURCES[parameter.role][1] is not _buffer:
            return resource
        properties, size = parameter.properties, resource.size
        element, whole = properties.integer("arg_type_size"), properties.integer("buffer_size")
        copies = max(whole // element, 1) if whole and element and not plain.is_array else None
        self._open_structs.append(properties.find("struct_type_info", Node))
        members = _members(parameter, size, element, Scope(plain.name, copies, self._member, depth))
        self._open_structs.pop()
        resource = replace(resource, members=tuple(member for member in members if member.end <= size))
        return replace(resource, packable=False) if resource.holds or resource.tag else resource

    def _member(self, argument: Parameter, scope: Scope) -> Resource | None:
        """There is none for what is not supported, such as a pointer to a struct inside that same struct."""
        struct = argument.properties.find("struct_type_info", Node)
        if argument.role not in _IN_ARGUMENT_BUFFERS or (struct is not None and struct in self._open_structs):
            return None
        slot = Slot("member", self._member_count)
        self._member_count += 1
        if self._member_count > _MOST_MEMBERS or (scope.copies or 0) > 1 << ELEMENT_BITS:
            raise UnsupportedError(
                f"{scope.path!r} is past the limit for argument buffers, of {_MOST_MEMBERS} members that are resources "
                f"with {1 << ELEMENT_BITS:,} elements each; split the kernel"
            )
        name, tag = self._unique_name(scope.path, argument, slot), self._member_count << ELEMENT_BITS
        plain = Resource(name, Kind.BUFFER, slot, count=scope.copies, optional=True, tag=tag)
        space = argument.properties.integer("address_space", AddressSpace.DEVICE)
        self.members.append(self._described(plain, argument, space, scope.depth))
        return self.members[-1]

    def _threadgroup_size(self, parameter: Parameter) -> Constant:
        slot, stated = _slot("threadgroup", parameter), parameter.properties.integer("buffer_size")
        name, required = self._unique_name(parameter.name, parameter, slot), parameter.is_used and not stated
        return Constant(name, slot=str(slot), dtype="uint32", required=required, value=stated)

    def _unique_name(self, wanted: str, parameter: Parameter, slot: Slot) -> str:
        name = resource_name(wanted) or str(slot)
        while name in self._names:
            name += f"_{parameter.position}"
        self._names.add(name)
        return name


def check_accesses(module: Module) -> None:
    for inst in module.instructions:
        if isinstance(inst.attr, Access) and inst.root.resource and inst.root.resource.kind in OPAQUE:
            raise damaged(f"it takes {inst.root.name!r} for memory")


def settle(module: Module, may_be_null: Collection[str], compared: Collection[str]) -> Module:
    """Requires just what the code uses and never tests against null, and leaves out rivals for the slots of textures.

    Needs code with nothing dead in it. `compared` names the buffers whose addresses it compares.
    """
    interface = module.interface
    tested = {*may_be_null, *(inst.root.name for inst in module.instructions if inst.op is ops.LENGTH)}
    tested |= {root.name for root in module.roots if root.resource and root.resource.tag}
    static = {each.slot for each in interface.static_samplers}
    used = {
        root: replace(each, optional=each.slot in static or each.name in tested, distinct=each.name in compared)
        for root in module.roots
        if (each := root.resource)
    }
    named = {each.name: each for each in used.values()}
    slots = {each.slot for each in used.values() if each.kind in OPAQUE}
    kept = [each for each in interface.resources if each.name in named or each.slot not in slots]
    resources = {each.name: replace(each, optional=True, distinct=each.name in compared) for each in kept} | named
    changed = {root: resource for root, resource in used.items() if resource != root.resource}
    return replace_resources(
        replace(module, interface=replace(interface, resources=tuple(resources.values()))), changed
    )


def _slot(family: str, parameter: Parameter) -> Slot:
    return Slot(family, parameter.properties.integer("location_index"))


def _buffer(plain: Resource, parameter: Parameter, space: int) -> Resource:
    """Only a reference has a size. A pointer may reach any number of elements, in the constant address space too."""
    properties = parameter.properties
    element, whole = properties.integer("arg_type_size"), properties.integer("buffer_size")
    is_constant = space == AddressSpace.CONSTANT and 0 < whole <= _MAX_CONSTANT_BYTES and not plain.tag
    size = whole if is_constant else element
    if size >> 31:
        raise damaged(f"the type of {plain.name!r} has an impossible size")
    return replace(
        plain,
        kind=Kind.CONSTANT_BUFFER if is_constant else Kind.BUFFER,
        writable=space != AddressSpace.CONSTANT and "read" not in properties,
        packable=space == AddressSpace.CONSTANT,
        size=size,
    )


def _members(parameter: Parameter, size: int, element: int, scope: Scope) -> list[Member]:
    """A struct's fields; anything else is one member with the buffer's own name."""
    member = numeric_member(scope.path, parameter.type_name)
    if (info := parameter.properties.find("struct_type_info", Node)) is not None:
        member = Member(scope.path, 0, None, members=tuple(struct_members(info, scope)))
    if member is None:
        return []
    if 0 < element < size:
        return [array_of(member, size // element, element)]
    return [member] if member.dtype else list(member.members)


def _attribute(plain: Resource, parameter: Parameter, space: int) -> Resource:
    """A member of a kernel's `stage_in` struct is an array with a row for each thread, without padding."""
    member = numeric_member(plain.name, parameter.type_name)
    if member is None:
        raise damaged(f"{plain.name!r} has the unknown attribute type {parameter.type_name!r}")
    return replace(plain, size=member.end, members=(member,))


def _texture(plain: Resource, parameter: Parameter, space: int) -> Resource:
    match = _TEXTURE_TYPE.search(parameter.type_name)
    component = match and numeric_member("", match[4])
    if not match or not component or not component.dtype:
        raise damaged(f"{plain.name!r} has the unknown texture type {parameter.type_name!r}")
    is_buffer, is_depth = match[1] == "_buffer", match[0].startswith("depth")
    # Vulkan and WebGPU reach the texels of a cube through an array of its faces.
    as_faces = match[1] == "cube" and not parameter.properties.keys().isdisjoint(("read", *_WRITES))
    return replace(
        plain,
        kind=Kind.TEXEL_BUFFER if is_buffer else Kind.TEXTURE,
        writable=not parameter.properties.keys().isdisjoint(_WRITES),
        texel=Texel(component.dtype, 1 if is_depth else 4),
        shape=None if is_buffer else Shape.D2 if as_faces else Shape(match[1]),
        multisampled=bool(match[2]),
        layered=bool(match[3]) or as_faces,
        comparison=is_depth,
    )


def _of_kind(kind: Kind) -> Callable[[Resource, Parameter, int], Resource]:
    return lambda plain, parameter, space: replace(plain, kind=kind)


# For each role, the family of its slots and what completes its description.
_RESOURCES = {
    "buffer": ("buffer", _buffer),
    "indirect_buffer": ("buffer", _buffer),
    _FUNCTION_TABLE: ("buffer", _of_kind(Kind.BUFFER)),
    "stage_in": ("attribute", _attribute),
    "texture": ("texture", _texture),
    "sampler": ("sampler", _of_kind(Kind.SAMPLER)),
    "instance_acceleration_structure": ("buffer", _of_kind(Kind.ACCELERATION_STRUCTURE)),
    "primitive_acceleration_structure": ("buffer", _of_kind(Kind.ACCELERATION_STRUCTURE)),
}
