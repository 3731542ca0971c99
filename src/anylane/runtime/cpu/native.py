"""A kernel in memory, and the record through which a launch reaches it."""

from __future__ import annotations

import ctypes
import os
import threading
from array import array
from collections.abc import Iterable
from itertools import count
from math import prod
from time import perf_counter

import numpy as np

from anylane.backends.llvm.machine import Machine
from anylane.backends.llvm.simd import ENTRY_POINT, Kernel, storage
from anylane.errors import LaunchError, UnsupportedError
from anylane.runtime import Arguments, Grid
from anylane.runtime.cpu.interruption import Watch
from anylane.runtime.cpu.jit import compile_and_load
from anylane.runtime.cpu.workers import helpers, thread_count

MOST_SCRATCH = 1 << 30
"""The bytes of shared and private memory that one group may need."""

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
_PAGE = 4096
_CHUNKS_PER_THREAD = 32
_LARGEST_CHUNK = 256
_MOST_PARTS = 8
"""Each costs every thread a call."""
_WORTH_SHARING = 200e-6
"""In seconds. Waking another thread takes a good part of this."""


class _Workspace:
    """What a thread brings to a kernel."""

    def __init__(self) -> None:
        self.watch = Watch()
        self.size, self.address = -1, 0

    def grow(self, size: int) -> None:
        self.memory = np.empty(size + _PAGE, np.uint8)
        self.size, self.address = size, -(-self.memory.ctypes.data // _PAGE) * _PAGE


class _Idle(threading.local):
    """A workspace leaves here while in use, since a signal's handler may start one launch in the middle of another."""

    def __init__(self) -> None:
        self.workspaces: list[_Workspace] = []


_idle = _Idle()

if hasattr(os, "register_at_fork"):
    # The thread that forks becomes the main one, so it needs a watch that listens.
    os.register_at_fork(after_in_child=lambda: _idle.workspaces.clear())


class NativeKernel:
    def __init__(self, kernel: Kernel, machine: Machine) -> None:
        if kernel.scratch_size > MOST_SCRATCH:
            raise UnsupportedError(
                f"a group needs {kernel.scratch_size} bytes of shared and private memory; the limit is {MOST_SCRATCH}"
            )
        self.resources, self._scratch_size = kernel.resources, kernel.scratch_size
        self._code = compile_and_load(kernel.text, machine, ENTRY_POINT)
        self._function = _SIGNATURE(self._code.address)
        self.seconds_per_group = _WORTH_SHARING
        """As last measured, on one thread."""

    def work(self, record: int, watch: Watch | None = None) -> None:
        """Run groups until none is left. To stop that from another thread, give a `watch`."""
        idle = _idle.workspaces
        space = idle.pop() if idle else _Workspace()
        if space.size < self._scratch_size:
            space.grow(self._scratch_size)
        watch = watch or space.watch
        if self._function(record, space.address, watch.address):
            watch.reraise()
        idle.append(space)


class NativeLaunch:
    """A kernel on a grid."""

    def __init__(self, kernel: NativeKernel, grid: Grid) -> None:
        self._kernel, self.resources = kernel, kernel.resources
        self._total = prod(grid.groups)
        if self._total >> 62:
            raise LaunchError(f"{self._total} groups are more than the CPU can count")
        self._header = array("Q", [0] * storage.NUM_GROUPS + [*grid.groups, *grid.threads])
        self._header[storage.TOTAL_GROUPS], self._header[storage.CHUNK] = self._total, self._chunk(1)

    def run(self, arguments: Arguments) -> None:
        words, tables = [], []
        for resource in self.resources:
            elements = arguments[resource.name]
            if resource.is_array:
                tables.append(array("Q", _describe([*elements, None])))
                words += [tables[-1].buffer_info()[0], len(elements)]
            else:
                words += _describe(elements)
        self(words)

    def __call__(self, buffers: list[int]) -> None:
        kernel, total, record = self._kernel, self._total, self._header[:]
        record.fromlist(buffers)
        threads, started = 1, perf_counter()
        if total * kernel.seconds_per_group >= _WORTH_SHARING:
            self._share(record, threads := min(thread_count(), total))
        else:
            kernel.work(record.buffer_info()[0])
        kernel.seconds_per_group = (perf_counter() - started) * threads / total

    def _share(self, record: array[int], threads: int) -> None:
        """Each thread starts on a part of its own, which its caches may hold from last time, then helps the rest."""
        record[storage.CHUNK] = self._chunk(threads)
        parts = [record[:] for _ in range(min(threads, _MOST_PARTS))]
        for number, part in enumerate(parts):
            part[storage.NEXT_GROUP] = self._total * number // len(parts)
            part[storage.TOTAL_GROUPS] = self._total * (number + 1) // len(parts)
        addresses, arrivals = [part.buffer_info()[0] for part in parts], count(1)

        def help_out(watch: Watch) -> None:
            first = next(arrivals) % len(parts)
            for address in addresses[first:] + addresses[:first]:
                self._kernel.work(address, watch)

        with helpers(threads - 1, help_out):
            for address in addresses:
                self._kernel.work(address)

    def _chunk(self, threads: int) -> int:
        return min(self._total // (threads * _CHUNKS_PER_THREAD) + 1, _LARGEST_CHUNK)


def _describe(buffers: Iterable[object]) -> list[int]:
    """The address and the length of each."""
    pairs = [(each.ctypes.data, each.nbytes) if isinstance(each, np.ndarray) else (0, 0) for each in buffers]
    return [word for pair in pairs for word in pair]
