"""Why each rule fired or did not, read from the notes that a traced scan leaves on the `check` device."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from anylane.api.devices import open_device
from anylane.api.rules.decisions import Answers, Decision
from anylane.api.rules.states import State
from anylane.frontends.rules.model import Answer, Assign, Expression, Operator, Rule, RuleSet
from anylane.frontends.rules.record import STATE
from anylane.frontends.rules.scan import RULE
from anylane.frontends.rules.trace import NOTES, NOW_NOTE, WORD_NOTE, Tracer, Visit
from anylane.runtime.arrays import Buffer
from anylane.runtime.code import Code
from anylane.runtime.commands import Grid, Launch

_ONE_THREAD = Grid((1, 1, 1), (1, 1, 1))
_Values = Mapping[Expression, float]


@dataclass(frozen=True)
class Step:
    rule: int
    list: str
    line: int
    text: str
    status: str
    """`fired`, `executed` (an assignment or a call), `rejected`, `disabled` or `not_reached`."""
    depth: int = 0
    reason: str = ""
    values: Mapping[str, float] = field(default_factory=dict)
    """The fields and variables that decided it."""

    def __str__(self) -> str:
        values = ", ".join(f"{name} = {value:.15g}" for name, value in self.values.items())
        why = f"{self.reason} ({values})" if self.reason and values else self.reason or values
        head, indent = f"{self.line:>5}  {self.status:<12}", "  " * self.depth
        return f"{head}{indent}{self.text}" + (f"\n{' ' * len(head)}{indent}  {why}" if why else "")


@dataclass(frozen=True)
class Explanation:
    """The rules that the scan reached, in its order, and then the others."""

    decision: Decision
    steps: tuple[Step, ...]

    def __iter__(self) -> Iterator[Step]:
        return iter(self.steps)

    def __str__(self) -> str:
        return "\n".join([f"decision: {self.decision}", *map(str, self.steps)])

    __repr__ = __str__


class Explainer:
    def __init__(self, rules: RuleSet, answers: Answers) -> None:
        self._rules = rules
        self._answers = answers
        self._tracer = Tracer(rules)
        self._executable = open_device("check").load(Code.of(self._tracer.module), False, False)

    def explain(self, state: State, now: float) -> Explanation:
        array = np.zeros(self._tracer.note_count)
        array[NOW_NOTE] = now
        arguments = {STATE.name: [Buffer(state.reshape(1))], NOTES.name: [Buffer(array)]}
        open_device("check").run([Launch(self._executable, arguments, _ONE_THREAD)])
        notes = array.tolist()
        steps = [self._reached(visit, notes) for visit in self._tracer.visits if notes[visit.reached]]
        seen = {step.rule for step in steps}
        steps += [self._step(rule, "not_reached") for rule, number in self._rules.numbers.items() if number not in seen]
        decision = self._answers.decision(int(array.view(np.uint64)[WORD_NOTE]), state[RULE].item())
        return Explanation(decision, tuple(steps))

    def _step(self, rule: Rule, status: str, depth: int = 0, reason: str = "") -> Step:
        rules, status = self._rules, status if rule.enabled else "disabled"
        line, _ = rules.document.place(rule.offset)
        return Step(rules.numbers[rule], rules.rules[rule], line, rule.text, status, depth, reason)

    def _reached(self, visit: Visit, notes: list[float]) -> Step:
        rule, values = visit.rule, {term: notes[note] for term, note in visit.terms.items()}
        acted = visit.acted is not None and notes[visit.acted] != 0
        conditions = [each for each in rule.conditions if rule.enabled and self._is_true(values[each]) == acted]
        deciding = [term for each in (conditions if acted else conditions[:1]) for term in self._deciding(each, values)]
        if not acted:
            status, reason = "rejected", ", ".join(self._verdict(term, values) for term in deciding)
        elif isinstance(rule.effect, Assign):
            status, reason = "executed", f"gives {values[rule.effect.value]:.15g}"
            deciding.append(rule.effect.value)
        else:
            status, reason = "fired" if isinstance(rule.effect, Answer) else "executed", ""
        step = self._step(rule, status, visit.depth, reason)
        named = [term for each in deciding for term in each.walk() if term.name]
        return replace(step, values={term.name.lstrip("_"): values[term] for term in named})

    def _is_true(self, value: float) -> bool:
        return self._rules.nan_is_true if math.isnan(value) else value != 0

    def _verdict(self, term: Expression, values: _Values) -> str:
        return f"{term.text} is {str(self._is_true(values[term])).lower()}"

    def _deciding(self, term: Expression, values: _Values) -> Iterator[Expression]:
        """The fewest tests that settle a condition: one false operand settles an `and`, and one true one an `or`."""
        if term.operator not in (Operator.AND, Operator.OR) or not term.operands:
            yield term
            return
        outcome = self._is_true(values[term])
        agreeing = [operand for operand in term.operands if self._is_true(values[operand]) == outcome]
        for operand in agreeing[:1] if outcome == (term.operator is Operator.OR) else agreeing:
            yield from self._deciding(operand, values)
