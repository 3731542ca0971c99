"""One state as a C struct, and the function that decides for it, leaving at the first answer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from anylane.errors import OwnFaults
from anylane.frontends.rules.model import BLANK, NOW, REFUSED, Operator, Rule, RuleSet
from anylane.frontends.rules.scan import NO_RULE, RULE, Request, Scan, state_types
from anylane.ir import (
    F64,
    I32,
    I64,
    Access,
    Builder,
    Const,
    Interface,
    Kind,
    Module,
    Resource,
    Root,
    Slot,
    Space,
    Type,
    Value,
)

STATE = Resource("state", Kind.BUFFER, Slot("buffer", 0), writable=True)
WORD = Root("word", Space.PRIVATE, 8)
"""Holds the result when the function returns, since an entry gives no value."""


def _stored_dtype(type: Type) -> np.dtype[Any]:
    return np.dtype(np.float64 if type is F64 else np.int32)


def state_dtype(rules: RuleSet) -> np.dtype[np.void]:
    """Doubles come first. Each kind is in order of first use, so that a scan that ends early reads few cache lines."""
    members = [(name, _stored_dtype(type)) for name, type in state_types(rules).items()]
    members.sort(key=lambda member: -member[1].itemsize)
    dtype = np.dtype(members, align=True)
    return np.dtype([*members, ("_padding", np.int32)], align=True) if dtype.itemsize % 8 else dtype


def offset_of(dtype: np.dtype[np.void], name: str) -> int:
    assert dtype.fields is not None
    return int(dtype.fields[name][1])


def constant_defaults(rules: RuleSet) -> dict[str, float]:
    """What the variables of a new state hold. Initial values that are not literals wait for the first decision."""
    initials = {name: variable.initial for name, variable in rules.variables.items()}
    return {name: value.literal if value.operator is Operator.LITERAL else 0 for name, value in initials.items()}


@OwnFaults()
def build_function(rules: RuleSet, request: Request) -> Module:
    """A module whose entry takes `now`, works on `STATE`, and leaves its result in `WORD`."""
    b = Builder([F64])
    RecordScan(rules, b, b.region.params[0]).run(request)
    return Module(b.finish(request.value), Interface("compute", (STATE,), (1, 1, 1)))


class RecordScan(Scan):
    def __init__(self, rules: RuleSet, b: Builder, now: Value) -> None:
        super().__init__(rules, b)
        self._now = now
        self._root = Root.of(STATE)
        self._dtype = state_dtype(rules)

    def _access(self, name: str) -> Access:
        return Access(self._dtype.itemsize, offset_of(self._dtype, name))

    def read(self, name: str) -> Value:
        if name not in self.types:
            assert name == NOW
            return self._now
        return self.arithmetic.loaded(self._load(name), self.types[name])

    def _load(self, name: str) -> Value:
        return self.b.load(self._root, 0, self._access(name), F64 if self.types[name] is F64 else I32)[0]

    def write(self, name: str, value: Value) -> None:
        self.b.store(self._root, 0, self._access(name), self.arithmetic.stored(value, self.types[name]))

    def when(self, condition: Value, body: Callable[[], None], is_short: bool = False) -> None:
        self.b.if_(condition, body)

    def stop(self, rule: Rule | None, payload: Value) -> None:
        b = self.b
        self.write(RULE, Const(I64, self.rules.numbers[rule] if rule else NO_RULE))
        word = b.or_(b.zext(payload, I64), self.rules.word_of(rule))
        for name in rule.guards if rule else ():
            word = b.select(b.eq(self._load(name), BLANK), b.or_(word, REFUSED << 56), word)
        self.give(word)

    def give(self, word: Value) -> None:
        self.b.store(WORD, 0, Access(WORD.size), word)
        self.b.return_()
