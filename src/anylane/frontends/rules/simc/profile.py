"""Finds one character's action lists among the `key=value` options of a SimulationCraft profile."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches

from anylane.errors import InputError
from anylane.frontends.rules.document import MOST_CHARACTERS, Document, Problem, Severity
from anylane.frontends.rules.model import ENTRY
from anylane.frontends.rules.simc.snippets import Snippet

_CLASSES = (
    "death_knight deathknight demon_hunter demonhunter druid evoker hunter mage monk paladin priest rogue shaman "
    "warlock warrior"
)
_PLAYERS = frozenset([*_CLASSES.split(), "armory", "copy"])
_OTHER_ACTORS = frozenset(["enemy", "tank_dummy", "tmi_boss", "pet", "guardian"])

_COMMENT = re.compile(r"(?<!\S)#.*")
_OPTION = re.compile(r'((?:"[^"]*"|[^\s="+])+)\s*(\+?=)')
_REPLACING = ("default_actions", "use_blizzard_action_list", "modify_action")
"""Options that swap a file's rules for others."""
_NEXT_OF_OURS = rf"(?i)\s(?=(?:actions(?:\.\w+)?|apl_variable\.\w+|skip_actions|{'|'.join(_REPLACING)})\+?=)"
_PART_OF_A_RULE = re.compile(r'[^"]*[,/&|<>!*%^].*|\(.*|if|\w+_if|value|value_else|condition|op|line_cd|sec')
"""The keys that a rule's text would seem to have, where it was wrapped or lacks its `actions+=`."""
_LIST_KEY = re.compile(r"actions(?:\.([\w.-]+))?", re.ASCII)
_TEMPLATE = re.compile(r"\$\([^()]*\)")


@dataclass
class Actor:
    name: str
    is_player: bool
    lists: dict[str, list[Snippet]] = field(default_factory=dict)
    """The pieces of each list's text."""
    defaults: dict[str, Snippet] = field(default_factory=dict)
    """What `apl_variable.NAME=` sets."""
    skipped: set[str] = field(default_factory=set)
    """The actions that `skip_actions=` names."""


@dataclass(frozen=True)
class Profile:
    lists: dict[str, Snippet]
    defaults: dict[str, Snippet]
    skipped: set[str]
    problems: list[Problem]


def read_profile(document: Document) -> Profile:
    return _ProfileReader(document).read()


class _ProfileReader:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._actor = Actor("", is_player=True)
        self._actors = [self._actor]
        self._templates: dict[str, Snippet] = {}
        self._expanded = 0
        self._has_includes = False
        self._problems: list[Problem] = []

    def read(self) -> Profile:
        for option in self._options():
            self._option(option)
        actors = [actor for actor in self._actors if actor.lists]
        chosen = next((actor for actor in actors if actor.is_player), None)
        if chosen is None or ENTRY not in chosen.lists:
            raise InputError(f"{self._document.label}: it has no entry list; start one with a line 'actions=...'")
        for actor in actors:
            if actor is not chosen:
                first, *_ = actor.lists.values()
                self._note(first[0], f"the lists of {actor.name!r} are left out; only the first character's are read")
        lists = {name: Snippet.join(pieces) for name, pieces in chosen.lists.items()}
        return Profile(lists, chosen.defaults, chosen.skipped, self._problems)

    def _options(self) -> Iterator[Snippet]:
        for line in self._document.lines:
            text = _COMMENT.sub("", line[1].replace("\ufeff", " "))
            yield from Snippet.at(text, line.start()).split(_NEXT_OF_OURS)

    def _option(self, option: Snippet) -> None:
        match = _OPTION.match(option.text)
        if match is None and not option.word.endswith(".simc"):
            raise self._document.error(option.offset, "expected 'key=value' or 'actions+=/...'; comments start with #")
        if match is None or match[1].lower() == "input":
            self._has_includes = True
            self._note(option, "included files are not read; paste in any lists that this one holds")
            return
        key, value = match[1].lower(), option.cut(match.end()).strip()
        if _TEMPLATE.fullmatch(key):
            self._templates[key] = self._expand(value)
        elif named := _LIST_KEY.fullmatch(key):
            self._list(named[1] or ENTRY, self._expand(value), option, extends=match[2] == "+=")
        elif key.startswith("apl_variable."):
            self._actor.defaults[key.partition(".")[2]] = self._expand(value)
        elif key == "skip_actions":
            names = {name.word for name in self._expand(value).split(r"[/\s]")}
            self._actor.skipped = names | self._actor.skipped if match[2] == "+=" else names
        elif key in _REPLACING and value.text.split()[:1] not in ([], ["0"]):
            raise self._document.error(option.offset, f"{key}= is not supported; remove it, and write the rules out")
        elif key in _PLAYERS or key in _OTHER_ACTORS:
            self._actor = Actor(value.word, key in _PLAYERS)
            self._actors.append(self._actor)
        elif key == "active":
            owner = next(actor for actor in reversed(self._actors) if actor.is_player)
            self._actor = next((actor for actor in self._actors if actor.name == value.word), owner)
        elif _PART_OF_A_RULE.fullmatch(key):
            message = "this looks like part of a rule; keep each rule on one line that starts with 'actions+=/'"
            raise self._document.error(option.offset, message)
        elif get_close_matches(key.partition(".")[0], ["actions"], cutoff=0.8):
            raise self._document.error(option.offset, f"{key!r} names no list; write 'actions' or 'actions.NAME'")

    def _list(self, name: str, value: Snippet, option: Snippet, extends: bool) -> None:
        lists = self._actor.lists
        if extends and name not in lists and self._has_includes:
            raise self._document.error(option.offset, "this may extend a list of an included file; paste that list in")
        if not extends and name in lists:
            message = f"'=' discards the rules so far of list {name!r}; '+=/' would keep them"
            self._problems.append(self._document.problem(option.offset, Severity.WARNING, "list-restarted", message))
        if not extends or name not in lists:
            lists[name] = [value]
        elif re.match(r"\w\w", lists[name][-1].text[-1:] + value.text[:1]):
            # The slash was forgotten: no one means to continue a word on another line.
            lists[name] += [Snippet.at("/", lists[name][-1].offsets[-1]), value]
        else:
            lists[name].append(value)

    def _expand(self, value: Snippet) -> Snippet:
        """Replace each `$(name)` with its text."""
        parts, done = [], 0
        for use in _TEMPLATE.finditer(value.text):
            template, offset = self._templates.get(use[0].lower()), value.offsets[use.start()]
            if template is None:
                raise self._document.error(offset, f"the template {use[0]!r} is not defined; define it above")
            self._expanded += len(template.text)
            if self._expanded > MOST_CHARACTERS:
                raise self._document.error(offset, f"templates expand past the limit of {MOST_CHARACTERS} characters")
            parts += [value.cut(done, use.start()), template]
            done = use.end()
        return Snippet.join([*parts, value.cut(done)]) if parts else value

    def _note(self, where: Snippet, message: str) -> None:
        self._problems.append(self._document.problem(where.offset, Severity.NOTE, "not-read", message))
