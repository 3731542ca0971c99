"""Lets a launch use views of an array that is larger than a binding, where a written buffer is bound only once."""

from __future__ import annotations

from collections.abc import Callable

from anylane.ir.sizes import ROW
from anylane.runtime.arrays import BYTE, Buffer, clusters, packed, resident_like
from anylane.runtime.commands import Copy, Launch, Stored
from anylane.runtime.memory import Memory
from anylane.runtime.textures import Image


def set_apart(launch: Launch, reach: int, allocate: Callable[[int], Memory]) -> tuple[list[Copy], Launch, list[Copy]]:
    """Views that one binding cannot `reach` together get memory of their own, with copies before and after."""
    users: dict[Memory | None, list[Buffer]] = {}
    written: list[Buffer] = []
    with_images: set[Memory | None] = set()

    def note(stored: Stored, is_written: bool) -> Stored:
        if isinstance(stored, Image):
            with_images.add(stored.levels[0].memory)
        elif stored.size and stored.memory and stored.memory.size > reach:
            users.setdefault(stored.memory, []).append(stored)
            written.extend([stored] * is_written)
        return stored

    launch.moved(note)
    before, stand_ins = list[Copy](), dict[Buffer, Buffer]()
    for memory in dict.fromkeys(each.memory for each in written if each.memory not in with_images):
        found = list(clusters(users[memory]))
        if found[-1][1] - found[0][0] <= reach:
            continue
        # The largest stays where it is.
        for start, end, members in sorted(found, key=lambda cluster: cluster[1] - cluster[0])[:-1]:
            offset = members[0].offset % ROW
            spare = allocate(offset + end - start)
            before.append(Copy(Buffer(packed(spare, BYTE, (end - start,), offset)), members[0].bytes_until(end)))
            for each in members:
                stand_ins[each] = Buffer(resident_like(each.array, spare, offset + each.start - start + each.first))

    def move(stored: Stored, is_written: bool) -> Stored:
        return stored if isinstance(stored, Image) else stand_ins.get(stored, stored)

    after = [Copy(each, stand_ins[each]) for each in written if each in stand_ins]
    return before, launch.moved(move) if stand_ins else launch, after
