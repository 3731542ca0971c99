"""Keeps a launch on a GPU's own textures where its samplers fall short, by filtering those lookups in the code."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from anylane.backends.driver_faults import BLURS_ANISOTROPY, LOSES_INFINITIES, Fault
from anylane.ir import Inst, Module, Shape, ops
from anylane.ir.formats import Format
from anylane.ir.sampler import Address, Filter
from anylane.passes.textures.software.loads import Fixed, Pair, look_up_by_loads, lookups_of
from anylane.passes.textures.software.surface import Storage
from anylane.runtime.software_textures import TextureKinds
from anylane.runtime.textures import Sampler

Lacks = Callable[[Sampler, Sequence[Inst]], bool]
"""Whether a device cannot do a pair's lookups through a sampler of its own."""


Filtered = tuple[tuple[Pair, Fixed], ...]


def pairs_to_filter(module: Module, kinds: TextureKinds, lacks: Lacks, faults: Collection[Fault]) -> Filtered | None:
    """Those whose samplers the device does not have. None means that the launch needs software textures."""
    pairs: dict[Pair, Fixed] = {}
    for pair, lookups in lookups_of(module).items():
        if (fixed := _bound_to(pair, kinds)) is None:
            return None
        format = fixed.storage.format
        if any(lacks(each, lookups) or _differs(each, format, pair, lookups, faults) for each in fixed.samplers):
            if pair.texture.shape is Shape.CUBE:
                return None
            pairs[pair] = fixed
    return tuple(pairs.items())


def filter_in_code(module: Module, pairs: Filtered) -> Module:
    # The launch's arguments have the static samplers, or others in their place.
    return look_up_by_loads(replace(module, interface=replace(module.interface, static_samplers=())), dict(pairs))


def _bound_to(pair: Pair, kinds: TextureKinds) -> Fixed | None:
    """None unless every element is there, and the textures have one format."""
    given = dict(kinds.textures)[pair.texture.name], dict(kinds.samplers)[pair.sampler.name]
    textures, samplers = [each for each in given[0] if each], tuple(each for each in given[1] if each)
    is_whole = samplers and (len(textures), len(samplers)) == tuple(map(len, given))
    if not is_whole or len({each.format for each in textures}) != 1:
        return None
    return Fixed(Storage(textures[0].format, any(each.mipmapped for each in textures)), samplers)


def _differs(sampler: Sampler, format: Format, pair: Pair, lookups: Sequence[Inst], faults: Collection[Fault]) -> bool:
    """Whether a GPU's result may be plainly another than Direct3D's, and not just less precise."""
    if format.narrowed and Address.BORDER in sampler.address:
        return True
    if not any(inst.op in (ops.TEXTURE_SAMPLE, ops.TEXTURE_SAMPLE_IMPLICIT) for inst in lookups):
        return False
    # Vulkan does not round a coordinate before it picks the nearest texel, so at an edge it picks the one before.
    if Filter.NEAREST in (sampler.min_filter, sampler.mag_filter) and pair.texture.shape is not Shape.CUBE:
        return True
    blends_floats = Filter.LINEAR in sampler.filters and format.encoding.has_infinities and not sampler.compare
    return (blends_floats and LOSES_INFINITIES in faults) or (sampler.max_anisotropy > 1 and BLURS_ANISOTROPY in faults)
