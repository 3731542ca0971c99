"""What the methods of a rule list are inside a Python kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from anylane.api.rules.decisions import Answers, Decision
from anylane.api.rules.states import States
from anylane.frontends.rules.inline import InlineScan
from anylane.frontends.rules.scan import RULE, Request
from anylane.ir import F32, F64, Const, Value
from anylane.language.routines import Caller
from anylane.language.types import ScalarType, f64, i32, u64


class KernelDecision(NamedTuple):
    """A `Decision`, less its options. What a kernel does not read of it is dead code."""

    kind: object
    action: object
    rule: object
    packed: object
    id: object
    empower_rank: object
    seconds: object
    amount: object
    line_cd: object


def build_scan(
    states: States, answers: Answers, request: Request, caller: Caller, state: Any, now: Any
) -> KernelDecision:
    b = caller.b
    given = caller.fields(state, states.dtype, "one state from this rule list's new_state()")
    time = Const.of(F64, 0) if now is None else caller.number(now, f64)
    with b.flagged(0):
        scan = InlineScan(states.rules, b, request, given, time)
        decision = _decision(caller, scan, answers.of_each_rule())
        stored = scan.to_store()
    caller.require(scan.has_no_blank(), "a guard of the state is a NaN that became an integer; make it true or false")
    caller.update(state, stored)
    return decision


def _decision(caller: Caller, scan: InlineScan, cases: Sequence[Decision]) -> KernelDecision:
    b = caller.b
    quantity = b.fconvert(b.bitcast(scan.payload, F32), F64)

    def look_up(kind: ScalarType, numbers: Sequence[float]) -> Value:
        return scan.of_rule(np.array(numbers, kind.dtype), kind.held_as)

    def choice(words: Sequence[str | None]) -> object:
        indices = {word: index for index, word in enumerate(dict.fromkeys(words))}
        return caller.choice(list(indices), look_up(i32, [indices[word] for word in words]))

    def quantity_of(kind: str) -> object:
        is_it = b.ne(look_up(i32, [each.kind == kind for each in cases]), 0)
        return caller.scalar(f64, b.select(is_it, quantity, Const.of(F64, 0)))

    return KernelDecision(
        kind=choice([each.kind for each in cases]),
        action=choice([each.action for each in cases]),
        rule=caller.scalar(i32, scan.read(RULE)),
        packed=caller.scalar(u64, scan.word()),
        id=caller.scalar(i32, look_up(i32, [each.id for each in cases])),
        empower_rank=caller.scalar(i32, look_up(i32, [each.empower_rank for each in cases])),
        seconds=quantity_of("wait"),
        amount=quantity_of("pool"),
        line_cd=caller.scalar(f64, look_up(f64, [each.line_cd for each in cases])),
    )
