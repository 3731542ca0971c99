"""Sends commands and waits for them. wgpu's own ways to do so end the process if the device is lost meanwhile."""

from __future__ import annotations

from typing import Any

import numpy as np
import wgpu

from anylane.ir.sizes import WORD, round_up
from anylane.runtime.memory import Bytes
from anylane.runtime.webgpu.aborts import survive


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

    def run(self, encoder: Any) -> None:
        """Until all that was submitted has finished."""
        commands = [encoder.finish()]

        def send_and_wait() -> None:
            self._device.queue.submit(commands)
            self._device._poll_wait()

        survive(send_and_wait)

    def write_buffer(self, buffer: Any, start: int, words: Bytes) -> None:
        self._device.queue.write_buffer(buffer, start, words)

    def read_buffer(self, buffer: Any, start: int, into: Bytes) -> None:
        if len(into):
            skipped = start % WORD
            encoder, staging = self._begin_read(round_up(skipped + len(into), WORD))
            encoder.copy_buffer_to_buffer(buffer, start - skipped, staging, 0, staging.size)
            into[:] = self._finish_read(encoder, staging)[skipped : skipped + len(into)]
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
