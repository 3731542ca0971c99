"""What both formats are read into.

A value is a truth (i1), an integer (i64) or a double. Where the formats compute differently, each has an operator of
its own, so that nothing after the readers asks which format it has, except for the truth of a NaN.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from functools import cached_property
from itertools import count

from anylane.frontends.rules.document import Document, Problem
from anylane.ir import F64, I1, Type

MOST_NESTING = 100
"""Of parentheses, or of JSON expressions."""

ENTRY = "default"
NOW = "_now"
"""No field of a list starts with an underscore, and one may be called `now`."""
BLANK = -(2**31)
"""What NumPy leaves in a state's guard when it is given a NaN, on a CPU whose conversion does not give 0."""
REFUSED = 0xFF
"""The top byte of the word that native code gives if its answer rests on such a guard."""
VARIABLE = "variable."
"""What comes before a variable's name in a state."""
_FIRST_ITEM_ID = 256
"""Lower ones are gear slots."""


class Operator(Enum):
    LITERAL = auto()
    FIELD = auto()
    VARIABLE = auto()
    NOW = auto()
    COMPUTED = auto()
    """A name for its operand."""
    NOT = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    CHOOSE = auto()
    LESS = auto()
    AT_MOST = auto()
    GREATER = auto()
    AT_LEAST = auto()
    EQUAL = auto()
    UNEQUAL = auto()
    NEAR = auto()
    APART = auto()
    NEGATE = auto()
    ABS = auto()
    FLOOR = auto()
    CEIL = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    POWER = auto()
    DIVIDE = auto()
    DIVIDE_OR_ZERO = auto()
    REMAINDER = auto()
    REMAINDER_OR_ZERO = auto()
    MODULO_OR_ZERO = auto()
    MIN_OR_LEFT = auto()
    MAX_OR_LEFT = auto()
    MIN_NUMBER = auto()
    MAX_NUMBER = auto()


@dataclass(frozen=True, eq=False)
class Expression:
    operator: Operator
    operands: tuple[Expression, ...] = field(default=(), repr=False)
    name: str = ""
    """What it reads, as a state calls it."""
    literal: bool | int | float = 0.0
    text: str = ""
    offset: int = 0

    def walk(self) -> list[Expression]:
        """Every term, each after its operands. A long sum is a deep tree, so nothing recurses over one."""
        terms, pending = [], [self]
        while pending:
            terms.append(pending.pop())
            pending += terms[-1].operands
        return terms[::-1]


def literal(value: bool | int | float) -> Expression:
    return Expression(Operator.LITERAL, literal=value, text=str(value).lower())


def read_field(name: str) -> Expression:
    return Expression(Operator.FIELD, name=name, text=name)


def read_variable(name: str, offset: int) -> Expression:
    return Expression(Operator.VARIABLE, name=name, text=name, offset=offset)


def apply(operator: Operator, *operands: Expression, text: str = "") -> Expression:
    return Expression(operator, operands, text=text)


def guard(action: str) -> Expression:
    return read_field(f"action.{action}.usable")


def is_guard(name: str) -> bool:
    return name.startswith("action.") and name.endswith(".usable")


class Kind(IntEnum):
    """The top byte of a result word."""

    NONE = 0
    CAST = 1
    WAIT = 2
    POOL = 3
    USE_ITEM = 4


@dataclass(frozen=True)
class Assign:
    variable: str
    value: Expression


@dataclass(frozen=True)
class Answer:
    kind: Kind
    action: str | None = None
    id: int | None = None
    """Where the list gives one: a spell's number, or a gear slot."""
    rank: int = 0
    quantity: Expression | None = None
    """The seconds of a wait, or the amount to pool."""


@dataclass(frozen=True)
class Call:
    list: str
    returns: bool
    """Whether the scan goes on if that list has no answer."""


@dataclass(frozen=True, eq=False)
class Rule:
    effect: Answer | Assign | Call | None
    conditions: tuple[Expression, ...]
    text: str
    offset: int
    enabled: bool = True
    options: Mapping[str, str] = field(default_factory=dict)
    """Those that only the host can act on."""
    host_expressions: tuple[Expression, ...] = ()
    """The expressions among them."""
    mark: Assign | None = None
    """How it remembers that it acted: a sequence moves on, or a rest begins."""
    undo: Assign | None = None
    """How it takes that back, if the host could not carry out its answer."""
    blocks: Expression | None = None
    """While this holds, a scan that gets no answer here ends."""

    @property
    def expressions(self) -> tuple[Expression, ...]:
        """All that a scan may evaluate here."""
        match self.effect:
            case Assign(value=value) | Answer(quantity=Expression() as value):
                return (*self.conditions, value)
        return self.conditions

    @property
    def guards(self) -> list[str]:
        return [each.name for each in self.conditions if is_guard(each.name)]


