"""A scan in the middle of another program's code, on a state that is held in values."""

from __future__ import annotations

from collections.abc import Mapping

from anylane.frontends.rules.masked import MaskedScan
from anylane.frontends.rules.model import BLANK, NOW, RuleSet, is_guard
from anylane.frontends.rules.scan import Request
from anylane.ir import TRUE, Builder, Value


class InlineScan(MaskedScan):
    def __init__(self, rules: RuleSet, b: Builder, request: Request, state: Mapping[str, Value], now: Value) -> None:
        """`state` has each member as a state buffer holds it."""
        super().__init__(rules, b)
        self._given = {**state, NOW: now}
        for name in self.changing:
            self.write(name, self.fetch(name))
        self.run(request)

    def fetch(self, name: str) -> Value:
        return self.arithmetic.widened(self._given[name])

    def has_no_blank(self) -> Value:
        holds: Value = TRUE
        for name in filter(is_guard, self.rules.fields):
            holds = self.b.and_(holds, self.b.ne(self._given[name], BLANK))
        return holds
