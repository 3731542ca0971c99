"""The work of a batch on one entry point, which may be done on another machine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from anylane.api.binding.keys import Key
from anylane.api.constants import by_key
from anylane.api.program import Program
from anylane.api.readers import StoredSource
from anylane.errors import Error, OwnFaults

if TYPE_CHECKING:
    from anylane.backends.layout import Output


class Outcome(NamedTuple):
    contents: tuple[bytes, ...] = ()
    """Of the code's file and the layout's."""
    notes: tuple[str, ...] = ()
    constants: tuple[Key, ...] = ()
    """Those of the user's that this entry point has."""
    refusal: str | None = None


def contents_of(result: Output) -> tuple[bytes, bytes]:
    code = result.code.encode() if isinstance(result.code, str) else result.code
    return code, f"{result.layout.to_json()}\n".encode()


@dataclass(frozen=True)
class Translation:
    target: str
    constants: Mapping[Key, object]
    options: Mapping[str, Any]

    def constants_of(self, program: Program) -> dict[Key, object]:
        known = by_key(program.interface)
        return {key: value for key, value in self.constants.items() if key in known}

    def attempt(self, program: Program) -> Outcome:
        constants = {}
        try:
            with OwnFaults():
                constants = self.constants_of(program)
                result = program.specialize(constants).emit(self.target, **self.options)
        except Error as error:
            return Outcome(constants=(*constants,), refusal=str(error).removeprefix(f"{program.name}: "))
        return Outcome(contents_of(result), result.notes, (*constants,))

    def attempt_all(self, sources: Sequence[StoredSource]) -> list[Outcome]:
        return [self.attempt(Program(source, source.name)) for source in sources]
