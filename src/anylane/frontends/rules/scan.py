"""The order in which rules are tried. Subclasses say where values live, and what it means to branch and to stop.

A rule's place is its number from 1 with each call replaced by its list. So a list that is called twice
has two sets of places, and one number says where a scan stopped and which calls it was in.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import StrEnum, auto
from functools import partial, reduce

from anylane.frontends.rules.arithmetic import Arithmetic
from anylane.frontends.rules.model import Answer, Assign, Call, Expression, Operator, Rule, RuleSet
from anylane.ir import F32, FALSE, I1, I32, I64, TRUE, Builder, Const, Type, Value

STARTED = "_started"
"""Whether a state's initial values and setup lists have run."""
RULE = "_rule"
"""The number of the rule that gave a state's last answer."""
PLACE = "_place"
"""Where its last scan stopped."""
SETUP_PLACE = "_setup_place"
"""Likewise in the setup lists."""
NO_RULE = -1
NO_PAYLOAD = Const(I32, 0)
_TOP, _END = Const(I32, 0), Const(I32, 2**31 - 1)


class Request(StrEnum):
    DECIDE = auto()
    RESUME = auto()
    """Go on from the last answer, which was not carried out."""
    PRECOMBAT = auto()
    """Give the next answer of the setup lists."""


def state_types(rules: RuleSet) -> dict[str, Type]:
    """All that a state holds."""
    variables = {name: each.type for name, each in rules.variables.items()}
    return rules.fields | variables | {STARTED: I1, RULE: I64, PLACE: I64, SETUP_PLACE: I64}


class Scan(ABC):
    def __init__(self, rules: RuleSet, b: Builder) -> None:
        self.rules = rules
        self.b = b
        self.arithmetic = Arithmetic(b, rules.nan_is_true)
        self.types = state_types(rules)
        self._request = Request.DECIDE
        self._setting_up = False
        self._place = 0
        self._passed: Value = _TOP
        """The last place that an earlier scan has dealt with."""

    @abstractmethod
    def read(self, name: str) -> Value: ...

    @abstractmethod
    def write(self, name: str, value: Value) -> None: ...

    @abstractmethod
    def when(self, condition: Value, body: Callable[[], None], is_short: bool = False) -> None: ...

    @abstractmethod
    def stop(self, rule: Rule | None, payload: Value) -> None:
        """End the scan, with a rule's answer or with none. `payload` is an i32, for the low half of the word."""

    def run(self, request: Request) -> None:
        self._request = request
        self.when(self.b.not_(self.read(STARTED)), self._set_up)
        if request is Request.PRECOMBAT:
            self.stop(None, NO_PAYLOAD)
            return
        self.write(STARTED, TRUE)
        self._scan_lists(self.rules.entries, self.read(PLACE) if request is Request.RESUME else _TOP)
        self.when(TRUE, self._give_up, is_short=True)

    def _scan_lists(self, names: Sequence[str], passed: Value) -> None:
        self._place, self._passed = 0, self.b.resize(passed, I32)
        for name in names:
            self.scan(self.rules.lists[name])

    def _stop_at(self, place: Value, rule: Rule | None, payload: Value) -> None:
        self.write(SETUP_PLACE if self._setting_up else PLACE, place)
        self.stop(rule, payload)

    def _give_up(self) -> None:
        self._stop_at(_END, None, NO_PAYLOAD)

    def _set_up(self) -> None:
        for name, variable in self.rules.variables.items():
            # A new state already holds the constants, and its owner may have changed them since.
            if variable.initial.operator is not Operator.LITERAL:
                self.write(name, self.value(variable.initial))
        self._setting_up = True
        self._scan_lists(self.rules.setup, self.read(SETUP_PLACE))
        self._setting_up = False
        if self._request is Request.PRECOMBAT:
            self.when(TRUE, partial(self.write, STARTED, TRUE), is_short=True)

    def scan(self, rules: Sequence[Rule]) -> None:
        is_quiet = self._setting_up and self._request is not Request.PRECOMBAT
        for rule in rules:
            last = self._place + self.rules.span_of(rule)
            self._place += 1
            if not (is_quiet and isinstance(rule.effect, Answer)):
                self.visit(rule)
            self._place = last

    def visit(self, rule: Rule) -> None:
        if not rule.enabled:
            return
        b, place, passed = self.b, self._place, self._passed
        if rule.undo and not self._setting_up:
            self.when(b.eq(passed, place), partial(self._assign, rule.undo), is_short=True)
        acts, is_call = b.and_(b.slt(passed, place), self.holds(rule.conditions)), isinstance(rule.effect, Call)
        # A scan that stopped inside a call goes back in, whatever has become of the call's conditions.
        inside = b.ult(b.sub(passed, place), self.rules.span_of(rule)) if is_call else FALSE
        self.when(b.or_(acts, inside), partial(self.act, rule), not is_call)
        if rule.blocks and not self._setting_up:
            self.when(b.and_(b.sle(passed, place), self.holds([rule.blocks])), self._give_up, is_short=True)

    def holds(self, conditions: Sequence[Expression]) -> Value:
        truths = [self.arithmetic.truth(self.value(condition)) for condition in conditions]
        return reduce(self.b.and_, truths) if truths else TRUE

    def value(self, expression: Expression) -> Value:
        return self.arithmetic.evaluate(expression, self.read)[expression]

    def act(self, rule: Rule) -> None:
        if rule.mark:
            self.when(self.b.slt(self._passed, self._place), partial(self._assign, rule.mark), is_short=True)
        match rule.effect:
            case Assign() as assignment:
                self._assign(assignment)
            case Call(name, returns):
                self.scan(self.rules.lists[name])
                if not returns:
                    self.when(TRUE, self._give_up, is_short=True)
            case Answer() as answer:
                self._stop_at(Const(I32, self._place), rule, self._payload(answer))

    def _assign(self, assignment: Assign) -> None:
        self.write(assignment.variable, self.value(assignment.value))

    def _payload(self, answer: Answer) -> Value:
        if answer.quantity is None:
            return NO_PAYLOAD
        return self.b.bits(self.b.fconvert(self.arithmetic.real(self.value(answer.quantity)), F32))
