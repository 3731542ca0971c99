"""A buffer that can be bound in any way."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import wgpu

from anylane.errors import LaunchError
from anylane.ir.sizes import WORD, round_up
from anylane.runtime.gpu.memory import GpuMemory
from anylane.runtime.memory import Bytes

if TYPE_CHECKING:
    from anylane.runtime.webgpu.device import WebGpuDevice

_USAGE = sum(
    wgpu.BufferUsage[use] for use in ("STORAGE", "UNIFORM", "INDIRECT", "VERTEX", "INDEX", "COPY_SRC", "COPY_DST")
)


class WebGpuMemory(GpuMemory):
    def __init__(self, owner: WebGpuDevice, size: int) -> None:
        super().__init__(owner, size)
        if self.capacity > (most := owner.adapter.limits["maxBufferSize"]):
            raise LaunchError(f"an array has {size} bytes, and this adapter's buffers hold {most}; split it")
        self._queue = owner.adapter.queue
        self.handle = owner.connection.create_buffer(size=self.capacity, usage=_USAGE)

    def _read(self, start: int, into: Bytes) -> None:
        self._queue.read_buffer(self.handle, start, into)

    def _write(self, start: int, data: Bytes) -> None:
        """WebGPU writes whole words, so the bytes that share one with these are read first."""
        end = start + len(data)
        low, high = start - start % WORD, round_up(end, WORD)
        if (low, high) != (start, end):
            words = np.zeros(high - low, np.uint8)
            self._read(low, words[: start - low])
            self._read(end, words[end - low : min(high, self.size) - low])
            words[start - low : end - low] = data
            data = words
        self._queue.write_buffer(self.handle, low, data)
