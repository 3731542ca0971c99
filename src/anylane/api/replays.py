"""Remembers launches by their outlines, so that one which differs only in its addresses is not worked out again.

An outline has all that binding can see of the arguments. No rule about them is here: a replay comes from a launch that
passed those rules.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import combinations
from typing import Any

from numpy import ndarray, number

from anylane.api.binding.binder import Args, Arguments
from anylane.api.device_arrays import DeviceArray
from anylane.runtime.arrays import Buffer, lease_of
from anylane.runtime.commands import Launch
from anylane.runtime.memory import address_of

Replay = Callable[[list[int]], bool]
"""Runs the launch on arrays at these addresses, or says that it cannot."""

_MOST_KEPT = 2048
_LONGEST_BYTES = 256
_EXACTLY_COMPARED = frozenset((int, bool, str, type(None)))
_bits_of = struct.Struct("d").pack


def outline_of(args: Args, threads: object, groups: object) -> tuple[Hashable, list[int]]:
    """With the address of each array. The outline is None if any argument is of a kind that has none."""
    size = threads if type(threads) is int and groups is None else _plain((threads, groups))
    outline: list[object] = [size]
    addresses: list[int] = []
    values: Any = args
    if type(args) is not list and type(args) is not tuple:
        if type(args) is not dict and type(args) is not Arguments:
            return None, addresses
        outline += type(args), tuple(args)
        values = args.values()
    for value in values:
        kind = type(value)
        if kind is ndarray:
            outline += value.dtype, value.shape, value.flags.num  # Only contiguous arrays get a replay.
            addresses.append(address_of(value))
        elif kind is int:
            outline.append(value)
        elif kind is DeviceArray and (memory := lease_of(value).memory):
            outline += value.dtype, value.shape, (value.strides, memory.device, memory.writable)
            addresses.append(Buffer(value).start)
        elif plain := _plain(value):
            outline.append(plain)
        else:
            return None, addresses
    return None if size is None else tuple(outline), addresses


def _plain(value: Any) -> tuple[object, object] | None:
    """Equal only for numbers of one type with the same bits, and for like collections of them."""
    kind = type(value)
    if kind in _EXACTLY_COMPARED or (kind is bytes and len(value) <= _LONGEST_BYTES):
        return kind, value
    if kind is float:
        return kind, _bits_of(value)
    if isinstance(value, number):
        return value.dtype, value.tobytes()
    if kind is dict or kind is tuple or kind is list:
        parts = tuple(map(_plain, value.items() if kind is dict else value))
        return (kind, parts) if all(parts) else None
    return None


class Replays(dict[Hashable, Replay | None]):
    def note(self, outline: Hashable, args: Args, launch: Launch, has_changed: Callable[[], bool]) -> None:
        """For a launch that needed no detours. Only an outline's second gets a replay, since most come only once."""
        if outline not in self:
            if len(self) >= _MOST_KEPT:
                self.clear()
            self[outline] = None
        elif (buffers := _buffers(args, launch)) is not None and (run := launch.executable.movable(launch, buffers)):
            self[outline] = _guarded(run, _distances(launch, buffers), has_changed)


def _buffers(args: Any, launch: Launch) -> list[Buffer] | None:
    """In the order of the outline's arrays, if the launch has bound each of those once, and no other.

    An array that is given twice may be unused or be read as numbers in one place, and nothing says which.
    """
    given = args.values() if isinstance(args, dict) else args
    arrays = [id(value) for value in given if isinstance(value, ndarray | DeviceArray)]
    bound = [each for elements in launch.arguments.values() for each in elements if isinstance(each, Buffer)]
    by_array = {id(buffer.array): buffer for buffer in bound}
    are_paired = len(arrays) == len(bound) == len(by_array) and {*arrays} == {*by_array}
    return [by_array[each] for each in arrays] if are_paired else None


def _distances(launch: Launch, buffers: Sequence[Buffer]) -> list[tuple[int, int, int, int]]:
    """For each two arrays of which one is written, the distances between which they would overlap."""
    written: Iterable[object] = [launch.arguments[name][0] for name in launch.executable.code.summary.written]
    return [
        (first, second, -other.size, one.size)
        for (first, one), (second, other) in combinations(enumerate(buffers), 2)
        if one in written or other in written
    ]


def _guarded(
    run: Callable[[list[int]], None], distances: Sequence[tuple[int, ...]], has_changed: Callable[[], bool]
) -> Replay:
    def replay(addresses: list[int]) -> bool:
        for first, second, least, most in distances:
            if least < addresses[second] - addresses[first] < most:
                return False
        if has_changed():
            return False
        run(addresses)
        return True

    return replay
