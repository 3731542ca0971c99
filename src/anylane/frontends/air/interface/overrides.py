"""The overrides that stand for what a host may leave unset: function constants, and the sizes of memory and groups."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from math import prod

import numpy as np

from anylane.ir import F32, I1, I32, Builder, Constant, Type, Value
from anylane.ir.interface import Override
from anylane.ir.overrides import OVERRIDE
from anylane.passes.subgroups.lanes import from_words

_IDS = 1 << 16
"""WGSL has no more, and neither has Metal."""


class Overrides:
    """A function constant keeps its index as its id. All others follow the highest, whichever of them are set."""

    def __init__(self, constants: Sequence[Constant]) -> None:
        indices = {each.index: each for each in constants if each.index is not None and each.index < _IDS}
        spare = (number % _IDS for number in count(max(indices, default=-1) + 1) if number % _IDS not in indices)
        self.of_group = [Override(next(spare), "group_size", "group_size", axis) for axis in range(3)]
        self.of_constant = {
            each.name: list(_parts(each, each.index if indices.get(each.index or 0) is each else None, spare))
            for each in constants
        }

    def all(self) -> list[Override]:
        return [*(each for parts in self.of_constant.values() for each in parts), *self.of_group]


def _parts(constant: Constant, first_id: int | None, spare: Iterator[int]) -> Iterator[Override]:
    dtype, kind = np.dtype(constant.dtype), "threadgroup_memory" if constant.slot else "constant"
    words = 2 if dtype.itemsize > I32.size else 1
    host_type = "float32" if "float" in dtype.name else {"b": "bool", "i": "int32"}.get(dtype.kind, "uint32")
    for part in range(prod(constant.shape) * words):
        id = next(spare) if part or first_id is None else first_id
        yield Override(id, kind, constant.name, part, "uint32" if words > 1 else host_type)


def read_overrides(b: Builder, parts: Iterable[Override], types: Sequence[Type]) -> list[Value]:
    """The scalars of a constant. A narrow one wraps or rounds."""
    words = [b.apply(OVERRIDE, each.id) for each in parts]
    step = len(words) // len(types)
    return [_scalar(b, words[step * place :][:step], type) for place, type in enumerate(types)]


def _scalar(b: Builder, words: Sequence[Value], type: Type) -> Value:
    if type is I1:
        return b.ne(words[0], 0)
    return b.fconvert(b.bitcast(words[0], F32), type) if type.is_float else from_words(b, words, type)
