"""Neither PTX nor AMDGCN is specialised as it is loaded, so the host passes overrides as a small constant buffer."""

from __future__ import annotations

from dataclasses import replace

from anylane.errors import UnsupportedError
from anylane.ir import (
    I32,
    IN_BOUNDS,
    Access,
    Builder,
    Inst,
    Interface,
    Kind,
    Module,
    Resource,
    Root,
    Slot,
    Value,
    apply_rules,
)
from anylane.ir.overrides import OVERRIDE, id_of
from anylane.ir.sizes import WORD

OVERRIDES = "anylane.overrides"
"""The buffer's name. It has a word for each, in the order of the interface."""


def offset_of(interface: Interface, id: int) -> int:
    return WORD * [each.id for each in interface.overrides].index(id)


def read_overrides(module: Module) -> Module:
    interface = module.interface
    if not interface.overrides:
        return module
    for each in interface.overrides:
        if each.kind == "threadgroup_memory":
            raise UnsupportedError(
                f"PTX and AMDGCN need the size of the threadgroup memory {each.name!r}; "
                f"call specialize({{{each.name!r}: BYTES}}) first"
            )
    resource = Resource(OVERRIDES, Kind.CONSTANT_BUFFER, Slot("", 0), size=WORD * len(interface.overrides))
    root = Root.of(resource)

    def read(b: Builder, inst: Inst) -> Value:
        with b.flagged(IN_BOUNDS):
            return b.load(root, 0, Access(WORD, offset_of(interface, id_of(inst))), I32)[0]

    lowered = apply_rules(module, {OVERRIDE: read})
    return replace(lowered, interface=replace(interface, resources=(*interface.resources, resource)))
