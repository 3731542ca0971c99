"""The sizes of a launch, from the forms in which users give them."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeGuard

import numpy as np

from anylane.errors import LaunchError
from anylane.ir import Cut, Interface, Size
from anylane.runtime.arrays import Buffer, Resident
from anylane.runtime.commands import MOST_GROUPS, Counts, Grid

SizeLike = int | Sequence[int]

DEFAULT_GROUP_THREADS = 64
_MAX_GROUP_THREADS = 1024
_MOST_KEPT = 4096


def as_size(keyword: str, value: SizeLike) -> Size:
    if type(value) is int and value >= 0:
        return value, 1, 1
    if isinstance(value, Resident):
        raise LaunchError(f"{keyword} cannot be on a device, though groups can; pass numbers")
    given: Sequence[Any] = value if _is_several(value) else (value,)
    try:
        counts = [operator.index(count) for count in given]
    except TypeError:
        counts = []
    if not 1 <= len(counts) <= 3 or min(counts) < 0:
        raise LaunchError(f"{keyword} must be a count, or up to three counts with x first, not {value!r}")
    x, y, z, *_ = *counts, 1, 1
    return x, y, z


def _is_several(value: object) -> TypeGuard[Sequence[int]]:
    return isinstance(value, tuple | list) or getattr(value, "ndim", 0) == 1


def choose_group_size(interface: Interface, given: SizeLike | None) -> Size:
    most = min(interface.max_group_threads or _MAX_GROUP_THREADS, _MAX_GROUP_THREADS)
    if given is None:
        return interface.group_size or (min(DEFAULT_GROUP_THREADS, most), 1, 1)
    size = as_size("group_size", given)
    if interface.group_size not in (None, size):
        raise LaunchError(f"the shader fixes group_size as {interface.group_size}, not {size}; leave it out")
    if not 1 <= math.prod(size) <= most:
        raise LaunchError(f"group_size {size} must come to between 1 and {most} threads")
    return size


def cut_along(group_size: Size) -> Cut:
    """Where an exact grid may end within a group."""
    width, height, depth = group_size
    return width != 1, height != 1, depth != 1


class Grids:
    """Makes the grids of one program, for one device and one size of group."""

    def __init__(self, group_size: Size, device: str, most_threads: int) -> None:
        """`most_threads` is how many the program can number along an axis."""
        self._size, self._device, self._most_threads = group_size, device, most_threads
        self._of_threads = lru_cache(_MOST_KEPT)(self._exact)
        self._of_groups = lru_cache(_MOST_KEPT)(self._whole)

    def make(self, threads: Any, groups: Any) -> tuple[Grid | Counts, int]:
        """With the most threads that it may have along any axis, which is 0 if it has none."""
        if (threads is None) is (groups is None):
            raise LaunchError(
                "give exactly one of threads (how many run in all) and groups (how many whole groups run)"
            )
        if groups is None:
            return self._of_threads(threads if type(threads) is int else as_size("threads", threads))
        if isinstance(groups, Resident):
            return self._indirect(groups), self._most_threads
        return self._of_groups(groups if type(groups) is int else as_size("groups", groups))

    def rounded_up(self, grid: Grid | Counts) -> Grid | Counts:
        return self._of_groups(grid.groups)[0] if isinstance(grid, Grid) else grid

    def _exact(self, threads: SizeLike) -> tuple[Grid, int]:
        (x, y, z), (width, height, depth) = as_size("threads", threads), self._size
        return self._checked((-(-x // width), -(-y // height), -(-z // depth)), (x, y, z))

    def _whole(self, groups: SizeLike) -> tuple[Grid, int]:
        (x, y, z), (width, height, depth) = as_size("groups", groups), self._size
        return self._checked((x, y, z), (x * width, y * height, z * depth))

    def _checked(self, groups: Size, threads: Size) -> tuple[Grid, int]:
        (x, y, z), (width, height, depth) = groups, self._size
        if max(x * width, y * height, z * depth) > self._most_threads or x * y * z > MOST_GROUPS:
            limits = f"{self._most_threads} threads along an axis, or {MOST_GROUPS} groups in all"
            raise LaunchError(f"a grid of {threads} threads is past the limit of {limits}; split the launch")
        return Grid(groups, threads), max(threads) if x and y and z else 0

    def _indirect(self, groups: Resident) -> Counts:
        buffer = Buffer(groups)
        if groups.shape != (3,) or groups.dtype not in (np.uint32, np.int32) or not buffer.is_dense:
            raise LaunchError(f"groups on a device must be three uint32 side by side, not {groups!r}")
        if not buffer.is_on_host and groups.device != self._device:
            raise LaunchError(f'groups is on {groups.device}; pass al.to_device(groups, "{self._device}")')
        x, y, z = (self._most_threads // side for side in self._size)
        return Counts(buffer, (x, y, z))
