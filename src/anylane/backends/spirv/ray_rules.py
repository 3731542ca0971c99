"""Closes the gaps where Vulkan leaves ray tracing undefined and the IR does not."""

from __future__ import annotations

from math import inf

from anylane.backends import Target
from anylane.backends.situation import Situation
from anylane.backends.spirv.features import RAY_PIPELINE, RAY_QUERY, has
from anylane.errors import LaunchError, UnsupportedError
from anylane.ir import (
    FALSE,
    I32,
    Access,
    Builder,
    Const,
    Inst,
    Module,
    Produced,
    Root,
    Slot,
    Space,
    Value,
    apply_rules,
    rays,
    root_of,
)
from anylane.ir.sizes import WORD
from anylane.passes.cleanup.promote import promote_variables
from anylane.passes.numbers.membership import is_among

_SCENE_AT = {rays.TRACE_RAY: 0, rays.QUERY_START: 2}
_SCENE_TO_MASK = 2


def fit_rays(module: Module, target: Target, launch: Situation) -> Module:
    """Comes before resource arrays are guarded, which would drop a ray where it must miss."""
    needs = {RAY_PIPELINE: module.interface.stage in rays.STAGES, RAY_QUERY: not module.ops.isdisjoint(rays.QUERY_OPS)}
    for feature, needed in needs.items():
        if needed and not has(target, feature):
            raise UnsupportedError(
                f"ray tracing needs the Vulkan feature {feature}, which the target lacks; "
                "emit an al.RayPipeline that has this shader, which needs none"
            )
    _check_local_descriptors(module, target)
    return _stay_finished(_miss_outside_arrays(module, target, launch))


def _check_local_descriptors(module: Module, target: Target) -> None:
    """Direct3D finds these through each shader record. A host that places one itself says that all records agree."""
    parameters = module.interface.rays.local_parameters if module.interface.rays else ()
    spans: list[tuple[Slot, float]] = [(each.slot, 1) for each in parameters if each.slot and each.kind != "constants"]
    spans += [(each.slot, each.count or inf) for table in parameters for each in table.ranges]
    for resource in module.resources:
        family, first, space = resource.slot
        registers = [(slot.number, count) for slot, count in spans if (slot.family, slot.space) == (family, space)]
        is_local = any(start - (resource.count or inf) < first < start + count for start, count in registers)
        if is_local and resource.name not in target.bindings:
            raise UnsupportedError(
                f"{resource.name!r} is a descriptor of a local root signature, so each shader record may have its "
                "own, which a Vulkan binding cannot; index an array of them by a local root constant, or, if all "
                f"records have the same one, place it with bindings={{{resource.name!r}: (SET, BINDING)}}"
            )


def _miss_outside_arrays(module: Module, target: Target, launch: Situation) -> Module:
    """Such a ray goes through a scene that exists, with a mask that no instance matches."""

    def rule(b: Builder, inst: Inst) -> Produced:
        args, place = list(inst.args), _SCENE_AT[inst.op]
        element, array = args[place].inst, root_of(args[place]).resource
        assert array
        length = array.count or target.array_sizes.get(array.name)
        if element is None or length is None:
            return None
        if not (bound := launch.elements.get(array.name, range(length))):
            raise LaunchError(f"{array.name!r} has no acceleration structure; bind at least one")
        root, index = element.args
        exists = is_among(b, index, bound)
        with b.flagged(element.flags):
            args[place] = b.element(root, b.select(exists, index, bound[0]))
        args[place + _SCENE_TO_MASK] = b.select(exists, args[place + _SCENE_TO_MASK], 0)
        return b.append(inst.op, tuple(args), inst.types)

    return apply_rules(module, dict.fromkeys(_SCENE_AT, rule))


def _stay_finished(module: Module) -> Module:
    """Vulkan does not let a query proceed once it has said that there is no candidate."""
    queries = {inst.root for inst in module.instructions if inst.op is rays.QUERY_PROCEED}
    if not queries:
        return module
    running = {root: Root("query_running", Space.PRIVATE, WORD * root.size, b"\0") for root in queries}

    def start(b: Builder, inst: Inst) -> None:
        if inst.root in running:
            b.store(running[inst.root], inst.args[1], Access(WORD), Const(I32, 1))

    def proceed(b: Builder, inst: Inst) -> Value:
        flag = running[inst.root], inst.args[1], Access(WORD)
        (more,) = b.if_(b.ne(*b.load(*flag, I32), 0), lambda: b.append(inst.op, inst.args, inst.types), lambda: FALSE)
        b.store(*flag, b.zext(more, I32))
        return more

    return promote_variables(apply_rules(module, {rays.QUERY_START: start, rays.QUERY_PROCEED: proceed}))
