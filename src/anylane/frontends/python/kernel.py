"""Compiles a kernel for the forms of its arguments and a group size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TypeVar

from anylane.errors import OwnFaults
from anylane.frontends.python import parameters
from anylane.frontends.python.builder import KernelBuilder
from anylane.frontends.python.conversions import assignable
from anylane.frontends.python.frame import Compilation
from anylane.frontends.python.loops import FunctionCompiler
from anylane.frontends.python.messages import Log
from anylane.frontends.python.parameters import ArrayForm, FixedForm, Form, Parameter, ValueForm
from anylane.frontends.python.source import error_at, syntax_of
from anylane.frontends.python.surroundings import Surroundings, Watch
from anylane.ir import Interface, Kind, Member, Module, Resource, Root, Size, Slot, ops
from anylane.ir.sizes import ROW, round_up
from anylane.language import subgroup, types
from anylane.language.functions import Definition
from anylane.passes.cleanup.branches import simplify_branches
from anylane.passes.cleanup.steady_values import remove_steady_values
from anylane.passes.memory.aliases import replace_resources

BLOCK = "anylane_arguments"
"""The name of the constant buffer."""

_PRINTED_WORDS, _FAILED_WORDS = 1 << 18, 1 << 12


@dataclass(frozen=True, eq=False)
class Code:
    """What a device runs."""

    module: Module
    """Only the arrays that it writes are writable."""
    printed: Log | None
    failed: Log | None

    def block(self, numbers: bytes) -> bytes:
        """The constant buffer, from the parts that the arguments give. Every launch must ask for it."""
        return numbers.ljust(round_up(len(numbers), ROW), b"\0")


class CompiledKernel:
    def __init__(self, code: Code, watch: Watch) -> None:
        self._code = code
        self.watch = watch
        self.module = code.module
        """The code that is emitted."""
        self.group_size = code.module.group_size
        self.is_sized = False
        """Whether `code_for` looks at the extent."""

    def code_for(self, numbers: bytes, extent: int) -> Code:
        """The code that is right for these numbers, and for at most `extent` threads along any axis.

        Every launch must ask, since Python's numbers are given fewer bits where the launch's own are small enough.
        The answers are few, and the same code is the same object. Where the grid is not known, give 2**31 - 1.
        """
        return self._code


def interface_of(kernel: Sequence[Parameter], forms: Sequence[Form | None], group_size: Size | None) -> Interface:
    """An array's slot is its position among the parameters, and the constant buffer comes after them all."""
    resources, members = [], list[Member]()
    offsets = [0, *accumulate(parameters.size_of(form) if form else 0 for form in forms)]
    for position, (parameter, form) in enumerate(zip(kernel, forms, strict=True)):
        name, slot = parameter.name, Slot("buffer", position)
        if form is None and not parameter.is_constant:
            resources.append(Resource(name, Kind.BUFFER, slot, True))
        elif isinstance(form, ArrayForm):
            element = parameters.member_of(name, form.element, 0)
            resources.append(Resource(name, Kind.BUFFER, slot, True, size=form.unit, members=(element,)))
            members.append(Member(f"{name}.shape", offsets[position], "int32", (form.ndim,), (4,)))
        elif isinstance(form, ValueForm):
            members.append(parameters.member_of(name, form.element, offsets[position]))
    size = round_up(offsets[-1], ROW)
    block = Resource(BLOCK, Kind.CONSTANT_BUFFER, Slot("buffer", len(forms)), size=size, members=tuple(members))
    return Interface("compute", (*resources, block), group_size, (subgroup.SIZE,))


@OwnFaults()
def compile_kernel(
    definition: Definition,
    kernel: Sequence[Parameter],
    forms: Sequence[Form],
    group_size: Size,
    fast_math: bool,
    logs: bool,
) -> CompiledKernel:
    b, interface = KernelBuilder(group_size, fast_math), interface_of(kernel, forms, group_size)
    printed = Log("anylane_printed", len(forms) + 1, _PRINTED_WORDS)
    failed = Log("anylane_failed", len(forms) + 2, _FAILED_WORDS)
    compilation = Compilation(b, Surroundings(b, type_variables(kernel, forms)), printed, failed, logs)
    compiler = FunctionCompiler(compilation, definition)
    try:
        compiler.run(compiler.at(compiler.syntax, lambda: _read_arguments(compilation, interface, kernel, forms)))
        module = simplify_branches(remove_steady_values(Module(b.finish(definition.name), interface)))
    except RecursionError:
        advice = "this kernel nests too deeply; split long chains of `elif` or of early returns, or use a table"
        raise error_at(definition, syntax_of(definition), advice) from None
    used = [log for log in (printed, failed) if log.resource in module.resources]
    module = replace(
        module,
        interface=replace(interface, resources=(*interface.resources, *(log.resource for log in used))),
        notes=("print and assert are left out; they need a launch",) if compilation.left_out else (),
    )
    logged = [log if log in used else None for log in (printed, failed)]
    return CompiledKernel(Code(_with_true_access(module), *logged), compilation.surroundings.watch)


def type_variables(kernel: Sequence[Parameter], forms: Sequence[Form | None]) -> dict[TypeVar, types.Element]:
    """The first parameter that names a variable decides it. A Python number does so only if nothing else can."""
    bound: dict[TypeVar, types.Element] = {}
    pairs = sorted(zip(kernel, forms, strict=True), key=lambda pair: isinstance(pair[1], ValueForm) and pair[1].loose)
    for parameter, form in pairs:
        if parameter.type_variable and isinstance(form, ArrayForm | ValueForm):
            bound.setdefault(parameter.type_variable, form.element)
    return bound


def _read_arguments(
    compilation: Compilation, interface: Interface, kernel: Sequence[Parameter], forms: Sequence[Form]
) -> dict[str, object]:
    b, surroundings = compilation.b, compilation.surroundings
    roots = {resource.name: Root.of(resource) for resource in interface.resources}
    arguments, offset = dict[str, object](), 0
    for (name, annotation, *_), form in zip(kernel, forms, strict=True):
        if isinstance(form, FixedForm):
            arguments[name] = surroundings.lift(form.value, name)
        elif isinstance(form, ArrayForm):
            arguments[name] = parameters.read_array(b, form, roots[name], roots[BLOCK], offset)
        else:
            arguments[name] = parameters.read_value(b, form, roots[BLOCK], offset)
        if isinstance(annotation, TypeVar):
            arguments[name] = assignable(b, arguments[name], surroundings.type_variables[annotation])
        offset += parameters.size_of(form)
    return arguments


def _with_true_access(module: Module) -> Module:
    resources = {each.name: replace(each, writable=each.name in module.written) for each in module.interface.resources}
    if ops.FENCE in module.ops:
        resources = {name: replace(each, coherent=each.writable) for name, each in resources.items()}
    module = replace_resources(module, {root: resources[root.name] for root in module.roots if root.resource})
    return replace(module, interface=replace(module.interface, resources=tuple(resources.values())))
