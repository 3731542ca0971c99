"""The WGSL writer.

`lowering` closes each gap between the IR and WGSL, `writer` spells what is left, and `requirements` tells the host what
the result needs.
"""

from __future__ import annotations

from anylane.backends import Target
from anylane.backends.bindings import place_resources
from anylane.backends.launch import Launch
from anylane.backends.layout import Output
from anylane.backends.wgsl.capabilities import with_standard_names
from anylane.backends.wgsl.lowering import lower
from anylane.backends.wgsl.notes import notes_on
from anylane.backends.wgsl.requirements import check_target, describe_layout
from anylane.backends.wgsl.scope import Scope
from anylane.backends.wgsl.writer import write_module
from anylane.errors import OwnFaults
from anylane.ir import Module
from anylane.ir.rays import refuse_rays
from anylane.passes.cleanup.inline import inline_collectives


@OwnFaults()
def emit(module: Module, target: Target, launch: Launch | None = None) -> Output:
    target = with_standard_names(target)
    check_target(target)
    refuse_rays(module, "WebGPU")
    lowered, fields = lower(inline_collectives(module), target, launch or Launch())
    scope = Scope(lowered, target.formats)
    resources = lowered.resources
    if launch and launch.group is not None:
        places = {resource: (launch.group, number) for number, resource in enumerate(resources)}
    else:
        places = place_resources(resources, target, module.interface.stage)
    layout = describe_layout(module, scope, places, fields, target)
    return Output(write_module(scope, places, layout.features, target), layout, notes_on(lowered, layout))
