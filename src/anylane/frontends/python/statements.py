"""Compiles a function's body. `loops` adds the statements that are left."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from anylane.frontends.python import slices
from anylane.frontends.python.conversions import assignable, cast, truth
from anylane.frontends.python.frame import FLAGS, RESULT, RETURNED, Compilation, Frame
from anylane.frontends.python.joins import ANYTHING, Unusable
from anylane.frontends.python.kinds import Loose
from anylane.frontends.python.messages import KernelAssertionError, Text
from anylane.frontends.python.source import Mistake, annotation_of, error_at
from anylane.frontends.python.targets import Targets
from anylane.frontends.python.values import Vector, describe, is_static, known, known_type
from anylane.frontends.python.views import View
from anylane.ir import FALSE
from anylane.language import types
from anylane.language.functions import Definition

_REFUSED = {
    ast.Try: "try; nothing in it raises, so test the values instead",
    ast.Raise: "raise; use assert, or write a flag to an array",
    ast.With: "with; remove it",
    ast.Global: "global; write results to an array that is an argument",
    ast.Nonlocal: "nonlocal; write results to an array that is an argument",
    ast.Import: "an import; move it to the top of the file",
    ast.ImportFrom: "an import; move it to the top of the file",
    ast.FunctionDef: "a def; move it out of the kernel and mark it with @al.function",
    ast.ClassDef: "a class; use a structured dtype, defined outside the kernel",
    ast.Delete: "del; remove it",
    ast.Match: "match; use if and elif",
}


class Statements(Targets):
    def __init__(self, compilation: Compilation, definition: Definition, caller: Frame | None = None) -> None:
        super().__init__(compilation, definition, caller)
        self.declared = {}
        self.leave_loop: Callable[[], None] | None = None
        """Builds a jump out of the innermost loop that is not unrolled."""

    def run(self, arguments: dict[str, Any]) -> Any:
        """Compile the body, and give what a helper returns. A mistake in the arguments is the caller's."""
        for name, value in arguments.items():
            self.variables[name] = self._as_annotated(name, value) if self.caller else value
        last = self.syntax.body[-1]
        self.block([*self.syntax.body, ast.copy_location(ast.Return(None), last)])
        result = self.variables[RESULT]
        if isinstance(result, Unusable):
            raise Mistake(f"what {self.definition.name} returns {result.reason}, and end every path with a return")
        return 0 if result is ANYTHING or self.b.closed else result

    def _as_annotated(self, name: str, value: Any) -> Any:
        wanted = annotation_of(self.definition, name)
        what = f"what {self.definition.name} returns" if name == "return" else f"{name} of {self.definition.name}"
        if isinstance(wanted, types.Const) or wanted is types.Const:
            if not is_static(known(value)):
                raise Mistake(f"{what} must be known at compile time; pass a constant, or remove its al.Const")
            return known(value)
        if isinstance(wanted, types.Array):
            element = wanted.element
            fits = isinstance(value, View) and len(value.shape) == wanted.ndim
            if not (fits and (element is None or isinstance(element, TypeVar) or element == value.element)):
                raise Mistake(f"{what} is an {wanted}, not {describe(value)}; change or remove its annotation")
        # Python's own `int` and `float` name no width, so they leave the value's alone.
        if wanted in (int, float, bool) or (element := types.element_type(wanted)) is None:
            return value
        try:
            is_same_record = isinstance(value, View) and not value.shape and isinstance(element, np.dtype)
            if is_same_record and isinstance(value.element, np.dtype) and value.element == element:
                return value
            return assignable(self.b, slices.value_of(self.b, value), element)
        except Mistake as mistake:
            raise Mistake(f"{what} is annotated: {mistake}") from None

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for position, statement in enumerate(statements):
            if self.b.closed:
                return
            if any(self.variables[flag] is not False for flag in FLAGS):
                self.unless_jumped(partial(self.block, statements[position:]))
                return
            self.at(statement, partial(getattr(self, f"_{type(statement).__name__}", self._refuse), statement))

    def unless_jumped(self, build: Callable[[], None]) -> None:
        """Build something that only runs while no flag is set."""
        flag = next((flag for flag in FLAGS if self.variables[flag] is not False), None)
        if flag is None:
            build()
        else:
            self.on_flag(flag, lambda: None, partial(self.unless_jumped, build))

    def on_flag(self, flag: str, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        def arm(is_set: bool, build: Callable[[], None]) -> None:
            self.variables[flag] = is_set
            if flag == RETURNED and not is_set:
                self.variables[RESULT] = ANYTHING
            build()

        self.branch(truth(self.b, self.variables[flag]), partial(arm, True, then), partial(arm, False, otherwise))

    def _refuse(self, node: ast.stmt) -> None:
        raise Mistake(f"a kernel cannot have {_REFUSED.get(type(node), 'this statement; write it another way')}")

    def _Pass(self, node: ast.Pass) -> None:
        pass

    def _Expr(self, node: ast.Expr) -> None:
        if not isinstance(node.value, ast.Constant) and callable(function := self.evaluate(node.value)):
            raise Mistake(f"this does nothing; to call it, write {describe(function)}()")

    def _Assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _AugAssign(self, node: ast.AugAssign) -> None:
        target = self.at(node.target, partial(self.target, node.target))
        old, combine = self.at(node.target, target.get), partial(self.binary, node.op, in_place=True)
        if isinstance(old, View):
            slices.update(self.b, old, combine, self.evaluate(node.value))
        elif isinstance(old, Vector):
            # NumPy changes it in place, so it keeps its type.
            new = combine(old, self.evaluate(node.value))
            keeps_type = not isinstance(old.kind, Loose) and old.kind.is_float == new.kind.is_float
            (target.change or target.set)(cast(self.b, new, old.kind) if keeps_type else new)
        else:
            target.set(combine(old, self.evaluate(node.value)))

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if isinstance(node.target, ast.Name):
            wanted = self.evaluate(node.annotation)
            if not any(wanted is each for each in (int, float, bool)):
                self.declared[node.target.id] = self.at(node.annotation, partial(known_type, wanted))
        if node.value:
            self.assign(node.target, self.evaluate(node.value))

    def _If(self, node: ast.If) -> None:
        self.branch(self.condition(node.test), partial(self.block, node.body), partial(self.block, node.orelse))

    def _Return(self, node: ast.Return) -> None:
        value = self.evaluate(node.value) if node.value else None
        if self.caller is None:
            if value is not None:
                raise Mistake(
                    "a kernel returns nothing; write the result to an array, or mark a helper with @al.function"
                )
            self.b.return_()
            return
        self.variables |= {RESULT: self._as_annotated("return", value), RETURNED: True}
        if self.leave_loop:
            self.leave_loop()

    def _Assert(self, node: ast.Assert) -> None:
        def message() -> Text:
            return Text.of(self.value(node.msg)) if node.msg else Text(())

        has_branched, holds = self.compilation.has_branched, self.condition(node.test)
        if holds == FALSE and not has_branched and all(is_static(field.value) for field in message().fields):
            text = ": ".join(filter(None, ["assertion failed at compile time", message().render(iter(()))]))
            raise error_at(self.definition, node.test, text, KernelAssertionError)
        self.require(holds, message, node.test)
