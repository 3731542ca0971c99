"""The parts of a layout, and of the check of a target, that are the same for WGSL and SPIR-V."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from anylane.backends import Target
from anylane.backends.layout import Parameter
from anylane.errors import UnsupportedError
from anylane.ir import Resource
from anylane.ir.formats import FORMATS
from anylane.ir.sizes import WORD
from anylane.passes.memory.parameters import PARAMETERS, Field
from anylane.passes.memory.resource_arrays import origin
from anylane.wording import suggest


def check_formats(target: Target) -> None:
    for format in target.formats.values():
        if str(format).startswith("bc"):
            raise UnsupportedError(
                f"{format} is compressed, so no code is made for it; leave it out, and bind it as a sampled texture"
            )
        if format not in FORMATS:
            raise UnsupportedError(f"there is no texel format {format!r}; {suggest(format, FORMATS)}")


def describe_parameters(fields: Sequence[Field], bound: Iterable[Resource]) -> tuple[Parameter, ...]:
    """There are none if the code that read them has turned out to be dead."""
    if all(resource.name != PARAMETERS for resource in bound):
        return ()
    return tuple(
        Parameter(field.fact, field.offset, WORD * field.words, *(origin(field.buffer) if field.buffer else ()))
        for field in fields
    )


def raised_limits(needed: Mapping[str, int], defaults: Mapping[str, int], target: Target) -> dict[str, int]:
    """Those that the code needs above the API's defaults. One that the target states must be enough."""
    for name, amount in needed.items():
        if amount > (offered := target.limits.get(name, amount)):
            raise UnsupportedError(f"the code needs {name} to be {amount}, but the target has {offered}; use the cpu")
    return {name: amount for name, amount in needed.items() if amount > defaults[name]}
