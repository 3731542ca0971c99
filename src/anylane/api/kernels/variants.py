"""The code of a kernel for one form of its arguments. It launches as a compiled shader does, on buffers of bytes."""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from anylane.api.grid import SizeLike, make_grid
from anylane.api.program import Program
from anylane.errors import CheckError
from anylane.frontends.python.kernel import Code, CompiledKernel
from anylane.frontends.python.messages import failure
from anylane.ir import Cut, Interface, Module, Size
from anylane.runtime import Bytes


@dataclass(frozen=True)
class _Built:
    module: Module

    @property
    def name(self) -> str:
        return self.module.entry.name

    @property
    def interface(self) -> Interface:
        return self.module.interface

    def build(self, constants: Mapping[int | str, object], group_size: Size, cut: Cut) -> Module:
        return self.module


class Variant:
    def __init__(self, compiled: CompiledKernel, label: str) -> None:
        self.is_stale = compiled.watch.changed
        self._compiled, self._label = compiled, label
        self._programs: dict[Code, Program] = {}

    def launch(
        self,
        buffers: list[object],
        numbers: bytes,
        threads: SizeLike | None,
        groups: SizeLike | None,
        device: str,
        fast_math: bool,
        ignore: Collection[str],
    ) -> None:
        """`buffers` has an item for each parameter, and gains the slots that follow those."""
        compiled = self._compiled
        extent = max(make_grid(threads, groups, compiled.group_size, False).threads) if compiled.is_sized else 0
        code = compiled.code_for(numbers, extent)
        if (program := self._programs.get(code)) is None:
            program = self._programs[code] = Program(_Built(code.module), self._label)
        printed = code.printed.new_buffer() if code.printed else None
        failed = code.failed.new_buffer() if code.failed else None
        buffers += code.block(numbers), printed, failed
        try:
            program.launch(buffers, threads=threads, groups=groups, device=device, fast_math=fast_math, ignore=ignore)
        except CheckError:
            _report(code, printed, failed)
            raise
        _report(code, printed, failed)


def _report(code: Code, printed: Bytes | None, failed: Bytes | None) -> None:
    if code.printed and printed is not None:
        records, lost = code.printed.read(printed)
        print("".join(record.text for record in records), end="")
        if lost:
            print(f"{code.module.entry.name} printed more than fits; print from fewer threads", file=sys.stderr)
    if code.failed and failed is not None and failed.any():
        raise failure(*code.failed.read(failed))
