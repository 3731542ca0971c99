"""Finds the outermost loops of a set of blocks, and gives each a single header."""

from __future__ import annotations

from dataclasses import dataclass

from anylane.ir import I32, Const
from anylane.structurise.cfg import Block
from anylane.structurise.graphs import find_cycles, reverse_postorder


@dataclass
class Cycle:
    header: Block
    blocks: list[Block]


def find_loops(entry: Block, blocks: set[Block]) -> list[Cycle]:
    """The loops that do not pass through `entry`. Any blocks that they need are added to `blocks`."""

    def successors(block: Block) -> list[Block]:
        return [target for target in block.successors if target in blocks and target is not entry]

    order = reverse_postorder(entry, successors)
    predecessors: dict[Block, list[Block]] = {block: [] for block in order}
    for block in order:
        for target in successors(block):
            predecessors[target].append(block)
    loops = []
    for members in find_cycles(order, predecessors):
        inside = set(members)
        entries = {block: predecessors[block] for block in members if not inside.issuperset(predecessors[block])}
        header = members[0]
        if len(entries) > 1:
            header, detours = _add_dispatch(entries)
            blocks.update([header, *detours])
            members += [header, *(detour for detour, source in detours.items() if source in inside)]
        loops.append(Cycle(header, members))
    return loops


def _add_dispatch(entries: dict[Block, list[Block]]) -> tuple[Block, dict[Block, Block]]:
    """Send every edge into the entries of an irreducible loop through a new header, which switches between them.

    Gives the header, and the source of each empty block that now stands on one of those edges.
    """
    header = Block()
    header.selector = choice = header.phi(I32, "entry")
    *others, header.default = entries
    header.cases = dict(enumerate(others))
    detours: dict[Block, Block] = {}
    for number, (entry, sources) in enumerate(entries.items()):
        by_source = {source: _split_edge(source, entry, header) for source in sources}
        detours.update({detour: source for source, detour in by_source.items()})
        header.phis[choice].update(dict.fromkeys(by_source.values(), Const(I32, number)))
        for phi, incoming in entry.phis.items():
            header.phis[phi] = {by_source[source]: value for source, value in incoming.items() if source in by_source}
        entry.phis = {}
    return header, detours


def _split_edge(source: Block, old: Block, new: Block) -> Block:
    detour = Block()
    detour.default = new
    source.cases = {bits: detour if target is old else target for bits, target in source.cases.items()}
    if source.default is old:
        source.default = detour
    return detour
