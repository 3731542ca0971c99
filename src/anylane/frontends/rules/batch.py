"""A kernel that decides for one state in each thread.

A CPU's prefetcher follows only a few columns at once, and a scan that reads forty side by side runs at half the
speed. So there a barrier follows every few columns: it makes the group finish those before it starts the next.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from anylane.frontends.rules.masked import RULES_PER_BRANCH, MaskedScan
from anylane.frontends.rules.model import Rule, RuleSet, literal
from anylane.frontends.rules.record import constant_defaults
from anylane.frontends.rules.scan import RULE, STARTED, Request
from anylane.ir import (
    F64,
    FLOAT_OF_WIDTH,
    I32,
    I64,
    IN_BOUNDS,
    INTEGER_OF_WIDTH,
    TRUE,
    Access,
    Builder,
    Builtin,
    Const,
    Cut,
    Fence,
    Function,
    Interface,
    Kind,
    Module,
    Resource,
    Root,
    Size,
    Slot,
    Value,
    ops,
)
from anylane.passes.cleanup.dead_code import remove_dead_code

COUNT, WORDS, NUMBERS = "count", "packed", "rule"
"""The buffers that every kernel has: the number of states, and the two results."""

_COLUMNS_PER_PASS = 5
_MOST_PASSES = 200
"""Each takes scratch memory."""
_GROUP_SIZE, _ROWS_PER_PASS = 256, 4096


class Column(NamedTuple):
    """Where the kernel finds one field of each state."""

    buffer: str
    dtype: np.dtype[Any]
    stride: int
    """In bytes; 0 if all states share one value."""
    offset: int = 0
    plane: int = 0
    """How many whole columns come before it in the buffer."""


@dataclass(frozen=True)
class BatchSource:
    """A guard without a column is true. Variables without columns start afresh; with them, they are written back."""

    rules: RuleSet
    columns: Mapping[str, Column]
    on_cpu: bool = False
    request: Request = Request.DECIDE
    name: str = "decide_many"

    @cached_property
    def interface(self) -> Interface:
        written = {WORDS, NUMBERS, self.columns[STARTED].buffer if STARTED in self.columns else None}
        names = dict.fromkeys([COUNT, WORDS, NUMBERS, *(column.buffer for column in self.columns.values())])
        resources = [Resource(name, Kind.BUFFER, Slot("buffer", at), name in written) for at, name in enumerate(names)]
        return Interface("compute", tuple(resources), (_ROWS_PER_PASS if self.on_cpu else _GROUP_SIZE, 1, 1))

    def build(self, constants: Mapping[int | str, object], group_size: Size, cut: Cut) -> Module:
        return remove_dead_code(Module(_BatchScan(self).build(), self.interface))


class _BatchScan(MaskedScan):
    def __init__(self, source: BatchSource) -> None:
        b, self._source = Builder(), source
        self._roots = {resource.name: Root.of(resource) for resource in source.interface.resources}
        self._count = b.load(self._roots[COUNT], 0, Access(4), I32)[0]
        self._row = b.builtin(Builtin.GLOBAL_ID)
        # An early return would cost every pass a mask of its own.
        self._exists = b.ult(self._row, self._count)
        super().__init__(source.rules, b, self._exists)
        self._persists = STARTED in source.columns
        dense = {name for name, column in source.columns.items() if column.stride == column.dtype.itemsize}
        self._streamed = dense if source.on_cpu else set()
        self._in_pass: set[str] = set()
        """Those of the streamed columns that have been read since the last barrier."""
        self._passes = 1

    def build(self) -> Function:
        defaults = constant_defaults(self.rules)
        for name in self.changing:
            self.write(name, self.value(literal(defaults.get(name, 0))))
        if self._persists:
            self.when(TRUE, self._restore)
        self.run(self._source.request)
        self.b.if_(self._exists, self._save)
        return self.b.finish(self._source.name)

    def _restore(self) -> None:
        for name in self.changing:
            self.write(name, self.fetch(name))

    def _save(self) -> None:
        self.b.store(self._roots[NUMBERS], self._row, Access(4), self.read(RULE))
        self.b.store(self._roots[WORDS], self._row, Access(8), self.word())
        for name, value in self.to_store().items() if self._persists else ():
            buffer, _, stride, offset, _ = self._source.columns[name]
            self.b.store(self._roots[buffer], self._row, Access(stride, offset), value)

    def fetch(self, name: str) -> Value:
        column = self._source.columns.get(name)
        return self._load(column) if column else TRUE

    def _load(self, column: Column) -> Value:
        b, dtype = self.b, column.dtype
        index = b.add(self._row if column.stride else Const(I32, 0), b.mul(self._count, column.plane))
        access = Access(column.stride or dtype.itemsize, column.offset)
        type = (FLOAT_OF_WIDTH if dtype.kind == "f" else INTEGER_OF_WIDTH)[8 * dtype.itemsize]
        with b.flagged(IN_BOUNDS):
            (raw,) = b.load(self._roots[column.buffer], index, access, type)
        if dtype.kind == "b":
            return b.ne(raw, 0)
        if dtype.kind == "u" and type.bits < 32:
            return b.sext(b.zext(raw, I32), I64)
        return b.fconvert(raw, F64) if type.is_float else b.resize(raw, I64, signed=dtype.kind == "i")

    def runs(self, rules: Sequence[Rule]) -> Iterator[Sequence[Rule]]:
        run: list[Rule] = []
        for rule in rules:
            run.append(rule)
            if self._passes < _MOST_PASSES:
                self._in_pass |= {term.name for each in rule.expressions for term in each.walk()} & self._streamed
            if len(run) == RULES_PER_BRANCH or len(self._in_pass) >= _COLUMNS_PER_PASS or rule is rules[-1]:
                yield run
                run = []
                self._end_full_pass()

    def _end_full_pass(self) -> None:
        if len(self._in_pass) >= _COLUMNS_PER_PASS:
            self._in_pass, self._passes = set(), self._passes + 1
            self.b.append(ops.BARRIER, (), attr=Fence.SHARED)
