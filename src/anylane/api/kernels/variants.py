"""The code of a kernel for one form of its arguments, and what its threads print."""

from __future__ import annotations

import sys
from functools import cache, partial

from anylane.api.binding.binder import Bound
from anylane.api.collector import compiling
from anylane.api.launcher import Compiled, Options, Variant, variant_of
from anylane.frontends.python.code import BLOCK, Code as KernelCode, CompiledKernel
from anylane.frontends.python.messages import failure
from anylane.runtime.arrays import Buffer
from anylane.runtime.code import Code


def with_variants(kernel: CompiledKernel, options: Options, label: str) -> Compiled:
    variant_for = cache(partial(_variant, options, label))

    def choose(bound: Bound, numbers: bytes, longest: int) -> Variant:
        code = kernel.code_for(numbers, longest)
        bound[BLOCK] = (code.block(numbers),)
        return variant_for(code)

    return Compiled(choose, kernel.watch.changed)


def _variant(options: Options, label: str, code: KernelCode) -> Variant:
    messages = partial(_Messages, code) if code.printed or code.failed else None
    return variant_of(Code.of(code.module, partial(compiling, label)), options, True, messages)


class _Messages:
    def __init__(self, code: KernelCode) -> None:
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
