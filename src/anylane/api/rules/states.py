"""State buffers, and filling one from a mapping."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anylane.api.rules.guards import Guards, blank_error, is_flag
from anylane.errors import LaunchError
from anylane.frontends.rules.model import RuleSet
from anylane.frontends.rules.record import constant_defaults, state_dtype
from anylane.frontends.rules.scan import NO_RULE, RULE, state_types
from anylane.ir import F64, I1, Type
from anylane.wording import listing, nearest

State = NDArray[np.void]

_NUMBERS = (float, int, np.bool_, Real)


def checked_time(now: object) -> float:
    return _stored("now", now, F64)


def _stored(name: str, value: Any, type: Type) -> float:
    """What a field of this type holds once it is given a number, by the rule of `Arithmetic.stored`."""
    if not isinstance(value, _NUMBERS):
        raise LaunchError(f"{name!r} is {value!r:.40}; give it a number or a truth value")
    if value != value and is_flag(name):
        raise blank_error(name)
    if type is F64:
        with suppress(OverflowError):
            return float(value)
        return -math.inf if value < 0 else math.inf
    if value != value:
        return 0
    if type is I1:
        return int(value != 0)
    whole = int(min(max(value if isinstance(value, int | np.integer) else float(value), -(2**63)), 2**63 - 1))
    return (whole + 2**31) % 2**32 - 2**31


class States:
    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules
        self.dtype = state_dtype(rules)
        self.guards = Guards(rules, self.dtype)
        self._required = rules.decision_fields.keys() - self.guards.names
        types = state_types(rules)
        first = dict.fromkeys(self.guards.names, 1) | constant_defaults(rules) | {RULE: NO_RULE}
        self._first = {name: _stored(name, first.get(name, 0), types.get(name, I1)) for name in self.dtype.names or ()}

    def new(self, count: int | None) -> State:
        if count is not None and not (isinstance(count, int | np.integer) and count >= 0):
            raise LaunchError(f"the count of states must be a whole number, not {count!r}")
        shape = () if count is None else (count,)
        # Made of words, since NumPy aligns a record only to its widest field, and leaves its padding unset.
        states: State = np.zeros(math.prod(shape) * self.dtype.itemsize // 8, np.uint64).view(self.dtype)
        states[...] = tuple(self._first.values())
        return states.reshape(shape)

    def is_buffer(self, value: object) -> bool:
        """Whether it came from `new`. Another list's buffer counts as plain fields."""
        return isinstance(value, np.ndarray | np.void) and value.dtype == self.dtype

    def require_buffer(self, value: object, method: str) -> None:
        if not self.is_buffer(value):
            raise LaunchError(
                f"{method} goes on from where a state stopped, so it takes one from this list's new_state()"
            )

    def buffer_of(self, state: Any) -> State:
        """The state itself if it is a buffer, and otherwise a new one with its fields."""
        if self.is_buffer(state):
            buffer: State = np.asarray(state)
            if buffer.size != 1:
                raise LaunchError(f"this array has {buffer.size} states; pass one of them, or use decide_many")
            if not buffer.flags.writeable:
                raise LaunchError("the state buffer is read-only, and deciding updates it; pass a copy")
            self.guards.check_buffers(buffer)
            return buffer
        if isinstance(state, np.void | np.ndarray) and state.dtype.names and state.size == 1:
            state = dict(zip(state.dtype.names, state.item(), strict=True))
        if not hasattr(state, "keys"):
            raise LaunchError(f"a state is a mapping or comes from new_state(), and is not a {type(state).__name__}")
        types, keys = self.rules.fields, self.keys_in(state.keys())
        given = {name: _stored(name, state[key], types[name]) for name, key in keys.items()}
        return np.array(tuple((self._first | given).values()), self.dtype)

    def keys_in(self, keys: Iterable[Any]) -> dict[str, Any]:
        """The key that holds each field. Guards may have none."""
        fields, given = self.rules.fields, list(keys)
        found = {key: key for key in given if key in fields}
        if len(found) < len(given):
            found = {name: key for key in given if (name := self.rules.name_of(str(key))) in fields} | found
        if not found.keys() >= self._required:
            raise _missing([name for name in fields if name in self._required and name not in found], given, fields)
        if len(found) < len(given):
            used = set(found.values())
            self.guards.check_spare_keys([str(key) for key in given if key not in used], found)
        return found


def _missing(names: list[str], keys: list[Any], fields: Collection[str]) -> LaunchError:
    spare = [str(key) for key in keys if key not in fields]
    if joined := next((key for key in spare if names[0] in re.split(r"[;,\t|]", key)), None):
        return LaunchError(f"the state has one column called {joined[:60]!r}; read the file with its own separator")
    near = next(((name, key) for name in names[:20] if (key := nearest(name, spare))), None)
    if near is None and (key := nearest(names[0], map(str, keys))):
        advice = f"the nearest name in it is {key!r}"
    else:
        advice = f"did you mean {near[0]!r} by {near[1]!r}?" if near else "add it, or see rules.fields"
    return LaunchError(f"the state lacks the field{'s' * (len(names) > 1)} {listing(map(repr, names))}; {advice}")
