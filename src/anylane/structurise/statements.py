"""The step between a graph and the IR: structured statements over variables that may be assigned many times."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from anylane.ir import I1, Location, Op, Value
from anylane.structurise.cfg import Block


class Flag(Value):
    """Whether the thread is on its way to a certain node. It starts false in each iteration of that node's loop."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(I1)


@dataclass
class Run:
    block: Block


@dataclass
class Assign:
    variable: Value
    value: Value


@dataclass
class Compare:
    """Sets a flag to whether the selector is one of `cases`, or to whether it is not."""

    variable: Flag
    selector: Value
    cases: Sequence[int]
    negated: bool


@dataclass
class Jump:
    op: Op
    """`break`, `continue` or `return`."""


@dataclass
class If:
    condition: Flag
    then: list[Statement]
    otherwise: list[Statement]
    location: Location | None
    results: list[Value] = field(default_factory=list)
    """The variables that it assigns and later statements read, which `emit` finds."""

    def __post_init__(self) -> None:
        self.height: int = 1 + height(self.then + self.otherwise)


@dataclass
class Loop:
    carried: list[Value]
    """The variables that keep their values from one iteration to the next."""
    body: list[Statement]
    results: list[Value] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.height: int = 1 + height(self.body)


Statement = Run | Assign | Compare | Jump | If | Loop


def height(statements: Iterable[Statement]) -> int:
    """How deeply the statements nest."""
    return max((statement.height for statement in statements if isinstance(statement, If | Loop)), default=0)
