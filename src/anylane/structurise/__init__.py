"""Turns any control-flow graph into structured IR, without copying a block.

`outline` sees the function, and then the body of each loop, as an acyclic graph whose nodes are blocks and whole loops.
`layout` writes that graph as statements over variables, and `emit` turns the variables into the results of regions.

Since nothing is copied, a block runs once in an iteration of its loop, with all the threads that reach it then. So
threads meet at every join, and which of them run a subgroup op together depends only on the loop that it is in.
"""

from __future__ import annotations

from anylane.ir import Function
from anylane.structurise.cfg import Block
from anylane.structurise.emit import emit
from anylane.structurise.graphs import reverse_postorder
from anylane.structurise.layout import lay_out
from anylane.structurise.outline import END, destination
from anylane.structurise.phis import remove_trivial_phis


def structurise(entry: Block, name: str) -> Function:
    """The function that runs the graph, which is used up. Its regions may have results that nothing uses."""
    start = Block()
    start.default = entry
    blocks = reverse_postorder(start, lambda block: block.successors)
    _return_at_once(blocks)
    aliases = remove_trivial_phis(blocks)
    return emit(lay_out(blocks), aliases, name)


def _return_at_once(blocks: list[Block]) -> None:
    """Make a block return where it only jumps to a return, so that the edges into an empty one are seen to end."""
    for block in reversed(blocks):
        if not block.cases and destination(block.default) is END:
            block.default = block.selector = None
