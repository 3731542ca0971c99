"""Evaluates expressions."""

from __future__ import annotations

import ast
import inspect
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any

from anylane.frontends.python import elementwise, members, operations
from anylane.frontends.python.arrays import Slice
from anylane.frontends.python.conversions import as_python, same_choice, truth, truth_in_python
from anylane.frontends.python.cooperation import matrix_product
from anylane.frontends.python.frame import Frame
from anylane.frontends.python.kinds import BOOL, is_boolean
from anylane.frontends.python.messages import Field, Text
from anylane.frontends.python.operations import OPERATIONS
from anylane.frontends.python.sequences import MOST_UNROLLED, Indexed, indexed, is_walked_at_run_time, items_of
from anylane.frontends.python.slices import value_of
from anylane.frontends.python.source import Mistake
from anylane.frontends.python.standard import dot, make_vector
from anylane.frontends.python.values import (
    Choice,
    Lanes,
    RunTime,
    Scalar,
    Vector,
    describe,
    is_number,
    is_static,
    known_integer,
    scalar,
)
from anylane.ir import FALSE, TRUE, Const, Value
from anylane.language import types
from anylane.language.functions import Function

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.MatMult: operator.matmul,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_REFLECTIONS = {
    ast.Eq: ast.Eq,
    ast.NotEq: ast.NotEq,
    ast.Lt: ast.Gt,
    ast.Gt: ast.Lt,
    ast.LtE: ast.GtE,
    ast.GtE: ast.LtE,
}
_NEGATIONS = {ast.NotIn: ast.In, ast.IsNot: ast.Is}

_REFUSED = {
    ast.Lambda: "a lambda; define a helper outside the kernel with @al.function",
    ast.Dict: "a dict; use a tuple, or a struct made by calling a structured dtype",
    ast.DictComp: "a dict; use a tuple",
    ast.Set: "a set; use a tuple",
    ast.SetComp: "a set; use a tuple",
    ast.Yield: "yield; write results to an array",
    ast.YieldFrom: "yield; write results to an array",
}


def method_of(owner: Any, name: str) -> Any:
    """One that a named tuple's class defines in Python. It is inlined, as a helper is."""
    method = getattr(type(owner), name, None) if isinstance(owner, tuple) else None
    if isinstance(method, Function):
        return method
    if not inspect.isfunction(method) or method.__module__ == "collections":
        return None
    return None if isinstance(inspect.getattr_static(owner, name), staticmethod) else Function(method)


