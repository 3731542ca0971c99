"""Notices when an old lavapipe has cut a shader's loops short, which it does without a word.

It allows a thread 65,535 iterations in all, and from then on ends every loop after its first. So each thread finishes
with a short loop, and reports if that ended too soon.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from anylane.errors import DeviceError, Finding, UnsupportedError
from anylane.ir import (
    I32,
    Access,
    Builtin,
    Const,
    Inst,
    Kind,
    Module,
    Produced,
    Resource,
    Rewriter,
    Root,
    Slot,
    Space,
    Value,
    Values,
    ops,
)
from anylane.passes.cleanup.inline import inline_where
from anylane.runtime import Arguments, Executable, Grid
from anylane.runtime.drawing import Draw, Drawing

_PROBE = Resource("anylane.loop_probe", Kind.BUFFER, Slot("", 0), writable=True)
"""Three words: the number of iterations, the report, and the width of a group. A compiler must not know them."""
_COUNT, _REPORT, _WIDTH = range(3)
_WORD = Access(I32.size)
_ITERATIONS = 8
"""More than a compiler would peel off."""
_WIDEST_VECTOR = 16
_ENDINGS = ops.RETURN, ops.UNREACHABLE

_DIVISIONS = ops.FMOD, ops.UDIV, ops.SDIV, ops.UREM, ops.SREM
_MOST_UNWATCHED = 500
"""A lowering makes a loop only of a division or of an op that is not pure, and none has more than 64 iterations."""

_FAULT = "this version of lavapipe ends a thread's loops after 65,535 iterations in all"
_ADVICE = "use the cpu, or Mesa 26"
_NEEDS = "StorageBuffers", "StoresAndAtomics"
"""In the names of the limits and features that the report counts against."""


class LoopWatch:
    """The stages of one pipeline, each with a report if it could reach the limit."""

    def __init__(self, modules: Sequence[Module], cuts_loops: bool = True) -> None:
        self.modules = [_with_probe(each) if cuts_loops and _may_run_long(each) else each for each in modules]
        self.is_needed = self.modules != list(modules)

    @contextmanager
    def watching(self, arguments: Sequence[Arguments]) -> Iterator[list[Arguments]]:
        """The arguments of each stage, to be run inside the block."""
        size = self.modules[0].interface.group_size
        probe = np.array([_ITERATIONS, 0, size[0] if size else 0], np.uint32)
        probes = [probe.copy() for _ in arguments]
        try:
            yield [{**given, _PROBE.name: [own.view(np.uint8)]} for given, own in zip(arguments, probes, strict=True)]
        except UnsupportedError as error:
            if not self.is_needed or not any(need in str(error) for need in _NEEDS):
                raise
            cause = str(error).partition(";")[0]
            raise DeviceError(f"{_FAULT}, and to notice that takes a buffer, with which {cause}; {_ADVICE}") from None
        if any(own[_REPORT] for own in probes):
            raise DeviceError(f"{_FAULT}, so the results are wrong; {_ADVICE}")


def watch_launches(module: Module, prepare: Callable[[Module], Executable]) -> Executable:
    watch = LoopWatch([module])
    executable = prepare(*watch.modules)
    return _WatchedExecutable(watch, executable) if watch.is_needed else executable


class _WatchedExecutable:
    def __init__(self, watch: LoopWatch, executable: Executable) -> None:
        self._watch = watch
        self._executable = executable

    def run(self, arguments: Arguments, grid: Grid) -> Sequence[Finding]:
        with self._watch.watching([arguments]) as (given,):
            return self._executable.run(given, grid)


class WatchedDrawing:
    def __init__(self, stages: Sequence[Module], prepare: Callable[[Sequence[Module]], Drawing]) -> None:
        self._watch = LoopWatch(stages)
        self._drawing = prepare(self._watch.modules)

    def draw(self, arguments: Sequence[Arguments], draw: Draw) -> None:
        with self._watch.watching(arguments) as given:
            self._drawing.draw(given, draw)


def _may_run_long(module: Module) -> bool:
    expanded = [inst for inst in module.instructions if inst.op in _DIVISIONS or not inst.op.pure]
    return ops.LOOP in module.ops or any(inst.op.calls for inst in expanded) or len(expanded) > _MOST_UNWATCHED


def _with_probe(module: Module) -> Module:
    interface = replace(module.interface, resources=(*module.interface.resources, _PROBE))
    # Callees are left as they are, so they must have no `return` in a loop.
    module = inline_where(module, lambda call: call.attr.returns_early)
    return replace(_Probes(module).run(), interface=interface)


class _Probes(Rewriter):
    """Puts the short loop wherever a thread's effects end.

    A loop that was cut short is left in a way that the code does not have, and only what follows the loop is sure to
    run then. So a `return` in a loop becomes a `break`, and even an endless loop gets one.
    """

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._probe = Root.of(_PROBE)
        self._has_returned = Root("has_returned", Space.PRIVATE, I32.size)
        self._loops: list[Inst] = []

    def begin(self) -> None:
        """Stops the lanes that fill up a row's last vector.

        They run loops too, but take no part in subgroup ops. One that waits for its turn would use up every iteration.
        """
        module, b = self.module, self.b
        takes_turns = not module.ops.isdisjoint([*ops.SUBGROUP_OPS, ops.ELEMENT])
        if module.interface.stage == "compute" and module.group_size[0] % _WIDEST_VECTOR and takes_turns:
            b.if_(b.ule(self._read(_WIDTH), b.builtin(Builtin.LOCAL_ID)), b.return_)

    def rewrite(self, inst: Inst) -> Produced:
        if inst.op.calls:
            return self.b.append(inst.op, self.lookup(inst.args), inst.types, inst.attr)
        if inst.op is ops.LOOP:
            return self._loop(inst)
        if inst.op in _ENDINGS:
            self._end()
            return ()
        if inst.op in (ops.DEMOTE, ops.DISPATCH_MESH):
            self._report()
        return super().rewrite(inst)

    def _end(self) -> None:
        if self._loops:
            self.b.store(self._has_returned, 0, _WORD, Const(I32, 1))
        elif ops.DISPATCH_MESH not in self.module.ops:
            self._report()
        self._leave()

    def _loop(self, loop: Inst) -> Values:
        b, (region,) = self.b, loop.regions

        def body(*parameters: Value) -> None:
            if not region.jumps(ops.BREAK):
                b.break_if(b.eq(self._read(_COUNT), 0))
            self.bind(region.params, parameters)
            self.region(region)

        self._loops.append(loop)
        results = b.loop(self.lookup(loop.args), body)
        self._loops.pop()
        if not loop.contents.ops.isdisjoint(_ENDINGS):
            if not self._loops:
                self._report()
            b.if_(b.ne(*b.load(self._has_returned, 0, _WORD, I32), 0), self._leave)
        return results

    def _leave(self) -> None:
        if self._loops:
            self.b.break_(*self.b.undefined(self._loops[-1].types))
        else:
            self.b.return_()

    def _read(self, word: int) -> Value:
        return self.b.load(self._probe, word, _WORD, I32)[0]

    def _report(self) -> None:
        b, wanted = self.b, self._read(_COUNT)

        def step(count: Value, ones: Value) -> Values:
            ones = b.add(b.shl(ones, 1), 1)
            b.break_if(b.ule(wanted, count), ones)
            return b.add(count, 1), ones

        (ones,) = b.loop((Const(I32, 1), Const(I32, 0)), step)
        b.if_(b.ne(ones, 2**_ITERATIONS - 1), lambda: b.store(self._probe, _REPORT, _WORD, Const(I32, 1)))
