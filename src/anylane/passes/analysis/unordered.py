"""Finds the accesses that one thread's code does not order against another's: no barrier need come between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from enum import Enum, auto

from anylane.ir import Inst, Module, Region, Space, ops

BARRIERS = frozenset([ops.BARRIER, ops.SUBGROUP_BARRIER, ops.UNIFORM_LOAD])


class Use(Enum):
    READ = auto()
    WRITE = auto()
    ATOMIC = auto()


USES = {
    **dict.fromkeys((ops.LOAD, ops.TEXTURE_LOAD), Use.READ),
    **dict.fromkeys((ops.STORE, ops.TEXTURE_STORE), Use.WRITE),
    **dict.fromkeys((ops.ATOMIC, ops.COMPARE_EXCHANGE, ops.TEXTURE_ATOMIC), Use.ATOMIC),
}
CONFLICTS = {Use.READ: (Use.WRITE, Use.ATOMIC), Use.WRITE: tuple(Use), Use.ATOMIC: (Use.READ, Use.WRITE)}


class UnorderedAccesses:
    """`aliased` says that any two resources may be one array. Sets of accesses are held as the bits of an integer."""

    def __init__(self, module: Module, aliased: bool) -> None:
        self._aliased = aliased
        accesses = [inst for inst in module.instructions if inst.op in USES and inst.root.space is not Space.PRIVATE]
        written = {self.memory_of(inst) for inst in accesses if inst.op.writes}
        accesses = [inst for inst in accesses if self.memory_of(inst) in written and not inst.root.constant]
        self._numbers = {inst: number for number, inst in enumerate(accesses)}
        self._alike: dict[tuple[Hashable, Use], int] = defaultdict(int)
        for inst, number in self._numbers.items():
            self._alike[self.memory_of(inst), USES[inst.op]] |= 1 << number

        self.follows: dict[Inst, set[Use]] = defaultdict(set)
        """For an access, the kinds of conflicting access to its memory that may come before it."""
        self._paired = self._jumped = 0
        self._carried: dict[Inst, int] = defaultdict(int)
        self._grew = bool(accesses)
        while self._grew:
            self._grew = False
            self._visit(module.entry.region, 0)
        self.paired = {inst for inst, number in self._numbers.items() if self._paired >> number & 1}
        """Those, and the accesses that come before them."""

    def memory_of(self, access: Inst) -> Hashable:
        return Space.RESOURCE if self._aliased and access.root.resource else access.root

    def _visit(self, region: Region, pending: int) -> int:
        for inst in region.body:
            if inst in self._numbers:
                pending |= self._pair(inst, pending)
            elif inst.op in BARRIERS:
                pending = 0
            elif inst.op is ops.IF:
                for arm in inst.regions:
                    pending |= self._visit(arm, pending)
            elif inst.op is ops.LOOP:
                outer, self._jumped = self._jumped, 0
                pending = self._visit(inst.regions[0], pending | self._carried[inst]) | self._jumped
                self._grew |= bool(pending & ~self._carried[inst])
                self._carried[inst] |= pending
                self._jumped = outer
            elif inst.op is ops.BREAK or inst.op is ops.CONTINUE:
                self._jumped |= pending
        return pending

    def _pair(self, access: Inst, pending: int) -> int:
        own, memory = 1 << self._numbers[access], self.memory_of(access)
        for use in CONFLICTS[USES[access.op]]:
            if earlier := pending & self._alike[memory, use]:
                self.follows[access].add(use)
                self._paired |= earlier | own
        return own
