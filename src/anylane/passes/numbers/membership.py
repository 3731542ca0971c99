"""Tests whether an integer is one of a known set."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import groupby

from anylane.ir import FALSE, Builder, Value


def is_among(b: Builder, value: Value, numbers: Sequence[int]) -> Value:
    """`numbers` are in rising order. Each run of them takes one comparison."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    tests: list[Value] = [b.ult(b.sub(value, run[0]), len(run)) for run in runs]
    return reduce(b.or_, tests) if tests else FALSE
