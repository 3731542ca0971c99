"""Evaluates calls: of helpers, which are inlined, of types, and of the functions that the compiler builds in."""

from __future__ import annotations

import ast
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from anylane.errors import KernelError
from anylane.frontends.python import elementwise
from anylane.frontends.python.conversions import as_python, assignable, cast
from anylane.frontends.python.expressions import Expressions, method_of
from anylane.frontends.python.frame import Frame
from anylane.frontends.python.intrinsics import INTRINSICS, call_intrinsic
from anylane.frontends.python.library import LIBRARY
from anylane.frontends.python.members import Method
from anylane.frontends.python.messages import Text
from anylane.frontends.python.operations import OPERATIONS
from anylane.frontends.python.slices import value_of
from anylane.frontends.python.source import Mistake, Place
from anylane.frontends.python.standard import make_vector
from anylane.frontends.python.values import describe, fields_of, is_number, is_static, known
from anylane.language import types
from anylane.language.functions import Definition, Function
from anylane.language.routines import routine_of
from anylane.wording import listing

_AT_COMPILE_TIME = (np.finfo, np.iinfo, isinstance, str)
"""With all of `math` and the methods of numbers and strings, these run in Python when their arguments are known."""

_ALLOCATING = (np.zeros, np.empty, np.ones, np.full, np.array, np.zeros_like, np.empty_like)


