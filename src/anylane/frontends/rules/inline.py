"""A scan in the middle of another program's code, on a state that is held in values.

There are no loads to skip here, so a short list has no branches at all. Its answer is then chosen from the last rule to
the first, which needs no record of who is still looking.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

from numpy.typing import NDArray

from anylane.frontends.rules.masked import MaskedScan
from anylane.frontends.rules.model import BLANK, NOW, Rule, RuleSet, is_guard
from anylane.frontends.rules.scan import NO_RULE, Request
from anylane.ir import TRUE, Builder, Const, Type, Value

_MOST_WITHOUT_BRANCHES = 16


class InlineScan(MaskedScan):
    def __init__(self, rules: RuleSet, b: Builder, request: Request, state: Mapping[str, Value], now: Value) -> None:
        """`state` has each member as a state buffer holds it."""
        super().__init__(rules, b)
        self._given = {**state, NOW: now}
        self._is_flat = sum(map(rules.length_of, rules.setup + rules.entries)) <= _MOST_WITHOUT_BRANCHES
        self._path: Value = TRUE
        """The conditions that lead here, were no earlier rule to stop the scan."""
        self._stops: list[tuple[Value, int]] = []
        for name in self.changing:
            self.write(name, self.fetch(name))
        self.run(request)

    def fetch(self, name: str) -> Value:
        return self.arithmetic.widened(self._given[name])

    def when(self, condition: Value, body: Callable[[], None], is_short: bool = False) -> None:
        outer, self._path = self._path, self.b.and_(self._path, condition)
        super().when(condition, body, is_short or self._is_flat)
        self._path = outer

    def stop(self, rule: Rule | None, payload: Value) -> None:
        self._stops.append((self._path, self.rules.numbers[rule] if rule else NO_RULE))
        super().stop(rule, payload)

    def of_rule(self, table: NDArray[Any], type: Type) -> Value:
        if not self._is_flat:
            return super().of_rule(table, type)
        entries = [Const.of(type, entry) for entry in table.tolist()]
        chosen: Value = entries[0]
        for path, number in reversed(self._stops):
            chosen = self.b.select(path, entries[number - NO_RULE], chosen)
        return chosen

    def has_no_blank(self) -> Value:
        guards = [self._given[name] for name in self.rules.fields if is_guard(name)]
        return reduce(self.b.and_, [TRUE, *(self.b.ne(guard, BLANK) for guard in guards)])
