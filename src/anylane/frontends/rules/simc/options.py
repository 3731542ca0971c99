"""One `name,option=value,...` action of a SimulationCraft list, and which of its options may be left to the host."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from difflib import get_close_matches

from anylane.frontends.rules.document import Document, Problem, Severity
from anylane.frontends.rules.simc.snippets import Snippet

NAME = re.compile(r"\w+(:\w+)?", re.ASCII)
_OPTION = re.compile(r"([\w.]+)\s*(=|[<>])", re.ASCII)
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)")

_DECIDING = ("if", "target_if", "moving", "sync", "line_cd", "wait_on_ready", "for_next", "extra_amount", "empower_to")
_OF_TARGETS = ("target", "target_if", "cycle_targets", "max_cycle_targets")
_OF_TIMING = ("use_off_gcd", "use_while_casting")
_OLD_CONDITIONS = ("bloodlust", "invulnerable", "vulnerable", "flying", "not_flying")


@dataclass
class Action:
    """Readers take the options that they understand, and the rest are the host's."""

    document: Document
    source: Snippet
    name: str
    options: dict[str, Snippet] = field(default_factory=dict)
    tests: list[Snippet] = field(default_factory=list)
    """Conditions written as options, such as `time>=10`."""

    def required(self, key: str) -> Snippet:
        if key not in self.options:
            raise self.document.error(self.source.offset, f"this {self.name} needs the option {key}=")
        return self.options.pop(key)

    def take_number(self, key: str, default: float) -> float:
        return number(self.document, self.options.pop(key)) if key in self.options else default

    def check_leftovers(self, reach_host: bool, own_keys: tuple[str, ...] = ()) -> None:
        """Spells have options of their own, so an unknown one is refused only if it may be meant to decide."""
        for key, value in self.options.items():
            if key in (*_OF_TARGETS, *_OF_TIMING) or (reach_host and key == "line_cd"):
                continue
            if near := _misspelt(key, (*_DECIDING, *own_keys)):
                raise self.document.error(value.offset, f"there is no option {key}=; did you mean {near}=?")
            if key in _OLD_CONDITIONS or (reach_host and key == "condition"):
                raise self.document.error(value.offset, f"{key}= is not supported here; write the test in if=")
            if not reach_host or key in _DECIDING:
                raise self.document.error(value.offset, f"{key}= is not supported on {self.name}; remove it")


def _misspelt(key: str, known: tuple[str, ...]) -> str | None:
    if key in known:
        return None
    shuffled = [each for each in known if sorted(each) == sorted(key)]
    return next(iter(shuffled or get_close_matches(key, known, n=1, cutoff=0.8)), None)


def number(document: Document, value: Snippet) -> float:
    if not _NUMBER.fullmatch(value.text):
        raise document.error(value.offset, f"expected a number, not {value.text!r}")
    return float(value.text)


def read_action(document: Document, source: Snippet, parts: list[Snippet], problems: list[Problem]) -> Action:
    name, *options = parts
    if not NAME.fullmatch(name.text) or name.text.isdigit():
        message = f"{name.text!r} is not an action's name; '/' separates actions, ',' options, and '%' divides"
        raise document.error(name.offset, message)
    action = Action(document, source, name.word)
    for option in options:
        if not (match := _OPTION.match(option.text)):
            raise document.error(option.offset, f"expected option=value, such as if={option.text[:40]!r}")
        key, value = match[1].lower(), option.cut(match.end()).strip()
        if match[2] == "=" and key.endswith(".react") and value.text == "0":
            raise document.error(option.offset, f"as an option, 0 may mean no test; write if=!{key}, or remove it")
        if match[2] != "=" or "." in key:
            action.tests.append(option)
        elif value.text:
            if key in action.options:
                message = f"{key}= is repeated; the last counts"
                problems.append(document.problem(option.offset, Severity.WARNING, "repeated-option", message))
            action.options[key] = value
    return action
