"""Compiles loops: those that run on the device, and those that are unrolled."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from anylane.frontends.python.conversions import truth
from anylane.frontends.python.frame import BROKE, CONTINUED, RESULT, RETURNED, as_seen_later
from anylane.frontends.python.joins import ANYTHING, UNSET, Junction, Unusable, numbers_in, template_of
from anylane.frontends.python.kinds import DOUBLE, INT, LONG, ULONG, Loose, declared
from anylane.frontends.python.sequences import Counting, indexed, is_walked_at_run_time, items_of
from anylane.frontends.python.source import Mistake
from anylane.frontends.python.statements import Statements
from anylane.frontends.python.values import Aggregate, Range, Scalar, Struct
from anylane.frontends.python.views import View
from anylane.ir import TRUE, Value, Values, ops
from anylane.language.types import ScalarType, bool_, i32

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
        elif is_walked_at_run_time(sequence):
            items = indexed(self.b, sequence)
            self._count(node, Range(0, items.length, 1), items.at)
        else:
            self._unroll(node, self.at(node.iter, partial(items_of, self.b, sequence)))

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
        counting = Counting.of(b, span)

        def carry(state: Values) -> None:
            self.variables[name] = tuple(map(Scalar, (INT, bool_), state))

        def begin() -> None:
            counter = self.variables[name][0].value
            carry(counting.following(b, counter))
            self.assign(node.target, item_at(Scalar(INT, counting.seen(b, counter))))

        def test() -> Value:
            return counting.has(b, *(each.value for each in self.variables[name]))

        carry(counting.first)
        self._loop(node, test, begin, [name], runs_once=test() == TRUE)
        del self.variables[name]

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


def _may_become(old: ScalarType, new: ScalarType) -> bool:
    """NumPy widens some results unasked, which is harmless where the first iteration is no narrower than 32 bits."""
    is_implied = new in (LONG, ULONG, DOUBLE) and (old.is_float, old.is_signed) == (new.is_float, new.is_signed)
    return isinstance(old, Loose) or old is declared(new) or (is_implied and old.bits >= i32.bits)


def _keep_types(start: Junction, initial: dict[str, Any]) -> None:
    """A variable that began as a literal takes the type that the loop gives it. One that had a type must keep it."""
    assert start.templates is not None
    for name, template in start.templates.items():
        for old, new in zip(numbers_in(initial[name]), numbers_in(template), strict=False):
            if isinstance(old, Scalar) and isinstance(new, Scalar) and not _may_become(old.kind, new.kind):
                start.templates[name] = Unusable(
                    f"is {old.kind} before the loop and becomes {new.kind} in it; "
                    f"start it as al.{new.kind}(...), or convert the new value with al.{old.kind}()"
                )
