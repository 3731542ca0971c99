"""A scan for threads that run side by side, which holds all that it changes in values and never leaves early.

Neighbouring states part ways at random, so a branch for each rule would mostly be mispredicted. Rules are therefore
selects. Only a run of several rules, or a called list, is a branch, which a vector or a warp skips, loads and all, once
none of its states is still looking.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anylane.frontends.rules.model import NOW, Rule, RuleSet
from anylane.frontends.rules.scan import NO_PAYLOAD, NO_RULE, PLACE, RULE, SETUP_PLACE, STARTED, Scan
from anylane.ir import F64, FALSE, I1, I32, I64, TRUE, Access, Builder, Const, Root, Space, Type, Value

RULES_PER_BRANCH = 6
_LOOKING, _PAYLOAD = "_looking", "_payload"
_PLACES = PLACE, SETUP_PLACE


class MaskedScan(Scan):
    def __init__(self, rules: RuleSet, b: Builder, looking: Value = TRUE) -> None:
        super().__init__(rules, b)
        self.changing = (*rules.variables, STARTED, *_PLACES)
        """What a subclass must `write` before it scans."""
        self._held: dict[str, Value] = {_LOOKING: looking, _PAYLOAD: NO_PAYLOAD, RULE: Const(I32, NO_RULE)}
        self._fetched: dict[str, Value] = {}

    @abstractmethod
    def fetch(self, name: str) -> Value:
        """A field, or `now`."""

    # Results

    @property
    def payload(self) -> Value:
        return self._held[_PAYLOAD]

    def of_rule(self, table: NDArray[Any], type: Type) -> Value:
        """The entry of the rule that answered, in a table that starts with one for no rule.

        One look-up at the end costs less than a 64-bit select for each rule.
        """
        root = Root("answers", Space.TABLE, table.nbytes, table.tobytes())
        return self.b.load(root, self.b.sub(self.read(RULE), NO_RULE), Access(table.itemsize), type)[0]

    def word(self) -> Value:
        words = np.array([0, *map(self.rules.word_of, self.rules.rules)], np.uint64)
        return self.b.or_(self.of_rule(words, I64), self.b.zext(self.payload, I64))

    def to_store(self) -> dict[str, Value]:
        """What a state buffer holds after the scan."""
        return {name: self.arithmetic.stored(self._held[name], self.types[name]) for name in self.changing} | {
            name: self._held[name] for name in (*_PLACES, RULE)
        }

    # Values

    def _fitted(self, name: str, value: Value) -> Value:
        """The value as it would come back from a state buffer."""
        if name in _PLACES:
            return self.b.resize(value, I32)
        arithmetic, type = self.arithmetic, F64 if name == NOW else self.types[name]
        return arithmetic.truth(value) if type is I1 else arithmetic.loaded(arithmetic.stored(value, type), type)

    def read(self, name: str) -> Value:
        if name in self._held:
            return self._held[name]
        if name not in self._fetched:
            self._fetched[name] = self._fitted(name, self.fetch(name))
        return self._fetched[name]

    def write(self, name: str, value: Value) -> None:
        self._held[name] = self._fitted(name, value)

    def stop(self, rule: Rule | None, payload: Value) -> None:
        def settle() -> None:
            self._held[_LOOKING] = FALSE
            if rule:
                self._held |= {RULE: Const(I32, self.rules.numbers[rule]), _PAYLOAD: payload}

        self.when(TRUE, settle, is_short=True)

    # Control

    def scan(self, rules: Sequence[Rule]) -> None:
        for run in self.runs(rules):
            self.when(TRUE, partial(super().scan, run))

    def runs(self, rules: Sequence[Rule]) -> Iterator[Sequence[Rule]]:
        return (rules[start : start + RULES_PER_BRANCH] for start in range(0, len(rules), RULES_PER_BRANCH))

    def when(self, condition: Value, body: Callable[[], None], is_short: bool = False) -> None:
        b, before, fetched = self.b, self._held, self._fetched
        taken = b.and_(before[_LOOKING], condition)

        def run() -> list[Value]:
            self._held = {**before, _LOOKING: TRUE}
            self._fetched = fetched if is_short else {}
            body()
            # Where the body stops no scan, it must leave the very value that it found.
            looking = before[_LOOKING] if self._held[_LOOKING] == TRUE else self._held[_LOOKING]
            return list({**self._held, _LOOKING: looking}.values())

        if taken == FALSE:
            return
        if is_short:
            after = [
                new if new is old else b.select(taken, new, old)
                for new, old in zip(run(), before.values(), strict=True)
            ]
        else:
            after = list(b.if_(taken, run, lambda: list(before.values())))
        self._held, self._fetched = dict(zip(before, after, strict=True)), fetched if is_short else {}
