"""Result words, and what they say."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from anylane.errors import LaunchError
from anylane.frontends.rules.model import REFUSED, Answer, Kind, RuleSet
from anylane.frontends.rules.scan import NO_RULE

_KINDS = {kind.value: kind.name.lower() for kind in Kind}


@dataclass(frozen=True)
class Decision:
    kind: str
    """`cast`, `wait`, `pool`, `use_item` or `none`."""
    action: str | None
    """The spell or the item."""
    packed: int
    rule: int | None
    """The index of the rule that fired; -1 if none did."""
    options: Mapping[str, str] = field(hash=False)
    """Those of that rule which only the host can act on, such as `target_if`."""

    @property
    def id(self) -> int:
        return self.packed >> 32 & 0xFFFFFF

    @property
    def empower_rank(self) -> int:
        return self.packed & 0xFF if self.action else 0

    @property
    def seconds(self) -> float:
        """How long to wait."""
        return self._quantity if self.kind == "wait" else 0.0

    @property
    def amount(self) -> float:
        """How much to pool."""
        return self._quantity if self.kind == "pool" else 0.0

    @property
    def line_cd(self) -> float:
        """How long the rule must rest once it has been carried out."""
        return float(self.options.get("line_cd", 0))

    @property
    def _quantity(self) -> float:
        return float(struct.unpack_from("<f", self.packed.to_bytes(8, "little"))[0])

    def __repr__(self) -> str:
        return f"<Decision {self}{'' if self.rule in (None, -1) else f', by rule {self.rule}'}>"

    def __str__(self) -> str:
        if self.kind in ("wait", "pool"):
            return f"{self.kind} {self._quantity:g}"
        rank = f" at rank {self.empower_rank}" if self.empower_rank else ""
        return f"{self.kind} {self.action}{rank}" if self.action else self.kind


class Answers:
    """What is needed to read one list's words."""

    def __init__(self, rules: RuleSet) -> None:
        self.actions = [rule.effect.action if isinstance(rule.effect, Answer) else None for rule in rules.rules]
        self._options = [rule.options for rule in rules.rules]
        self._words = list(map(rules.word_of, rules.rules))
        self._by_id = {word >> 32: action for word, action in zip(self._words, self.actions, strict=True)}

    def decision(self, word: int, rule: int | None) -> Decision:
        if word >> 56 == REFUSED:
            raise LaunchError(self._refusal(word, rule))
        if word >> 56 not in _KINDS:
            raise LaunchError(f"{word:#x} is not a result word; its top byte must be from 0 to {len(_KINDS) - 1}")
        if rule is None or rule < 0:
            return Decision(_KINDS[word >> 56], self._by_id.get(word >> 32), word, rule, {})
        return Decision(_KINDS[word >> 56], self.actions[rule], word, rule, dict(self._options[rule]))

    def of_each_rule(self) -> list[Decision]:
        """Without quantities, and starting with that of no rule."""
        return [self.decision(word, rule) for rule, word in enumerate([0, *self._words], NO_RULE)]

    def _refusal(self, word: int, rule: int | None) -> str:
        id = word >> 32 & 0xFFFFFF
        names = [action for key, action in self._by_id.items() if action and key & 0xFFFFFF == id]
        names = names if rule is None or rule < 0 else [self.actions[rule] or ""]
        which = f" for {names[0]!r}" if len(names) == 1 and names[0] else ""
        return f"a guard of the rule{which} is a NaN that became an integer; make it true or false"


class Decisions:
    """One decision for each row: `packed` has the result words, and `rule` the indices, with -1 for none."""

    def __init__(self, packed: NDArray[np.uint64], rule: NDArray[np.int32], answers: Answers) -> None:
        self.packed = packed
        self.rule = rule
        self._answers = answers

    @property
    def kinds(self) -> NDArray[np.str_]:
        return np.array(list(_KINDS.values()), np.str_)[(self.packed >> 56).astype(np.intp)]

    @property
    def actions(self) -> NDArray[np.object_]:
        return np.array([*self._answers.actions, None], object)[self.rule]

    def __len__(self) -> int:
        return len(self.packed)

    @overload
    def __getitem__(self, row: int) -> Decision: ...
    @overload
    def __getitem__(self, row: slice | NDArray[Any]) -> Decisions: ...
    def __getitem__(self, row: int | slice | NDArray[Any]) -> Decision | Decisions:
        if isinstance(row, slice) or np.ndim(row):
            return Decisions(self.packed[row], self.rule[row], self._answers)
        return self._answers.decision(int(self.packed[row]), int(self.rule[row]))

    def __iter__(self) -> Iterator[Decision]:
        return map(self._answers.decision, self.packed.tolist(), self.rule.tolist())

    def __repr__(self) -> str:
        return f"<Decisions for {len(self)} states>"
