"""Writes the nodes of an outline as statements.

A node sets a flag for each of its successors, and is followed by the nodes that it immediately dominates, each as
`if flag { ... }`. That alone is correct for any graph. The rest makes it read as the source did:

- The layout tracks which nodes threads may be waiting for. If that is only the next one, it needs no `if`.
- Nodes that the threads in an `if` cannot reach go into its `else`.
- A flag that only one branch sets is that branch's condition, and one that nothing tests is never computed.

So a flag is left only where a jump passes over code that other threads run.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set

from anylane.errors import InputError
from anylane.ir import TRUE, Undef, Value, ops
from anylane.structurise.cfg import Block
from anylane.structurise.outline import Node, destination, outline
from anylane.structurise.statements import Assign, Compare, If, Jump, Loop, Run, Statement, height

MAX_LOOP_DEPTH = 48

_DEEP = 16
"""From this depth on, only the lighter half of the code is nested further, so that the rest adds a logarithm."""
_LONGEST_CHAIN = 10
"""A switch with more targets than this is a list of `if`s, without `else`."""


def lay_out(blocks: Sequence[Block]) -> list[Statement]:
    """The statements of a function, which starts at the first block."""
    return _Layout({}, None, {}, 0).body(blocks[0], blocks, 0)


class _Layout:
    """Lays out a function, or the body of the loop at `header`, whose `exits` are nodes of the graph around it.

    An edge leaves the value for a phi in the phi's inbox, which the phi's block reads when its turn comes. So the phis
    of a block change together, and never before the last use of their old values.
    """

    def __init__(
        self, inboxes: dict[Value, Value], header: Block | None, exits: Mapping[Block, Node], loop_depth: int
    ) -> None:
        if loop_depth > MAX_LOOP_DEPTH:
            raise InputError(f"loops are nested more than {MAX_LOOP_DEPTH} deep; simplify the program's control flow")
        self._inboxes = inboxes
        self._header = header
        self._exits = exits
        self._loop_depth = loop_depth

    def body(self, entry: Block, blocks: Sequence[Block], depth: int) -> list[Statement]:
        return self._subtree(outline(entry, blocks), depth)[0]

    def _subtree(self, node: Node, depth: int) -> tuple[list[Statement], set[Node]]:
        """The statements for all that a node dominates, and the nodes that threads wait for after them."""
        waiting = {node}
        return self._sequence([node], waiting, frozenset(), depth, node.weight), waiting

    def _sequence(
        self, stack: list[Node], waiting: set[Node], stop: Set[Node], depth: int, weight: int
    ) -> list[Statement]:
        """Take nodes off the stack, until one is in `stop`, and keep `waiting` up to date."""
        statements: list[Statement] = []
        while stack and stack[-1] not in stop:
            node = stack.pop()
            waiting.remove(node)
            location = node.predecessors[0].first.location if node.predecessors else None
            if not waiting:
                statements += self._node(node, depth)
            elif _is_short_circuit(node, waiting) or (depth >= _DEEP and 2 * node.weight > weight):
                statements.append(If(node.flag, self._node(node, depth + 1), [], location))
            else:
                then, after = self._subtree(node, depth + 1)
                has_else = after and depth < _DEEP and len(waiting) < _LONGEST_CHAIN
                otherwise = self._sequence(stack, waiting, stop | after, depth + 1, weight) if has_else else []
                statements.append(If(node.flag, then, otherwise, location))
                waiting |= after
                continue
            waiting.update(node.successors.values())
            stack += reversed(_early_exits_first(node))
        return _share_last_jump(statements, depth)

    def _node(self, node: Node, depth: int) -> list[Statement]:
        if not node.blocks:
            return self._jump(node)
        block = node.first
        if node.is_loop:
            inner = _Layout(self._inboxes, block, node.successors, self._loop_depth + 1)
            return [Loop([self._inbox(phi) for phi in block.phis], inner.body(block, node.blocks, depth + 1))]
        statements: list[Statement] = [Assign(phi, self._inbox(phi)) for phi in block.phis]
        if block is self._header:
            statements += [Assign(self._inbox(phi), Undef(phi.type)) for phi in block.phis]
        statements.append(Run(block))
        for successor in node.successors.values():
            # It does no harm to fill the inboxes of a successor that is not taken: the edge that is will do so again.
            if successor.blocks:
                statements += self._fill_inboxes(block, successor.first)
        return statements + _set_flags(node)

    def _jump(self, node: Node) -> list[Statement]:
        (source,), target = node.predecessors, node.first
        statements = [] if source.is_loop else self._fill_inboxes(source.first, target)
        if target is self._header:
            return [*statements, Jump(ops.CONTINUE)]
        if target in self._exits:
            return [*statements, Assign(self._exits[target].flag, TRUE), Jump(ops.BREAK)]
        return [Jump(ops.RETURN)]

    def _inbox(self, phi: Value) -> Value:
        if phi not in self._inboxes:
            self._inboxes[phi] = Value(phi.type, None, phi.name)
        return self._inboxes[phi]

    def _fill_inboxes(self, source: Block, target: Block) -> list[Statement]:
        return [Assign(self._inbox(phi), values[source]) for phi, values in target.phis.items() if source in values]


def _set_flags(node: Node) -> list[Statement]:
    block = node.first
    if len(node.successors) == 1:
        return [Assign(successor.flag, TRUE) for successor in node.successors.values()]
    assert block.selector is not None
    default = node.successors[destination(block.default)]
    cases: dict[Node, list[int]] = defaultdict(list)
    for bits, target in block.cases.items():
        if (successor := node.successors[destination(target)]) is not default:
            cases[successor].append(bits)
    listed = [bits for group in cases.values() for bits in group]
    return [
        *(Compare(successor.flag, block.selector, group, negated=False) for successor, group in cases.items()),
        Compare(default.flag, block.selector, listed, negated=True),
    ]


def _is_short_circuit(node: Node, waiting: set[Node]) -> bool:
    """Whether the node is the `b` of `if (a && b) x else y`, where `x` must not nest in it: `y` would need a flag."""
    return len(node.frontier) > 1 and not node.is_loop and not waiting.isdisjoint(node.successors.values())


def _early_exits_first(node: Node) -> list[Node]:
    """A node's children, starting with the arms that end in a jump. What follows those needs no `else`."""
    exits = {child: None for child in node.children if not child.frontier and child.predecessors == [node]}
    rest = [child for child in node.children if child not in exits]
    return sorted(exits, key=lambda child: (child.repeats, child.weight)) + rest


