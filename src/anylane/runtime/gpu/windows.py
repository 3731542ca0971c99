"""Works out which buffers of a command cannot be bound just as they are, and what the code must do about each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import gcd
from typing import TYPE_CHECKING, NamedTuple

from anylane.backends.situation import Situation
from anylane.errors import LaunchError
from anylane.ir import Kind, Resource
from anylane.ir.sizes import ROW, WORD, round_up
from anylane.passes.memory.bounds import size_step
from anylane.passes.memory.resource_arrays import element_name
from anylane.passes.memory.windows import Pane, start_name, window_name
from anylane.runtime.arrays import BYTE, Buffer, clusters, packed
from anylane.runtime.code import Summary
from anylane.runtime.commands import Arguments, Element

if TYPE_CHECKING:
    from anylane.runtime.gpu.device import Limits

_BOUND_AS_BYTES = Kind.BUFFER, Kind.CONSTANT_BUFFER, Kind.COUNTER


class _Named(NamedTuple):
    name: str
    """The one that its root will have."""
    resource: Resource
    element: Element


def length_of(element: Element) -> int:
    return element.size if isinstance(element, Buffer) else len(element) if isinstance(element, bytes) else 0


def frame(
    summary: Summary, arguments: Arguments, situation: Situation, limits: Limits
) -> tuple[Situation, Arguments, dict[str, int], frozenset[str]]:
    """The whole situation, the arguments with the windows, where each pane starts, and what is written."""
    named = list(_named(summary, arguments))
    measured = [each.name for each in named if not _binds_exactly(each, each.resource.name in summary.indexed)]
    framed, starts, written = dict(arguments), dict[str, int](), set(summary.written)
    windows: list[tuple[Pane, ...]] = []
    for members in _sharing(named, limits):
        memory, offset = members[0][1].memory, min(buffer.offset for _, buffer in members)
        assert memory
        if len(members) > 1 or offset % limits.binding_alignment:
            offset -= offset % limits.binding_alignment
            size, name = max(buffer.offset + buffer.size for _, buffer in members) - offset, window_name(len(windows))
            framed[name] = [Buffer(packed(memory, BYTE, (size,), offset))]
            starts |= {start_name(each.name): buffer.offset - offset for each, buffer in members}
            written |= {name for each, _ in members if each.resource.name in summary.written}
            windows.append(tuple(_pane(summary, each, buffer, buffer.offset - offset) for each, buffer in members))
            measured += [each.name for each, _ in members if each.name not in measured]
    arrays = [each.name for each in summary.resources if each.is_array]
    elements = {name: [index for index, each in enumerate(arguments[name]) if each is not None] for name in arrays}
    lengths = {name: len(arguments[name]) for name in arrays}
    if windows and situation.group is None:
        # The rule for bindings has no place for a window.
        situation = replace(situation, group=0)
    situation = replace(situation, elements=elements, lengths=lengths, windows=windows, measured=[*measured, *starts])
    return situation, framed, starts, frozenset(written)


def _named(summary: Summary, arguments: Arguments) -> Iterator[_Named]:
    for resource in (each for each in summary.resources if each.kind in _BOUND_AS_BYTES):
        for index, element in enumerate(arguments[resource.name]):
            if not resource.is_array:
                yield _Named(resource.name, resource, element)
            elif element is not None:
                yield _Named(element_name(resource.name, index), resource, element)


def _binds_exactly(named: _Named, is_indexed: bool) -> bool:
    """Whether the code for any host sees all of these bytes and no others."""
    resource, size = named.resource, length_of(named.element)
    if resource.kind is not Kind.CONSTANT_BUFFER:
        return size > 0 and size % size_step(resource) == 0
    # The code reads a uniform buffer up to its declared size without a test.
    if isinstance(named.element, Buffer) and size < resource.size - ROW:
        return False
    return not is_indexed or (size % WORD == 0 and size <= round_up(resource.size, ROW))


def _sharing(named: Sequence[_Named], limits: Limits) -> Iterator[list[tuple[_Named, Buffer]]]:
    """Each buffer in one set. Those in the same set must be bound as one."""
    users: dict[Buffer, list[_Named]] = {}
    for each in named:
        if isinstance(each.element, Buffer) and each.element.size:
            users.setdefault(each.element, []).append(each)
    near: dict[object, list[Buffer]] = {}
    for start, _, buffers in clusters(list(users)):
        near.setdefault(buffers[0].memory if limits.tracks_whole_buffers else start, []).extend(buffers)
    order = {each.name: position for position, each in enumerate(named)}
    sets = []
    for buffers in near.values():
        members = [(each, buffer) for buffer in buffers for each in users[buffer]]
        members.sort(key=lambda member: order[member[0].name])
        sets += [members] if any(each.resource.writable for each, _ in members) else [[member] for member in members]
    # The order of addresses must not decide the code.
    yield from sorted(sets, key=lambda members: order[members[0][0].name])


def _pane(summary: Summary, named: _Named, buffer: Buffer, start: int) -> Pane:
    atomic = summary.atomic_sizes.get(named.resource.name, 1)
    if start % atomic:
        raise LaunchError(f"argument {named.name!r} is not aligned to the size of its atomics; pass a copy")
    # Claiming no more than its type needs lets all the views of an array share their code.
    return Pane(named.name, gcd(start, ROW, max(WORD, atomic, buffer.array.itemsize)) if start else 0)
