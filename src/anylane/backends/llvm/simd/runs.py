"""Describes an index vector as a few arithmetic runs, so that an access can be contiguous instead of gathered.

A row of threads is one run; a vector over two rows of an 8x8 group is two. Sums and constant multiples of runs are
runs. Clamps, masks, shifts and divisions usually keep them too, so for those the description comes with a scalar
condition, and the access falls back to a gather in the vectors where that fails.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from anylane.ir import FALSE, I1, I32, TRUE, Builder, Builtin, Const, Inst, Op, Value, ops

_SHORTEST_RUN = 4
_DEEPEST = 24
_SIGNED = frozenset([ops.SEXT, ops.ASHR, ops.SDIV, ops.SREM, ops.SMIN, ops.SMAX, ops.SLT, ops.SLE])


class Runs(NamedTuple):
    """If `valid` holds, the vector is made of equally long runs, each of which goes up by `step` from its start."""

    starts: tuple[Value, ...]
    step: int
    valid: Value = TRUE


class RunFinder:
    """Starts and conditions are new scalar values in no region. The writer computes each where it first needs it."""

    def __init__(self, width: int, varies: Callable[[Value], bool]) -> None:
        self.b = Builder()
        self.width = width
        self.instructions: set[Inst] = set()
        self._varies = varies
        self._known: dict[Value, Runs | None] = {}

    def find(self, value: Value) -> Runs | None:
        runs = self._find(value, 0)
        self.instructions.update(self.b.region.body)
        self.b.region.body.clear()
        return runs

    def assume(self, value: Value, runs: Runs) -> None:
        self._known[value] = runs

    def _find(self, value: Value, depth: int) -> Runs | None:
        if not self._varies(value):
            return Runs((value,), 0)
        if depth > _DEEPEST:
            return None
        if value not in self._known:
            runs = self._derive(value.inst, depth) if value.inst else None
            self._known[value] = None if runs is None or runs.valid == FALSE else runs
        return self._known[value]

    def _derive(self, inst: Inst, depth: int) -> Runs | None:
        if inst.op is ops.BUILTIN and inst.attr.builtin is Builtin.LANE:
            return Runs((Const(I32, 0),), 1)
        if inst.op.evaluate is None:
            return None
        operands = []
        for arg in inst.args:
            if (runs := self._find(arg, depth + 1)) is None:
                return None
            operands.append(runs)
        if not any(runs.step for runs in operands):
            return self._apply(inst, operands, 0)
        rule = _RULE_OF.get(inst.op)
        return rule(self, inst, *operands) if rule else None

    def _all(self, conditions: Sequence[Value]) -> Value:
        return reduce(self.b.and_, conditions)

    def length(self, runs: Runs) -> int:
        return self.width // len(runs.starts)

    def split(self, runs: Runs, length: int) -> Runs:
        within = range(0, self.length(runs), length)
        starts = [self.b.add(start, runs.step * at) if runs.step else start for start in runs.starts for at in within]
        return runs._replace(starts=tuple(starts))

    def ends(self, runs: Runs) -> Runs:
        span = runs.step * (self.length(runs) - 1)
        return runs._replace(starts=tuple(self.b.add(start, span) for start in runs.starts)) if span else runs

    def _aligned(self, operands: Sequence[Runs]) -> list[Runs]:
        return [self.split(runs, min(map(self.length, operands))) for runs in operands]

    def _apply(self, inst: Inst, operands: Sequence[Runs], step: int, conditions: Sequence[Value] = ()) -> Runs | None:
        """Apply an op to the starts, given the result's step."""
        type = inst.result.type
        columns = zip(*(runs.starts for runs in self._aligned(operands)), strict=True)
        starts = tuple(self.b.append(inst.op, column, (type,))[0] for column in columns)
        # A run that spans half its type could wrap twice, or wrap and still look ordered.
        if step and abs(step) * self.width >= 1 << (type.bits - 1):
            return None
        return Runs(starts, step, self._all([*(runs.valid for runs in operands), *conditions]))

    def _unwrapped(self, inst: Inst, runs: Runs) -> list[Value]:
        """That no run wraps around, as the op reads its operands."""
        ordered, pairs = (
            ops.SLE if inst.op in _SIGNED else ops.ULE,
            zip(runs.starts, self.ends(runs).starts, strict=True),
        )
        return [self.b.apply(ordered, *pair[:: 1 if runs.step > 0 else -1]) for pair in pairs] if runs.step else []

    def _by_ends(self, inst: Inst, operands: Sequence[Runs], step: int) -> Runs | None:
        """For an op which, having the expected step between the two ends of a run, has it all the way."""
        b, operands = self.b, self._aligned(operands)
        conditions = [condition for runs in operands for condition in self._unwrapped(inst, runs)]
        first, last = self._apply(inst, operands, step), self._apply(inst, [self.ends(runs) for runs in operands], step)
        if first is None or last is None:
            return None
        conditions += map(b.eq, self.ends(first).starts, last.starts)
        return self._apply(inst, operands, step, conditions)

    def _linear(self, inst: Inst, x: Runs, y: Runs) -> Runs | None:
        return self._apply(inst, (x, y), x.step + y.step if inst.op is ops.ADD else x.step - y.step)

    def _scaled(self, inst: Inst, x: Runs, y: Runs) -> Runs | None:
        by = inst.args[1]
        if inst.op is ops.MUL and not isinstance(by, Const) and not (x.step and y.step):
            # A stride that is only known at run time is most often one.
            x, y = (y, x) if y.step else (x, y)
            return x._replace(valid=self._all([x.valid, y.valid, *(self.b.eq(start, 1) for start in y.starts)]))
        if not isinstance(by, Const):
            return None
        return self._apply(inst, (x, y), x.step * (by.signed if inst.op is ops.MUL else 1 << by.bits))

    def _resized(self, inst: Inst, x: Runs) -> Runs | None:
        if inst.result.type is I1:
            return None
        return (self._apply if inst.op is ops.TRUNC else self._by_ends)(inst, (x,), x.step)

    def _clamped(self, inst: Inst, x: Runs, y: Runs) -> Runs | None:
        x, bound = self._aligned((y, x) if y.step else (x, y))
        if bound.step or x.step < 0:
            return None
        ordered = ops.SLE if inst.op in _SIGNED else ops.ULE
        low, high = (self.ends(x), bound) if inst.op in (ops.UMIN, ops.SMIN) else (bound, x)
        unclamped = [self.b.apply(ordered, *pair) for pair in zip(low.starts, high.starts, strict=True)]
        return x._replace(valid=self._all([x.valid, bound.valid, *self._unwrapped(inst, x), *unclamped]))

    def _compared(self, inst: Inst, x: Runs, y: Runs) -> Runs | None:
        return self._by_ends(inst, (x, y), 0)

    def _equal(self, inst: Inst, x: Runs, y: Runs) -> Runs | None:
        """Runs with the same step are equal throughout, or nowhere."""
        return self._apply(inst, (x, y), 0) if x.step == y.step else None

    def _divided(self, inst: Inst, x: Runs, y: Runs) -> Runs | None:
        """Quotients, remainders and right shifts."""
        by, shifts = inst.args[1], inst.op in (ops.LSHR, ops.ASHR)
        if y.step or x.step < 0:
            return None
        remainder = inst.op in (ops.UREM, ops.SREM)
        if isinstance(by, Const):
            divisor = 1 << by.bits if shifts else by.bits
            if shifts and x.step % divisor == 0:
                return self._by_ends(inst, (x, y), x.step // divisor)
            length = self.length(x)
            # Few runs cross a multiple of a large divisor. Those of a small one must fall between runs.
            while length and divisor < 8 * x.step * length and divisor % (x.step * length):
                length //= 2
            if length < _SHORTEST_RUN:
                return None
            x = self.split(x, length)
        elif shifts:
            return None
        return self._by_ends(inst, (x, y), x.step if remainder else 0)

    def _masked(self, inst: Inst, x: Runs, y: Runs) -> Runs | None:
        """A bitwise op keeps a run if it leaves alone the bits that change along it, and `and` may also clear them."""
        b, type = self.b, inst.result.type
        x, y = (y, x) if y.step else (x, y)
        if y.step or x.step < 0:
            return None
        above_step, keeps = -(x.step & -x.step), True
        if inst.op is ops.AND and isinstance(mask := inst.args[1], Const):
            length = self.length(x)
            while mask.bits & (changing := above_step & ~(-1 << (x.step * (length - 1)).bit_length())) not in (
                0,
                changing,
            ):
                length //= 2
            if length < _SHORTEST_RUN:
                return None
            x, keeps = self.split(x, length), bool(mask.bits & changing)
        x, y = self._aligned((x, y))
        conditions = []
        for start, end, other in zip(x.starts, self.ends(x).starts, y.starts, strict=True):
            changed = b.and_(b.lshr(Const(type, -1), b.leading_zeros(b.xor(start, end))), above_step)
            conditions.append(b.eq(b.and_(changed, b.not_(other) if inst.op is ops.AND and keeps else other), 0))
        return self._apply(inst, (x, y), x.step if keeps else 0, conditions)

    def _selected(self, inst: Inst, condition: Runs, x: Runs, y: Runs) -> Runs | None:
        if x.step == y.step:
            return self._apply(inst, (condition, x, y), x.step)
        # Expect the choice that has a step: the other is most often a clamp, or an index meant to be out of range.
        chosen = x if x.step else y
        expected = self._holds(inst.args[0]) if x.step else [condition.valid, *map(self.b.not_, condition.starts)]
        return chosen._replace(valid=self._all([chosen.valid, *expected]))

    def _holds(self, condition: Value) -> list[Value]:
        """That a condition is true in all lanes. For a bounds test, that is one comparison with a value to hoist."""
        b, runs = self.b, self._find(condition, 0)
        assert runs
        if self._varies(condition) and (both := condition.operands_of(ops.AND)):
            return [each for part in both for each in self._holds(part)]
        index, bound = [self._find(arg, 0) for arg in condition.operands_of(ops.ULT)] or (None, None)
        if not (index and bound and index.step > 0 and not bound.step):
            return [runs.valid, *runs.starts]
        index, bound = self._aligned((index, bound))
        span = index.step * (self.length(index) - 1)
        rooms = [b.sub(b.umax(start, span), span) for start in bound.starts]
        return [index.valid, bound.valid, *map(b.ult, index.starts, rooms)]


_RULES: list[tuple[tuple[Op, ...], Callable[..., Runs | None]]] = [
    ((ops.ADD, ops.SUB), RunFinder._linear),
    ((ops.MUL, ops.SHL), RunFinder._scaled),
    ((ops.ZEXT, ops.SEXT, ops.TRUNC), RunFinder._resized),
    ((ops.UMIN, ops.UMAX, ops.SMIN, ops.SMAX), RunFinder._clamped),
    ((ops.ULT, ops.ULE, ops.SLT, ops.SLE), RunFinder._compared),
    ((ops.LSHR, ops.ASHR, ops.UDIV, ops.SDIV, ops.UREM, ops.SREM), RunFinder._divided),
    ((ops.AND, ops.OR, ops.XOR), RunFinder._masked),
    ((ops.EQ, ops.NE), RunFinder._equal),
    ((ops.SELECT,), RunFinder._selected),
]
_RULE_OF = {op: rule for members, rule in _RULES for op in members}