@dataclass(frozen=True)
class Variable:
    type: Type
    initial: Expression
    offset: int


@dataclass(frozen=True, eq=False)
class RuleSet:
    document: Document
    lists: Mapping[str, tuple[Rule, ...]]
    variables: Mapping[str, Variable]
    """By their names in a state, each after those that its initial value reads."""
    nan_is_true: bool
    ignores_case: bool = False
    entries: tuple[str, ...] = (ENTRY,)
    """The lists that a decision scans, in order."""
    setup: tuple[str, ...] = ()
    """The lists that are scanned once, before the first decision."""
    types: Mapping[str, Type] = field(default_factory=dict)
    """Of the fields that are not doubles."""
    problems: tuple[Problem, ...] = ()
    """What only the reader could see."""
    _lengths: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def rules(self) -> dict[Rule, str]:
        """Each rule's list: first the entry list's rules, then the others' in the order of the file."""
        return {rule: name for name in sorted(self.lists, key=lambda name: name != ENTRY) for rule in self.lists[name]}

    @cached_property
    def numbers(self) -> dict[Rule, int]:
        return {rule: number for number, rule in enumerate(self.rules)}

    def name_of(self, key: str) -> str:
        """The field that a key of a state, or the heading of a column, stands for."""
        return key.strip().lower() if self.ignores_case else key.strip()

    def reached_from(self, roots: tuple[str, ...]) -> list[str]:
        """These lists, and those that they may call."""
        names, seen = list(roots), set(roots)
        for name in names:
            for call in (rule.effect for rule in self.lists[name] if rule.enabled):
                if isinstance(call, Call) and call.list in self.lists and call.list not in seen:
                    names.append(call.list)
                    seen.add(call.list)
        return names

    def span_of(self, rule: Rule) -> int:
        """How many rules it comes to, with those of the lists that it calls."""
        return 1 + (self.length_of(rule.effect.list) if rule.enabled and isinstance(rule.effect, Call) else 0)

    def length_of(self, name: str) -> int:
        if name not in self._lengths:
            self._lengths[name] = sum(map(self.span_of, self.lists[name]))
        return self._lengths[name]

    def live_rules(self, with_setup_answers: bool = True) -> Iterator[Rule]:
        """Those that become code."""
        for name in self.reached_from(self.entries):
            yield from (rule for rule in self.lists[name] if rule.enabled)
        for name in self.reached_from(self.setup):
            rules = (rule for rule in self.lists[name] if rule.enabled)
            yield from (rule for rule in rules if with_setup_answers or not isinstance(rule.effect, Answer))

    @cached_property
    def fields(self) -> dict[str, Type]:
        """What the code reads, in order of first use."""
        return self.decision_fields | self._read_by(self.live_rules())

    @cached_property
    def decision_fields(self) -> dict[str, Type]:
        """Without those that only the answers of the setup lists read."""
        return self._read_by(self.live_rules(with_setup_answers=False))

    def _read_by(self, rules: Iterator[Rule]) -> dict[str, Type]:
        expressions = [expression for rule in rules for expression in rule.expressions]
        expressions += [variable.initial for variable in self.variables.values()]
        terms = (term for expression in expressions for term in expression.walk())
        names = (term.name for term in terms if term.operator is Operator.FIELD)
        return {name: self.types.get(name, I1 if is_guard(name) else F64) for name in names}

    @cached_property
    def ids(self) -> dict[tuple[Kind, str], int]:
        """The id of each spell and item in a result word. Those that the list does not number are numbered in order."""
        answers = [rule.effect for rule in self.rules if isinstance(rule.effect, Answer)]
        ids = {(each.kind, each.action): each.id for each in answers if each.action and each.id is not None}
        taken = {(each.kind, each.id) for each in answers}
        counters = {Kind.CAST: count(1), Kind.USE_ITEM: count(_FIRST_ITEM_ID)}
        for each in answers:
            if each.action and (each.kind, each.action) not in ids:
                ids[each.kind, each.action] = next(id for id in counters[each.kind] if (each.kind, id) not in taken)
        return ids

    def word_of(self, rule: Rule | None) -> int:
        """The result word, without the payload of a quantity."""
        if not (rule and isinstance(answer := rule.effect, Answer)):
            return 0
        id = self.ids.get((answer.kind, answer.action or ""), 0) if answer.id is None else answer.id
        return answer.kind << 56 | id << 32 | answer.rank
