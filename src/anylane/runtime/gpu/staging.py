"""Gives the arrays that are on the host a mirror on the device, so that all else sees only the device's own memory.

Arrays that overlap share a mirror, so commands see each other's writes. Only the elements that belong to a written
array are copied back, since the bytes between them may be another thread's.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from anylane.ir.sizes import ROW
from anylane.runtime.arrays import Buffer, clusters, fetch, host_bytes, on_host, resident_like
from anylane.runtime.commands import Command, Stored
from anylane.runtime.memory import Bytes, Memory
from anylane.runtime.textures import Image


class _Mirror(NamedTuple):
    start: int
    """Its address on the host."""
    data: Bytes
    memory: Memory
    offset: int


class Staging:
    def __init__(self, commands: Sequence[Command], allocate: Callable[[int], Memory]) -> None:
        hosted: list[Buffer] = []

        def note(stored: Stored, is_written: bool) -> Stored:
            buffer = stored.span if isinstance(stored, Image) else stored
            hosted.extend([buffer] if buffer.is_on_host else [])
            return stored

        for command in commands:
            command.moved(note)
        self._mirrors: list[_Mirror] = []
        for start, end, members in clusters(hosted):
            # Several keep their alignments, which a lone one can only gain by starting the mirror.
            offset = start % ROW if any(each.start != start for each in members) else 0
            data = host_bytes(start, end, members, writable=False)
            self._mirrors.append(_Mirror(start, data, allocate(offset + end - start), offset))
        self._written: dict[Hashable, tuple[Buffer, Buffer]] = {}
        self.commands = [command.moved(self._mirrored) for command in commands] if self._mirrors else commands

    def upload(self) -> None:
        for _, data, memory, offset in self._mirrors:
            memory.write(offset, data)

    def download(self) -> None:
        for own, mirrored in self._written.values():
            fetch(mirrored.array, on_host(own.array))

    def _mirrored(self, stored: Stored, is_written: bool) -> Stored:
        if isinstance(stored, Image):
            return stored._replace(levels=tuple(self._mirrored(level, is_written) for level in stored.levels))
        if not (stored.is_on_host and stored.size):
            return stored
        start, _, memory, offset = self._mirrors[bisect_right(self._mirrors, stored.start, key=lambda m: m.start) - 1]
        array = stored.array
        mirrored = Buffer(resident_like(array, memory, offset + stored.start - start + stored.first))
        if is_written:
            self._written[stored.start, array.shape, array.strides, array.itemsize] = stored, mirrored
        return mirrored
