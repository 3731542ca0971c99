"""BC7, whose blocks have one of eight layouts."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from anylane.ir.formats import ALPHA
from anylane.runtime.compressed.bits import TEXELS, Fields, Numbers, widened
from anylane.runtime.compressed.partitions import PARTITIONS, blend, weights_of
from anylane.runtime.memory import Bytes


class _Mode(NamedTuple):
    """After the subsets, the widths of the fields in the order that they are stored."""

    subsets: int
    partition: int
    rotation: int
    swap: int
    colour: int
    alpha: int
    low_bits: int
    """In the whole block. Each ends every channel of one end, or of both ends of a subset."""
    first_index: int
    second_index: int


_MODES = (
    _Mode(3, 4, 0, 0, 4, 0, 6, 3, 0),
    _Mode(2, 6, 0, 0, 6, 0, 2, 3, 0),
    _Mode(3, 6, 0, 0, 5, 0, 0, 2, 0),
    _Mode(2, 6, 0, 0, 7, 0, 4, 2, 0),
    _Mode(1, 0, 2, 1, 5, 6, 0, 2, 3),
    _Mode(1, 0, 2, 0, 7, 8, 0, 2, 2),
    _Mode(1, 0, 0, 0, 7, 7, 2, 4, 0),
    _Mode(2, 6, 0, 0, 5, 5, 4, 2, 0),
)
_ROTATIONS = np.array([[0, 1, 2, 3], [3, 1, 2, 0], [0, 3, 2, 1], [0, 1, 3, 2]])
_IS_ALPHA = np.arange(4) == ALPHA


def decode(blocks: Bytes) -> Bytes:
    """The lowest bit that is set gives the mode. A block with none in its first byte is clear."""
    texels = np.zeros((len(blocks), TEXELS, 4), np.uint8)
    for number, mode in enumerate(_MODES):
        chosen = blocks[:, 0] & (2 << number) - 1 == 1 << number
        if chosen.any():
            texels[chosen] = _texels(Fields(blocks[chosen], start=number + 1), mode)
    return texels


def _texels(fields: Fields, mode: _Mode) -> Numbers:
    subsets, anchors = PARTITIONS[mode.subsets].chosen(fields.take(mode.partition))
    rotation, swap = fields.take(mode.rotation), fields.take(mode.swap)
    ends = _ends(fields, mode)
    weights = weights_of(fields.take_indices(mode.first_index, anchors), mode.first_index)[..., None]
    if not mode.second_index:
        return blend(ends, subsets, weights)
    second = weights_of(fields.take_indices(mode.second_index, anchors), mode.second_index)[..., None]
    order = _ROTATIONS[rotation]
    takes_second = _IS_ALPHA[order] != swap[..., None]
    return blend(np.take_along_axis(ends, order, axis=2), subsets, np.where(takes_second, second, weights))


def _ends(fields: Fields, mode: _Mode) -> Numbers:
    count, widths = 2 * mode.subsets, [mode.colour] * 3 + [mode.alpha]
    channels = [fields.take(width, count) for width in widths]
    extra = min(mode.low_bits, 1)
    low = fields.take(1, mode.low_bits).repeat(count // mode.low_bits, axis=1) if extra else 0
    bytes = [
        widened(codes << extra | low, width + extra) if width else np.full_like(codes, 255)
        for codes, width in zip(channels, widths, strict=True)
    ]
    return np.stack(bytes, axis=-1)
