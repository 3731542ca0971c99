"""The ways in which Vulkan cannot be held to the IR's results."""

from __future__ import annotations

from collections.abc import Iterator

from anylane.backends.float_notes import loose_float_notes
from anylane.backends.spirv.features import FLOAT_CONTROLS, RECONVERGENCE, allows, has
from anylane.backends.spirv.grammar import Capability
from anylane.backends.spirv.spellings.arithmetic import APPROXIMATE_FUNCTIONS
from anylane.backends.spirv.subgroups import has_full_subgroups
from anylane.backends.spirv.writer import Writer
from anylane.ir import F64, Module, ops
from anylane.passes.numbers.opaque_floats import float_types
from anylane.passes.subgroups.lanes import observes_subgroups

_BY_OPS = (
    (set(APPROXIMATE_FUNCTIONS), "some maths functions are the device's own, with the accuracy that Vulkan gives them"),
    ({ops.TEXTURE_SAMPLE, ops.TEXTURE_SAMPLE_IMPLICIT}, "texture filtering has the precision of the device"),
)
_WITHOUT_CONTROL = {
    Capability.SignedZeroInfNanPreserve: "code that is not precise may lose a NaN, an infinity or the sign of a zero",
    Capability.DenormPreserve: "denormals may be flushed to zero",
    Capability.RoundingModeRTE: "a result may be rounded toward zero",
}


def _on_floats(source: Module, w: Writer) -> Iterator[str]:
    loose, strict = (float_types(source, strict) for strict in (False, True))
    yield from loose_float_notes(source, w.target, "Vulkan")
    if F64 in strict and not allows(w.target, Capability.Int64):
        yield "without shaderInt64, doubles are divided as the device does it, and may be simplified though precise"
    for control, effect in _WITHOUT_CONTROL.items():
        types = (loose if control is Capability.SignedZeroInfNanPreserve else loose | strict) & w.module.types
        features = FLOAT_CONTROLS[control].items()
        if lacking := [feature for type, feature in features if type in types and not has(w.target, feature)]:
            yield f"without {' and '.join(lacking)}, {effect}"


def notes_on(source: Module, w: Writer) -> tuple[str, ...]:
    module, needed = w.module, w.asm.features
    notes = [*_on_floats(source, w), *(note for causes, note in _BY_OPS if not module.ops.isdisjoint(causes))]
    if observes_subgroups(module):
        if not has_full_subgroups(module, w.target):
            notes.append("subgroups are the device's own, and Vulkan does not promise which threads form one")
        if RECONVERGENCE not in needed:
            notes.append(f"without {RECONVERGENCE}, the lanes of a subgroup need not meet again after a branch")
        if any(inst.op in ops.COMBINING_OPS and inst.result.type.is_float for inst in module.instructions):
            notes.append("subgroup sums and products of floats are taken in the device's order, in at least 32 bits")
    return (*module.notes, *notes)
