"""The `cpu` device: SIMD code from LLVM, on all cores."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

from anylane.backends.llvm.machine import Machine, host_machine
from anylane.backends.llvm.simd import write_kernel
from anylane.errors import Finding
from anylane.ir import Module, Size, ops
from anylane.passes.subgroups.in_step import keep_waves_in_step
from anylane.passes.threads.exact_threads import stop_extra_threads
from anylane.passes.threads.regroup import contiguous_axis, gains_from_rows, regroup, swapped, threads_are_independent
from anylane.runtime import Arguments, Grid, InHostMemory
from anylane.runtime.cpu.native import NativeKernel, NativeLaunch
from anylane.runtime.cpu.workers import thread_count
from anylane.runtime.shared.host_textures import bind_textures
from anylane.runtime.shared.kept import Kept

_ROW: Size = (64, 1, 1)
"""The groups that a program gets in place of narrow ones."""
_VECTOR = 16


@dataclass(frozen=True)
class CpuDevice:
    machine: Machine

    @property
    def description(self) -> str:
        return f"{self.machine.cpu}, {thread_count()} threads"

    def prepare(self, module: Module, fast_math: bool) -> _Executable:
        return _Executable(module, self.machine, fast_math)


def open_device() -> CpuDevice:
    return CpuDevice(host_machine())


def _in_step(module: Module, aliased: bool = False) -> Module:
    """A subgroup barrier costs nothing here, but it makes each vector a whole wave."""
    return keep_waves_in_step(module, ops.SUBGROUP_BARRIER, thorough=True, aliased=aliased)


class _Executable(InHostMemory):
    def __init__(self, module: Module, machine: Machine, fast_math: bool) -> None:
        self._module = module = _in_step(module)
        self._machine = machine
        self._fast_math = fast_math
        independent = threads_are_independent(module)
        self._axis = contiguous_axis(module) if independent else 0
        self._gains_from_rows = independent and gains_from_rows(module, _VECTOR)
        self._variants: Kept[Hashable, NativeKernel] = Kept()

    def run(self, arguments: Arguments, grid: Grid) -> Sequence[Finding]:
        with bind_textures(self._module, arguments) as bound:
            views = [id(view) for elements in bound.arguments.values() for view in elements if view is not None]
            self._launch(grid, len(set(views)) < len(views), bound.key, bound.lower).run(bound.arguments)
        return ()

    def direct(self, grid: Grid) -> NativeLaunch:
        return self._launch(grid, False, (), lambda: self._module)

    @cached_property
    def _aliases_join_threads(self) -> bool:
        """Whether threads of a wave may meet where two of the buffers are one array."""
        return _in_step(self._module, aliased=True) is not self._module

    def _launch(self, grid: Grid, aliased: bool, textures: Hashable, lower: Callable[[], Module]) -> NativeLaunch:
        may_regroup = not (aliased and self._aliases_join_threads)
        axis = self._axis if may_regroup and grid.threads[self._axis] >= _VECTOR else 0
        in_rows = bool(axis or (may_regroup and self._gains_from_rows and grid.threads[0] >= _VECTOR))
        size = _ROW if in_rows else self._module.group_size
        (x, y, z), (width, height, depth) = swapped(grid.threads, axis), size
        partial = bool(x % width or y % height or z % depth)
        key = in_rows, axis, partial, aliased, textures
        if key not in self._variants:
            module = regroup(lower(), size, axis) if in_rows else lower()
            module = module if may_regroup else _in_step(module, aliased=True)
            module = stop_extra_threads(module) if partial else module
            kernel = write_kernel(module, self._machine, self._fast_math, aliased)
            self._variants[key] = NativeKernel(kernel, self._machine)
        return NativeLaunch(self._variants[key], Grid((-(-x // width), -(-y // height), -(-z // depth)), (x, y, z)))
