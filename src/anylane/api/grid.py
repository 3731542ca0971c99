"""The sizes of a launch, from the forms in which users give them."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from numbers import Integral
from typing import Any, TypeGuard

from anylane.errors import LaunchError
from anylane.ir import Cut, Interface, Size
from anylane.ir.sizes import round_up
from anylane.runtime import Grid

SizeLike = int | Sequence[int]

DEFAULT_GROUP_THREADS = 64
_MAX_GROUP_THREADS = 1024
_MAX_THREADS_PER_AXIS = 2**32 - 1
_MAX_GROUPS = 2**31 - 1


def as_size(keyword: str, value: SizeLike) -> Size:
    if type(value) is int and value >= 0:
        return value, 1, 1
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


def is_immutable(size: object) -> bool:
    """A tensor can be a count and a key too, but may hold another number the next time."""
    return all(isinstance(count, Integral | None) for count in (size if isinstance(size, tuple) else (size,)))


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


def cut_of(threads: Size, group_size: Size) -> Cut:
    (x, y, z), (width, height, depth) = threads, group_size
    return x % width > 0, y % height > 0, z % depth > 0


def make_grid(threads: SizeLike | None, groups: SizeLike | None, group_size: Size, whole_groups: bool) -> Grid:
    width, height, depth = group_size
    if threads is not None and groups is None:
        x, y, z = as_size("threads", threads)
        if whole_groups:
            x, y, z = map(round_up, (x, y, z), group_size)
        grid = Grid((-(-x // width), -(-y // height), -(-z // depth)), (x, y, z))
    elif groups is not None and threads is None:
        x, y, z = as_size("groups", groups)
        grid = Grid((x, y, z), (x * width, y * height, z * depth))
    else:
        raise LaunchError("give exactly one of threads (how many run in all) and groups (how many whole groups run)")
    x, y, z = grid.groups
    if max(x * width, y * height, z * depth) > _MAX_THREADS_PER_AXIS or x * y * z > _MAX_GROUPS:
        limits = f"{_MAX_THREADS_PER_AXIS} threads along an axis, or {_MAX_GROUPS} groups in all"
        raise LaunchError(f"a grid of {grid.threads} threads is past the limit of {limits}; split the launch")
    return grid
