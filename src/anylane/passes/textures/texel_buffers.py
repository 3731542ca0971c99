"""Turns texel buffers into plain buffers of the same name and slot, with the format's conversions in the code.

No target then needs texel buffers of its own, which WebGPU lacks.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import gcd

from anylane.ir import I32, Builder, Const, Inst, Kind, Module, Produced, Rewriter, Role, Root, Value, Values, ops
from anylane.ir.formats import Format, implied_format
from anylane.passes.textures.resource_states import States, as_plain_buffer
from anylane.passes.textures.texels import all_channels, load_channels, store_texel, update_texel


def lower_texel_buffers(module: Module, formats: Mapping[str, Sequence[Format | None]] | None = None) -> Module:
    """`formats` has the format of each element of a resource, by name. The default is what its declaration implies."""
    states: dict[str, States[Format]] = {}
    resources = {}
    for resource in module.interface.resources:
        resources[resource.name] = resource
        if resource.kind is Kind.TEXEL_BUFFER:
            assert resource.texel is not None
            given = (formats or {}).get(resource.name, [implied_format(resource.texel)])
            states[resource.name] = States(resource.name, given)
            size = gcd(*(format.size for format in given if format))
            resources[resource.name] = replace(as_plain_buffer(resource), size=size)
    if not states:
        return module

    def rule(b: Builder, inst: Inst) -> Produced:
        assert inst.root.resource is not None
        if (known := states.get(inst.root.resource.name)) is None:
            return None
        return known.specialise(b, inst.args[0], inst.types, partial(_ACCESSES[inst.op], b, inst))

    rewriter = Rewriter(module, dict.fromkeys(_ACCESSES, rule))
    for root in module.roots:
        if root.resource and root.resource.name in states:
            rewriter.values[root] = Root.of(resources[root.resource.name])
    return replace(rewriter.run(), interface=replace(module.interface, resources=tuple(resources.values())))


def _index(inst: Inst) -> Value:
    return inst.operands(Role.COORDINATE)[0]


def _length(b: Builder, inst: Inst, format: Format) -> Value:
    return b.apply(ops.LENGTH, inst.args[0], attr=format.size)


def _size(b: Builder, inst: Inst, format: Format) -> Values:
    return (_length(b, inst, format), *[Const(I32, 1)] * (len(inst.results) - 1))


def _load(b: Builder, inst: Inst, format: Format) -> Values:
    channels = load_channels(b, inst.args[0], _index(inst), format, inst.types[0])
    return all_channels(b, channels, b.ult(_index(inst), _length(b, inst, format)))


def _store(b: Builder, inst: Inst, format: Format) -> Values:
    store_texel(b, inst, _index(inst), format)
    return ()


def _atomic(b: Builder, inst: Inst, format: Format) -> Values:
    return update_texel(b, inst, _index(inst), format)


_ACCESSES = {ops.TEXTURE_SIZE: _size, ops.TEXTURE_LOAD: _load, ops.TEXTURE_STORE: _store, ops.TEXTURE_ATOMIC: _atomic}
