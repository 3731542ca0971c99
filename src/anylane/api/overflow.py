"""Turns a thread's report that its recursion went too deep into an error of the launch."""

from __future__ import annotations

import numpy as np

from anylane.errors import LaunchError
from anylane.ir.overflow import MAX_DEPTH, OVERFLOW_FLAG
from anylane.runtime.arrays import Buffer
from anylane.runtime.commands import Arguments


class Overflow:
    def __init__(self, program: str) -> None:
        self._program, self._flag = program, np.zeros(1, np.uint32)

    @property
    def arguments(self) -> Arguments:
        return {OVERFLOW_FLAG.name: (Buffer(self._flag),)}

    def clear(self) -> None:
        self._flag[0] = 0

    def deliver(self) -> None:
        if self._flag[0]:
            raise LaunchError(
                f"{self._program} recursed past the limit of {MAX_DEPTH} calls, so its results are wrong; "
                "give it input that needs fewer, or write the function as a loop"
            )
