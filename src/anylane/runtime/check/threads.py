"""The threads that the interpreter runs at once, and where each is in the launch."""

from __future__ import annotations

from functools import cached_property
from math import prod

import numpy as np

from anylane.ir import Builtin, Module, Position, Size, ops
from anylane.ir.semantics import Array
from anylane.ir.sizes import round_up
from anylane.runtime.commands import Grid

_DEFAULT_SUBGROUP_SIZE = 32


def subgroup_size(module: Module) -> int:
    return (*module.interface.subgroup_sizes, _DEFAULT_SUBGROUP_SIZE)[0]


def group_width(module: Module) -> int:
    """How many places a group takes in a batch: whole subgroups, if the program can tell."""
    threads = prod(module.group_size)
    if any(op.convergent for op in module.ops - {ops.BARRIER, ops.GROUP_ANY, ops.UNIFORM_LOAD}):
        return round_up(threads, subgroup_size(module))
    return threads


def coordinate(number: Array, size: Size, axis: int) -> Array:
    """One coordinate of each numbered place in a box, where x runs fastest."""
    return np.asarray(number // prod(size[:axis]) % size[axis])


class Batch:
    """Consecutive groups, side by side. A thread is known by its place in that row."""

    def __init__(self, module: Module, grid: Grid, groups: range) -> None:
        self.grid = grid
        self.groups = groups
        self.group_size = module.group_size
        self.subgroup_size = subgroup_size(module)
        self._is_packed = module.interface.packs_groups
        self.width = group_width(module)
        self.size = len(groups) * self.width
        self.first_thread = groups.start * self.width
        self.group, self.local_index = np.divmod(np.arange(self.size), self.width)

    @cached_property
    def running(self) -> Array:
        """Which places hold a thread, rather than padding or a part of an edge group that lies past the grid."""
        if self._is_packed:
            return np.asarray(self.local_index < prod(self._size_inside_grid(axis) for axis in range(3)))
        mask: Array = self.local_index < prod(self.group_size)
        for axis in range(3):
            if self.grid.threads[axis] < self.grid.groups[axis] * self.group_size[axis]:
                mask &= self.position(Position(Builtin.GLOBAL_ID, axis)) < self.grid.threads[axis]
        return mask

    def _size_inside_grid(self, axis: int) -> Array:
        size = self.group_size[axis]
        return np.asarray(
            np.minimum(self.grid.threads[axis] - self.position(Position(Builtin.GROUP_ID, axis)) * size, size)
        )

    def position(self, position: Position) -> Array:
        axis = position.axis
        match position.builtin:
            case Builtin.LOCAL_ID:
                return coordinate(self.local_index, self.group_size, axis)
            case Builtin.GROUP_ID:
                return coordinate(self.groups.start + self.group, self.grid.groups, axis)
            case Builtin.GLOBAL_ID:
                origin = self.position(Position(Builtin.GROUP_ID, axis)) * self.group_size[axis]
                return np.asarray(origin + self.position(Position(Builtin.LOCAL_ID, axis)))
            case Builtin.NUM_GROUPS:
                return np.array([self.grid.groups[axis]])
            case Builtin.NUM_THREADS:
                return np.array([self.grid.threads[axis]])
            case Builtin.LOCAL_INDEX:
                return self.local_index
            case Builtin.LANE:
                return self.local_index % self.subgroup_size
            case Builtin.SUBGROUP_ID:
                return self.local_index // self.subgroup_size
            case Builtin.SUBGROUP_SIZE:
                return np.array([self.subgroup_size])


class Active:
    """The threads of a batch that are at one instruction."""

    def __init__(self, mask: Array) -> None:
        self.mask = mask

    @cached_property
    def threads(self) -> Array:
        return self.mask.nonzero()[0]


def of_threads(value: Array, threads: Array) -> Array:
    """What some threads hold of a value, which has either an element for each thread or one for all."""
    return value[threads] if len(value) > 1 else value.repeat(len(threads))
