"""Compiles loops: those that run on the device, and those that are unrolled."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from anylane.frontends.python.conversions import Common, adapt, promote, truth
from anylane.frontends.python.frame import BROKE, CONTINUED, RESULT, RETURNED, as_seen_later
from anylane.frontends.python.joins import ANYTHING, UNSET, Junction, Unusable, numbers_in, template_of
from anylane.frontends.python.sequences import Indexed, indexed, items_of
from anylane.frontends.python.source import Mistake
from anylane.frontends.python.statements import Statements
from anylane.frontends.python.values import Aggregate, Range, Scalar, Struct, known
from anylane.frontends.python.views import View
from anylane.ir import FALSE, I1, I32, TRUE, Const, Value, Values, ops
from anylane.language.types import i32

Loop = ast.For | ast.While

_MADE_IN_LOOP = Unusable("is an array from an earlier iteration of a loop; make it before the loop")


class FunctionCompiler(Statements):
    _jumps: tuple[Callable[[], None], Callable[[], None]]
    """What `break` and `continue` do in the innermost loop."""

    def _Break(self, node: ast.Break) -> None:
        self._jumps[0]()

    def _Continue(self, node: ast.Continue) -> None:
        self._jumps[1]()

    def _While(self, node: ast.While) -> None:
        self._loop(node, partial(self.condition, node.test), lambda: None)

    def _For(self, node: ast.For) -> None:
        sequence = self.evaluate(node.iter)
        if isinstance(sequence, Range):
            self._count(node, sequence, lambda counter: counter)
        elif isinstance(sequence, View | Indexed):
            items = indexed(self.b, sequence)
            self._count(node, Range(0, items.length, 1), items.at)
        else:
            self._unroll(node, self.at(node.iter, partial(items_of, sequence)))

    def _body(self, node: Loop, break_: Callable[[], None], continue_: Callable[[], None]) -> None:
        outer, self._jumps = getattr(self, "_jumps", (break_, continue_)), (break_, continue_)
        self.block(node.body)
        self._jumps = outer

    def _unroll(self, node: ast.For, items: tuple[Any, ...]) -> None:
        def set_flag(flag: str, value: bool = True) -> None:
            self.variables[flag] = value

        def iteration(item: Any) -> None:
            self.assign(node.target, item)
            self._body(node, partial(set_flag, BROKE), partial(set_flag, CONTINUED))
            self.variables[CONTINUED] = False

        for item in items:
            if not self.b.closed:
                self.unless_jumped(partial(iteration, item))
        if node.orelse and not self.b.closed:
            self.on_flag(BROKE, partial(set_flag, BROKE, False), partial(self.block, node.orelse))
        else:
            set_flag(BROKE, False)

    # Ranges

    def _count(self, node: ast.For, span: Range, item_at: Callable[[Scalar], Any]) -> None:
        b, name = self.b, f".counter{node.lineno}"
        kind, loose = self.at(node.iter, lambda: promote([span.start, span.stop, known(span.step)]))
        common = Common(kind, loose) if kind.bits >= i32.bits else Common(i32, True)
        start, stop = (adapt(b, end, common).value for end in (span.start, span.stop))
        stride = known(span.step)
        step = Const(start.type, stride) if isinstance(stride, int) else adapt(b, stride, common).value
        descends = Const(I1, stride < 0) if isinstance(stride, int) else self._is_negative(stride)
        test = self._range_test(common, start, stop, step, descends)

        def begin() -> None:
            counter = self.variables[name]
            if (
                start.type is I32
                and isinstance(start, Const)
                and isinstance(stop, Const)
                and min(start.signed, stop.signed + 1) >= 0
            ):
                b.highest[counter.value] = max(start.signed, stop.signed - 1)
            self.variables[name] = Scalar(common.kind, b.add(counter.value, step), common.loose)
            self.assign(node.target, item_at(counter))

        self.variables[name] = Scalar(common.kind, start, common.loose)
        self._loop(node, lambda: test(self.variables[name].value), begin, [name], runs_once=test(start) == TRUE)
        del self.variables[name]

    def _is_negative(self, number: Scalar) -> Value:
        return self.b.slt(number.value, 0) if number.kind.is_signed else FALSE

    def _range_test(
        self, common: Common, start: Value, stop: Value, step: Value, descends: Value
    ) -> Callable[[Value], Value]:
        """A long step could carry the counter past the limit of its type, so the test is then on the distance gone."""
        b, kind = self.b, common.kind
        less = partial(b.apply, ops.SLT if kind.is_signed else ops.ULT)
        if isinstance(step, Const):
            stride, last = step.signed, known(Scalar(kind, stop))
            if abs(stride) == 1 or (isinstance(last, int) and kind.holds(last + stride)):
                return lambda counter: less(stop, counter) if descends == TRUE else less(counter, stop)
        low, high = b.select(descends, stop, start), b.select(descends, start, stop)
        length = b.select(b.and_(less(low, high), b.ne(step, 0)), b.sub(high, low), 0)
        return lambda counter: b.ult(b.select(descends, b.sub(start, counter), b.sub(counter, start)), length)

    # Loops on the device

    def _loop(
        self,
        node: Loop,
        test: Callable[[], Value],
        begin: Callable[[], None],
        counters: list[str] | None = None,
        runs_once: bool = False,
    ) -> None:
        """Build the loop until the types of its variables settle, which they do since they only widen."""
        b, before = self.b, self.variables
        self.compilation.has_branched = True
        changed = _changed_in(node, before)
        initial = {name: before[name] for name in [*changed, *(counters or ())] if name in before}
        # A variable that is first set in a loop which surely runs has a value afterwards, so it must go round too.
        late = [name for name in self._read_after(node) if name in changed and before.get(name, UNSET) is UNSET]
        late = late if runs_once else []
        initial |= dict.fromkeys(late, ANYTHING)
        returns = self.caller is not None and any(isinstance(each, ast.Return) for each in ast.walk(node))
        results = [*changed, RETURNED, RESULT] if returns else changed
        # An `else` is part of the loop's last iteration, unless it jumps in the loop around this one.
        else_follows, finished = _jumps_in(node.orelse), f".finished{node.lineno}"
        if else_follows:
            before, results = before | {finished: False}, [*results, finished]
        start, end = Junction({name: _carried(value) for name, value in initial.items()}), Junction()

        older = len(b.arrays)

        def lasting(value: Any) -> Any:
            """Python would make an array anew in each iteration, but here all share its memory."""
            roots = [root for each in numbers_in(value) if isinstance(each, View) for root in each.roots]
            return _MADE_IN_LOOP if any(root in b.arrays[older:] for root in roots) else value

        def break_() -> None:
            if not b.closed:
                b.break_(*end.arrive(b, {name: lasting(as_seen_later(self.variables, name)) for name in results}))

        def continue_() -> None:
            b.continue_(*start.arrive(b, {name: lasting(self.variables.get(name, UNSET)) for name in initial}))

        def finish() -> None:
            if else_follows:
                self.variables[finished] = True
            elif node.orelse:
                self.variables |= {name: UNSET for name in late if self.variables[name] is ANYTHING}
                self.block(node.orelse)
            break_()

        def body(*parameters: Value) -> None:
            self.variables = before | start.leave(iter(parameters))
            self.branch(b.not_(test()), finish)
            self.variables |= dict.fromkeys(late, UNSET)
            if not b.closed:
                begin()
            self._body(node, break_, continue_)
            if not b.closed:
                continue_()

        outer, self.leave_loop, allocated = self.leave_loop, break_, Counter(b.allocated)
        while True:
            start.stale = end.stale = False
            draft = b.draft(lambda: b.loop(start.arrive(b, initial), body))
            if not (start.stale or end.stale):
                break
            if start.stale:
                _keep_types(start, initial)
                end.templates = None
            b.allocated = Counter(allocated)
        if draft.jumps and not any(inst.op is ops.RETURN for inst in draft.body[0].regions[0].walk()):
            raise Mistake("this loop never ends; give it a `break`, or a test that can fail")
        self.leave_loop = outer
        values: Values = b.adopt(draft)
        self.variables = before | ({} if b.closed else end.leave(iter(values)))
        if outer and not b.closed:
            self.on_flag(RETURNED, outer, lambda: None)
        if else_follows and not b.closed:
            self.branch(truth(b, self.variables[finished]), partial(self.block, node.orelse))

    def _read_after(self, loop: Loop) -> dict[str, None]:
        names = (each for each in ast.walk(self.syntax) if isinstance(each, ast.Name))
        return {
            each.id: None for each in names if each.lineno > (loop.end_lineno or 0) and isinstance(each.ctx, ast.Load)
        }


def _jumps_in(statements: list[ast.stmt]) -> bool:
    return any(isinstance(each, ast.Break | ast.Continue) for statement in statements for each in ast.walk(statement))


def _changed_in(loop: Loop, variables: dict[str, Any]) -> list[str]:
    """The variables that the loop assigns to, whole or in part. Writing to an array does not change its variable."""
    changed: dict[str, None] = {}
    for node in ast.walk(loop):
        if isinstance(getattr(node, "ctx", None), ast.Store):
            owner = _owner_of(node)
            if isinstance(owner, ast.Name) and (owner is node or isinstance(variables.get(owner.id), Aggregate)):
                changed[owner.id] = None
        elif isinstance(node, ast.Call):
            # A routine may assign to the fields of a record that it is given.
            for owner in map(_owner_of, [*node.args, *(keyword.value for keyword in node.keywords)]):
                if isinstance(owner, ast.Name) and isinstance(variables.get(owner.id), Struct):
                    changed[owner.id] = None
    return list(changed)


def _owner_of(node: ast.AST) -> ast.AST:
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return node


def _carried(value: Any) -> Any:
    try:
        return template_of(value, keep_literals=False)
    except Mistake as mistake:
        return Unusable(f"changes in the loop, but {mistake}")


def _keep_types(start: Junction, initial: dict[str, Any]) -> None:
    """A variable that began as a literal takes the type that the loop gives it. One that had a type must keep it."""
    assert start.templates is not None
    for name, template in start.templates.items():
        for old, new in zip(numbers_in(initial[name]), numbers_in(template), strict=False):
            if isinstance(old, Scalar) and isinstance(new, Scalar) and not old.loose and old.kind is not new.kind:
                start.templates[name] = Unusable(
                    f"is {old.kind} before the loop and becomes {new.kind} in it; "
                    f"start it as al.{new.kind}(...), or convert the new value with al.{old.kind}()"
                )
