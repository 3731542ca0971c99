"""One launch, from its arguments to its command."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from functools import lru_cache
from typing import Any, NamedTuple

from anylane.api.binding.binder import Args, Binder, Bound, Signature
from anylane.api.binding.detours import Detours
from anylane.api.binding.memory import MemoryRules
from anylane.api.graph import Messages, delivering, messages_of, recording, submit
from anylane.api.grid import Grids
from anylane.ir import Size
from anylane.runtime import Device
from anylane.runtime.cache import MOST_KEPT
from anylane.runtime.code import Code
from anylane.runtime.commands import Executable, Launch


class Options(NamedTuple):
    """All that a launch's keywords say about its code. The size of the grid is not among them."""

    device: Device
    group_size: Size
    exact: bool
    """Whether it counts threads, not groups."""
    fast_math: bool


class Variant(NamedTuple):
    """A program for one device and one form of its arguments."""

    executable: Executable
    rules: MemoryRules
    whole_groups: bool
    new_messages: Callable[[], Messages] | None


def variant_of(
    code: Code, options: Options, takes_strides: bool = False, new_messages: Callable[[], Messages] | None = None
) -> Variant:
    interface, written = code.summary.interface, code.summary.written
    whole_groups = interface.whole_groups
    executable = options.device.load(code, options.exact and not whole_groups, options.fast_math)
    return Variant(
        executable, MemoryRules(interface, written, options.device.name, takes_strides), whole_groups, new_messages
    )


Choose = Callable[[Bound, bytes, int], Variant | None]
"""Gives the variant for a launch's numbers and its longest side, and adds the arguments that only that has.

None means that the source has changed since it was compiled.
"""


class Launcher:
    def __init__(
        self, options: Options, signature: Signature, grids: Grids, compile: Callable[[tuple[Hashable, ...]], Choose]
    ) -> None:
        self._device, self._bind, self._grids = options.device, Binder(signature).bind, grids
        self._compiled = lru_cache(MOST_KEPT)(compile)

    def launch(self, args: Args, threads: Any, groups: Any, ignore: Collection[str]) -> None:
        grid, longest = self._grids.make(threads, groups)
        forms, bound, numbers = self._bind(args)
        while (variant := self._compiled(forms)(bound, numbers, longest)) is None:
            self._compiled.cache_clear()
        executable, rules, whole_groups, new_messages = variant
        if whole_groups:
            grid = self._grids.rounded_up(grid)
        messages = new_messages and messages_of(executable, new_messages)
        if messages:
            bound.update(messages.arguments)
        launch = Launch(executable, bound, grid, False, ignore)
        if rules.are_plain(bound):
            commands: Any = (launch,)
        else:
            launch.overlaps = rules.arrange(bound, detours := Detours(self._device))
            commands = detours.around(launch)
        if not longest:
            commands = ()
        if messages and not recording.get():
            with delivering([messages]):
                submit(self._device, commands)
        else:
            submit(self._device, commands)