def _share_last_jump(statements: list[Statement], depth: int) -> list[Statement]:
    """Turn `if c { a; jump } b; jump` into `if c { a } else { b }; jump`, unless the first is a true early exit.

    It matters most for `continue`: where a loop has only one, its counter is seen to be the same in all threads.
    """
    if not statements or not isinstance(jump := statements[-1], Jump):
        return statements
    rest: list[Statement] = []
    rest_height = 0
    for statement in reversed(statements[:-1]):
        if (
            isinstance(statement, If)
            and statement.then[-1:] == [jump]
            and not statement.otherwise
            and depth + rest_height <= _DEEP
            and not _is_early_exit(statement, rest, rest_height)
        ):
            statement = If(statement.condition, statement.then[:-1], rest[::-1], statement.location)
            rest = []
        rest.append(statement)
        rest_height = max(rest_height, height([statement]))
    return [*reversed(rest), jump]


def _is_early_exit(branch: If, rest: Sequence[Statement], rest_height: int) -> bool:
    """Whether a branch reads best with its own jump: it skips something long, and is not just the guard of a loop."""
    if branch.then[-1] == Jump(ops.CONTINUE) or not any(isinstance(statement, If) for statement in rest):
        return False
    return rest_height > 2 or not any(isinstance(statement, Run) for statement in branch.then)
