"""Buffers that stay on the adapter between launches."""

from __future__ import annotations

from typing import Any

import numpy as np
import wgpu

from anylane.errors import DeviceError, LaunchError
from anylane.ir.sizes import WORD
from anylane.runtime import Bytes
from anylane.runtime.resident import Memory, capacity_for
from anylane.runtime.webgpu.adapter import Adapter

_USAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_DST | wgpu.BufferUsage.COPY_SRC


class WebGpuMemory(Memory):
    device = "webgpu"

    def __init__(self, adapter: Adapter, size: int) -> None:
        self._adapter, self.size = adapter, size
        if capacity_for(size) > (most := adapter.limits["maxBufferSize"]):
            raise LaunchError(f"the array has {size} bytes, and this adapter's buffers hold {most}; split it")
        with adapter.session():
            self._made_by = adapter.device
            self._buffer = adapter.device.create_buffer(size=capacity_for(size), usage=_USAGE)

    @property
    def buffer(self) -> Any:
        if self._made_by is not self._adapter.device:
            raise DeviceError("this array was on the webgpu device when that was lost; make it again")
        return self._buffer

    def read(self) -> Bytes:
        data = np.empty(self.size, np.uint8)
        if self.size:
            with self._adapter.session():
                self._adapter.queue.read_buffer(self.buffer, data)
        return data

    def write(self, data: Bytes) -> None:
        if self.size:
            with self._adapter.session():
                self._adapter.device.queue.write_buffer(self.buffer, 0, np.pad(data, (0, -self.size % WORD)))
