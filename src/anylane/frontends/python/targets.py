"""Assigns to variables, to elements of arrays, and to the lanes and fields of either."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from anylane.frontends.python import arrays, members, routines
from anylane.frontends.python.arrays import Span
from anylane.frontends.python.calls import Calls
from anylane.frontends.python.conversions import assignable
from anylane.frontends.python.messages import Text
from anylane.frontends.python.sequences import items_of
from anylane.frontends.python.source import Mistake, Node
from anylane.frontends.python.values import Scalar, describe, held
from anylane.frontends.python.views import View
from anylane.ir import FALSE, Const, Value
from anylane.language.types import Element


class Target(NamedTuple):
    """What can be assigned to. Its indices have been evaluated, so `a[f()] += 1` calls `f` once."""

    get: Callable[[], Any]
    set: Callable[[Any], None]
    place: View | None = None
    """Where it lies, if it is one element of an array."""


class Targets(Calls):
    declared: dict[str, Element]
    """The annotated variables, to whose types later assignments convert."""

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            self.at(target, partial(self._unpack, target.elts, value))
        else:
            self.at(target, lambda: self.target(target).set(value))

    def _unpack(self, targets: list[ast.expr], value: Any) -> None:
        items = self._rows(value, len(targets)) if isinstance(value, View) else items_of(value)
        if any(isinstance(target, ast.Starred) for target in targets):
            raise Mistake("a kernel cannot assign to *names; slice the tuple instead")
        if len(items) != len(targets):
            raise Mistake(f"cannot unpack {describe(value)} into {len(targets)} names; give one name for each item")
        for target, item in zip(targets, items, strict=True):
            self.assign(target, item)

    def _rows(self, array: View, count: int) -> tuple[Any, ...]:
        has_count = self.b.eq(array.shape[0], count)
        if has_count == FALSE:
            raise Mistake(f"cannot unpack {array} of length {arrays.length_of(array.shape[0])} into {count} names")
        self.require(has_count, lambda: Text.of(f"the array's length is not {count}"), self.node)
        return tuple(members.item(self.b, array, index) for index in range(count))

    def require(self, holds: Value, message: Callable[[], Text], node: Node) -> None:
        """End the thread, and make the launch raise, unless it holds."""
        compilation = self.compilation

        def fail() -> None:
            compilation.failed.append(self.b, message(), self.definition, node)
            self.b.return_()

        if compilation.logs:
            self.branch(self.b.not_(holds), fail)
        else:
            compilation.left_out |= not isinstance(holds, Const)

    def call_routine(self, routine: Callable[..., object], node: ast.Call) -> Any:
        return routines.call(self, routine, node)

    def set_variable(self, name: str, value: Any) -> None:
        if name in self.declared:
            value = assignable(self.b, value, self.declared[name])
        if isinstance(value, Scalar | View):
            (value.value if isinstance(value, Scalar) else value.roots[0]).suggest_name(name)
        self.variables[name] = held(value)

    def target(self, node: ast.expr) -> Target:
        if isinstance(node, ast.Name) and (isinstance(node.ctx, ast.Store) or node.id in self.local_names):
            return Target(partial(self.read, node.id), partial(self.set_variable, node.id))
        if not isinstance(node, ast.Subscript | ast.Attribute):
            value = self.evaluate(node)
            return Target(lambda: value, _refuse_change)
        owner = self.target(node.value)
        if isinstance(node, ast.Attribute):
            return self.member(owner, node.attr, is_attribute=True)
        return self.member(owner, self.evaluate(node.slice))

    def member(self, owner: Target, key: Any, is_attribute: bool = False) -> Target:
        b = self.b
        if (place := owner.place) and isinstance(place.element, np.dtype) and isinstance(key, str):
            return self._in_memory(arrays.field(place, key))
        if place:
            return Target(lambda: self.item(owner.get(), key), partial(members.store_lanes, b, place, key))
        whole = owner.get()
        if isinstance(whole, View) and not is_attribute:
            span = Span.of(b, whole, key)
            return self._in_span(span) if span else self._in_memory(arrays.subscript(b, whole, key))
        read = self.attribute if is_attribute else self.item
        return Target(partial(read, whole, key), lambda value: owner.set(members.with_item(b, whole, key, value)))

    def _in_span(self, span: Span) -> Target:
        return Target(partial(span.load, self.b), partial(span.store, self.b))

    def _in_memory(self, view: View) -> Target:
        if not view.shape:
            return Target(partial(arrays.load, self.b, view), partial(arrays.store, self.b, view), view)
        return Target(lambda: view, partial(arrays.fill, self.b, view))


def _refuse_change(value: Any) -> None:
    raise Mistake("what comes from outside the kernel cannot be changed; copy it to a variable first")
