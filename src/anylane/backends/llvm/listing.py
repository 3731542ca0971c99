"""The `llvm` target, which shows what the `cpu` device compiles, for reading."""

from __future__ import annotations

from anylane.backends import Target
from anylane.backends.layout import Layout, Output
from anylane.backends.llvm.convention import ENTRY_POINT
from anylane.backends.llvm.machine import host_machine
from anylane.backends.llvm.simd import write_kernel
from anylane.errors import UnsupportedError
from anylane.ir import Kind, Module, ops
from anylane.passes.subgroups.in_step import keep_waves_in_step
from anylane.passes.textures.texel_buffers import lower_texel_buffers
from anylane.wording import listing


def emit(module: Module, target: Target) -> Output:
    if (stage := module.interface.stage) != "compute":
        raise UnsupportedError(f"the CPU runs no {stage} shader as it is; emit its as_compute()")
    if unset := dict.fromkeys(each.name for each in module.interface.overrides):
        raise UnsupportedError(f"the CPU's code depends on {listing(unset)}; give each a value, as for a launch")
    for root in module.roots:
        if root.resource and root.resource.kind is Kind.TEXTURE:
            raise UnsupportedError(f"the CPU's code for texture {root.name!r} depends on what is bound; emit 'ir'")
    module = keep_waves_in_step(module, ops.SUBGROUP_BARRIER, thorough=True)
    kernel = write_kernel(lower_texel_buffers(module), host_machine(), fast_math=target.fast_math)
    return Output(kernel.text, Layout("llvm", module.interface.stage, ENTRY_POINT, module.group_size), module.notes)
