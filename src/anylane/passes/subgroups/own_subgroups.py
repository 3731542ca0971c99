"""The base of the passes that cut a group into subgroups themselves, in order of `local_index`."""

from __future__ import annotations

from collections.abc import Collection
from math import prod

from anylane.ir import I32, TRUE, Builtin, Const, Module, Op, Value
from anylane.ir.overrides import group_threads
from anylane.passes.threads.predicate import Predicator


class OwnSubgroups(Predicator):
    def __init__(self, module: Module, collective: Collection[Op], size: int) -> None:
        super().__init__(module, collective)
        self.size = size
        self.threads = prod(module.group_size)
        self.may_end_short = bool(module.interface.open_sides or self.threads % size)
        """Whether the group's last subgroup may lack some lanes."""

    def thread(self) -> Value:
        return self.b.builtin(Builtin.LOCAL_INDEX)

    def lane(self) -> Value:
        return self.b.urem(self.thread(), self.size)

    def thread_in_lane(self, lane: Value) -> Value:
        """The group may end before that thread."""
        return self.b.or_(self.b.and_(self.thread(), -self.size), lane)

    def has_thread(self, thread: Value) -> Value:
        """For one in this thread's subgroup."""
        return self.b.ult(thread, group_threads(self.b, self.module.interface)) if self.may_end_short else TRUE

    def builtin(self, builtin: Builtin) -> Value:
        """One of `SUBGROUP_BUILTINS`."""
        if builtin is Builtin.SUBGROUP_SIZE:
            return Const(I32, self.size)
        return self.lane() if builtin is Builtin.LANE else self.b.udiv(self.thread(), self.size)
