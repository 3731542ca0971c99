"""Reads the same fields from many blocks at once."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anylane.runtime.memory import Bytes

Numbers = NDArray[np.int32]

TEXELS = 16
"""In a block."""


class Fields:
    """Each read takes the next bits of every block, from the lowest bit of its first byte on."""

    def __init__(self, blocks: Bytes, start: int = 0) -> None:
        # A field of up to 16 bits lies within the three bytes from the one in which it starts.
        padded = np.pad(blocks, ((0, 0), (0, 2))).astype(np.int32)
        self._windows = padded[:, :-2] | padded[:, 1:-1] << 8 | padded[:, 2:] << 16
        self._at = start

    def take(self, width: int, count: int = 1) -> Numbers:
        """A row of `count` fields for each block."""
        starts = self._at + width * np.arange(count, dtype=np.int32)
        self._at += width * count
        return self._windows[:, starts >> 3] >> (starts & 7) & (1 << width) - 1

    def take_indices(self, width: int, anchors: NDArray[np.bool_]) -> Numbers:
        """A field for each texel. Those that are marked as anchors leave out their highest bit, which is 0."""
        widths = width - anchors.astype(np.int32)
        ends = self._at + widths.cumsum(axis=1, dtype=np.int32)
        starts, self._at = ends - widths, int(ends[0, -1])
        indices: Numbers = np.take_along_axis(self._windows, starts >> 3, axis=1) >> (starts & 7) & (1 << widths) - 1
        return indices


def widened(codes: Numbers, width: int) -> Numbers:
    """Normalised codes of 4 to 8 bits as codes of 8, by repeating their highest bits."""
    return codes << 8 - width | codes >> 2 * width - 8


def pick(choices: NDArray[Any], indices: Numbers) -> NDArray[Any]:
    """From (blocks, choices, ...) and an index for each texel to (blocks, texels, ...)."""
    blocks, count, *rest = choices.shape
    return np.asarray(choices.reshape(-1, *rest).take(indices + count * np.arange(blocks)[:, None], axis=0))
