"""`RuleList`: a priority rule list, compiled for one state at a time or for many."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache, partial
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from anylane.api.files import PathLike, file_label, read_file
from anylane.api.graph import refuse_recording
from anylane.api.program import Program
from anylane.api.rules.columns import Table, Words, packed_layout
from anylane.api.rules.decisions import Answers, Decision, Decisions
from anylane.api.rules.explanation import Explainer, Explanation
from anylane.api.rules.kernels import KernelDecision, build_scan
from anylane.api.rules.native import CExport, NativeFunction, export_c, load_function
from anylane.api.rules.states import State, States, checked_time
from anylane.errors import InputError, LaunchError
from anylane.frontends.rules import read
from anylane.frontends.rules.batch import COUNT, NUMBERS, WORDS, BatchSource, Column
from anylane.frontends.rules.document import Document, Problem
from anylane.frontends.rules.lint import lint
from anylane.frontends.rules.model import RuleSet
from anylane.frontends.rules.scan import RULE, Request
from anylane.frontends.rules.validate import validate
from anylane.ir import F64, I1, I64, Type
from anylane.language.routines import Caller, in_kernels
from anylane.runtime.cache import MOST_KEPT
from anylane.wording import suggest

__all__ = ["Decision", "Decisions", "Explanation", "RuleList", "lint_rules", "load_rules", "parse_rules"]

_DECLARABLE = {"bool": I1, "int32": I64, "int64": I64, "float64": F64}


def load_rules(path: PathLike | bytes, *, types: Mapping[str, DTypeLike] | None = None) -> RuleList:
    """Read SimulationCraft text or wowlab JSON. `types` declares wowlab fields as `bool` or `int`."""
    return RuleList(_document(path), types or {})


def parse_rules(text: str, *, types: Mapping[str, DTypeLike] | None = None) -> RuleList:
    """Like `load_rules`, for a list that is in a string."""
    return RuleList(Document("<rules>", text.removeprefix("\ufeff")), types or {})


def lint_rules(path: PathLike | bytes) -> list[Problem]:
    """All that is wrong or doubtful in a list, even in one whose undefined names or cycles stop it from loading."""
    return lint(read(_document(path), {}))


def _document(path: PathLike | bytes) -> Document:
    if isinstance(path, bytes):
        return Document.decode("<rules>", path)
    return Document.decode(file_label(path), read_file(path))


def _declared(name: str, type: DTypeLike) -> Type:
    try:
        return _DECLARABLE[np.dtype(type).name]
    except (KeyError, TypeError):
        raise InputError(f"field {name!r} cannot have the type {type!r}; choose bool, int or float") from None


@lru_cache(maxsize=16)
def _unpickle(label: str, text: str, types: tuple[tuple[str, str], ...]) -> RuleList:
    """A worker gets the same list with each task, and compiles it once."""
    return RuleList(Document(label, text), dict(types))


def _scanning(request: Request) -> Callable[..., KernelDecision]:
    def build(rules: RuleList, caller: Caller, state: Any, now: Any = None) -> KernelDecision:
        return build_scan(rules._states, rules._answers, request, caller, state, now)

    return build


class RuleList:
    """Each form of its code is compiled when it is first used, and kept."""

    def __init__(self, document: Document, types: Mapping[str, DTypeLike]) -> None:
        declared = {name: _declared(name, type) for name, type in types.items()}
        self._types = {name: np.dtype(type).name for name, type in types.items()}
        self._rules = read(document, declared)
        validate(self._rules)
        for name in types:
            if self._rules.fields.get(name) is not declared[name]:
                advice = suggest(name, self._rules.fields)
                raise InputError(f"{document.label}: {name!r} is not a stored field of a wowlab list here; {advice}")
        self._states = States(self._rules)
        self._answers = Answers(self._rules)
        self._program = lru_cache(MOST_KEPT)(partial(_batch_program, self._rules))
        self._functions: dict[Request, NativeFunction] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        document = self._rules.document
        return _unpickle, (document.label, document.text, tuple(self._types.items()))

    def __repr__(self) -> str:
        return f"<RuleList {self._rules.document.label}: {len(self.rules)} rules over {len(self.fields)} fields>"

    @cached_property
    def fields(self) -> Mapping[str, np.dtype[Any]]:
        """The state that the rules read."""
        return MappingProxyType({name: self.state_dtype[name] for name in self._rules.fields})

    @cached_property
    def rules(self) -> tuple[str, ...]:
        """The text of each rule, by its index: first the entry list's, then the others in the order of the file."""
        return tuple(rule.text for rule in self._rules.rules)

    @cached_property
    def options(self) -> tuple[Mapping[str, str], ...]:
        """What each rule leaves to the host, by its index."""
        return tuple(MappingProxyType(dict(rule.options)) for rule in self._rules.rules)

    @cached_property
    def ids(self) -> Mapping[str, int]:
        """The id that result words give each spell and item."""
        return MappingProxyType({action: id for (_, action), id in self._rules.ids.items()})

    @property
    def state_dtype(self) -> np.dtype[np.void]:
        return self._states.dtype

    @in_kernels(lambda self, caller: self.new_state())
    def new_state(self, count: int | None = None) -> State:
        """A state buffer, or an array of them: guards are true, variables have their defaults, and the rest is 0."""
        return self._states.new(count)

    @in_kernels(_scanning(Request.DECIDE))
    def decide(self, state: Mapping[str, float] | State, now: float = 0.0, device: str = "cpu") -> Decision:
        """The first rule that can act. In a state buffer, variables keep their new values."""
        return self._one(Request.DECIDE, state, now, device)

    @in_kernels(_scanning(Request.RESUME))
    def resume(self, state: State, now: float = 0.0, device: str = "cpu") -> Decision:
        """The next rule that can act, when the state's last decision could not be carried out."""
        self._states.require_buffer(state, "resume")
        return self._one(Request.RESUME, state, now, device)

    @in_kernels(_scanning(Request.PRECOMBAT))
    def precombat(self, state: State, now: float = 0.0, device: str = "cpu") -> Decision:
        """The next thing to do before the fight. Call it until its kind is `none`."""
        self._states.require_buffer(state, "precombat")
        return self._one(Request.PRECOMBAT, state, now, device)

    def _one(self, request: Request, state: Mapping[str, float] | State, now: float, device: str) -> Decision:
        buffer, now = self._states.buffer_of(state), checked_time(now)
        if device != "cpu":
            return self._many(request, buffer.reshape(1), now, device)[0]
        word = self._function(request)(buffer.ctypes.data, now)
        return self._answers.decision(word, buffer[RULE].item())

    def decide_many(self, columns: Any, now: ArrayLike = 0.0, device: str = "cpu") -> Decisions:
        """Decide for each row of a mapping of columns, a structured array, or a pandas or Polars frame.

        A column, and `now`, may be one number for all rows. Variables persist only in an array from `new_state`.
        """
        return self._many(Request.DECIDE, columns, now, device)

    def resume_many(self, states: State, rows: ArrayLike, now: ArrayLike = 0.0, device: str = "cpu") -> Decisions:
        """`resume` for `states[rows]`, where `rows` is a mask or indices. There is one decision for each of those."""
        self._states.require_buffer(states, "resume_many")
        index = np.asarray(rows)
        try:
            chosen, times = states[index], np.asarray(now)[index] if np.ndim(now) else now
        except IndexError as error:
            raise LaunchError(
                f"rows must be a mask or indices of the states, and of now if it is an array: {error}"
            ) from None
        decisions = self._many(Request.RESUME, chosen, times, device)
        states[index] = chosen
        return decisions

    def precombat_many(self, states: State, now: ArrayLike = 0.0, device: str = "cpu") -> Decisions:
        """`precombat` for each state. Call it until every kind is `none`."""
        self._states.require_buffer(states, "precombat_many")
        return self._many(Request.PRECOMBAT, states, now, device)

    def _many(self, request: Request, columns: Any, now: ArrayLike, device: str) -> Decisions:
        table, on_cpu = Table(self._states, columns, now, device), device == "cpu"
        words: Words = np.empty(table.count, np.uint64)
        numbers = np.empty(table.count, np.int32)
        refuse_recording("give decisions yet", "call the list from a kernel")
        for rows, layout, buffers in table.batches():
            count = len(words[rows])
            results = {COUNT: np.uint32(count), WORDS: words[rows], NUMBERS: numbers[rows]}
            program = self._program(request, on_cpu, *layout.items())
            assert program.interface.group_size is not None
            program.launch({**buffers, **results}, groups=-(-count // program.interface.group_size[0]), device=device)
        return Decisions(words, numbers, self._answers)

    def explain(self, state: Mapping[str, float] | State, now: float = 0.0) -> Explanation:
        """What became of each rule, and the values that decided it. The state is left as it is."""
        return self._explainer.explain(self._states.buffer_of(state).copy(), checked_time(now))

    def lint(self) -> list[Problem]:
        return lint(self._rules)

    @property
    def function(self) -> NativeFunction:
        """A ctypes pointer to `uint64_t decide(void *state, double now)`, for Numba or C to call in its own loop."""
        return self._function(Request.DECIDE)

    @property
    def resume_function(self) -> NativeFunction:
        """Likewise for `resume`."""
        return self._function(Request.RESUME)

    @property
    def precombat_function(self) -> NativeFunction:
        """Likewise for `precombat`."""
        return self._function(Request.PRECOMBAT)

    def _function(self, request: Request) -> NativeFunction:
        if request not in self._functions:
            self._functions[request] = load_function(self._rules, request)
        return self._functions[request]

    def unpack(self, word: int, rule: int | None = None) -> Decision:
        """What a result word says. With the index that `function` leaves in `state["_rule"]`, it has options too."""
        if rule is not None and not -1 <= rule < len(self.rules):
            raise LaunchError(f"there is no rule {rule}; the list has {len(self.rules)}")
        return self._answers.decision(int(word), None if rule is None else int(rule))

    def export_c(self, name: str = "decide") -> CExport:
        """The three functions, as an `object_code` file for this CPU and a `header`. `function` gets this name."""
        return export_c(self._rules, self._states.new(None), name)

    @cached_property
    def program(self) -> Program:
        """The kernel of `decide_many`, to `emit` for a GPU. docs/rules.md describes its buffers."""
        return Program(BatchSource(self._rules, packed_layout(list(self.fields))), self._rules.document.label)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._rules, self._answers)


def _batch_program(rules: RuleSet, request: Request, on_cpu: bool, *layout: tuple[str, Column]) -> Program:
    return Program(BatchSource(rules, dict(layout), on_cpu, request), rules.document.label)
