"""Turns the `name,option=value,...` actions of SimulationCraft lists into rules."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import count

from anylane.frontends.rules.document import Document, Severity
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
    read_field,
    read_variable,
)
from anylane.frontends.rules.simc.expressions import parse
from anylane.frontends.rules.simc.names import RELATIVE_TRINKETS, is_of_resource
from anylane.frontends.rules.simc.options import NAME, Action, number, read_action
from anylane.frontends.rules.simc.profile import Profile
from anylane.frontends.rules.simc.snippets import Snippet
from anylane.ir import F64
from anylane.wording import suggest

_PRECOMBAT = "precombat"
_UNDER_WAY = "(strict sequences)"
"""The later steps of strict sequences, which come before every other rule."""

_SLOT_NAMES = (
    "head neck shoulders shirt chest waist legs feet wrists hands finger1 finger2 trinket1 trinket2 back main_hand "
    "off_hand"
)
_SLOTS = {name: number for number, name in enumerate(_SLOT_NAMES.split())}

_UPDATES = {
    "add": Operator.ADD,
    "sub": Operator.SUBTRACT,
    "mul": Operator.MULTIPLY,
    "div": Operator.DIVIDE_OR_ZERO,
    "mod": Operator.REMAINDER_OR_ZERO,
    "pow": Operator.POWER,
    "min": Operator.MIN_OR_LEFT,
    "max": Operator.MAX_OR_LEFT,
}
_ROUNDINGS = {"floor": Operator.FLOOR, "ceil": Operator.CEIL}
_LOGGING = ("print", "report")
_OPERATIONS = ("set", "setif", "reset", *_UPDATES, *_ROUNDINGS, *_LOGGING)
_WAITS = ("wait", "wait_fixed", "wait_until_ready")
_SILENT = ("variable", "cycling_variable", "call_action_list", "run_action_list", "restart_sequence")
"""The actions that give no answer."""
_OWN_KEYS = {
    **dict.fromkeys(_WAITS, ("sec",)),
    **dict.fromkeys(("variable", "cycling_variable"), ("op", "default", "delay")),
    "use_item": ("name", "slot"),
}
"""Optional ones, which a misspelling would lose."""
_HOST_EXPRESSIONS = ("target_if", "interrupt_if", "early_chain_if", "cancel_if")

_TARGET_MODE = re.compile(r"((min|max|first)\s*:)?", re.IGNORECASE)
_BETWEEN_STEPS = r"(?i)(?<!=min)(?<!=max)(?<!=first):"


class ActionReader:
    def __init__(self, document: Document, profile: Profile) -> None:
        self._document = document
        self._profile = profile
        self._problems = list(profile.problems)
        self._declared: dict[str, int] = {}
        self._defaults = {VARIABLE + name: number(document, value) for name, value in profile.defaults.items()}
        self._resets: dict[Rule, str] = {}
        self._pools_for_next: dict[Rule, bool] = {}
        """Whether each has an extra amount."""
        self._rests = count(1)
        self._under_way: list[Rule] = []
        self._readers: dict[str, Callable[[Action], Rule]] = {
            **dict.fromkeys(("variable", "cycling_variable"), self._variable),
            **dict.fromkeys(("call_action_list", "run_action_list"), self._call),
            **dict.fromkeys(_WAITS, self._wait),
            **dict.fromkeys(("use_item", "use_items"), self._use_item),
            "pool_resource": self._pool,
            "restart_sequence": self._restart,
        }

    def read(self) -> RuleSet:
        read = {name: self._list(text) for name, text in self._profile.lists.items()}
        if self._under_way:
            read[_UNDER_WAY] = self._under_way
        initial = {name: literal(self._defaults.get(name, 0.0)) for name in self._declared}

        def resolved(rule: Rule) -> Rule:
            """A default may be stated after the rule that resets to it."""
            name = self._resets.get(rule)
            return replace(rule, effect=Assign(name, initial[name])) if name else rule

        for name, value in self._profile.defaults.items():
            if VARIABLE + name not in initial:
                self._remark(value, Severity.WARNING, "unused-variable", f"no rule has the variable {name!r}")
        rules = RuleSet(
            self._document,
            {name: tuple(map(resolved, rules)) for name, rules in read.items()},
            {name: Variable(F64, initial[name], offset) for name, offset in self._declared.items()},
            nan_is_true=True,
            ignores_case=True,
            entries=tuple(name for name in (_UNDER_WAY, ENTRY) if name in read),
            setup=(_PRECOMBAT,) if _PRECOMBAT in read else (),
            problems=tuple(self._problems),
        )
        self._check_setup(rules)
        return rules

    def _list(self, text: Snippet) -> list[Rule]:
        rules: list[Rule] = []
        for source in text.split("/"):
            if re.match(r"(strict_)?sequence\s*[,:]", source.word):
                rules += self._sequence(source)
            elif parts := source.split(","):
                rules += map(self._single, self._for_each_trinket(self._action(source, parts)))
        for position, (rule, following) in enumerate(zip(rules, [*rules[1:], None], strict=False)):
            if rule in self._pools_for_next:
                rules[position] = self._pool_for(rule, following)
        return rules

    def _single(self, action: Action) -> Rule:
        return self._readers.get(action.name, self._cast)(action)

    def _check_setup(self, rules: RuleSet) -> None:
        for rule in (rule for name in rules.reached_from(rules.setup) for rule in rules.lists[name]):
            if isinstance(rule.effect, Call) and not rule.effect.returns:
                message = "run_action_list is not supported before combat; use call_action_list"
                raise self._document.error(rule.offset, message)

    # Options

    def _action(self, source: Snippet, parts: list[Snippet]) -> Action:
        return read_action(self._document, source, parts, self._problems)

    def _remark(self, where: Snippet, severity: Severity, kind: str, message: str) -> None:
        self._problems.append(self._document.problem(where.offset, severity, kind, message))

    def _expression(self, source: Snippet, own: str | None = None) -> Expression:
        return parse(self._document, source, own, self._problems)

    def _conditions(self, action: Action, own: str | None) -> list[Expression]:
        options = action.options
        sources = [*action.tests, *([options.pop("if")] if "if" in options else [])]
        conditions = [self._expression(source, own) for source in sources]
        if (wanted := action.take_number("moving", -1)) >= 0:
            moving = read_field("moving")
            conditions.append(moving if wanted else apply(Operator.NOT, moving, text="!moving"))
        if "sync" in options:
            conditions.append(guard(options.pop("sync").word))
        return conditions

    def _rule(self, action: Action, effect: Answer | Assign | Call | None, own: str | None = None) -> Rule:
        conditions = [*([guard(own)] if own else []), *self._conditions(action, own)]
        for_host = []
        for key, value in action.options.items():
            if key in _HOST_EXPRESSIONS and (mode := _TARGET_MODE.match(value.text)):
                for_host.append(self._expression(value.cut(mode.end()), own))
                if key == "target_if" and (mode[2] or "first").lower() == "first":
                    conditions.append(for_host[-1])
        answers = action.name not in _SILENT
        blocks = literal(True) if answers and action.take_number("wait_on_ready", -1) == 1 else None
        if "line_cd" in action.options:
            number(self._document, action.options["line_cd"])
        action.check_leftovers(answers, _OWN_KEYS.get(action.name, ()))
        options = {key: value.word for key, value in action.options.items()}
        source, enabled = action.source, action.name not in self._profile.skipped
        return Rule(
            effect, tuple(conditions), source.text, source.offset, enabled, options, tuple(for_host), blocks=blocks
        )

    def _resting(self, action: Action, effect: Assign | Call | None, *keys: str) -> Rule:
        """A rule that waits some seconds between its turns. No host hears of it, so it keeps the time itself."""
        seconds = max(action.take_number(key, 0) for key in keys)
        rule = self._rule(action, effect)
        if seconds <= 0:
            return rule
        name, time = f"{VARIABLE}line_cd.{next(self._rests)}", read_field("time")
        self._declared[name], self._defaults[name] = rule.offset, -math.inf
        rested = apply(Operator.AT_LEAST, time, read_variable(name, rule.offset), text=f"time>={name}")
        mark = Assign(name, apply(Operator.ADD, time, literal(seconds)))
        return replace(rule, conditions=(*rule.conditions, rested), mark=mark)

    # Answers

    def _rank(self, action: Action) -> int:
        if (value := action.options.pop("empower_to", None)) is None:
            return 0
        if not re.fullmatch("[0-9]{1,3}", value.text) or int(value.text) > 255:
            raise self._document.error(value.offset, f"empower_to takes a rank such as 1 to 4, not {value.text!r}")
        return int(value.text)

    def _cast(self, action: Action) -> Rule:
        if action.name == "swap_action_list":
            raise self._document.error(action.source.offset, "swap_action_list is not supported; use run_action_list")
        return self._rule(action, Answer(Kind.CAST, action.name, rank=self._rank(action)), action.name)

    def _for_each_trinket(self, action: Action) -> list[Action]:
        """`use_items` tests each slot in turn, which shows if it speaks of `this_trinket` or `other_trinket`."""
        if action.name != "use_items" or not any(name in action.source.word for name in RELATIVE_TRINKETS):
            return [action]
        slots = action.options.pop("slots", None) or Snippet("trinket1:trinket2", [action.source.offset] * 18)
        return [replace(action, options={**action.options, "slot": slot}) for slot in slots.split(":")]

    def _use_item(self, action: Action) -> Rule:
        named = [action.options.pop(key) for key in ("name", "effect_name", "slot") if key in action.options]
        item = named[0].word if named else action.name
        slot = _SLOTS.get(named[-1].word) if named else None
        return self._rule(action, Answer(Kind.USE_ITEM, item, slot, self._rank(action)), item)

    def _wait(self, action: Action) -> Rule:
        seconds = self._expression(action.options.pop("sec")) if "sec" in action.options else literal(1.0)
        return self._rule(action, Answer(Kind.WAIT, quantity=seconds), action.name)

    def _pool(self, action: Action) -> Rule:
        extra, for_next = action.options.pop("extra_amount", None), action.take_number("for_next", 0)
        amount = self._expression(extra) if extra else literal(0.0)
        rule = self._rule(action, Answer(Kind.POOL, quantity=amount), action.name)
        if for_next:
            self._pools_for_next[rule] = extra is not None and extra.text != "0"
        return rule

    def _pool_for(self, pool: Rule, following: Rule | None) -> Rule:
        """Pool only while the next rule would act, but for its cost. Only the host knows that, so it is a field."""
        if not (following and isinstance(following.effect, Answer) and following.effect.action):
            raise self._document.error(pool.offset, "for_next=1 needs a spell or an item as the next rule of its list")
        tests = following.conditions[1:]
        resource = next((term.name for each in tests for term in each.walk() if is_of_resource(term.name)), None)
        if self._pools_for_next[pool] and resource:
            message = (
                f"extra_amount= is not supported before a rule that tests {resource!r}; write pool_resource,if=..."
            )
            raise self._document.error(pool.offset, message)
        starved = read_field(f"action.{following.effect.action}.starved")
        return replace(pool, conditions=(*pool.conditions, starved, *tests), enabled=pool.enabled and following.enabled)

    def _call(self, action: Action) -> Rule:
        call = Call(action.required("name").word, action.name == "call_action_list")
        return self._rule(action, call) if call.returns else self._resting(action, call, "line_cd")

    # Variables

    def _variable(self, action: Action) -> Rule:
        options, name = action.options, VARIABLE + action.required("name").word
        self._declared.setdefault(name, action.source.offset)
        if "default" in options:
            self._defaults.setdefault(name, action.take_number("default", 0))
        if action.name == "cycling_variable":
            self._remark(action.source, Severity.NOTE, "host-option", "a state has one target, so this runs once")
        operation = options.pop("op", Snippet.at("set", action.source.offset))
        if operation.word not in _OPERATIONS:
            message = f"there is no operation {operation.text!r}; {suggest(operation.text, _OPERATIONS)}"
            raise self._document.error(operation.offset, message)
        value = self._new_value(action, operation.word, read_variable(name, action.source.offset))
        for key in ("value", "value_else", "condition"):
            if unused := options.pop(key, None):
                self._remark(unused, Severity.NOTE, "ignored-option", f"op={operation.word} ignores {key}=")
        rule = self._resting(action, Assign(name, value) if value else None, "line_cd", "delay")
        if operation.word == "reset":
            self._resets[rule] = name
        return rule

    def _new_value(self, action: Action, operation: str, old: Expression) -> Expression | None:
        def given(key: str) -> Expression:
            return self._expression(action.required(key))

        if operation == "set":
            return given("value")
        if operation == "setif":
            return apply(Operator.CHOOSE, given("condition"), given("value"), given("value_else"))
        if operation in _UPDATES:
            return apply(_UPDATES[operation], old, given("value"))
        return apply(_ROUNDINGS[operation], old) if operation in _ROUNDINGS else None

    # Sequences, whose positions are variables

    def _position(self, action: Action) -> str:
        name = action.options.pop("name", None)
        return f"{VARIABLE}sequence.{name.word if name else 'default'}"

    def _restart(self, action: Action) -> Rule:
        return self._resting(action, Assign(self._position(action), literal(0.0)), "line_cd")

    def _sequence(self, source: Snippet) -> list[Rule]:
        """A rule for each step. A strict sequence starts only if all its steps could act, and can start again."""
        head, *members = source.split(_BETWEEN_STEPS)
        parts = head.split(",")
        if len(parts) > 1 and NAME.fullmatch(parts[-1].text):
            members.insert(0, parts.pop())
        action = self._action(head, parts)
        position, strict = self._position(action), action.name == "strict_sequence"
        if self._declared.setdefault(position, source.offset) != source.offset:
            raise self._document.error(source.offset, "another sequence has this name; give each its own with name=")
        steps = [self._action(member, parts) for member in members if (parts := member.split(","))]
        if flag := action.options.pop("wait_on_ready", None):
            for step in steps:
                step.options.setdefault("wait_on_ready", flag)
        rules = list(map(self._single, steps))
        whole, current = self._rule(action, None), read_variable(position, source.offset)
        opening = (*whole.conditions, *(test for rule in rules[1:] if strict for test in rule.conditions))
        enabled = whole.enabled and (not strict or all(rule.enabled for rule in rules))
        for turn, rule in enumerate(rules):
            if not isinstance(rule.effect, Answer) or rule in self._pools_for_next:
                raise self._document.error(rule.offset, "a sequence can hold only casts, items and waits")
            due = apply(Operator.EQUAL, current, literal(float(turn)), text=f"{position}={turn}")
            rules[turn] = replace(
                rule,
                conditions=(*rule.conditions, due, *(() if strict and turn else opening)),
                enabled=enabled and rule.enabled,
                options={**whole.options, **rule.options},
                mark=Assign(position, literal(float((turn + 1) % len(rules) if strict else turn + 1))),
                undo=Assign(position, literal(float(turn))),
                blocks=rule.blocks and due,
            )
        self._under_way += rules[1:] if strict else []
        return rules[:1] if strict else rules
