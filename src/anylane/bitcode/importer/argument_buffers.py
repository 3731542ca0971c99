"""Buffers in which the host has put pointers. It writes them as the importer keeps any pointer in memory.

Each member that is a pointer has a resource of its own, or an array of them. The member's offset says which resource a
loaded pointer has, and its tag says which element.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from math import gcd

from anylane.bitcode.importer.offsets import Grid
from anylane.bitcode.importer.references import Pointer, ReferenceForm
from anylane.ir import Kind, Root


@dataclass
class ArgumentBuffer:
    targets: dict[int, Root]
    """What the pointer at each offset of its struct points into."""
    size: int
    """That of the struct, of which the buffer may hold several."""

    def place_of(self, grid: Grid) -> int | None:
        """The offset in the struct, if it is the same for all of the grid."""
        return None if grid.stride % self.size else grid.constant % self.size

    def targets_on(self, grid: Grid) -> list[Root]:
        """Those of the pointers that an access may reach."""
        if (place := self.place_of(grid)) is not None:
            return [self.targets[place]] if place in self.targets else []
        first, last = (grid.constant + grid.stride * index for index in (grid.low, grid.high))
        step = gcd(grid.stride, self.size)
        is_in_first = first >= 0 and last < self.size
        places = range(first, last + 1, grid.stride) if is_in_first else range(first % step, self.size, step)
        return list(dict.fromkeys(target for place, target in self.targets.items() if place in places))


def form_of(targets: Collection[Root]) -> ReferenceForm:
    """A host's offset is a multiple of the size of the numbers there, as each access promises for itself."""
    return ReferenceForm(Pointer, tuple(targets), Grid.unbounded(1))


def narrowed(pointer: Pointer, *kinds: Kind) -> Pointer:
    """A pointer from a computed place may seem to be any member. Its use tells which kinds it can be."""
    resources = [target.resource if isinstance(target, Root) else None for target in pointer.targets]
    targets = [
        target
        for target, resource in zip(pointer.targets, resources, strict=True)
        if not (resource and resource.tag) or resource.kind in kinds
    ]
    return Pointer(tuple(targets), pointer.offset, pointer.tag)
