"""Reads DXIL, the compiled form of Direct3D 12's shaders.

`container` finds the bitcode, and `interface` reads its metadata. `translate` turns the code into IR with the tables in
`operations`, and `stages` has the translators of the stages that need more.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from anylane import ir
from anylane.bitcode.bitstream import decoding
from anylane.bitcode.module import Module, read_module
from anylane.errors import UnsupportedError
from anylane.frontends import Source
from anylane.frontends.dxil.container import Parts, read_parts
from anylane.frontends.dxil.interface.bindings import declared_bindings
from anylane.frontends.dxil.interface.entries import Entry, plain_name, read_entries
from anylane.frontends.dxil.interface.resources import Resources
from anylane.frontends.dxil.interface.root_signature import RootSignature, read_root_signature
from anylane.frontends.dxil.interface.signatures import Signatures
from anylane.frontends.dxil.interface.subobjects import GLOBAL, LOCAL, Subobjects
from anylane.frontends.dxil.operations.denormals import flush_all
from anylane.frontends.dxil.operations.pixels import leave_out_helpers
from anylane.frontends.dxil.stages import ray_stages
from anylane.frontends.dxil.stages.hull import HullTranslator
from anylane.frontends.dxil.stages.payloads import AmplificationTranslator, MeshTranslator
from anylane.frontends.dxil.stages.shader_record import ShaderRecord
from anylane.frontends.dxil.translate import OPERATIONS, Translator, needs_square_quads
from anylane.ir.interface import RayInterface
from anylane.passes.cleanup.branches import simplify_branches
from anylane.passes.threads.regroup import threads_cooperate
from anylane.wording import listing

TRANSLATORS: dict[str, type[Translator]] = {
    **ray_stages.TRANSLATORS,
    "hull": HullTranslator,
    "mesh": MeshTranslator,
    "amplification": AmplificationTranslator,
}
"""For the stages that need more than a table of operations."""


def read(data: bytes) -> dict[str, Source]:
    """The entry points of a container, or of bare bitcode."""
    parts = read_parts(data)
    module = read_module(parts.code)
    for variable in module.globals:
        variable.name = plain_name(variable.name)
    subobjects = Subobjects(parts.runtime_data)
    return {entry.name: _EntryPoint(parts, module, entry, subobjects) for entry in read_entries(module)}


class _EntryPoint:
    def __init__(self, parts: Parts, module: Module, entry: Entry, subobjects: Subobjects) -> None:
        self.name = entry.name
        self._parts = parts
        self._module = module
        self._entry = entry
        self._subobjects = subobjects

    @cached_property
    def interface(self) -> ir.Interface:
        entry = self._entry
        return ir.Interface(
            entry.stage,
            tuple(resource for resource in self._resources.interface if not self._record.holds(resource)),
            entry.group_size,
            entry.wave_sizes,
            whole_groups=needs_square_quads(entry, self._resources),
            root_parameters=self._root_signature.parameters,
            static_samplers=self._root_signature.samplers,
            inputs=self._signatures.input_ports,
            outputs=self._signatures.output_ports,
            early_tests=entry.early_tests,
            primitives=entry.state.primitives,
            rays=self._ray_interface() if entry.stage in ir.rays.STAGES else None,
            subobjects=self._subobjects.all,
        )

    def build(self, constants: Mapping[int | str, object], group_size: ir.Size, cut: ir.Cut) -> ir.Module:
        entry = self._entry
        if entry.stage not in OPERATIONS:
            raise UnsupportedError(
                f"{entry.name!r} is a {entry.stage.replace('_', ' ')} shader, and only {listing(OPERATIONS)} shaders "
                "can be translated; `anylane inspect` lists its resources"
            )
        translator = TRANSLATORS.get(entry.stage, Translator)(entry, self._resources, self._signatures)
        with decoding():
            function = replace(translator.run(entry.function), name=entry.name)
        module = ir.Module(function, self.interface, tuple(translator.notes))
        self._root_signature.check_samplers({resource.slot for resource in module.resources})
        module = self._record.read_constants(module)
        if entry.stage == "compute" and threads_cooperate(module):
            # Direct3D runs only whole groups, so nothing in the shader allows for threads that are missing.
            module = replace(module, interface=replace(module.interface, whole_groups=True))
        if entry.stage == "fragment" and "waveops-include-helper-lanes" not in entry.function.attributes.strings:
            module = leave_out_helpers(module)
        return simplify_branches(flush_all(module) if entry.denormal_mode == "ftz" else module)

    def _ray_interface(self) -> RayInterface:
        with decoding():
            sizes = ray_stages.passed_sizes(self._entry, self._resources.calls)
        return RayInterface(*sizes, self._record.size, self._associated(LOCAL).parameters)

    def _associated(self, kind: str) -> RootSignature:
        is_traced = self._entry.stage in ir.rays.STAGES
        return self._subobjects.root_signature(kind, self.name) if is_traced else RootSignature()

    @cached_property
    def _record(self) -> ShaderRecord:
        return ShaderRecord(self._associated(LOCAL).parameters)

    @cached_property
    def _root_signature(self) -> RootSignature:
        """With the static samplers of the local one."""
        data = self._entry.root_signature or self._parts.root_signature
        shared, local = read_root_signature(data) if data else self._associated(GLOBAL), self._associated(LOCAL)
        return RootSignature(shared.parameters, shared.declared + local.declared).seen_by(self._entry.stage)

    @cached_property
    def _signatures(self) -> Signatures:
        with decoding():
            return Signatures(self._entry, self._resources.calls)

    @cached_property
    def _resources(self) -> Resources:
        reflected = read_module(self._parts.reflection) if self._parts.reflection else self._module
        with decoding():
            declared = declared_bindings(self._module, reflected, self._entry.minimum_precision)
            return Resources(self._entry, declared, {sampler.slot for sampler in self._root_signature.samplers})
