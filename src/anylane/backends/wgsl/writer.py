"""Puts a WGSL module together: directives, types, bindings, variables, the entry point, and then what it calls."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from anylane.backends import Target
from anylane.backends.bindings import Place
from anylane.backends.wgsl import prelude
from anylane.backends.wgsl.ports import EXTENSIONS
from anylane.backends.wgsl.scope import Scope
from anylane.backends.wgsl.spellings import INPUTS
from anylane.backends.wgsl.statements import Body
from anylane.backends.wgsl.syntax import UINT, block, vector_type
from anylane.ir import Function, Resource, ops


def write_module(scope: Scope, places: Mapping[Resource, Place], features: Collection[str], target: Target) -> str:
    functions = [_entry_point(scope), *(text for helper in scope.helpers for text in _helper(helper, scope))]
    sections = [
        "\n".join(_directives(scope, features, target)),
        *(text for struct in scope.ports for text in struct.declaration()),
        *(text for memory in scope.memory.values() for text in memory.structs()),
        "\n".join(scope.overrides.declarations()),
        "\n".join(_bindings(scope, places)),
        "\n".join(_variables(scope, target)),
        *functions,
        *(text for memory in scope.memory.values() for text in memory.functions()),
        *prelude.definitions(scope.called),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _directives(scope: Scope, features: Collection[str], target: Target) -> Iterator[str]:
    if "shader-f16" in features:
        yield "enable f16;"
    yield from (f"enable {name.replace('-', '_')};" for name in EXTENSIONS if name in features)
    # naga has subgroups without being asked, and knows neither line.
    if "subgroups" in features and target.arch != "naga":
        yield "enable subgroups;"
        yield "diagnostic(off, subgroup_uniformity);"
    if not scope.module.ops.isdisjoint((*ops.DERIVATIVES, ops.TEXTURE_SAMPLE_IMPLICIT)):
        yield "diagnostic(off, derivative_uniformity);"


def _bindings(scope: Scope, places: Mapping[Resource, Place]) -> Iterator[str]:
    roots = {root.resource: root for root in scope.module.roots}
    for resource, (group, binding) in places.items():
        root = roots[resource]
        opaque = scope.opaque.get(root)
        (declaration,) = (
            [f"var {opaque.name}: {opaque.type};"] if opaque else scope.memory[root].declaration(scope.overrides)
        )
        yield f"@group({group}) @binding({binding}) {declaration}"


def _variables(scope: Scope, target: Target) -> Iterator[str]:
    for root, memory in scope.memory.items():
        if not root.resource:
            # naga copies a constant array wherever it is indexed, and lavapipe takes minutes over a dozen copies.
            yield from memory.declaration(scope.overrides, copies_constants=target.arch == "naga")


def _entry_point(scope: Scope) -> str:
    inputs = [f"{struct.variable}: {struct.type}" for struct in scope.ports[:1] if struct.fields]
    inputs += [
        f"@builtin({INPUTS[builtin].builtin}) {name}: {vector_type(UINT, INPUTS[builtin].width)}"
        for builtin, name in scope.inputs.items()
    ]
    parameters = "".join(inputs) if len(inputs) < 2 else "".join(f"\n    {each}," for each in inputs) + "\n"
    header, body = f"{_stage(scope)}\nfn {scope.entry_point}({parameters})", Body(scope.module.entry, scope).lines()
    for outputs in scope.ports[1:]:
        if outputs.fields:
            # A function with a result must be seen to end in a return, even after a loop that threads never leave.
            ending = [] if body[-1].startswith("return") else [f"return {outputs.variable};"]
            header, body = f"{header} -> {outputs.type}", [f"var {outputs.variable}: {outputs.type};", *body, *ending]
    return "\n".join(block(header, body))


def _stage(scope: Scope) -> str:
    if sides := scope.module.interface.open_sides:
        return f"@compute @workgroup_size({scope.overrides.product(sides)})"
    size = list(scope.module.interface.group_size or ())
    while size[1:] and size[-1] == 1:
        size.pop()
    return f"@{scope.module.interface.stage}" + f" @workgroup_size({', '.join(map(str, size))})" * bool(size)


def _helper(helper: Function, scope: Scope) -> Iterator[str]:
    signature, body = scope.helpers[helper], Body(helper, scope)
    if signature.is_struct:
        fields = [f"{name}: {type}," for name, type in zip(signature.fields, signature.results, strict=True)]
        yield "\n".join(block(f"struct {signature.type}", fields))
    parameters = ", ".join(f"{parameter}: {parameter.type}" for parameter in body.parameters)
    header, lines = f"fn {signature.name}({parameters})", body.lines()
    if signature.results:
        header += f" -> {signature.type}"
        lines += [] if lines[-1].startswith("return") else [f"return {signature.type}();"]
    yield "\n".join(block(header, lines))
