"""WGSL has no memory fence but its barriers, and those order nothing between groups."""

from __future__ import annotations

from anylane.backends import Target
from anylane.errors import UnsupportedError
from anylane.ir import Fence, Inst, Module, Produced, Rewriter, ops
from anylane.passes.analysis.uniformity import Spread, Uniformity

_ATOMICS = ops.ATOMIC, ops.COMPARE_EXCHANGE


def fences_as_barriers(module: Module, target: Target) -> Module:
    """A fence that only part of a group reaches is left out. Unless it hands data over, no thread can tell."""
    if not target.atomics_fence and (name := _handed_over(module)):
        raise UnsupportedError(
            f"the program hands {name!r} from one group to another with a fence and an atomic, and WGSL has no such "
            "fence; split it into two launches, or use vulkan"
        )
    return _Fences(module).run() if ops.FENCE in module.ops else module


def _handed_over(module: Module) -> str | None:
    """A coherent resource that is written, then fenced, and read by threads which an atomic has told so."""
    if not any(resource.coherent for resource in module.resources):
        return None
    code, used = module.instructions, {arg for inst in module.instructions for arg in inst.args}
    heeded = [inst for inst in code if inst.op.reads and not used.isdisjoint(inst.results) and inst.args]
    if not any(inst.op in _ATOMICS and inst.writes_resource for inst in heeded):
        return None
    written: list[Inst] = []
    fenced: list[Inst] = []
    for inst in code:
        if isinstance(inst.attr, Fence) and Fence.DEVICE in inst.attr:
            fenced = [each for each in written if any(read.args[0] is each.args[0] for read in heeded)]
        elif inst.writes_resource:
            if fenced and inst.op in _ATOMICS:
                return fenced[0].root.name
            if inst.root.resource and inst.root.resource.coherent:
                written.append(inst)
    return None


class _Fences(Rewriter):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._uniformity = Uniformity(module)

    def rewrite(self, inst: Inst) -> Produced:
        if inst.op is not ops.FENCE:
            return super().rewrite(inst)
        together = self.module.interface.group_size and self._uniformity.control(inst) is Spread.GROUP
        return self.b.append(ops.BARRIER, (), attr=inst.attr) if together else None
