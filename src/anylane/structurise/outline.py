"""A function or a loop's body as an acyclic graph, with its dominator tree. Each loop inside it is one node."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from anylane.ir import Const
from anylane.structurise.cfg import Block
from anylane.structurise.graphs import immediate_dominators, reverse_postorder
from anylane.structurise.loops import Cycle, find_loops
from anylane.structurise.statements import Flag

END = Block()
"""The target of every edge after which a thread has nothing left to do."""

_SHORT = 32
"""Code of up to this many instructions costs little if it runs each time that some lanes leave a loop."""


@dataclass(eq=False)
class Node:
    """A block or a whole loop. Or, with no `blocks`, a jump that leaves the graph or goes back to its start."""

    first: Block
    """The block, the loop's header or the jump's target."""
    blocks: Sequence[Block] = ()
    is_loop: bool = False
    flag: Flag = field(default_factory=Flag)
    successors: dict[Block, Node] = field(default_factory=dict)
    predecessors: list[Node] = field(default_factory=list)
    children: list[Node] = field(default_factory=list)
    """The nodes that it immediately dominates, sorted along the edges."""

    # The rest describes the node together with all that it dominates.
    weight: int = 0
    repeats: bool = False
    """Whether it has a jump back to the start."""
    anchored: bool = False
    """Whether it has a loop or a convergent op, and so must not move into a loop."""
    frontier: list[Node] = field(default_factory=list)
    """The nodes that control leaves it for, or two of them if there are more."""

    def dominated(self) -> Iterator[Node]:
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += node.children


def outline(entry: Block, blocks: Iterable[Block]) -> Node:
    """The first node of the graph."""
    members = set(blocks)
    loops = find_loops(entry, members)
    nodes = _build(entry, members, loops)
    grown = [Cycle(node.first, _with_exit_blocks(node)) for node in nodes if node.is_loop]
    if sum(len(loop.blocks) for loop in grown) > sum(len(node.blocks) for node in nodes if node.is_loop):
        nodes = _build(entry, members, grown)
    return nodes[0]


def destination(target: Block | None) -> Block:
    return END if target is None or (target.default is None and not target.code.body) else target


def _destinations(block: Block) -> list[Block]:
    """Where control can really go. An edge that is never taken has done its work once the loops are found."""
    if isinstance(block.selector, Const):
        return [destination(block.cases.get(block.selector.bits, block.default))]
    return [destination(target) for target in block.successors] or [END]


def _exits(blocks: Sequence[Block]) -> list[Block]:
    inside = set(blocks)
    return list({target: None for block in blocks for target in _destinations(block) if target not in inside})


def _build(entry: Block, members: set[Block], loops: Sequence[Cycle]) -> list[Node]:
    nodes = {loop.header: Node(loop.header, loop.blocks, is_loop=True) for loop in loops}

    def node_for(target: Block) -> Node:
        if target is entry or target not in members:
            return Node(target, repeats=target is entry)
        if target not in nodes:
            nodes[target] = Node(target, [target])
        return nodes[target]

    def connect(node: Node) -> list[Node]:
        targets = _exits(node.blocks) if node.is_loop else _destinations(node.first) if node.blocks else []
        if node.is_loop and len(targets) > 1 and END in targets:
            targets.remove(END)  # A `return` inside the loop needs no flag.
        node.successors = {target: node_for(target) for target in targets}
        return list(node.successors.values())

    order = reverse_postorder(Node(entry, [entry]), connect)
    for node in order:
        for successor in node.successors.values():
            successor.predecessors.append(node)
    parents = immediate_dominators(order, lambda node: node.predecessors)
    for node, parent in parents.items():
        parent.children.append(node)
    _summarise(order, parents)
    return order


def _summarise(order: Sequence[Node], parents: Mapping[Node, Node]) -> None:
    position = {node: index for index, node in enumerate(order)}
    for node in reversed(order):
        code = [inst for block in node.blocks for inst in block.code.walk()]
        node.weight = len(node.blocks) + len(code)
        node.anchored = node.is_loop or any(inst.op.convergent for inst in code)
        targets = list(node.successors.values())
        for child in node.children:
            node.weight += child.weight
            node.anchored |= child.anchored
            node.repeats |= child.repeats
            targets += child.frontier
        # The targets that are highest in the tree stay in frontiers the longest, so those are the two to keep.
        outside = dict.fromkeys(target for target in targets if parents[target] is not node)
        node.frontier = sorted(outside, key=lambda target: position[parents[target]])[:2]


def _with_exit_blocks(loop: Node) -> list[Block]:
    """A loop's blocks, and those on its ways out that are better written before a `break` or a `return`.

    Each exit but one costs a flag. The main exit is one that cannot move, or else the longest, or else the one that
    the loop's own test takes. It moves only if it is short, and leads to another exit.
    """
    blocks, inside, exits = list(loop.blocks), set(loop.blocks), set(_exits(loop.blocks))
    tests = [block for block in blocks if loop.first in _destinations(block)]
    usual = next((target for block in [*tests, loop.first] for target in _destinations(block) if target in exits), None)

    def rank(node: Node) -> tuple[bool, int, bool]:
        return node.anchored, max(node.weight, _SHORT), node.first is usual

    main = max(loop.children, key=rank, default=None)
    for child in sorted(loop.children, key=lambda child: child is main):
        if len(exits) - (END in exits and usual is not END) <= 1:
            break
        if child.anchored or not all(source.first in inside for source in child.predecessors):
            continue
        moved = [block for node in child.dominated() for block in node.blocks]
        onward = _exits(moved)
        if child is not main or (child.weight <= _SHORT and exits.issuperset(onward)):
            blocks += moved
            inside.update(moved)
            exits.difference_update(moved)
            exits.update(onward)
    return blocks
