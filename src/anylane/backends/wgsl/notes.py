"""The ways in which WGSL cannot be held to the IR's results."""

from __future__ import annotations

from anylane.backends import Target
from anylane.backends.float_notes import loose_float_notes
from anylane.backends.layout import Layout, SamplerEntry
from anylane.ir import F16, Module, ops
from anylane.passes.numbers.opaque_floats import float_types
from anylane.passes.subgroups.lanes import observes_subgroups

_BY_OPS = (
    (
        set(ops.MATHLIB_OPS),
        "maths functions are WebGPU's own, with the accuracy and the ranges that the WGSL specification gives them",
    ),
    ({ops.TEXTURE_SAMPLE, ops.TEXTURE_SAMPLE_IMPLICIT}, "texture filtering has the precision of the GPU"),
)
_BY_STAGE = (
    ("vertex", "clip space is the source's own, with y up and z from 0 to 1, so nothing is flipped"),
    (
        "vertex",
        "a triangle's front is counter-clockwise by default in WebGPU; set frontFace to cw to keep the source's",
    ),
)
_FINITE = (
    "code that is not precise may give any result for an infinity or a NaN, except in tests for them, minima, maxima "
    "and conversions to integers"
)
_FLUSHED = "a GPU may flush denormals to zero, and WebGPU has no way to forbid it"
_HALVES = "with shader-f16, a half may round either way, lose its denormals, and be anything once it overflows"
_SUBGROUPS = (
    "subgroups are the GPU's own: WGSL does not promise which threads form one, nor that they meet again after a "
    "branch; leave subgroups out of features to have them emulated"
)


def notes_on(source: Module, lowered: Module, layout: Layout, target: Target) -> tuple[str, ...]:
    loose, strict = (float_types(source, strict) for strict in (False, True))
    notes = [*loose_float_notes(source, target, "WebGPU"), *[_FINITE] * bool(loose), *[_FLUSHED] * bool(loose | strict)]
    notes += [note for causes, note in _BY_OPS if not lowered.ops.isdisjoint(causes)]
    notes += [_HALVES] * (F16 in lowered.types) + [_SUBGROUPS] * observes_subgroups(lowered)
    notes += [note for stage, note in _BY_STAGE if stage == lowered.interface.stage]
    notes += [
        f"{binding.name!r} reads a depth or integer texture without comparing, so WebGPU lets it filter no texture"
        for binding in layout.bindings
        if binding.entry == SamplerEntry("non-filtering")
    ]
    return (*lowered.notes, *notes)
