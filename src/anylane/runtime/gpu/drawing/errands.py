"""The commands that go before and after the pass of a draw, and the spare memory that they fill."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from anylane.ir import Module
from anylane.runtime.arrays import Array, Buffer, Resident, packed
from anylane.runtime.code import Code
from anylane.runtime.commands import Arguments, Command, Copy, Grid, Launch
from anylane.runtime.gpu.device import GpuDevice
from anylane.runtime.gpu.schedule import GpuSchedule, Step
from anylane.runtime.gpu.shaders import Shader

GROUP = 256, 1, 1


class Errands:
    def __init__(self, schedule: GpuSchedule) -> None:
        self.schedule, self.device = schedule, schedule.device
        self.before: list[Command] = []
        self.after: list[Command] = []

    def spare(self, dtype: DTypeLike, shape: tuple[int, ...]) -> Resident:
        return packed(self.device.new_memory(np.dtype(dtype).itemsize * prod(shape)), np.dtype(dtype), shape)

    def copied(self, array: Array) -> Buffer:
        """Dense and aligned."""
        copy = Buffer(self.spare(array.dtype, array.shape))
        self.before.append(Copy(copy, Buffer(array)))
        return copy

    def around(self, steps: Sequence[Step]) -> list[Step]:
        return [*self._steps(self.before), *steps, *self._steps(self.after)]

    def _steps(self, commands: Sequence[Command]) -> list[Step]:
        return [step for command in commands for step in self.schedule.steps_of(command)]


def _loaded(device: GpuDevice, build: Callable[..., Module], *kind: Hashable) -> Shader:
    return device.load(Code(f"{build.__module__}.{build.__name__} {kind}", partial(build, *kind)), True, False)


def launch_of(
    device: GpuDevice, build: Callable[..., Module], kind: Sequence[Hashable], arguments: Any, threads: int
) -> Launch:
    """Of the kernel `build(*kind)`, whose groups are `GROUP`. Each of its resources takes one element."""
    elements: Arguments = {name: [each] for name, each in arguments.items()}
    return Launch(device.own(_loaded, build, *kind), elements, Grid((-(-threads // GROUP[0]), 1, 1), (threads, 1, 1)))
