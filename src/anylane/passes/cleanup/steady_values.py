"""Stops loops from carrying values that never change, and leaves no dead code.

A Python kernel carries a whole record round a loop that assigns to any of its fields. Once one field is known, a branch
on it may go and leave another unchanged, so this repeats until it finds no more.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from anylane.ir import Const, Inst, Module, Rewriter, Value, ops
from anylane.passes.cleanup.dead_code import remove_dead_code


def remove_steady_values(module: Module) -> Module:
    module = remove_dead_code(module)
    while steady := {old: new for inst in module.instructions if inst.op is ops.LOOP for old, new in _steady(inst)}:
        module = remove_dead_code(_Replacer(module, steady).run())
    return module


def _steady(loop: Inst) -> Iterator[tuple[Value, Value]]:
    """Parameters that always have their first value, and results that are always one constant."""
    (body,) = loop.regions
    continues, breaks = body.jumps(ops.CONTINUE), body.jumps(ops.BREAK)
    for position, (parameter, first) in enumerate(zip(body.params, loop.args, strict=True)):
        if all(jump.args[position] in (parameter, first) for jump in continues):
            yield parameter, first
    for position, result in enumerate(loop.results):
        given = {jump.args[position] for jump in breaks}
        if len(given) == 1 and isinstance(constant := given.pop(), Const):
            yield result, constant


class _Replacer(Rewriter):
    def __init__(self, module: Module, steady: Mapping[Value, Value]) -> None:
        super().__init__(module)
        self._steady = steady

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        super().bind(old, new)
        for value in old:
            if value in self._steady:
                (self.values[value],) = self.lookup([self._steady[value]])
