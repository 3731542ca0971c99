"""The device's memory. Allocating it is slow, and drivers promise only 4,096 allocations, so they are shared out."""

from __future__ import annotations

import threading
from bisect import bisect_left
from collections import defaultdict, deque
from contextlib import ExitStack
from typing import Any, NamedTuple

from anylane.ir.sizes import round_up
from anylane.runtime.vulkan import vk

MAPPABLE = vk.MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.MEMORY_PROPERTY_HOST_COHERENT_BIT

_ORDINARY = MAPPABLE | vk.MEMORY_PROPERTY_DEVICE_LOCAL_BIT | vk.MEMORY_PROPERTY_HOST_CACHED_BIT
"""Any other property, such as protection, needs a feature or a usage of its own."""
_CHUNK, _MOST_IDLE_BYTES = 1 << 25, 1 << 28
_GRAIN = 256


class Block(NamedTuple):
    memory: Any
    offset: int
    address: Any
    """None unless it was asked for as `MAPPABLE`."""


class _Pool(NamedTuple):
    """Blocks that may share an allocation. A device may not let an image lie close to a buffer."""

    type: int
    mapped: bool
    for_images: bool


class _Chunk:
    """One allocation."""

    def __init__(self, memory: Any, address: Any, size: int) -> None:
        self.memory, self.address, self.size = memory, address, size
        self._free = [(0, size)]
        """Starts and ends, in order."""

    @property
    def is_idle(self) -> bool:
        return self._free == [(0, self.size)]

    def take(self, size: int, alignment: int) -> int | None:
        for place, (start, end) in enumerate(self._free):
            if (offset := round_up(start, alignment)) + size <= end:
                self._free[place : place + 1] = [(a, b) for a, b in ((start, offset), (offset + size, end)) if a < b]
                return offset
        return None

    def give_back(self, start: int, end: int) -> None:
        first = last = bisect_left(self._free, (start, end))
        if first and self._free[first - 1][1] == start:
            first, start = first - 1, self._free[first - 1][0]
        if last < len(self._free) and self._free[last][0] == end:
            last, end = last + 1, self._free[last][1]
        self._free[first:last] = [(start, end)]


class Allocator:
    def __init__(self, physical: Any, device: Any, largest: int, addressed: bool) -> None:
        """`largest` is maxMemoryAllocationSize. If `addressed`, buffers in this memory may have device addresses."""
        self._flags = vk.MemoryAllocateFlagsInfo(flags=vk.MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT) if addressed else None
        self._device = device
        offered = vk.get("VkPhysicalDeviceMemoryProperties", vk.getPhysicalDeviceMemoryProperties, physical)
        self._types = [
            (each.propertyFlags, min(offered.memoryHeaps[each.heapIndex].size, largest))
            for each in offered.memoryTypes[0 : offered.memoryTypeCount]
        ]
        self._chunks: dict[_Pool, list[_Chunk]] = defaultdict(list)
        self._lock = threading.Lock()
        self._returned: deque[tuple[_Chunk, int, int]] = deque()
        """A collection may give a block back at any moment, even on the thread that holds the lock."""

    def allocate(
        self, owner: ExitStack, requirements: Any, needed: int, preferred: int, is_image: bool = False
    ) -> Block:
        """Memory with all the `needed` property flags, and with the `preferred` ones if there is room."""
        size = round_up(requirements.size, _GRAIN)
        fitting = [
            number
            for number, (flags, most) in enumerate(self._types)
            if requirements.memoryTypeBits >> number & 1
            and flags & needed == needed
            and not flags & ~_ORDINARY
            and size <= most
        ]
        with self._lock:
            self._tidy(_MOST_IDLE_BYTES)
            for number in sorted(fitting, key=lambda number: (preferred & ~self._types[number][0]).bit_count()):
                if found := self._find(_Pool(number, needed == MAPPABLE, is_image), size, requirements.alignment):
                    chunk, offset = found
                    owner.callback(self._give_back, chunk, offset, offset + size)
                    return Block(chunk.memory, offset, chunk.address and vk.ffi.cast("char*", chunk.address) + offset)
        raise vk.Failure("vkAllocateMemory", vk.ERROR_OUT_OF_DEVICE_MEMORY)

    def free_idle(self) -> None:
        with self._lock:
            self._tidy(0)

    def _find(self, pool: _Pool, size: int, alignment: int) -> tuple[_Chunk, int] | None:
        # A small block must not keep a large array's allocation from being freed.
        for chunk in (each for each in self._chunks[pool] if each.size <= max(_CHUNK, 2 * size)):
            if (offset := chunk.take(size, alignment)) is not None:
                return chunk, offset
        if (new := self._new(pool, min(max(size, _CHUNK), self._types[pool.type][1]))) is None:
            self._tidy(0)
            if (new := self._new(pool, size)) is None:
                return None
        self._chunks[pool].append(new)
        new.take(size, alignment)
        return new, 0

    def _new(self, pool: _Pool, size: int) -> _Chunk | None:
        info = vk.MemoryAllocateInfo(pNext=self._flags, allocationSize=size, memoryTypeIndex=pool.type)
        try:
            memory = vk.get("VkDeviceMemory", vk.allocateMemory, self._device, info, None)
        except vk.Failure as failure:
            if failure.result in (vk.ERROR_OUT_OF_DEVICE_MEMORY, vk.ERROR_TOO_MANY_OBJECTS):
                return None
            raise
        with ExitStack() as on_failure:
            on_failure.callback(vk.freeMemory, self._device, memory, None)
            address = vk.get("void*", vk.mapMemory, self._device, memory, 0, size, 0) if pool.mapped else None
            on_failure.pop_all()
        return _Chunk(memory, address, size)

    def _give_back(self, chunk: _Chunk, start: int, end: int) -> None:
        self._returned.append((chunk, start, end))
        if self._lock.acquire(blocking=False):
            try:
                self._tidy(_MOST_IDLE_BYTES)
            finally:
                self._lock.release()

    def _tidy(self, room: int) -> None:
        """Take the blocks that have come back, and keep only so many bytes of allocations that nothing uses."""
        has_become_idle = False
        while self._returned:
            chunk, start, end = self._returned.popleft()
            chunk.give_back(start, end)
            has_become_idle |= chunk.is_idle
        for chunks in self._chunks.values() if has_become_idle or not room else ():
            for chunk in [each for each in chunks if each.is_idle]:
                if chunk.size <= room:
                    room -= chunk.size
                else:
                    chunks.remove(chunk)
                    vk.freeMemory(self._device, chunk.memory, None)