class Calls(Expressions):
    def run(self, arguments: dict[str, Any]) -> Any:
        raise NotImplementedError

    def call_routine(self, routine: Callable[..., object], node: ast.Call) -> Any:
        raise NotImplementedError

    def _Call(self, node: ast.Call) -> Any:
        function = self.evaluate(node.func)
        if any(keyword.arg is None for keyword in node.keywords):
            raise Mistake("a kernel cannot pass **keywords; write each one out")
        if routine := routine_of(function):
            return self.call_routine(routine, node)
        args = self.evaluate_all(node.args)
        keywords = {str(keyword.arg): self.evaluate(keyword.value) for keyword in node.keywords}
        if isinstance(function, Method):
            function, args = function.function, (function.owner, *args)
        if isinstance(function, Function):
            return self._inline(function.definition, args, keywords)
        if inspect.isfunction(function) and function.__name__ == "<lambda>":
            return self._inline(Definition(function, self.definition), args, keywords)
        if isinstance(function, type) and issubclass(function, tuple) and hasattr(function, "_fields"):
            return self._named_tuple(function, args, keywords)
        if method := method_of(function, "__call__"):
            return self._inline(method.definition, (function, *args), keywords)
        is_special = len(args) == 1 and any(function is each for each in (abs, bool, float, int, len, round))
        if is_special and (method := method_of(args[0], f"__{function.__name__}__")):
            return self.inline(method, *args)
        is_listed = is_static(function) and _is_hashable(function)
        if is_listed and function in INTRINSICS:
            return call_intrinsic(self.b, function, args, keywords)
        args, keywords = value_of(self.b, args), {name: value_of(self.b, each) for name, each in keywords.items()}
        if isinstance(function, types.ScalarType | types.Vector | np.dtype):
            return self._construct(function, args, keywords)
        if function is print:
            return self._print(args, keywords)
        if is_listed:
            if function in LIBRARY and not _runs_in_python(function, args, keywords):
                return self._from_library(function, args, keywords)
            if operation := OPERATIONS.get(function):
                if keywords or len(args) != operation.arity:
                    raise Mistake(f"in a kernel, {operation.name}() takes {operation.arity} positional arguments only")
                return elementwise.call(self.b, function, *args)
        return self._call_python(function, args, keywords)

    def inline(self, function: Any, *args: Any) -> Any:
        return self._inline(function.definition if isinstance(function, Function) else Definition(function), args, {})

    def _inline(self, helper: Definition, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        frame: Frame | None = self
        while frame:
            if frame.definition.python is helper.python:
                raise Mistake(f"{helper.name} calls itself, and kernels have no recursion; write it as a loop")
            frame = frame.caller
        try:
            bound = helper.signature.bind(*args, **keywords)
        except TypeError as error:
            raise Mistake(f"{error}; call it as {helper.name}({listing(helper.signature.parameters)})") from None
        given = dict(bound.arguments)
        bound.apply_defaults()
        lift = self.compilation.surroundings.lift
        arguments = {name: given[name] if name in given else lift(value) for name, value in bound.arguments.items()}
        return type(self)(self.compilation, helper, self).run(arguments)

    def _from_library(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """A mistake is the caller's, and the helper's own lines would not explain it."""
        try:
            if getattr(function, "__self__", None) is math:
                return as_python(self.b, self._inline(LIBRARY[function], as_python(self.b, args), keywords))
            return self._inline(LIBRARY[function], args, keywords)
        except KernelError:
            given = listing(map(describe, args)) or "nothing"
            raise Mistake(f"{describe(function)}() cannot take {given}; give it single numbers of one type") from None

    def _construct(self, element: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        b = self.b
        if isinstance(element, np.dtype):
            if not element.names:
                raise Mistake(f"kernels have no type for NumPy's {element}; use one such as al.f32")
            names = list(fields_of(element))
            if len(args) > len(names) or sorted(keywords) != sorted(names[len(args) :]):
                raise Mistake(f"this struct takes one value for each of {listing(names)}")
            return assignable(b, (*args, *(keywords[name] for name in names[len(args) :])), element)
        if keywords or (len(args) > 1 and isinstance(element, types.ScalarType)):
            raise Mistake(f"{element} converts one value; call it as al.{element}(x)")
        first = args[0] if args else 0
        if isinstance(element, types.ScalarType):
            return cast(b, first, element)
        if len(args) <= 1 and is_number(first):
            return assignable(b, cast(b, first, element.kind), element)
        parts = [part for arg in args for part in (arg if isinstance(arg, tuple) else (arg,))]
        return assignable(b, make_vector(b, *(cast(b, part, element.kind) for part in parts)), element)

    def _named_tuple(self, kind: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        try:
            return self.compilation.surroundings.lift(kind(*args, **keywords))
        except TypeError as error:
            raise Mistake(f"{error}; call it as {kind.__name__}({listing(kind._fields)})") from None

    def _print(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        separator, end, _ = keywords.pop("sep", " "), keywords.pop("end", "\n"), keywords.pop("flush", None)
        if keywords:
            raise Mistake(f"in a kernel, print() does not take {listing(keywords)}; leave it out")
        if self.compilation.logs:
            text = Text.of(*[part for arg in args for part in (separator, arg)][1:], end)
            self.compilation.printed.append(self.b, text, Place(self.definition, self.node))
        else:
            self.compilation.left_out = True

    def _call_python(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if not _runs_in_python(function, args, keywords):
            raise Mistake(_why_not_callable(function))
        try:
            result = function(*map(known, args), **keywords)
        except (ArithmeticError, TypeError, ValueError) as error:
            raise Mistake(f"{describe(function)}() failed at compile time: {error}; correct its arguments") from None
        return self.compilation.surroundings.lift(result)


def _is_hashable(value: object) -> bool:
    """A frozen dataclass claims to be, whatever its fields are."""
    try:
        hash(value)
    except TypeError:
        return False
    return True


def _runs_in_python(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    owner = getattr(function, "__self__", None)
    is_pure = owner is math or isinstance(owner, int | float | str) or any(function is f for f in _AT_COMPILE_TIME)
    return is_pure and is_static((*map(known, args), *keywords.values()))


def _why_not_callable(function: Any) -> str:
    name, module = describe(function), str(getattr(function, "__module__", ""))
    if hasattr(function, "launch"):
        return "one kernel cannot call another; mark the one that is called with @al.function instead"
    if not callable(function):
        return f"{name} cannot be called; index an array with square brackets"
    if any(function is each for each in _ALLOCATING):
        return f"a kernel cannot make an array with {name}(); use al.local(shape, dtype), al.shared() or al.vector()"
    if inspect.isfunction(function) and not module.startswith("numpy"):
        return f"{name} is a plain Python function; mark it with @al.function so that kernels can call it"
    return f"{name}() is not available in kernels; compute it before the launch, or write it as an @al.function"
