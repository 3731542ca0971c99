"""Reads wowlab's tagged JSON."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from anylane.frontends.rules import json_text
from anylane.frontends.rules.arithmetic import type_of
from anylane.frontends.rules.document import Document
from anylane.frontends.rules.json_text import Object
from anylane.frontends.rules.model import (
    ENTRY,
    VARIABLE,
    Answer,
    Assign,
    Call,
    Expression,
    Kind,
    Operator,
    Rule,
    RuleSet,
    Variable,
    apply,
    guard,
    literal,
)
from anylane.frontends.rules.wowlab.expressions import ARITHMETIC, EXTREMES, ExpressionReader
from anylane.ir import F64, Type

_VERSION = 1
_POLL_SECONDS = 0.1
_UPDATES = ARITHMETIC | EXTREMES
_ROUNDINGS = {"floor": Operator.FLOOR, "ceil": Operator.CEIL}
_RENAMED = {ENTRY: f"lists.{ENTRY}"}
"""The entry list has no name in this format, so a list may well be called what we call that."""
_COMMON_KEYS = ("type", "enabled", "condition", "comment", "description")


def read(document: Document, types: Mapping[str, Type]) -> RuleSet:
    return _Reader(json_text.parse(document), types).read()


def _bounded(node: Object, key: str, value: int, most: int) -> int:
    if not 0 <= value <= most:
        raise node.error(f"{key!r} must be from 0 to {most}, not {value}")
    return value


def _quantity(node: Object, key: str, value: float) -> Expression:
    if not math.isfinite(value):
        raise node.error(f"{key!r} must be a finite number, not {value}")
    return literal(float(value))


class _Reader:
    def __init__(self, top: Object, types: Mapping[str, Type]) -> None:
        self._top = top
        self._expressions = ExpressionReader(types)
        self._variables: dict[str, Variable] = {}
        self._actions: dict[str, tuple[Callable[[Object], Rule], tuple[str, ...]]] = {
            "cast": (self._cast, ("spell", "empower_rank", "target_if")),
            "call": (self._call, ("list",)),
            "run": (self._call, ("list",)),
            "set_var": (self._set, ("name", "value")),
            "modify_var": (self._modify, ("name", "op", "value")),
            "wait": (self._wait, ("seconds",)),
            "wait_until": (self._wait_until, ()),
            "pool": (self._pool, ("extra",)),
            "use_trinket": (self._use_trinket, ("slot", "empower_rank")),
            "use_item": (self._use_item, ("name", "slot", "empower_rank")),
        }

    def read(self) -> RuleSet:
        top = self._top
        if top.take("version", int, default=_VERSION) != _VERSION:
            raise top.error(f"version {top['version']} is not supported; only version {_VERSION} is")
        self._declare(top.take("variables", Object, default=Object()))
        named = top.take("lists", Object, default=Object())
        lists = {ENTRY: tuple(map(self._action, top.objects("actions")))}
        lists |= {_RENAMED.get(name, name): tuple(map(self._action, named.objects(name))) for name in named}
        return RuleSet(top.document, lists, self._variables, nan_is_true=False, types=self._expressions.types)

    def _expression(self, node: Object, key: str) -> Expression:
        return self._expressions.read(node.take(key, Object))

    # Variables

    def _declare(self, declarations: Object) -> None:
        initial = {VARIABLE + name: self._expression(declarations, name) for name in declarations}
        needs = {name: [term.name for term in value.walk() if term.name in initial] for name, value in initial.items()}
        try:
            order = list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            cycle = " -> ".join(map(repr, error.args[1][::-1]))
            raise declarations.error(f"initial values depend on each other ({cycle}); break the cycle") from None
        for name in order:
            self._variables[name] = Variable(self._type(initial[name]), initial[name], initial[name].offset)

    def _type(self, value: Expression) -> Type:
        def type_of_name(name: str) -> Type:
            return self._variables[name].type if name in self._variables else self._expressions.types.get(name, F64)

        return type_of(value, type_of_name)

    def _set(self, node: Object) -> Rule:
        name, value = VARIABLE + node.take("name", str), self._expression(node, "value")
        if name not in self._variables:
            self._variables[name] = Variable(self._type(value), literal(0), node.offset)
        return self._rule(node, Assign(name, value), f"{name} = {value.text}")

    def _modify(self, node: Object) -> Rule:
        old, operation = self._expressions.variable(node), node.choice("op", (*_UPDATES, *_ROUNDINGS, "reset"))
        if operation == "reset":
            value = self._variables[old.name].initial if old.name in self._variables else literal(0)
        elif operation in _ROUNDINGS:
            value = apply(_ROUNDINGS[operation], old)
        else:
            value = apply(_UPDATES[operation][0], old, self._expression(node, "value"))
        return self._rule(node, Assign(old.name, value), f"{operation} {old.name}")

    # Actions

    def _action(self, node: Object) -> Rule:
        read, keys = self._actions[node.choice("type", self._actions)]
        node.allow(*_COMMON_KEYS, *keys)
        return read(node)

    def _rule(self, node: Object, effect: Answer | Assign | Call, text: str, own: str | None = None) -> Rule:
        conditions = [guard(own)] if own else []
        if node.get("condition") is not None:
            conditions.append(self._expression(node, "condition"))
            text += f" if {conditions[-1].text}"
        return Rule(effect, tuple(conditions), text, node.offset, node.take("enabled", bool, default=True))

    def _answer(self, node: Object, kind: Kind, name: str, id: int | None) -> Rule:
        rank = _bounded(node, "empower_rank", node.take("empower_rank", int, default=0), 255)
        return self._rule(node, Answer(kind, name, id, rank), f"{kind.name.lower()} {name}", name)

    def _cast(self, node: Object) -> Rule:
        spell = node.take("spell", str, int)
        if spell == "":
            raise node.error("'spell' is empty; give a name or a number")
        id = _bounded(node, "spell", spell, 2**24 - 1) if isinstance(spell, int) else None
        rule = self._answer(node, Kind.CAST, str(spell), id)
        if (target := node.take("target_if", Object, default=None)) is None:
            return rule
        mode, score = target.choice("mode", ("min", "max", "first")), self._expression(target, "expr")
        conditions = (*rule.conditions, score) if mode == "first" else rule.conditions
        return replace(
            rule, conditions=conditions, options={"target_if": f"{mode}:{score.text}"}, host_expressions=(score,)
        )

    def _use_trinket(self, node: Object) -> Rule:
        slot = _bounded(node, "slot", node.take("slot", int), 255)
        return self._answer(node, Kind.USE_ITEM, f"trinket{slot}", slot)

    def _use_item(self, node: Object) -> Rule:
        slot = None if node.get("slot") is None else _bounded(node, "slot", node.take("slot", int), 255)
        name = node.take("name", str) if slot is None else node.take("name", str, default=f"slot{slot}")
        return self._answer(node, Kind.USE_ITEM, name, slot)

    def _call(self, node: Object) -> Rule:
        name, how = node.take("list", str), node["type"].lower()
        return self._rule(node, Call(_RENAMED.get(name, name), how == "call"), f"{how} {name}")

    def _wait(self, node: Object) -> Rule:
        seconds = _quantity(node, "seconds", node.take("seconds", float))
        return self._rule(node, Answer(Kind.WAIT, quantity=seconds), f"wait {seconds.text}", "wait")

    def _wait_until(self, node: Object) -> Rule:
        awaited = self._expression(node, "condition")
        rule = self._rule(node, Answer(Kind.WAIT, quantity=literal(_POLL_SECONDS)), "", "wait_until")
        unmet = apply(Operator.NOT, awaited, text=f"not {awaited.text}")
        return replace(rule, conditions=(rule.conditions[0], unmet), text=f"wait until {awaited.text}")

    def _pool(self, node: Object) -> Rule:
        extra = _quantity(node, "extra", node.take("extra", float, default=0))
        return self._rule(node, Answer(Kind.POOL, quantity=extra), f"pool {extra.text}", "pool")
