"""Describes a buffer's contents from Metal's type names, so that a launch can pack numbers and dicts into it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from anylane.bitcode.bitstream import damaged
from anylane.bitcode.metadata import Node
from anylane.frontends.air.interface.metadata import Parameter, Properties
from anylane.ir import Member, Resource

_DTYPES = {
    "bool": "bool",
    "char": "int8",
    "uchar": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
    "long": "int64",
    "ulong": "uint64",
    "half": "float16",
    "bfloat": "bfloat16",
    "float": "float32",
}
_NUMERIC = re.compile(rf"(?:packed_)?({'|'.join(_DTYPES)})(?:([2-4])x)?([2-4])?")
_FIELD_OPERANDS = 5
_MAX_NESTING = 16
_ELEMENTS = "__elems"
"""The one field of a `metal::array`."""


def numeric_member(name: str, type_name: str, offset: int = 0) -> Member | None:
    """A scalar, a vector, or a matrix indexed by column first. Columns of three are padded to four."""
    match = _NUMERIC.fullmatch(type_name)
    if not match:
        return None
    dtype, shape = _DTYPES[match[1]], tuple(int(count) for count in match.groups()[1:] if count)
    size = np.dtype(dtype).itemsize
    strides = (size * (2 if match[3] == "2" else 4), size)
    return Member(name, offset, dtype, shape, strides[len(strides) - len(shape) :])


def array_of(member: Member, count: int, stride: int) -> Member:
    return replace(member, shape=(count, *member.shape), strides=(stride, *member.strides))


class Field(NamedTuple):
    name: str
    type_name: str
    offset: int
    size: int
    length: int
    """Zero unless it is an array."""
    struct: Node | None
    argument: Parameter | None = None
    """In an argument buffer, the field as if it were a parameter."""


def fields_of(info: Node) -> list[Field]:
    """Each is its offset, size, length, type and name, with the node of its struct before and of its argument after."""
    fields: list[Field] = []
    at, nested = 0, None
    while at < len(info):
        if isinstance(key := info[at], str):
            if key == "air.struct_type_info":
                nested = info.node(at + 1)
            elif key == "air.indirect_argument" and fields and isinstance(node := info[at + 1], Node):
                fields[-1] = fields[-1]._replace(argument=Parameter(len(fields) - 1, Properties(list(node))))
            at += 2
            continue
        offset, size, length = map(info.integer, range(at, at + 3))
        fields.append(Field(info.string(at + 4), info.string(at + 3), offset, size, length, nested))
        at, nested = at + _FIELD_OPERANDS, None
    return fields


class Scope(NamedTuple):
    """Where a struct lies among those that a parameter leads to."""

    path: str
    copies: int | None
    """How many of it there are; None behind a pointer, which may be to any number."""
    refer: Callable[[Parameter, Scope], Resource | None]
    """Makes the resource of a field in an argument buffer, if it can have one."""
    depth: int = 0

    def inside(self, field: Field) -> Scope:
        path = self.path if field.name == _ELEMENTS else f"{self.path}.{field.name}"
        return Scope(path, self.copies and self.copies * (field.length or 1), self.refer, self.depth + 1)


def struct_members(info: Node, scope: Scope) -> Iterator[Member]:
    """Fields that are not numbers, structs or resources are left out."""
    if scope.depth > _MAX_NESTING:
        raise damaged(f"structs nest more than {_MAX_NESTING} deep")
    for field in fields_of(info):
        if member := _member(field, scope.inside(field)):
            yield array_of(member, field.length, field.size) if field.length else member


def _member(field: Field, scope: Scope) -> Member | None:
    if field.argument and field.argument.role != "indirect_constant":
        if (resource := scope.refer(field.argument, scope)) is None:
            return None
        return Member(field.name, field.offset, "uint64", resource=resource.name, tag=resource.tag)
    if field.struct is None:
        return numeric_member(field.name, field.type_name, field.offset)
    members = tuple(struct_members(field.struct, scope))
    if [each.name for each in members] == [_ELEMENTS] and members[0].holds:
        return replace(members[0], name=field.name, offset=field.offset)
    return Member(field.name, field.offset, None, members=members)
