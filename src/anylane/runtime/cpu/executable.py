"""Chooses the code for a launch on the CPU, and keeps it for the next one like it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import prod
from typing import NamedTuple

from anylane.backends.llvm.machine import Machine
from anylane.ir import Module
from anylane.runtime.arrays import Buffer
from anylane.runtime.cache import MOST_KEPT
from anylane.runtime.code import Code
from anylane.runtime.commands import Executable, Grid, Launch
from anylane.runtime.cpu.native import Compiled, NativeKernel
from anylane.runtime.software_textures import OPAQUE, TextureKinds, as_buffers

VECTOR = 16
_WORTH_OWN_CODE = 1 << 16
"""In threads. For fewer, idle lanes cost less than compiling again."""


class Variant(NamedTuple):
    exact: bool
    fast_math: bool
    overlaps: bool
    textures: TextureKinds = TextureKinds()
    is_narrow: bool = False
    """For a large grid that would leave most of each row idle. Any variant is right for any grid."""


class CpuExecutable(Executable):
    def __init__(self, code: Code, exact: bool, fast_math: bool, machine: Machine) -> None:
        super().__init__(code, exact, fast_math)
        self._opaque = [each for each in code.summary.interface.resources if each.kind in OPAQUE]
        self._kernel = lru_cache(MOST_KEPT)(partial(_load, code, machine, exact, fast_math))

    def encode(self, launch: Launch, grid: Grid) -> tuple[NativeKernel, int, bytes, object]:
        """The kernel, its number of groups, its record, and what that points into."""
        arguments = launch.arguments
        tables: list[bytes] = []
        if self._opaque:
            kinds, arguments = TextureKinds.of(self._opaque, arguments), as_buffers(self._opaque, arguments)
            kernel = self._kernel(launch.overlaps, kinds)
        else:
            kinds, kernel = _NO_TEXTURES, self._kernel(launch.overlaps)
        axis, threads = kernel.row_axis, grid.threads
        if axis is not None and threads[axis] < VECTOR and prod(threads) >= _WORTH_OWN_CODE:
            kernel = self._kernel(launch.overlaps, kinds, True)
        groups, record = kernel.record(arguments, grid, tables)
        return kernel, groups, record, (arguments, tables)

    def movable(self, launch: Launch, buffers: Sequence[Buffer]) -> Callable[[list[int]], None]:
        assert isinstance(launch.grid, Grid)
        return self.encode(launch, launch.grid)[0].movable(launch.arguments, launch.grid, buffers)


_NO_TEXTURES = TextureKinds()


def _load(code: Code, machine: Machine, *traits: object) -> NativeKernel:
    variant = Variant(*traits)  # type: ignore[arg-type]
    return NativeKernel(code.derive(("cpu", machine.fingerprint, variant), partial(_compile, variant, machine)))


def _compile(variant: Variant, machine: Machine, module: Module) -> Compiled:
    from anylane.runtime.cpu.compiling import compile_variant

    return compile_variant(module, variant, machine)
