"""What a variable holds where paths meet.

A template is a value whose scalars are undefined: it has the structure and the types that all paths can be converted
to. Each path is flattened to IR values by the template, and the region's results are filled back into it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from anylane.frontends.python.conversions import Common, adapt, promote
from anylane.frontends.python.source import Mistake
from anylane.frontends.python.values import (
    RunTime,
    Scalar,
    describe,
    is_literal,
    is_number,
    parts_of,
    with_parts,
)
from anylane.frontends.python.views import View, ViewTemplate
from anylane.ir import F64, Builder, Undef, Value
from anylane.language.types import bool_

ANYTHING = object()
"""What a variable holds on a path that never reads it again."""


@dataclass(frozen=True)
class Unusable:
    """What a variable holds if its paths disagree. That is only a mistake once it is read."""

    reason: str


UNSET = Unusable("is not set on every path to here; give it a value before the `if` or the loop")


def _blank(common: Common) -> Scalar:
    kind, loose = common
    return Scalar(kind, Undef(kind.held_as), loose, Undef(F64) if loose and kind.is_float else None)


def template_of(value: Any, keep_literals: bool = True) -> Any:
    if isinstance(value, Scalar) or (is_literal(value) and not keep_literals):
        return _blank(promote([value]))
    if (parts := parts_of(value)) is not None:
        return with_parts(value, [template_of(part, keep_literals) for part in parts])
    if isinstance(value, View | ViewTemplate):
        return ViewTemplate.of(value)
    if isinstance(value, RunTime):
        raise Mistake(f"{describe(value)} cannot be chosen at run time; choose the numbers that it is made from")
    return value


def join(x: Any, y: Any, mixing: bool = True) -> Any:
    """The template of both. Without `mixing`, a typed integer does not turn into a float."""
    if x is ANYTHING or y is ANYTHING:
        return template_of(y if x is ANYTHING else x)
    if is_number(x) and is_number(y):
        return _join_numbers(x, y, mixing)
    if isinstance(x, View | ViewTemplate) and isinstance(y, View | ViewTemplate):
        return ViewTemplate.of(x).join(ViewTemplate.of(y))
    xs, ys = parts_of(x), parts_of(y)
    if xs is not None and ys is not None and _structure(x) == _structure(y):
        return with_parts(x, [join(*pair, mixing) for pair in zip(xs, ys, strict=True)])
    if xs is None and ys is None and (template_of(x) is template_of(y) or (isinstance(x, str) and x == y)):
        return x
    raise Mistake(f"it is {describe(x)} on one path and {describe(y)} on another; make both the same type")


def _structure(value: object) -> object:
    return type(value), len(parts_of(value) or ()), getattr(value, "dtype", None), getattr(value, "options", None)


def _join_numbers(x: Any, y: Any, mixing: bool) -> Any:
    if is_literal(x) and is_literal(y) and repr(x) == repr(y):
        return x
    firm = [each.kind for each in (x, y) if isinstance(each, Scalar) and not each.loose and each.kind is not bool_]
    if len(firm) == 1 and any(is_literal(each) and firm[0].holds(each) for each in (x, y)):
        return _blank(Common(firm[0]))
    if len(firm) == 2:
        first, second = firm
        if (first.is_integer and second.is_integer and first.is_signed != second.is_signed) or (
            first.is_float != second.is_float and not mixing
        ):
            raise Mistake(f"it is {first} on one path and {second} on another; convert one, as with al.{second}()")
    return _blank(promote([x, y]))


def join_variable(x: Any, y: Any, mixing: bool = False) -> Any:
    for each in (x, y):
        if isinstance(each, Unusable):
            return each
    try:
        return join(x, y, mixing)
    except Mistake as mistake:
        return Unusable(f"has no one type here: {mistake}")


def flatten(b: Builder, value: Any, template: Any) -> list[Value]:
    if isinstance(template, Scalar):
        scalar = template if value is ANYTHING else adapt(b, value, Common(template.kind, template.loose))
        return [scalar.value] if scalar.exact is None else [scalar.value, scalar.exact]
    if isinstance(template, ViewTemplate):
        return template.flatten(b, None if value is ANYTHING else value)
    wanted = parts_of(template) or ()
    parts = parts_of(value) or [ANYTHING] * len(wanted)
    return [leaf for part, each in zip(parts, wanted, strict=False) for leaf in flatten(b, part, each)]


def refill(template: Any, values: Iterator[Value]) -> Any:
    if isinstance(template, Scalar):
        return Scalar(template.kind, next(values), template.loose, template.exact and next(values))
    if isinstance(template, ViewTemplate):
        return template.refill(values)
    parts = parts_of(template)
    return template if parts is None else with_parts(template, [refill(part, values) for part in parts])


def numbers_in(value: Any) -> list[Any]:
    parts = parts_of(value)
    return [value] if parts is None else [number for part in parts for number in numbers_in(part)]


class Junction:
    """The start or the end of a loop, to which jumps are built one by one.

    A later jump may need wider templates than the earlier ones used. The junction is then `stale`, and the loop has to
    be built again.
    """

    def __init__(self, templates: dict[str, Any] | None = None) -> None:
        self.templates = templates
        self.stale = False

    def arrive(self, b: Builder, variables: Mapping[str, Any]) -> list[Value]:
        before = self.templates or dict.fromkeys(variables, ANYTHING)
        after = {name: join_variable(template, variables[name]) for name, template in before.items()}
        self.stale |= self.templates is not None and any(_differ(before[name], after[name]) for name in before)
        self.templates = after
        return [leaf for name, template in after.items() for leaf in flatten(b, variables[name], template)]

    def leave(self, values: Iterator[Value]) -> dict[str, Any]:
        return {name: refill(template, values) for name, template in (self.templates or {}).items()}


def _differ(x: Any, y: Any) -> bool:
    xs, ys = numbers_in(x), numbers_in(y)
    return len(xs) != len(ys) or any(old is not new and old != new for old, new in zip(xs, ys, strict=True))
