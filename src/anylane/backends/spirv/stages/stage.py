"""What the writer needs to know of a shader stage."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from anylane.backends import Target
from anylane.backends.situation import Situation
from anylane.backends.spirv.assembler import Id
from anylane.backends.spirv.grammar import ExecutionModel
from anylane.backends.spirv.writer import Spelling, Writer
from anylane.ir import Module, Op


class Stage(NamedTuple):
    model: ExecutionModel
    lower: Callable[[Module, Target, Situation], Module]
    """Settles how threads work together. It runs after resources are lowered, and before memory and types are."""
    spellings: Mapping[Op, Spelling]
    """For the ops that only this stage has, or that it spells in its own way."""
    declare: Callable[[Writer, Id], None]
    """Gives the entry point its execution modes, after its code is written."""
    begin: Callable[[Writer], None] | None = None
    """Writes what the entry point does before the program's own code."""
