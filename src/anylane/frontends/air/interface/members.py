"""Describes a buffer's contents from Metal's type names, so that a launch can pack numbers and dicts into it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from anylane.bitcode.bitstream import damaged
from anylane.bitcode.metadata import Node
from anylane.ir import Member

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


def struct_members(info: Node, depth: int = 0) -> Iterator[Member]:
    """Each field is its offset, size, array length, type and name. One that is a struct has its own node before that.

    Fields that are neither numbers nor structs, such as those of an argument buffer, are left out.
    """
    if depth > _MAX_NESTING:
        raise damaged(f"structs nest more than {_MAX_NESTING} deep")
    at, nested = 0, None
    while at < len(info):
        if isinstance(key := info[at], str):
            nested = info.node(at + 1) if key == "air.struct_type_info" else nested
            at += 2
            continue
        offset, size, length, name = info.integer(at), info.integer(at + 1), info.integer(at + 2), info.string(at + 4)
        member = numeric_member(name, info.string(at + 3), offset)
        if nested is not None:
            member = Member(name, offset, None, members=tuple(struct_members(nested, depth + 1)))
        if member:
            yield array_of(member, length, size) if length else member
        at, nested = at + _FIELD_OPERANDS, None
