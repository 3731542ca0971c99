"""Assigns to variables, to elements of arrays, and to the lanes and fields of either."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from anylane.frontends.python import arrays, members, routines, slices
from anylane.frontends.python.calls import Calls
from anylane.frontends.python.conversions import assignable
from anylane.frontends.python.frame import Frame
from anylane.frontends.python.messages import Text
from anylane.frontends.python.sequences import items_of
from anylane.frontends.python.source import Mistake, Node, Place
from anylane.frontends.python.values import Scalar, describe, parts_of
from anylane.frontends.python.views import View
from anylane.ir import FALSE, Const, Value
from anylane.language.types import LANE_NAMES, Element


class Target(NamedTuple):
    """What can be assigned to. Its indices have been evaluated, so `a[f()] += 1` calls `f` once."""

    get: Callable[[], Any]
    set: Callable[[Any], None]
    place: View | None = None
    """Where it lies, if it is one element of an array."""
    change: Callable[[Any], None] | None = None
    """Stands for `set` where NumPy would change a vector or a struct in place."""


class Targets(Calls):
    declared: dict[str, Element]
    """The annotated variables, to whose types later assignments convert."""

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            self.at(target, partial(self._unpack, target.elts, value))
        else:
            self.at(target, lambda: self.target(target).set(value))

    def _unpack(self, targets: list[ast.expr], value: Any) -> None:
        items = self._rows(value, len(targets)) if isinstance(value, View) and value.shape else items_of(self.b, value)
        if any(isinstance(target, ast.Starred) for target in targets):
            raise Mistake("a kernel cannot assign to *names; slice the tuple instead")
        if len(items) != len(targets):
            raise Mistake(f"cannot unpack {describe(value)} into {len(targets)} names; give one name for each item")
        for target, item in zip(targets, items, strict=True):
            self.assign(target, item)

    def _rows(self, array: View, count: int) -> tuple[Any, ...]:
        has_count = self.b.eq(array.shape[0], count)
        if has_count == FALSE:
            raise Mistake(
                f"cannot unpack {array} of length {arrays.length_of(self.b, array.shape[0])} into {count} names"
            )
        self.require(has_count, lambda: Text.of(f"the array's length is not {count}"), self.node)
        return tuple(members.item(self.b, array, index) for index in range(count))

    def require(self, holds: Value, message: Callable[[], Text], node: Node) -> None:
        """End the thread, and make the launch raise, unless it holds."""
        compilation = self.compilation

        def fail() -> None:
            compilation.failed.append(self.b, message(), Place(self.definition, node), is_assertion=True)
            self.b.return_()

        if compilation.logs:
            self.branch(self.b.not_(holds), fail)
        else:
            compilation.left_out |= not isinstance(holds, Const)

    def call_routine(self, routine: Callable[..., object], node: ast.Call) -> Any:
        return routines.call(self, routine, node)

    def set_variable(self, name: str, value: Any) -> None:
        if name in self.declared:
            value = assignable(self.b, slices.value_of(self.b, value), self.declared[name])
        if isinstance(value, Scalar | View):
            (value.value if isinstance(value, Scalar) else value.roots[0]).suggest_name(name)
        self.variables[name] = value

    def _change(self, name: str, value: Any) -> None:
        """Vectors and structs are held as values, so nothing else may have seen the one that NumPy would change."""
        old = self.variables[name]
        if old.is_borrowed:
            raise Mistake(
                f"{name!r} may be a view of an array or a vector here, or may not; take a .copy() of it first"
            )
        frame: Frame | None = self
        while frame:
            for other, held in frame.variables.items():
                if (frame, other) != (self, name) and _holds(held, old) and frame.reads_later(other):
                    raise Mistake(f"in Python this changes {other!r} too, as both are one object; take a .copy() first")
            frame = frame.caller
        self.set_variable(name, value)

    def target(self, node: ast.expr) -> Target:
        if isinstance(node, ast.Name) and (isinstance(node.ctx, ast.Store) or node.id in self.local_names):
            return Target(
                partial(self.read, node.id), partial(self.set_variable, node.id), change=partial(self._change, node.id)
            )
        if not isinstance(node, ast.Subscript | ast.Attribute):
            value = self.evaluate(node)
            return Target(lambda: value, _refuse_change)
        owner = self.target(node.value)
        if isinstance(node, ast.Attribute):
            return self.member(owner, node.attr, is_attribute=True)
        return self.member(owner, self.evaluate(node.slice))

    def member(self, owner: Target, key: Any, is_attribute: bool = False) -> Target:
        b = self.b
        whole = owner.place or owner.get()
        if isinstance(whole, View):
            key = members.field_for(whole, key)
            is_field = isinstance(whole.element, np.dtype) and isinstance(key, str)
            if is_field or (whole.shape and not is_attribute):
                return self._in_memory(arrays.subscript(b, whole, key))
            if not whole.shape or (whole.lanes and key.strip(LANE_NAMES) == ""):
                return Target(
                    lambda: self.item(slices.value_of(b, whole), key),
                    lambda value: members.store_lanes(b, whole, key, slices.value_of(b, value)),
                )

        def change(value: Any) -> None:
            changed = members.with_item(b, whole, key, slices.value_of(b, value))
            (owner.change or owner.set)(changed)

        return Target(partial(self.attribute if is_attribute else self.item, whole, key), change)

    def _in_memory(self, view: View) -> Target:
        place = None if view.shape else view
        return Target(partial(members.at_place, self.b, view), partial(slices.fill, self.b, view), place)


def _holds(value: Any, wanted: Any) -> bool:
    return value is wanted or any(_holds(part, wanted) for part in parts_of(value) or ())


def _refuse_change(value: Any) -> None:
    raise Mistake("what comes from outside the kernel cannot be changed; copy it to a variable first")
