"""Stops a launch whose loops do not end."""

from __future__ import annotations

import os
from collections.abc import Callable

from anylane.errors import LaunchError
from anylane.ir import Inst, Root
from anylane.ir.semantics import Array
from anylane.runtime.check.dependence import Dependence
from anylane.runtime.check.report import source_line
from anylane.runtime.check.threads import Active

_LIMIT_VARIABLE = "ANYLANE_STEP_LIMIT"
_DEFAULT_LIMIT = 1_000_000
_THREADS_IN_A_STEP = 1024
_STEPS_IN_AN_ACCESS = 2
_FIRST_SNAPSHOT = 64


def _step_limit() -> int:
    text = os.environ.get(_LIMIT_VARIABLE) or str(_DEFAULT_LIMIT)
    try:
        return int(text)
    except ValueError:
        raise LaunchError(
            f"{_LIMIT_VARIABLE} is {text!r}; set it to a whole number, such as {_DEFAULT_LIMIT}"
        ) from None


class LoopWatch:
    """Counts the steps of a batch, and spots at once a loop that has come back to an earlier state.

    For up to 1,024 threads, an iteration is one step and an access two, so that the limit is met in about the same
    time whatever a loop does. States are compared as in Brent's cycle detection.
    """

    def __init__(self, dependence: Dependence, may_alias: Callable[[Root, Root], bool]) -> None:
        self._dependence = dependence
        self._may_alias = may_alias
        self._limit = _step_limit()
        self._steps = 0
        self._steering: dict[Inst, list[int] | None] = {}
        self._snapshots: dict[Inst, list[bytes]] = {}

    def start(self) -> None:
        self._steps = 0

    def access(self, threads: int) -> None:
        self._steps += _STEPS_IN_AN_ACCESS * -(-threads // _THREADS_IN_A_STEP)

    def iterate(self, loop: Inst, count: int, active: Active, parameters: list[Array]) -> None:
        self._steps += -(-len(active.threads) // _THREADS_IN_A_STEP)
        if self._steps > self._limit:
            raise LaunchError(
                f"a loop{source_line(loop)} was still running at the step limit of {self._limit:,}; "
                f"if it does end, set {_LIMIT_VARIABLE} higher"
            )
        if count < _FIRST_SNAPSHOT or (steering := self._steering_parameters(loop)) is None:
            return
        state = [value.tobytes() for value in (active.mask, *(parameters[position] for position in steering))]
        if count > _FIRST_SNAPSHOT and state == self._snapshots[loop]:
            raise LaunchError(
                f"a loop{source_line(loop)} never ends, so it would pass any step limit: "
                "what its conditions test has stopped changing, or goes round in a cycle"
            )
        if count.bit_count() == 1:
            self._snapshots[loop] = state

    def _steering_parameters(self, loop: Inst) -> list[int] | None:
        """Which parameters decide the path through a loop; None if memory that the loop writes has a say too."""
        if loop not in self._steering:
            (body,) = loop.regions
            steering, reads = self._dependence.steering(loop), self._dependence.steering_reads(loop)
            written = {inst.root for inst in body.reach() if inst.op.writes and inst.args and not inst.op.calls}
            in_memory = any(self._may_alias(read.root, root) for read in reads for root in written)
            positions = [position for position, parameter in enumerate(body.params) if parameter in steering]
            self._steering[loop] = None if in_memory else positions
        return self._steering[loop]
