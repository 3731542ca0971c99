"""Which members of an argument buffer are resources, and where they lie."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from operator import mul

from anylane.bitcode.importer.argument_buffers import ArgumentBuffer
from anylane.ir import Member, Resource, Root


def argument_buffers(root: Root, roots: Mapping[str, Root]) -> Iterator[tuple[Root, ArgumentBuffer]]:
    """This one, if it holds resources, and those that it leads to. `roots` has the members' resources by name."""
    resource = root.resource
    assert isinstance(resource, Resource)
    targets = {offset: roots[name] for offset, name in _places(resource.members, 0)} if resource.holds else {}
    if targets:
        yield root, ArgumentBuffer(targets, resource.size)
    for target in dict.fromkeys(targets.values()):
        yield from argument_buffers(target, roots)


def _places(members: Sequence[Member], start: int) -> Iterator[tuple[int, str]]:
    for member in (each for each in members if each.holds):
        for indices in product(*map(range, member.shape)):
            offset = start + member.offset + sum(map(mul, indices, member.strides))
            yield from [(offset, member.resource)] if member.resource else _places(member.members, offset)
