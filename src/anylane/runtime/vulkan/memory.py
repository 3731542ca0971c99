"""A buffer that can be bound in any way."""

from __future__ import annotations

from anylane.runtime.gpu.device import GpuDevice
from anylane.runtime.gpu.memory import GpuMemory
from anylane.runtime.memory import Bytes
from anylane.runtime.vulkan import vk
from anylane.runtime.vulkan.buffers import Buffer

_USES = "STORAGE", "UNIFORM", "STORAGE_TEXEL", "UNIFORM_TEXEL", "INDIRECT", "VERTEX", "INDEX"
_USAGE = sum(getattr(vk, f"BUFFER_USAGE_{use}_BUFFER_BIT") for use in _USES)


class VulkanMemory(GpuMemory):
    def __init__(self, owner: GpuDevice, size: int) -> None:
        super().__init__(owner, size)
        self._buffer = Buffer(owner.connection, owner.connection.lifetime_of(self), self.capacity, _USAGE)
        self.handle = self._buffer.handle

    def clear(self) -> None:
        with self._owner.session():
            self._buffer.clear()

    def _read(self, start: int, into: Bytes) -> None:
        self._buffer.read(start, into)

    def _write(self, start: int, data: Bytes) -> None:
        self._buffer.write(start, data)
