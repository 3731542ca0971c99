"""Makes the object code for a launch on the CPU. None of this is imported when the disk cache has it."""

from __future__ import annotations

from anylane.backends.llvm.machine import Machine
from anylane.backends.llvm.simd import write_kernel
from anylane.errors import UnsupportedError
from anylane.ir import Module, Size, ops
from anylane.passes.subgroups.in_step import keep_waves_in_step
from anylane.passes.threads.exact_threads import stop_extra_threads
from anylane.passes.threads.regroup import contiguous_axis, gains_from_rows, regroup, swapped, threads_are_independent
from anylane.runtime.cpu.executable import VECTOR, Variant
from anylane.runtime.cpu.jit import for_loading
from anylane.runtime.cpu.native import Compiled

MOST_SCRATCH = 1 << 30
"""The bytes of shared and private memory that one group may need."""

_ROW: Size = (64, 1, 1)
"""The groups that a program gets in place of narrow ones."""


def compile_variant(module: Module, variant: Variant, machine: Machine) -> Compiled:
    # A subgroup barrier costs nothing here, but it makes each vector a whole wave.
    module = keep_waves_in_step(module, ops.SUBGROUP_BARRIER, thorough=True, aliased=variant.overlaps)
    may_regroup = threads_are_independent(module) and not variant.is_narrow
    axis = contiguous_axis(module) if may_regroup else 0
    in_rows = may_regroup and bool(axis or gains_from_rows(module, VECTOR))
    # A whole number of the program's groups need not be one of rows.
    is_cut = variant.exact or (in_rows and module.group_size[axis] % _ROW[0] > 0)
    module = variant.textures.lower(module)
    module = regroup(module, _ROW, axis) if in_rows else module
    module = stop_extra_threads(module) if is_cut else module
    kernel = write_kernel(module, machine, variant.fast_math, variant.overlaps)
    if kernel.scratch_size > MOST_SCRATCH:
        raise UnsupportedError(
            f"a group needs {kernel.scratch_size} bytes of shared and private memory; the limit is {MOST_SCRATCH}"
        )
    code = for_loading(machine).compile(kernel.text)
    return Compiled(code, kernel.resources, kernel.scratch_size, module.group_size, swapped((0, 1, 2), axis), in_rows)
