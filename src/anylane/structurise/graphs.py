"""Graph algorithms, none of which recurses."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")


def reverse_postorder(entry: T, successors: Callable[[T], Sequence[T]]) -> list[T]:
    """What `entry` reaches, sorted along all edges but back edges. Earlier successors come first where they can."""
    order: list[T] = []
    seen = {entry}
    path = [(entry, reversed(successors(entry)))]
    while path:
        for successor in path[-1][1]:
            if successor not in seen:
                seen.add(successor)
                path.append((successor, reversed(successors(successor))))
                break
        else:
            order.append(path.pop()[0])
    return order[::-1]


def find_cycles(order: Sequence[T], predecessors: Mapping[T, Sequence[T]]) -> list[list[T]]:
    """The strongly connected components that have an edge, by Kosaraju's algorithm. `order` is a reverse postorder."""
    cycles = []
    taken: set[T] = set()
    for first in order:
        if first in taken:
            continue
        taken.add(first)
        component = [first]
        for member in component:
            for predecessor in predecessors[member]:
                if predecessor not in taken:
                    taken.add(predecessor)
                    component.append(predecessor)
        if len(component) > 1 or first in predecessors[first]:
            cycles.append(component)
    return cycles


def immediate_dominators(order: Sequence[T], predecessors: Callable[[T], Sequence[T]]) -> dict[T, T]:
    """For each node of an acyclic graph but the first, the common ancestor of its predecessors in the dominator tree.

    Each node has a shortcut up the tree (Myers 1983), so that finding an ancestor takes logarithmic time.
    """
    parent: dict[T, T] = {}
    depth, shortcut = {order[0]: 0}, {order[0]: order[0]}

    def common_ancestor(low: T, high: T) -> T:
        if depth[low] < depth[high]:
            low, high = high, low
        while depth[low] > depth[high]:
            low = shortcut[low] if depth[shortcut[low]] >= depth[high] else parent[low]
        while low is not high:
            step = parent if shortcut[low] is shortcut[high] else shortcut
            low, high = step[low], step[high]
        return low

    for node in order[1:]:
        above, *others = predecessors(node)
        for other in others:
            above = common_ancestor(above, other)
        far = shortcut[above]
        even = depth[above] - depth[far] == depth[far] - depth[shortcut[far]]
        parent[node], depth[node], shortcut[node] = above, depth[above] + 1, shortcut[far] if even else above
    return parent
