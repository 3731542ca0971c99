"""One call of a function while it is compiled: its variables, and how they pass through a branch."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from anylane.frontends.python.builder import Draft, KernelBuilder
from anylane.frontends.python.joins import ANYTHING, UNSET, Unusable, flatten, join, join_variable, refill
from anylane.frontends.python.messages import Log
from anylane.frontends.python.source import Mistake, Node, Place, error_at, syntax_of
from anylane.frontends.python.surroundings import Surroundings
from anylane.ir import Const, Expansion, Location, Value
from anylane.language.functions import Definition

T = TypeVar("T")

# The IR can only leave the innermost loop. A helper's `return`, and a jump out of an unrolled loop, set a flag instead,
# which guards the statements that follow. No Python variable can have these names.
RETURNED, BROKE, CONTINUED = FLAGS = ".returned", ".broke", ".continued"
RESULT = ".result"

MOST_STEPS = 250_000
"""Statements and expressions, counted each time that they are unrolled or inlined."""


@dataclass
class Compilation:
    """What all the frames of one kernel share."""

    b: KernelBuilder
    surroundings: Surroundings
    printed: Log
    failed: Log
    logs: bool
    """Whether a host will read the logs. If not, `print` and `assert` are left out."""
    left_out: bool = False
    has_branched: bool = False
    steps: int = 0
    places: dict[Location, Place] = field(default_factory=dict)
    """The outermost node of each line, at which a check that fails on the device points."""

    @property
    def notes(self) -> tuple[str, ...]:
        return ("print and assert are left out; they need a launch",) if self.left_out else ()


class Frame:
    def __init__(self, compilation: Compilation, definition: Definition, caller: Frame | None = None) -> None:
        self.compilation = compilation
        self.b = compilation.b
        self.definition = definition
        self.caller = caller
        self.within: tuple[Expansion, ...] = (*caller.within, Expansion(definition.name)) if caller else ()
        self.syntax = syntax_of(definition)
        self.node: Node = self.syntax
        self.variables: dict[str, Any] = {**dict.fromkeys(FLAGS, False), RESULT: ANYTHING}
        self.is_built_in = caller is not None and definition.python.__module__ == f"{__package__}.library"
        """If so, its instructions count as those of the line that called it."""
        code = definition.python.__code__
        self.local_names = [*code.co_varnames, *code.co_cellvars]

    def at(self, node: Node, work: Callable[[], T]) -> T:
        """Do some work, with the node as the place of its instructions and of its mistakes."""
        outer, self.node = (self.node, self.b.location), node
        if not self.is_built_in:
            self.b.location = Location(self.definition.file, node.lineno, self.within)
            if self.b.location not in self.compilation.places:
                self.compilation.places[self.b.location] = Place(self.definition, node)
        self.compilation.steps += 1
        try:
            if self.compilation.steps > MOST_STEPS:
                raise Mistake(f"unrolling and inlining make over {MOST_STEPS:,} expressions; use plain loops")
            result = work()
        except Mistake as mistake:
            raise error_at(self.definition, node, str(mistake), callers=self._callers()) from None
        self.node, self.b.location = outer
        return result

    def _callers(self) -> list[str]:
        if (caller := self.caller) is None:
            return []
        return [f"{caller.definition.name} at {caller.definition.file}:{caller.node.lineno}", *caller._callers()]

    def read(self, name: str) -> Any:
        if name not in self.variables and name not in self.local_names:
            return self.compilation.surroundings.variable(self.definition.python, name, self.local_names)
        value = self.variables.get(name, Unusable("is read before it is set; give it a value first"))
        if isinstance(value, Unusable):
            raise Mistake(f"{name!r} {value.reason}")
        return value

    def reads_later(self, name: str) -> bool:
        """Whether the variable may be read once the current node is done, be it in a later iteration of a loop."""
        here = self.node.end_lineno or 0, self.node.end_col_offset or 0
        loops = [each for each in ast.walk(self.syntax) if isinstance(each, ast.For | ast.While)]
        here = min([here, *((each.lineno, 0) for each in loops if each.lineno <= here[0] <= (each.end_lineno or 0))])
        names = (each for each in ast.walk(self.syntax) if isinstance(each, ast.Name) and each.id == name)
        return any(isinstance(each.ctx, ast.Load) and (each.lineno, each.col_offset) >= here for each in names)

    def branch(self, condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any] = lambda: None) -> Any:
        """Build both arms, join the variables that they set, and give the join of what they give."""
        b, before = self.b, self.variables
        if isinstance(condition, Const):
            return then() if condition.bits else otherwise()
        self.compilation.has_branched = True
        arms: list[tuple[Draft[Any], dict[str, Any]]] = []
        for build in (then, otherwise):
            self.variables = dict(before)
            arms.append((b.draft(build), self.variables))
        (first, first_variables), (second, second_variables) = arms
        if first.jumps or second.jumps:
            # What an arm sets stays in sight if it follows the `if`, as it can when the other one jumps.
            jumping, (rest, self.variables) = (first, arms[1]) if first.jumps else (second, arms[0])
            b.if_(condition if first.jumps else b.not_(condition), partial(self._yield, jumping, [], []))
            return b.adopt(rest)
        columns = _changes(before, first_variables, second_variables)
        templates = [join(first.result, second.result), *(join_variable(*column) for column in columns.values())]
        results = b.if_(
            condition,
            partial(self._yield, first, [first.result, *(column[0] for column in columns.values())], templates),
            partial(self._yield, second, [second.result, *(column[1] for column in columns.values())], templates),
        )
        result, *values = refill(tuple(templates), iter(results))
        self.variables = {**before, **dict(zip(columns, values, strict=True))}
        return result

    def _yield(self, arm: Draft[Any], values: list[Any], templates: list[Any]) -> list[Value]:
        self.b.adopt(arm)
        return flatten(self.b, tuple(values), tuple(templates))


def as_seen_later(variables: dict[str, Any], name: str) -> Any:
    """After a `return`, nothing reads a helper's own variables."""
    return ANYTHING if variables[RETURNED] is True and name.isidentifier() else variables.get(name, UNSET)


def _changes(before: dict[str, Any], *arms: dict[str, Any]) -> dict[str, list[Any]]:
    columns = {name: [as_seen_later(arm, name) for arm in arms] for arm in arms for name in arm}
    return {
        name: column
        for name, column in columns.items()
        if any(value is not ANYTHING and value is not before.get(name, UNSET) for value in column)
    }
