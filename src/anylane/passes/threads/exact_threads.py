"""Gives a grid of an exact number of threads on a target that launches only whole groups."""

from __future__ import annotations

from functools import reduce

from anylane.ir import Builder, Builtin, Inst, Module, Rewriter, Size, Value, apply_rules, ops


def stop_extra_threads(module: Module) -> Module:
    """Threads past `NUM_THREADS` return at once. Predication comes later, and keeps them at the barriers."""
    return module if module.group_size == (1, 1, 1) else _Guard(module, rewrites=()).run()


def count_threads_by_groups(module: Module) -> Module:
    """For a launch of whole groups, whose host need not know how many."""

    def count(b: Builder, inst: Inst) -> Value | None:
        builtin, axis = inst.attr
        return (
            b.mul(b.builtin(Builtin.NUM_GROUPS, axis), module.group_size[axis])
            if builtin is Builtin.NUM_THREADS
            else None
        )

    asks = any(inst.op is ops.BUILTIN and inst.attr.builtin is Builtin.NUM_THREADS for inst in module.instructions)
    return apply_rules(module, {ops.BUILTIN: count}) if asks else module


def size_inside_grid(b: Builder, group_size: Size, axis: int) -> Value:
    """How many of this group's threads along an axis lie inside the grid."""
    origin = b.mul(b.builtin(Builtin.GROUP_ID, axis), group_size[axis])
    return b.umin(b.sub(b.builtin(Builtin.NUM_THREADS, axis), origin), group_size[axis])


class _Guard(Rewriter):
    def begin(self) -> None:
        # Along an axis where a group is one thread wide, no group can stick out.
        axes = [axis for axis, size in enumerate(self.module.group_size) if size > 1]
        self.b.if_(self._is_extra(axes), self.b.return_)

    def _is_extra(self, axes: list[int]) -> Value:
        b = self.b
        if self.module.interface.packs_groups:
            count = reduce(b.mul, [size_inside_grid(b, self.module.group_size, axis) for axis in axes])
            return b.ule(count, b.builtin(Builtin.LOCAL_INDEX))
        past = [b.ule(b.builtin(Builtin.NUM_THREADS, axis), b.builtin(Builtin.GLOBAL_ID, axis)) for axis in axes]
        return reduce(b.or_, past)
