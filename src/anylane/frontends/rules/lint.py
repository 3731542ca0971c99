"""Finds what is probably a mistake in a rule list."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

from anylane.errors import OwnFaults
from anylane.frontends.rules.arithmetic import Arithmetic
from anylane.frontends.rules.document import Problem, Severity
from anylane.frontends.rules.model import Answer, Assign, Call, Kind, Operator, Rule, RuleSet, is_guard
from anylane.frontends.rules.validate import structural_problems
from anylane.ir import F64, FALSE, TRUE, Builder, Const, Value, ops
from anylane.wording import listing


@OwnFaults()
def lint(rules: RuleSet) -> list[Problem]:
    problems = [*rules.problems, *structural_problems(rules)]
    if not any(problem.kind == "too-large" for problem in problems):
        problems += [*_unused_variables(rules), *_unused_lists(rules), *_empty_lists(rules), *_host_options(rules)]
        problems += [problem for name in rules.lists for problem in _DeadRules(rules).find(name)]
    return sorted(set(problems))


def _unused_variables(rules: RuleSet) -> Iterator[Problem]:
    read = {term.name for variable in rules.variables.values() for term in variable.initial.walk()}
    for rule in rules.rules:
        own = rule.effect.variable if isinstance(rule.effect, Assign) else None
        read |= {term.name for each in rule.expressions for term in each.walk() if term.name != own}
        read |= {term.name for each in rule.host_expressions for term in each.walk()}
    for name, variable in rules.variables.items():
        if name not in read:
            message = f"{name!r} is set but never used"
            yield rules.document.problem(variable.offset, Severity.WARNING, "unused-variable", message)


def _unused_lists(rules: RuleSet) -> Iterator[Problem]:
    reached = set(rules.reached_from(rules.entries + rules.setup))
    for name, members in rules.lists.items():
        if members and name not in reached:
            message = f"list {name!r} is never called, so its rules can never fire"
            yield rules.document.problem(members[0].offset, Severity.WARNING, "unused-list", message)


def _empty_lists(rules: RuleSet) -> Iterator[Problem]:
    for rule in rules.rules:
        if isinstance(rule.effect, Call) and rules.lists.get(rule.effect.list) == ():
            message = f"list {rule.effect.list!r} has no rules"
            yield rules.document.problem(rule.offset, Severity.WARNING, "empty-list", message)


def _host_options(rules: RuleSet) -> Iterator[Problem]:
    for rule in rules.rules:
        if rule.options:
            fate = "left to the host" if isinstance(rule.effect, Answer) else "ignored"
            yield rules.document.problem(rule.offset, Severity.NOTE, "host-option", f"{fate}: {listing(rule.options)}")


class _DeadRules:
    """Builds conditions over unknown values. The builder folds them, and gives equal tests one value."""

    def __init__(self, rules: RuleSet) -> None:
        self._rules = rules
        self._arithmetic = Arithmetic(Builder(), rules.nan_is_true)
        self._unknowns: dict[str, Value] = {}

    def find(self, name: str) -> Iterator[Problem]:
        document, enders = self._rules.document, list[tuple[Rule, set[Value]]]()
        for rule in (rule for rule in self._rules.lists[name] if rule.enabled):
            tests = self._tests(rule)
            shadow = next((earlier for earlier, needed in enders if needed <= tests), None)
            if self._contradict(tests):
                yield self._never(rule, "its condition is always false")
            elif shadow and name not in self._rules.setup:
                yield self._never(rule, f"the rule on line {document.place(shadow.offset)[0]} always comes first")
            elif rule.blocks and rule.blocks.operator is Operator.LITERAL:
                enders.append((rule, set()))
            elif self._ends_scan(rule):
                enders.append((rule, tests))
            if not isinstance(rule.effect, Answer):
                self._forget(rule.effect.variable if isinstance(rule.effect, Assign) else None)

    def _never(self, rule: Rule, reason: str) -> Problem:
        message = f"this rule can never fire: {reason}"
        return self._rules.document.problem(rule.offset, Severity.WARNING, "never-fires", message)

    @staticmethod
    def _ends_scan(rule: Rule) -> bool:
        """With options such as `line_cd` or `target_if`, the host may yet pass over a rule."""
        ends = isinstance(rule.effect, Answer) or (isinstance(rule.effect, Call) and not rule.effect.returns)
        return ends and not rule.options

    def _read(self, name: str) -> Value:
        variable = self._rules.variables.get(name)
        return self._unknowns.setdefault(name, Value(variable.type if variable else self._rules.types.get(name, F64)))

    def _forget(self, variable: str | None) -> None:
        """A called list may change any variable."""
        for name in [variable] if variable else self._rules.variables:
            self._unknowns.pop(name, None)

    def _tests(self, rule: Rule) -> set[Value]:
        """All that must hold for the rule to fire. Nothing but a host's whim makes waiting unusable."""
        waits = isinstance(rule.effect, Answer) and rule.effect.kind in (Kind.WAIT, Kind.POOL)
        conditions = [c for c in rule.conditions if not (waits and c.operator is Operator.FIELD and is_guard(c.name))]
        pending = [self._arithmetic.truth(self._arithmetic.evaluate(each, self._read)[each]) for each in conditions]
        tests = set()
        while pending:
            test = pending.pop()
            pending += test.operands_of(ops.AND)
            if not test.operands_of(ops.AND) and test != TRUE:
                tests.add(test)
        return tests

    def _contradict(self, tests: set[Value]) -> bool:
        if FALSE in tests or any(self._arithmetic.b.not_(test) in tests for test in tests):
            return True
        lows: dict[Value, float] = defaultdict(lambda: -math.inf)
        highs: dict[Value, float] = defaultdict(lambda: math.inf)
        for test in tests:
            for below, above, strict in _orderings(test):
                if isinstance(below, Const):
                    lows[above] = max(lows[above], _bound(below, strict, math.inf))
                elif isinstance(above, Const):
                    highs[below] = min(highs[below], _bound(above, strict, -math.inf))
        return any(low > highs[value] for value, low in lows.items())


def _bound(constant: Const, strict: bool, toward: float) -> float:
    number = constant.number if constant.type.is_float else constant.signed
    return math.nextafter(number, toward) if strict else number


def _orderings(test: Value) -> list[tuple[Value, Value, bool]]:
    """What a test says is below what, and whether strictly."""
    if test.inst is None or test.inst.op not in (ops.FLT, ops.FLE, ops.FEQ, ops.SLT, ops.SLE, ops.EQ):
        return []
    op, (x, y) = test.inst.op, test.inst.args
    return [(x, y, False), (y, x, False)] if op.commutative else [(x, y, op in (ops.FLT, ops.SLT))]
