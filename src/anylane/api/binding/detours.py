"""Temporary arrays for the arguments that no device takes as they are, and the copies that go round the command.

They are commands like any other, so a graph makes them anew each time that it runs.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import accumulate

import numpy as np

from anylane.runtime import Device
from anylane.runtime.arrays import Buffer, packed
from anylane.runtime.commands import Command, Copy
from anylane.runtime.textures import Image

_ZERO = np.zeros(1, np.uint32)


def place_of(buffer: Buffer) -> Hashable:
    """Equal for two arrays that have the same bytes in the same order."""
    array = buffer.array
    return buffer.start, buffer.end, buffer.is_dense or (array.shape, array.strides, array.itemsize)


class Detours:
    def __init__(self, device: Device) -> None:
        self.device = device
        self._before: list[Copy] = []
        self._after: dict[Hashable, list[Copy]] = {}
        self._made: dict[Hashable, list[Copy]] = {}

    def around(self, command: Command) -> list[Command]:
        return [*self._before, command, *(copy for copies in self._after.values() for copy in copies)]

    def zeroed_counter(self) -> Buffer:
        (copy,) = self._gather([Buffer(_ZERO)])
        return copy.target

    def copied(self, buffer: Buffer, is_written: bool) -> Buffer:
        return self._stand_ins([buffer], is_written)[0]

    def in_one_piece(self, image: Image, is_written: bool) -> Image:
        if image.is_one_piece:
            return image
        return Image(image.format, image.extent, self._stand_ins(image.levels, is_written))

    def _stand_ins(self, buffers: Sequence[Buffer], is_written: bool) -> tuple[Buffer, ...]:
        """What is passed twice is still one array."""
        if (key := tuple(map(place_of, buffers))) not in self._made:
            self._made[key] = self._gather(buffers)
        if is_written:
            # The first to be copied may have been a read-only view of the same array.
            pairs = zip(buffers, self._made[key], strict=True)
            self._after[key] = [Copy(own, _like(own, copy.target)) for own, copy in pairs]
        return tuple(copy.target for copy in self._made[key])

    def _gather(self, buffers: Sequence[Buffer]) -> list[Copy]:
        *starts, size = accumulate((each.array.nbytes for each in buffers), initial=0)
        memory = self.device.allocate(size)
        copies = [
            Copy(Buffer(packed(memory, each.array.dtype, each.array.shape, start)), each)
            for each, start in zip(buffers, starts, strict=True)
        ]
        self._before += copies
        return copies


def _like(own: Buffer, stand_in: Buffer) -> Buffer:
    assert stand_in.memory
    return Buffer(packed(stand_in.memory, own.array.dtype, own.array.shape, stand_in.offset))
