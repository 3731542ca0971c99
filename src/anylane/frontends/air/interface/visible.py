"""The `[[visible]]` functions that an entry point can be linked to, from its own module and from others."""

from __future__ import annotations

from collections.abc import Iterable

from anylane.bitcode import values as llvm
from anylane.bitcode.module import Module
from anylane.bitcode.types import StructType
from anylane.frontends.air.interface.constants import static_initializers
from anylane.frontends.air.interface.metadata import read_entries


def visible_functions(own: Module, others: Iterable[Module]) -> dict[llvm.Function, Module]:
    """By their names. Another module's constants would not be set, and its struct types cannot be compared."""
    found = {
        entry.function: module
        for module in (own, *others)
        if module is own or not (static_initializers(module) or module.named_metadata("air.function_constants"))
        for entry in read_entries(module)
        if entry.stage == "visible" and (module is own or not _passes_structs(entry.function))
    }
    return dict(sorted(found.items(), key=lambda pair: pair[0].name))


def _passes_structs(function: llvm.Function) -> bool:
    return any(isinstance(type, StructType) for type in (function.signature.result, *function.signature.parameters))
