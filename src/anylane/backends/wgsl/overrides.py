"""Declares and spells the values that the host sets when it makes the pipeline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from anylane.backends.wgsl.names import Names
from anylane.backends.wgsl.syntax import BOOL, COMPONENTS, FLOAT, INT, UINT, Expr
from anylane.ir import Interface
from anylane.ir.interface import Override

_TYPES = {"bool": BOOL, "int32": INT, "uint32": UINT, "float32": FLOAT}


class Overrides:
    def __init__(self, interface: Interface, names: Names) -> None:
        in_parts = {each.name for each in interface.overrides if each.part}
        self.named = {
            each.id: Expr(names.claim(_hint(each, each.name in in_parts), "constant"), _TYPES[each.dtype])
            for each in interface.overrides
        }

    def declarations(self) -> Iterator[str]:
        """None has a default, so a pipeline that leaves one out is an error."""
        return (f"@id({id}) override {name}: {name.type};" for id, name in self.named.items())

    def product(self, ids: Sequence[int], start: int = 1) -> str:
        return " * ".join([*[f"{start}u"] * (start > 1), *(self.named[id].text for id in ids)])


def _hint(override: Override, has_parts: bool) -> str:
    if override.kind == "threadgroup_memory":
        return f"{override.name}_bytes"
    part = COMPONENTS[override.part] if override.kind == "group_size" else override.part
    return f"{override.name}_{part}" if has_parts else override.name
