"""Keeps a ray tracing shader within its pipeline, where Vulkan would jump to no shader or overrun a ray's memory.

An index past the binding table runs nothing. Each payload gets a first word that says how deep its shader is, and how
many words its caller gave. A shader that would go past either limit stops short, and tells the host.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from anylane.errors import LaunchError
from anylane.ir import (
    I32,
    Access,
    Const,
    Inst,
    Kind,
    Module,
    Produced,
    Resource,
    Rewriter,
    Root,
    Slot,
    Value,
    Values,
    rays,
)
from anylane.ir.rays import RayValue
from anylane.ir.sizes import WORD
from anylane.passes.cleanup.dead_code import remove_dead_code
from anylane.runtime.rays import Trace

FAULTS = Resource("anylane.ray_faults", Kind.BUFFER, Slot("", 0), writable=True)

_DEEPEST_CALL = 31
_MESSAGES = (
    "traces a ray past MaxTraceRecursionDepth; raise that in RayTracingPipelineConfig",
    f"nests callable shaders more than {_DEEPEST_CALL} deep; end the recursion sooner",
    "uses more of a payload than its caller gave; declare the same struct in both",
)
_DEEP_RAY, _DEEP_CALL, _SHORT_PAYLOAD = range(len(_MESSAGES))

# Where each field of a payload's first word starts.
_RAY_DEPTH, _CALL_DEPTH, _WORDS = 0, 8, 16
_FIELD = 0xFF
_MISS_INDEX = 0xFFFF
"""The bits that count."""


NO_FAULTS = bytes(WORD * len(_MESSAGES))
"""What a shader tells the host is a word for each fault, which is set if that happened."""


def raise_first(shader: str, words: Sequence[int]) -> None:
    for word, message in zip(words, _MESSAGES, strict=True):
        if word:
            raise LaunchError(f"{shader!r} {message}")


def guard(module: Module, trace: Trace) -> Module:
    interface = module.interface
    assert interface.rays
    # A trace is given one resource for each register, whichever root signature has it.
    shared = replace(interface.rays, payload_size=interface.rays.payload_size + WORD, local_parameters=())
    guarded = _Guards(remove_dead_code(module), trace).run()
    return replace(guarded, interface=replace(interface, rays=shared, resources=(*interface.resources, FAULTS)))


def _touches_payload(inst: Inst) -> bool:
    return inst.op is rays.WRITE_PAYLOAD or (inst.op is rays.RAY_VALUE and inst.attr is RayValue.PAYLOAD)


class _Guards(Rewriter):
    def __init__(self, module: Module, trace: Trace) -> None:
        super().__init__(module)
        self._trace = trace
        self._faults = Root.of(FAULTS)
        self._header: Value = Const(I32, 0)

    def begin(self) -> None:
        if self.module.interface.stage not in ("ray_generation", "intersection"):
            self._receive()

    def _receive(self) -> None:
        b = self.b
        (self._header,) = b.append(rays.RAY_VALUE, (Const(I32, 0),), (I32,), RayValue.PAYLOAD)
        places = [inst.args[0] for inst in self.module.instructions if _touches_payload(inst)]
        used = max((place.bits + 1 for place in places if isinstance(place, Const)), default=0)

        def stop() -> None:
            self._report(_SHORT_PAYLOAD)
            b.return_()

        if used:
            b.if_(b.ult(b.lshr(self._header, _WORDS), used), stop)

    def _report(self, fault: int) -> None:
        self.b.store(self._faults, fault, Access(WORD), Const(I32, 1))

    def rewrite(self, inst: Inst) -> Produced:
        b, args, trace = self.b, self.lookup(inst.args), self._trace
        if _touches_payload(inst):
            return b.append(inst.op, (b.add(args[0], 1), *args[1:]), inst.types, inst.attr)
        own, payload = args[: len(args) - len(inst.results)], args[len(args) - len(inst.results) :]
        if inst.op is rays.TRACE_RAY:
            scene, flags, mask, offset, stride, miss, *ray = own
            miss = b.umin(b.and_(miss, _MISS_INDEX), len(trace.misses))
            operands = scene, b.or_(flags, trace.flags), mask, offset, stride, miss, *ray
            return self._descend(inst, operands, payload, _RAY_DEPTH, trace.recursion_depth, _DEEP_RAY)
        if inst.op is rays.CALL_SHADER:
            return b.if_(
                b.ult(own[0], len(trace.callables)),
                lambda: self._descend(inst, own, payload, _CALL_DEPTH, _DEEPEST_CALL, _DEEP_CALL),
                lambda: payload,
            )
        return super().rewrite(inst)

    def _descend(self, inst: Inst, operands: Values, payload: Values, field: int, most: int, fault: int) -> Values:
        b = self.b

        def run() -> Values:
            header = b.add(b.and_(self._header, (1 << _WORDS) - 1), 1 << field | len(payload) << _WORDS)
            return b.append(inst.op, (*operands, header, *payload), (I32, *inst.types))[1:]

        def refuse() -> Values:
            self._report(fault)
            return payload

        return b.if_(b.ult(b.and_(b.lshr(self._header, field), _FIELD), most), run, refuse)