class Expressions(Frame):
    def evaluate(self, node: ast.expr) -> Any:
        return self.at(node, partial(getattr(self, f"_{type(node).__name__}", self._refuse_expression), node))

    def _refuse_expression(self, node: ast.expr) -> None:
        raise Mistake(f"a kernel cannot have {_REFUSED.get(type(node), 'this expression; write it another way')}")

    def evaluate_all(self, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
        values: list[Any] = []
        for node in nodes:
            values += (
                items_of(self.b, self.evaluate(node.value)) if isinstance(node, ast.Starred) else [self.evaluate(node)]
            )
        return tuple(values)

    def value(self, node: ast.expr) -> Any:
        """With records and short slices read from their arrays."""
        return value_of(self.b, self.evaluate(node))

    def inline(self, function: Any, *args: Any) -> Any:
        raise NotImplementedError

    def assign(self, target: ast.expr, value: Any) -> None:
        raise NotImplementedError

    # Names and literals

    def _Constant(self, node: ast.Constant) -> Any:
        if isinstance(node.value, complex):
            raise Mistake("kernels have no complex numbers; keep the two parts in two floats")
        if node.value is ...:
            raise Mistake("kernels have no `...` in an expression; write each index out")
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        return self.read(node.id)

    def _NamedExpr(self, node: ast.NamedExpr) -> Any:
        self.assign(node.target, self.evaluate(node.value))
        return self.read(node.target.id)

    def _Tuple(self, node: ast.Tuple | ast.List) -> Any:
        return self.evaluate_all(node.elts)

    _List = _Tuple

    def _GeneratorExp(self, node: ast.GeneratorExp | ast.ListComp) -> Any:
        """A comprehension is unrolled and gives a tuple, but a plain generator may be walked later, at run time."""
        first, variables = node.generators[0], dict(self.variables)

        def values(sequence: Any, clause: ast.comprehension, *inner: ast.comprehension) -> Iterator[Any]:
            for item in items_of(self.b, sequence):
                self.assign(clause.target, item)
                if all(self._known_condition(test) for test in clause.ifs):
                    yield from values(self.evaluate(inner[0].iter), *inner) if inner else [self.evaluate(node.elt)]

        def unrolled(sequence: Any) -> tuple[Any, ...]:
            outer, self.variables = self.variables, dict(variables)
            result, self.variables = tuple(values(sequence, *node.generators)), outer
            return result

        sequence = self.evaluate(first.iter)
        is_plain = isinstance(node, ast.GeneratorExp) and len(node.generators) == 1 and not first.ifs
        if is_plain and is_walked_at_run_time(sequence):
            walk = indexed(self.b, sequence)
            return Indexed(walk.length, lambda index: unrolled((walk.at(index),))[0])
        return unrolled(sequence)

    _ListComp = _GeneratorExp

    def _known_condition(self, node: ast.expr) -> bool:
        if not isinstance(condition := self.condition(node), Const):
            raise Mistake("the `if` of a comprehension must be known at compile time; write `x if test else 0` instead")
        return bool(condition.bits)

    def _JoinedStr(self, node: ast.JoinedStr) -> Any:
        text = Text.of(*self.evaluate_all(node.values))
        return text.render(iter(())) if all(is_static(field.value) for field in text.fields) else text

    def _FormattedValue(self, node: ast.FormattedValue) -> Text:
        spec = self.evaluate(node.format_spec) if node.format_spec else ""
        if not isinstance(spec, str):
            raise Mistake("a format must be known at compile time; write its width and precision as literals")
        return Text((Field(self.value(node.value), spec),))

    # Members

    def _Attribute(self, node: ast.Attribute) -> Any:
        return self.attribute(self.evaluate(node.value), node.attr)

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, RunTime):
            return members.attribute(self.b, owner, name)
        if isinstance(owner, tuple) and name in getattr(owner, "_fields", ()):
            return getattr(owner, name)
        if not is_static(owner) and isinstance(member := getattr(type(owner), name, None), property):
            return self.inline(member.fget, owner)
        if method := method_of(owner, name):
            return members.Method(method, owner)
        return self.compilation.surroundings.attribute(owner, name)

    def _Slice(self, node: ast.Slice) -> Slice:
        if node.step:
            raise Mistake("a slice cannot have a step in a kernel; pass a strided view as the argument")
        return Slice(*(end and self.evaluate(end) for end in (node.lower, node.upper)))

    def _Subscript(self, node: ast.Subscript) -> Any:
        return self.item(self.evaluate(node.value), self.evaluate(node.slice))

    def item(self, owner: Any, key: Any) -> Any:
        if method := method_of(owner, "__getitem__"):
            return self.inline(method, owner, key)
        if owner is types.Vector and isinstance(key, tuple) and len(key) == 2:
            length = known_integer(key[1], "a vector's length")
            if isinstance(kind := types.element_type(key[0]), types.ScalarType) and 1 <= length <= types.LONGEST_VECTOR:
                return types.Vector(kind, length)
            raise Mistake(f"al.Vector takes a type of number and a length up to {types.LONGEST_VECTOR}")
        found = members.item(self.b, owner, key)
        return self.compilation.surroundings.lift(found) if isinstance(owner, Mapping) else found

    # Operators

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return scalar(BOOL, self.b.not_(self.condition(node.operand)))
        function, operand = _OPERATORS[type(node.op)], self.evaluate(node.operand)
        if method := method_of(operand, f"__{function.__name__}__"):
            return self.inline(method, operand)
        return elementwise.apply(self.b, OPERATIONS[function], value_of(self.b, operand))

    def _BinOp(self, node: ast.BinOp) -> Any:
        # A long sum is a deep tree, so walk down its left side without recursion.
        chain = [node]
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        value = self.evaluate(chain[-1].left)
        for link in reversed(chain):
            value = self.at(link, partial(self.binary, link.op, value, self.evaluate(link.right)))
        return value

    def binary(self, op: ast.operator, x: Any, y: Any, in_place: bool = False) -> Any:
        name = _OPERATORS[type(op)].__name__.rstrip("_")
        if in_place and (method := method_of(x, f"__i{name}__")):
            return self.inline(method, x, y)
        for method, operands in ((method_of(x, f"__{name}__"), (x, y)), (method_of(y, f"__r{name}__"), (y, x))):
            if method:
                return self.inline(method, *operands)
        if not (isinstance(x, tuple) and isinstance(y, tuple | int)):
            x, y = value_of(self.b, (x, y))
        if isinstance(op, ast.MatMult):
            return (dot if isinstance(x, Vector) else matrix_product)(self.b, x, y)
        if isinstance(x, tuple) and isinstance(y, tuple) and isinstance(op, ast.Add):
            return x + y
        if isinstance(x, tuple) and isinstance(y, int) and isinstance(op, ast.Mult) and y <= MOST_UNROLLED:
            return x * y
        if isinstance(x, Vector) or isinstance(y, Vector):
            x, y = (make_vector(self.b, each) if isinstance(each, tuple) else each for each in (x, y))
        return elementwise.apply(self.b, OPERATIONS[_OPERATORS[type(op)]], x, y)

    # Conditions

    def condition(self, node: ast.expr) -> Value:
        if isinstance(node, ast.BoolOp):
            return truth(self.b, self._short_circuit(node, lambda each: Scalar(BOOL, self.condition(each))))
        return self.at(node, lambda: self._truth(self.value(node)))

    def _truth(self, value: Any) -> Value:
        method = method_of(value, "__bool__")
        return truth(self.b, self.inline(method, value) if method else value)

    def _BoolOp(self, node: ast.BoolOp) -> Any:
        return self._short_circuit(node, self.evaluate)

    def _short_circuit(self, node: ast.BoolOp, evaluate: Callable[[ast.expr], Any]) -> Any:
        def step(value: Any, following: ast.expr) -> Any:
            return self._and_then(value, partial(evaluate, following), isinstance(node.op, ast.And))

        return reduce(step, node.values[1:], evaluate(node.values[0]))

    def _and_then(self, value: Any, following: Callable[[], Any], goes_on_if: bool = True) -> Any:
        is_test = isinstance(value, Scalar) and is_boolean(value.kind)
        settled = Scalar(value.kind, FALSE if goes_on_if else TRUE) if is_test else value
        arms = (following, lambda: settled) if goes_on_if else (lambda: settled, following)
        return self.branch(self._truth(value), *arms)

    def _IfExp(self, node: ast.IfExp) -> Any:
        arms = partial(self.evaluate, node.body), partial(self.evaluate, node.orelse)
        return self.branch(self.condition(node.test), *arms)

    def _Compare(self, node: ast.Compare) -> Any:
        def chain(left: Any, position: int) -> Any:
            right = self.evaluate(node.comparators[position])
            result = self._compare(type(node.ops[position]), left, right)
            return (
                result if position + 1 == len(node.ops) else self._and_then(result, lambda: chain(right, position + 1))
            )

        return chain(self.evaluate(node.left), 0)

    def _compare(self, op: type, x: Any, y: Any) -> Any:
        apply = partial(elementwise.apply, self.b)
        if op in _REFLECTIONS:
            if method := method_of(x, f"__{_OPERATORS[op].__name__}__"):
                return self.inline(method, x, y)
            # Between two tuples, the comparison of `tuple` itself comes first.
            if not isinstance(x, tuple) and (method := method_of(y, f"__{_OPERATORS[_REFLECTIONS[op]].__name__}__")):
                return self.inline(method, y, x)
            x, y = value_of(self.b, (x, y))
        if op in _NEGATIONS:
            return apply(operations.XOR, self._compare(_NEGATIONS[op], x, y), True)
        if op in (ast.Eq, ast.NotEq, ast.Is) and (isinstance(x, Choice) or isinstance(y, Choice)):
            return apply(operations.XOR, Scalar(BOOL, same_choice(self.b, x, y)), op is ast.NotEq)
        if op is ast.Is:
            if is_number(x) and is_number(y) and not (is_static(x) and is_static(y)):
                raise Mistake("`is` does not compare numbers; use ==")
            return x is y
        if op is ast.In and (method := method_of(y, "__contains__")):
            return scalar(BOOL, truth(self.b, self.inline(method, y, x)))
        if op is ast.In:
            matches = [
                self._compare(ast.Eq, x, item) for item in (y if isinstance(y, Mapping) else items_of(self.b, y))
            ]
            return as_python(self.b, reduce(partial(apply, operations.OR), matches, False))
        if op in (ast.Eq, ast.NotEq) and isinstance(x, tuple) and isinstance(y, tuple):
            pairs = [self._compare(ast.Eq, *pair) for pair in zip(x, y, strict=False)]
            are_equal = as_python(self.b, reduce(partial(apply, operations.AND), pairs, len(x) == len(y)))
            return apply(operations.XOR, are_equal, op is ast.NotEq)
        if op in (ast.Eq, ast.NotEq) and not all(is_number(each) or isinstance(each, Lanes) for each in (x, y)):
            if not (is_static(x) and is_static(y)):
                raise Mistake(f"cannot compare {describe(x)} with {describe(y)}; compare numbers, or use `is None`")
            return truth_in_python(lambda: _OPERATORS[op](x, y))
        return apply(OPERATIONS[_OPERATORS[op]], x, y)
