"""A thread's place in the grid, as Metal's built-in parameters report it.

A group at the edge of an exact grid is smaller, rather than partly idle: its size, its linear indices and its SIMD
groups all follow from the smaller size. Where that would leave gaps between lanes that work together, the
group is packed: its first threads run, and each works out from its index which place it stands for. So is a
group whose size is left to the host.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import prod

from anylane.ir import I32, Builder, Builtin, Const, Cut, Size, Value
from anylane.ir.overrides import OVERRIDE
from anylane.passes.threads.exact_threads import size_inside_grid

SIMD_WIDTH = 32
QUAD_WIDTH = 4
_AXES = range(3)


class Threads:
    """`exchanges` says whether the kernel moves values between lanes, so that it matters which thread runs where."""

    def __init__(self, b: Builder, size: Size, cut: Cut, exchanges: bool, open_sides: Sequence[int] = ()) -> None:
        """`open_sides` are the overrides that stand for `size`, if the host is to set it."""
        self._b, self._cut, self._exchanges = b, cut, exchanges
        self._size = [b.apply(OVERRIDE, id) for id in open_sides] or [b.value(side, I32) for side in size]
        # Spare threads at the end of a row or a plane would be gaps in the SIMD groups.
        self._has_gaps = any(cut[axis] and prod(size[axis + 1 :]) > 1 for axis in _AXES)
        self.is_packed = bool(open_sides) or (self._has_gaps and exchanges)

    def group(self, axis: int) -> Value:
        return self._b.builtin(Builtin.GROUP_ID, axis)

    def group_count(self, axis: int) -> Value:
        return self._b.builtin(Builtin.NUM_GROUPS, axis)

    def grid_size(self, axis: int) -> Value:
        b = self._b
        return (
            b.builtin(Builtin.NUM_THREADS, axis) if self._cut[axis] else b.mul(self.group_count(axis), self._size[axis])
        )

    def whole_size(self, axis: int) -> Value:
        return self._size[axis]

    def size(self, axis: int) -> Value:
        return size_inside_grid(self._b, self._size[axis], axis) if self._cut[axis] else self.whole_size(axis)

    def whole_count(self) -> Value:
        return reduce(self._b.mul, self._size)

    def count(self) -> Value:
        return self._threads_below(len(_AXES))

    def local_position(self, axis: int) -> Value:
        b = self._b
        if self._size[axis] == Const(I32, 1):
            return Const(I32, 0)
        if not self.is_packed:
            return b.builtin(Builtin.LOCAL_ID, axis)
        return b.urem(b.udiv(self.index(), self._threads_below(axis)), self.size(axis))

    def position(self, axis: int) -> Value:
        b = self._b
        if self.is_packed:
            return b.add(b.mul(self.group(axis), self._size[axis]), self.local_position(axis))
        return b.builtin(Builtin.GLOBAL_ID, axis)

    def index(self) -> Value:
        b = self._b
        if self._has_gaps and not self.is_packed:
            return reduce(b.add, [b.mul(self.local_position(axis), self._threads_below(axis)) for axis in _AXES])
        return b.builtin(Builtin.LOCAL_INDEX)

    def lane(self) -> Value:
        return self._b.builtin(Builtin.LANE) if self._exchanges else self._b.urem(self.index(), SIMD_WIDTH)

    def simd_group(self) -> Value:
        return self._b.builtin(Builtin.SUBGROUP_ID) if self._exchanges else self._b.udiv(self.index(), SIMD_WIDTH)

    def quad_lane(self) -> Value:
        return self._b.urem(self.lane(), QUAD_WIDTH)

    def quad(self) -> Value:
        return self._b.udiv(self.index(), QUAD_WIDTH)

    def parts(self, width: int, whole: bool) -> Value:
        """How many SIMD groups or quads the group has."""
        return self._b.udiv(self._b.add(self.whole_count() if whole else self.count(), width - 1), width)

    def _threads_below(self, axis: int) -> Value:
        return reduce(self._b.mul, map(self.size, range(axis)), self._b.value(1, I32))


VECTOR_BUILTINS: dict[str, Callable[[Threads, int], Value]] = {
    "thread_position_in_grid": Threads.position,
    "thread_position_in_threadgroup": Threads.local_position,
    "threadgroup_position_in_grid": Threads.group,
    "threads_per_grid": Threads.grid_size,
    "threadgroups_per_grid": Threads.group_count,
    "threads_per_threadgroup": Threads.size,
    "dispatch_threads_per_threadgroup": Threads.whole_size,
}
SCALAR_BUILTINS: dict[str, Callable[[Threads], Value]] = {
    "thread_index_in_threadgroup": Threads.index,
    "thread_index_in_simdgroup": Threads.lane,
    "thread_index_in_quadgroup": Threads.quad_lane,
    "simdgroup_index_in_threadgroup": Threads.simd_group,
    "quadgroup_index_in_threadgroup": Threads.quad,
    "simdgroups_per_threadgroup": partial(Threads.parts, width=SIMD_WIDTH, whole=False),
    "quadgroups_per_threadgroup": partial(Threads.parts, width=QUAD_WIDTH, whole=False),
    "dispatch_simdgroups_per_threadgroup": partial(Threads.parts, width=SIMD_WIDTH, whole=True),
    "dispatch_quadgroups_per_threadgroup": partial(Threads.parts, width=QUAD_WIDTH, whole=True),
    "threads_per_simdgroup": lambda threads: Const(I32, SIMD_WIDTH),
    "thread_execution_width": lambda threads: Const(I32, SIMD_WIDTH),
}
LANE_BUILTINS = "thread_index_in_simdgroup", "thread_index_in_quadgroup", "threads_per_simdgroup"
"""Those that a fragment function has too."""
