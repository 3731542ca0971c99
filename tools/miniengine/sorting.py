"""MiniEngine's bitonic sort, dispatched as the engine does it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from suites.outcomes import Outcome, Verdict

import anylane as al

SHADERS = ("Bitonic32PreSortCS", "Bitonic32OuterSortCS", "Bitonic32InnerSortCS")

_KEYS = 65536
_BLOCK = 2048
"""What one group sorts in its shared memory."""
_ASCENDING = 0xFFFFFFFF


def sort_keys(files: Sequence[Path], device: str) -> Outcome:
    if device not in al.devices():
        return Outcome(Verdict.LACKING, "the device is absent")
    blocks, outer, inner = (al.load(file).only() for file in files)
    keys = np.random.default_rng(0).integers(0, 2**32, _KEYS, np.uint32)
    expected = np.sort(keys)
    common = {"u0": keys, "t0": np.array([_KEYS], np.uint32), "b1": {"CounterOffset": 0, "NullItem": _ASCENDING}}

    def dispatch(program: al.Program, **constants: int) -> None:
        program.launch({**common, "b0": constants} if constants else common, groups=_KEYS // _BLOCK, device=device)

    dispatch(blocks)
    for merged in range(_BLOCK.bit_length(), _KEYS.bit_length()):
        for distance in reversed(range(_BLOCK.bit_length() - 1, merged)):
            dispatch(outer, k=1 << merged, j=1 << distance)
        dispatch(inner)
    wrong = np.count_nonzero(keys != expected)
    return Outcome(Verdict.FAILED, f"{wrong:,} keys are out of place") if wrong else Outcome(Verdict.PASSED)
