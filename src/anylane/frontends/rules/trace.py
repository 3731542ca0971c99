"""A kernel that decides for one state, and notes which rules it reached and the value of every term on the way."""

from __future__ import annotations

from dataclasses import dataclass, field

from anylane.frontends.rules.model import Expression, Rule, RuleSet
from anylane.frontends.rules.record import STATE, RecordScan
from anylane.frontends.rules.scan import Request
from anylane.ir import F64, TRUE, Access, Builder, Interface, Kind, Module, Resource, Root, Slot, Value

NOTES = Resource("notes", Kind.BUFFER, Slot("buffer", 1), writable=True)
"""Doubles, all zero at first, except that the host puts `now` at `NOW_NOTE`."""
NOW_NOTE, WORD_NOTE = 0, 1

_NOTE = Access(8)


@dataclass
class Visit:
    """Where the notes of one visit to a rule are. A list that is called from two places is visited twice."""

    rule: Rule
    depth: int
    reached: int
    acted: int | None = None
    terms: dict[Expression, int] = field(default_factory=dict)


class Tracer(RecordScan):
    def __init__(self, rules: RuleSet) -> None:
        b, self._notes = Builder(), Root.of(NOTES)
        super().__init__(rules, b, b.load(self._notes, NOW_NOTE, _NOTE, F64)[0])
        self.visits: list[Visit] = []
        self.note_count = WORD_NOTE + 1
        self._open: list[Visit] = []
        self.run(Request.DECIDE)
        self.module = Module(b.finish("explain"), Interface("compute", (STATE, NOTES), (1, 1, 1)))

    def _note(self, value: Value) -> int:
        self.b.store(self._notes, self.note_count, _NOTE, self.arithmetic.real(value))
        self.note_count += 1
        return self.note_count - 1

    def visit(self, rule: Rule) -> None:
        self.visits.append(Visit(rule, len(self._open), self._note(TRUE)))
        self._open.append(self.visits[-1])
        super().visit(rule)
        self._open.pop()

    def act(self, rule: Rule) -> None:
        self._open[-1].acted = self._note(TRUE)
        super().act(rule)

    def value(self, expression: Expression) -> Value:
        values = self.arithmetic.evaluate(expression, self.read)
        if self._open:
            self._open[-1].terms |= {term: self._note(value) for term, value in values.items()}
        return values[expression]

    def give(self, word: Value) -> None:
        self.b.store(self._notes, WORD_NOTE, _NOTE, word)
        self.b.return_()
