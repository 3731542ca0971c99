"""Sends commands and waits for them. wgpu's own ways to do so end the process if the device is lost meanwhile."""

from __future__ import annotations

from typing import Any

import numpy as np
import wgpu
from numpy.typing import NDArray

from anylane.ir.sizes import WORD, round_up
from anylane.runtime import Bytes
from anylane.runtime.webgpu.aborts import survive

_ROW_ALIGNMENT = 256


class _NoPoller:
    """Stands for the thread on which wgpu waits for a mapping, where nothing would catch its abort."""

    def get_token(self) -> _NoPoller:
        return self

    def set_done(self) -> None: ...

    def stop(self) -> None: ...


class Queue:
    def __init__(self, device: Any) -> None:
        self._device = device
        device._poller.stop()
        device._poller = _NoPoller()

    def submit(self, encoder: Any) -> None:
        commands = [encoder.finish()]
        survive(lambda: self._device.queue.submit(commands))

    def wait(self) -> None:
        """Until all that was submitted has run."""
        survive(self._device._poll_wait)

    def read_buffer(self, buffer: Any, into: Bytes) -> None:
        """Fill an array from the start of a buffer."""
        encoder, staging = self._begin_read(round_up(len(into), WORD))
        encoder.copy_buffer_to_buffer(buffer, 0, staging, 0, staging.size)
        into[:] = self._finish_read(encoder, staging)[: len(into)]
        staging.destroy()

    def read_texture(self, texture: Any, into: NDArray[Any]) -> None:
        """Fill an array from a texture's first level."""
        _, height, planes = texture.size
        row = into.nbytes // (height * planes)
        pitch = round_up(row, _ROW_ALIGNMENT)
        encoder, staging = self._begin_read(pitch * height * planes)
        rows = {"buffer": staging, "bytes_per_row": pitch, "rows_per_image": height}
        encoder.copy_texture_to_buffer({"texture": texture}, rows, texture.size)
        data = self._finish_read(encoder, staging).reshape(-1, pitch)[:, :row]
        into[...] = data.reshape(-1).view(into.dtype).reshape(into.shape)
        staging.destroy()

    def _begin_read(self, size: int) -> tuple[Any, Any]:
        staging = self._device.create_buffer(size=size, usage=wgpu.BufferUsage.COPY_DST | wgpu.BufferUsage.MAP_READ)
        return self._device.create_command_encoder(), staging

    def _finish_read(self, encoder: Any, staging: Any) -> Bytes:
        """The buffer's own memory, which goes when that is destroyed."""
        commands = [encoder.finish()]

        def send_and_map() -> None:
            self._device.queue.submit(commands)
            mapping = staging.map_async("READ_NOSYNC")
            self._device._poll_wait()
            mapping.sync_wait()

        survive(send_and_map)
        return np.frombuffer(staging.read_mapped(copy=False), np.uint8)
