"""Gives the user what a kernel's threads print, and raises what they find wrong."""

from __future__ import annotations

import sys

from anylane.frontends.python.code import Code
from anylane.frontends.python.messages import failure
from anylane.runtime.arrays import Buffer


class KernelMessages:
    def __init__(self, code: Code) -> None:
        self._code = code
        self._buffers = {log: log.new_buffer() for log in (code.printed, code.failed) if log}
        self.arguments = {log.resource.name: [Buffer(buffer)] for log, buffer in self._buffers.items()}

    def clear(self) -> None:
        for buffer in self._buffers.values():
            buffer[:] = 0

    def deliver(self) -> None:
        printed, failed = self._code.printed, self._code.failed
        if printed:
            records, lost = printed.read(self._buffers[printed])
            print("".join(record.text for record in records), end="")
            if lost:
                print(
                    f"{self._code.module.entry.name} printed more than fits; print from fewer threads", file=sys.stderr
                )
        if failed and self._buffers[failed].any():
            raise failure(*failed.read(self._buffers[failed]))
