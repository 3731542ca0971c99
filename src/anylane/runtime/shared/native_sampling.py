"""Keeps a launch on a GPU's own textures where its samplers fall short, by filtering those lookups in the code."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace

from anylane.backends.driver_faults import BLURS_ANISOTROPY, LOSES_INFINITIES, Fault
from anylane.ir import Inst, Module, Shape, ops
from anylane.ir.formats import Format
from anylane.ir.sampler import Address, Filter
from anylane.passes.textures.software.loads import Fixed, Pair, look_up_by_loads, lookups_of
from anylane.passes.textures.software.surface import Storage
from anylane.runtime import Arguments
from anylane.runtime.shared.kept import Kept
from anylane.runtime.textures import Sampler, Texture, image_of

Lacks = Callable[[Sampler, Sequence[Inst]], bool]
"""Whether a device cannot do a pair's lookups through a sampler of its own."""


class NativeSampling:
    def __init__(self, module: Module) -> None:
        # The launch's arguments have the static samplers, or others in their place.
        self._module = replace(module, interface=replace(module.interface, static_samplers=()))
        self._lookups = lookups_of(module)
        self._lock = threading.Lock()
        self._lowered: Kept[Hashable, Module] = Kept()

    def fit(self, arguments: Arguments, lacks: Lacks, faults: Collection[Fault]) -> Module | None:
        """A module whose remaining samplers the device has. Without one, the launch needs software textures."""
        pairs: dict[Pair, Fixed] = {}
        for pair, lookups in self._lookups.items():
            if (fixed := _bound_to(pair, arguments)) is None:
                return None
            format = fixed.storage.format
            if any(lacks(each, lookups) or _differs(each, format, pair, lookups, faults) for each in fixed.samplers):
                if pair.texture.shape is Shape.CUBE:
                    return None
                pairs[pair] = fixed
        with self._lock:
            if (module := self._lowered.get(key := tuple(pairs.items()))) is None:
                module = self._lowered[key] = look_up_by_loads(self._module, pairs)
            return module


def _bound_to(pair: Pair, arguments: Arguments) -> Fixed | None:
    """None unless every element is there, and the textures have one format."""
    textures, given = arguments[pair.texture.name], arguments[pair.sampler.name]
    images = [image_of(each, pair.texture) for each in textures if isinstance(each, Texture)]
    samplers = [each for each in given if isinstance(each, Sampler) and (each.compare or not pair.sampler.comparison)]
    is_whole = samplers and len(samplers) == len(given) and len(images) == len(textures)
    if not is_whole or len({image.format for image in images}) != 1:
        return None
    return Fixed(Storage(images[0].format, any(image.extent.levels > 1 for image in images)), tuple(samplers))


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
