"""Variables at program scope that are bound like parameters. Each is a global that holds what the parameter would."""

from __future__ import annotations

from anylane.bitcode import values as llvm
from anylane.bitcode.module import Module
from anylane.bitcode.reach import reached_from
from anylane.frontends.air.interface.constants import static_initializers
from anylane.frontends.air.interface.metadata import Entry, Parameter, Properties


def read_program_scope(module: Module, entry: Entry) -> dict[llvm.GlobalVariable, Parameter]:
    """Those that an entry point can reach, numbered on from its own parameters. Any other leaves its slot free."""
    nodes = {node.get(1, llvm.GlobalVariable): node.node(2) for node in module.named_metadata("air.global_bindings")}
    reached = reached_from([entry.function, *static_initializers(module)]) if nodes else set()
    return {
        variable: Parameter(position, Properties(list(nodes[variable])))
        for position, variable in enumerate(nodes, len(entry.function.signature.parameters))
        if variable in reached
    }
