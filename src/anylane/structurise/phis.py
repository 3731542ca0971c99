"""Removes the phis that have only one value, so that a loop has parameters only for what changes."""

from __future__ import annotations

from collections.abc import Sequence

from anylane.ir import Undef, Value
from anylane.structurise.cfg import Block


def remove_trivial_phis(blocks: Sequence[Block]) -> dict[Value, Value]:
    """Give the value of each phi that was removed. `blocks` is a reverse postorder, so a few rounds are enough."""
    predecessors: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        for successor in block.successors:
            predecessors[successor].append(block)
    aliases: dict[Value, Value] = {}

    def resolve(value: Value) -> Value:
        while value in aliases:
            value = aliases[value]
        return value

    changed = True
    while changed:
        changed = False
        for block in blocks:
            for phi, incoming in list(block.phis.items()):
                values = {resolve(incoming.get(source) or Undef(phi.type)) for source in predecessors[block]} - {phi}
                if len(values) == 1:
                    aliases[phi] = value = values.pop()
                    value.suggest_name(phi.name)
                    del block.phis[phi]
                    changed = True
    return {phi: resolve(phi) for phi in aliases}
