"""Functions to inline in the place of those that cannot be: calls through pointers, and recursion."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial

from anylane.bitcode import values as llvm
from anylane.bitcode.reach import reached_from
from anylane.bitcode.stand_ins.recursion import as_loop
from anylane.bitcode.stand_ins.writing import FunctionWriter
from anylane.structurise.graphs import find_cycles, reverse_postorder

_Graph = dict[llvm.Function, list[llvm.Function]]


class StandIns(dict[llvm.Function, llvm.Function]):
    """For all that `starts` lead to. A pointer may be to a function whose address is taken there, or is `linked`."""

    def __init__(
        self,
        starts: Sequence[llvm.Function],
        linked: Sequence[llvm.Function],
        definitions: Mapping[llvm.Function, llvm.Function],
    ) -> None:
        """`definitions` has those of functions that one module declares and another defines."""
        super().__init__(definitions)
        self.loops: set[llvm.Function] = set()
        """Those that stand for recursion."""
        targets = cache(partial(_addressed, starts, linked))
        callees: _Graph = {}
        pending = [*starts]
        while pending:
            if (function := pending.pop()) not in callees:
                if isinstance(function, llvm.ThroughPointer):
                    self[function] = _chooser(function, targets())
                callees[function] = _callees(self.get(function, function))
                pending += callees[function]
        for cycle in _cycles(starts, callees):
            group = {each: self.get(each, each) for each in cycle}
            entered = {*starts, *(callee for each in callees if each not in group for callee in callees[each])}
            loops = {each: as_loop(each, group) for each in group if each in entered}
            self.update(loops)
            self.loops.update(loops.values())


def _callees(function: llvm.Function) -> list[llvm.Function]:
    blocks = function.body.blocks if function.defined else []
    return list(dict.fromkeys(each.callee for block in blocks for each in block.instructions if each.opcode == "call"))


def _cycles(starts: Sequence[llvm.Function], callees: _Graph) -> list[list[llvm.Function]]:
    callers: _Graph = {function: [] for function in callees}
    for function, called in callees.items():
        for callee in called:
            callers[callee].append(function)
    top: llvm.Function | None = None
    order = reverse_postorder(top, lambda function: callees[function] if function else starts)
    return find_cycles(list(filter(None, order)), callers)


def _addressed(starts: Iterable[llvm.Function], linked: Sequence[llvm.Function]) -> list[llvm.Function]:
    found = set(linked)
    for value in reached_from([*starts, *linked]):
        match value:
            case llvm.Instruction(operands=parts) | llvm.Aggregate(elements=parts):
                found.update(part for part in parts if isinstance(part, llvm.Function))
            case llvm.GlobalVariable(initializer=llvm.Function() as function):
                found.add(function)
    return sorted(found, key=lambda function: function.name)


def _chooser(call: llvm.ThroughPointer, targets: Iterable[llvm.Function]) -> llvm.Function:
    """Compares the pointer with each function of its type. A null one gives zeros, as a null buffer does."""
    w = FunctionWriter(call.name, call.signature)
    pointer, *arguments = w.arguments
    for target in targets:
        if (target.signature.result, target.signature.parameters) == (call.signature.result, call.parameters):
            otherwise = w.split_on_equal(pointer, w.append("addrspacecast", pointer.type, target))
            w.return_(w.call(target, arguments))
            w.block = otherwise
    w.return_zero()
    return w.function
