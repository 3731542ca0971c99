"""Buffers in the device's memory."""

from __future__ import annotations

from contextlib import ExitStack

import numpy as np

from anylane.runtime.memory import Bytes
from anylane.runtime.vulkan import vk
from anylane.runtime.vulkan.allocator import MAPPABLE
from anylane.runtime.vulkan.commands import at_once
from anylane.runtime.vulkan.gpu import Gpu

_COPIED = vk.BUFFER_USAGE_TRANSFER_SRC_BIT | vk.BUFFER_USAGE_TRANSFER_DST_BIT
_LARGEST_STAGING = 1 << 26


class Buffer:
    def __init__(self, gpu: Gpu, owner: ExitStack, size: int, usage: int = 0) -> None:
        """One with no `usage` is for staging."""
        self._gpu, self.size = gpu, size
        self.handle = gpu.create(owner, "Buffer", size=size, usage=usage | _COPIED)
        self._mapped: Bytes | None = None
        """Its bytes, if the host can reach them."""
        requirements = vk.get("VkMemoryRequirements", vk.getBufferMemoryRequirements, gpu.device, self.handle)
        if usage and not gpu.shares_memory:
            block = gpu.allocator.allocate(owner, requirements, 0, vk.MEMORY_PROPERTY_DEVICE_LOCAL_BIT)
        else:
            block = gpu.allocator.allocate(owner, requirements, MAPPABLE, vk.MEMORY_PROPERTY_HOST_CACHED_BIT)
            self._mapped = np.frombuffer(vk.ffi.buffer(block.address, size), np.uint8)
        vk.bindBufferMemory(gpu.device, self.handle, block.memory, block.offset)

    def write(self, start: int, data: Bytes) -> None:
        if self._mapped is not None:
            self._mapped[start : start + len(data)] = data
            return
        for done in range(0, len(data), _LARGEST_STAGING):
            part = data[done : done + _LARGEST_STAGING]
            with ExitStack() as owner:
                staging = Buffer(self._gpu, owner, len(part))
                staging.write(0, part)
                self._copy(staging, self, vk.BufferCopy(dstOffset=start + done, size=len(part)))

    def read(self, start: int, into: Bytes) -> None:
        if self._mapped is not None:
            into[:] = self._mapped[start : start + len(into)]
            return
        for done in range(0, len(into), _LARGEST_STAGING):
            part = into[done : done + _LARGEST_STAGING]
            with ExitStack() as owner:
                staging = Buffer(self._gpu, owner, len(part))
                self._copy(self, staging, vk.BufferCopy(srcOffset=start + done, size=len(part)))
                staging.read(0, part)

    def clear(self) -> None:
        if self._mapped is not None:
            self._mapped[:] = 0
            return
        with at_once(self._gpu) as commands:
            vk.cmdFillBuffer(commands.handle, self.handle, 0, self.size, 0)

    def _copy(self, source: Buffer, target: Buffer, region: object) -> None:
        with at_once(self._gpu) as commands:
            vk.cmdCopyBuffer(commands.handle, source.handle, target.handle, 1, region)
