"""A guard that is missing is true, and so is any number but zero. So a blank or a misspelt one must be refused."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anylane.errors import LaunchError
from anylane.frontends.rules.model import BLANK, Answer, RuleSet, is_guard
from anylane.frontends.rules.record import offset_of
from anylane.wording import listing, nearest

_ADVICE = "leave it out or give every guard of rules.fields"


def is_flag(name: str) -> bool:
    """Whether it is one of the truth values that a host gives about an action, where a NaN can only be a blank."""
    return name.startswith("action.") and name.endswith((".usable", ".starved"))


def blank_error(name: str, blanks: NDArray[np.bool_] | None = None, what: str = "blank or a NaN") -> LaunchError:
    where = f" in row {blanks.argmax()}, counting from 0" if blanks is not None and blanks.ndim else ""
    advice = "make it true or false" if is_flag(name) else "fill the column where it has gaps"
    return LaunchError(f"{name!r} is {what}{where}; {advice}")


@lru_cache(maxsize=4096)
def _ends_like_a_guard(key: str) -> bool:
    """Readers of CSV files may drop the dots from a name."""
    last = ["", *re.findall("[a-z]+", key.lower())][-1]
    return last.endswith("usable") or SequenceMatcher(None, last, "usable").ratio() > 0.75


class Guards:
    def __init__(self, rules: RuleSet, dtype: np.dtype[np.void]) -> None:
        self.names = tuple(filter(is_guard, rules.fields))
        self._name_of = rules.name_of
        self._of_any_rule = {name for rule in rules.rules for name in rule.guards}
        actions = (rule for rule in rules.rules if isinstance(rule.effect, Answer) and rule.effect.action)
        self._of_actions = {name for rule in actions for name in rule.guards} & rules.decision_fields.keys()
        """Those of the spells and items that a decision may give, as against waits."""
        offsets = [offset_of(dtype, name) // 4 for name in self.names]
        self._words = slice(min(offsets, default=0), max(offsets, default=-1) + 1)

    def check_spare_keys(self, keys: Sequence[str], given: Collection[str]) -> None:
        """A state may describe actions that this list lacks, if it leaves none of this list's to the default."""
        absent = [name for name in self.names if name not in given]
        for key in filter(_ends_like_a_guard, keys if absent else ()):
            name = self._name_of(key)
            if name in self._of_any_rule:
                continue
            unset = [each for each in absent if each in self._of_actions]
            if near := nearest(key, absent if unset else [each for each in absent if _names_action(key, each)]):
                raise LaunchError(f"no rule has the guard {key!r}; did you mean {near!r}? If not, {_ADVICE}")
            if unset and is_guard(name):
                raise LaunchError(f"no rule has the guard {key!r}; choose from {listing(unset)}, or {_ADVICE}")

    def check_buffers(self, states: NDArray[Any]) -> None:
        words = states.reshape(-1).view(np.int32).reshape(-1, states.itemsize // 4)[:, self._words]
        if words.size and words.min() == BLANK:
            for name in self.names:
                if (blanks := states[name] == BLANK).any():
                    raise blank_error(name, np.asarray(blanks), "a NaN that became an integer")


def _names_action(key: str, guard: str) -> bool:
    return nearest(guard.split(".")[1], key.split(".")) is not None
