"""BC6H, whose blocks have one of fourteen layouts and decode to halves."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anylane.ir.formats import ALPHA
from anylane.runtime.compressed.bits import TEXELS, Fields, Numbers
from anylane.runtime.compressed.partitions import PARTITIONS, blend, weights_of
from anylane.runtime.memory import Bytes

# The fields that follow each mode's number. `g2:4` is bit 4 of the green of end 2, and `r0:0-9` is ten bits in order.
_LAYOUTS = {
    0: "g2:4 b2:4 b3:4 r0:0-9 g0:0-9 b0:0-9 r1:0-4 g3:4 g2:0-3 g1:0-4 b3:0 g3:0-3 b1:0-4 b3:1 b2:0-3 r2:0-4 b3:2 "
    "r3:0-4 b3:3",
    1: "g2:5 g3:4-5 r0:0-6 b3:0-1 b2:4 g0:0-6 b2:5 b3:2 g2:4 b0:0-6 b3:3 b3:5-4 r1:0-5 g2:0-3 g1:0-5 g3:0-3 b1:0-5 "
    "b2:0-3 r2:0-5 r3:0-5",
    2: "r0:0-9 g0:0-9 b0:0-9 r1:0-4 r0:10 g2:0-3 g1:0-3 g0:10 b3:0 g3:0-3 b1:0-3 b0:10 b3:1 b2:0-3 r2:0-4 b3:2 r3:0-4 "
    "b3:3",
    6: "r0:0-9 g0:0-9 b0:0-9 r1:0-3 r0:10 g3:4 g2:0-3 g1:0-4 g0:10 g3:0-3 b1:0-3 b0:10 b3:1 b2:0-3 r2:0-3 b3:0 b3:2 "
    "r3:0-3 g2:4 b3:3",
    10: "r0:0-9 g0:0-9 b0:0-9 r1:0-3 r0:10 b2:4 g2:0-3 g1:0-3 g0:10 b3:0 g3:0-3 b1:0-4 b0:10 b2:0-3 r2:0-3 b3:1-2 "
    "r3:0-3 b3:4-3",
    14: "r0:0-8 b2:4 g0:0-8 g2:4 b0:0-8 b3:4 r1:0-4 g3:4 g2:0-3 g1:0-4 b3:0 g3:0-3 b1:0-4 b3:1 b2:0-3 r2:0-4 b3:2 "
    "r3:0-4 b3:3",
    18: "r0:0-7 g3:4 b2:4 g0:0-7 b3:2 g2:4 b0:0-7 b3:3-4 r1:0-5 g2:0-3 g1:0-4 b3:0 g3:0-3 b1:0-4 b3:1 b2:0-3 r2:0-5 "
    "r3:0-5",
    22: "r0:0-7 b3:0 b2:4 g0:0-7 g2:5-4 b0:0-7 g3:5 b3:4 r1:0-4 g3:4 g2:0-3 g1:0-5 g3:0-3 b1:0-4 b3:1 b2:0-3 r2:0-4 "
    "b3:2 r3:0-4 b3:3",
    26: "r0:0-7 b3:1 b2:4 g0:0-7 b2:5 g2:4 b0:0-7 b3:5-4 r1:0-4 g3:4 g2:0-3 g1:0-4 b3:0 g3:0-3 b1:0-5 b2:0-3 r2:0-4 "
    "b3:2 r3:0-4 b3:3",
    30: "r0:0-5 g3:4 b3:0-1 b2:4 g0:0-5 g2:5 b2:5 b3:2 g2:4 b0:0-5 g3:5 b3:3 b3:5-4 r1:0-5 g2:0-3 g1:0-5 g3:0-3 "
    "b1:0-5 b2:0-3 r2:0-5 r3:0-5",
    3: "r0:0-9 g0:0-9 b0:0-9 r1:0-9 g1:0-9 b1:0-9",
    7: "r0:0-9 g0:0-9 b0:0-9 r1:0-8 r0:10 g1:0-8 g0:10 b1:0-8 b0:10",
    11: "r0:0-9 g0:0-9 b0:0-9 r1:0-7 r0:11-10 g1:0-7 g0:11-10 b1:0-7 b0:11-10",
    15: "r0:0-9 g0:0-9 b0:0-9 r1:0-3 r0:15-10 g1:0-3 g0:15-10 b1:0-3 b0:15-10",
}
_SHORT_MODES = 2
"""Those below it have a number of two bits, and the rest one of five."""
_HALF_SIGN = 0x8000


class _Mode(NamedTuple):
    worth: NDArray[np.float32]
    """What each bit of the fields adds to each channel of each end."""
    widths: Numbers
    """Of each channel of each end. Where the later ends are narrower than the first, they are steps from it."""


def _parse(layout: str) -> _Mode:
    bits = []
    for channel, end, first, last in re.findall(r"([rgb])(\d):(\d+)(?:-(\d+))?", layout):
        places = np.linspace(int(first), int(last or first), abs(int(last or first) - int(first)) + 1)
        bits += [(int(end), "rgb".index(channel), place) for place in places]
    worth = np.zeros((len(bits), max(bits)[0] + 1, 3), np.float32)
    for row, (end, channel, place) in zip(worth, bits, strict=True):
        row[end, channel] = 2**place
    return _Mode(worth, np.count_nonzero(worth, axis=0).astype(np.int32))


_MODES = {number: _parse(layout) for number, layout in _LAYOUTS.items()}


def decode(blocks: Bytes, signed: bool) -> NDArray[np.float16]:
    """A block with a reserved mode is black."""
    texels = np.zeros((len(blocks), TEXELS, 4), np.float16)
    texels[..., ALPHA] = 1
    for number, mode in _MODES.items():
        width = 2 if number < _SHORT_MODES else 5
        chosen = blocks[:, 0] & (1 << width) - 1 == number
        if chosen.any():
            texels[chosen, :, :ALPHA] = _halves(_colours(Fields(blocks[chosen], start=width), mode, signed), signed)
    return texels


def _colours(fields: Fields, mode: _Mode, signed: bool) -> Numbers:
    ends = np.tensordot(fields.take(1, len(mode.worth)).astype(np.float32), mode.worth, 1).astype(np.int32)
    width, is_parted = int(mode.widths[0, 0]), len(mode.widths) > 2
    if (mode.widths < width).any():
        ends[:, 1:] = ends[:, :1] + _sign_extended(ends[:, 1:], mode.widths[1:]) & (1 << width) - 1
    if signed:
        ends = _sign_extended(ends, width)
    ends = np.sign(ends) * _stretched(np.abs(ends), width - signed, 16 - signed)
    subsets, anchors = PARTITIONS[1 + is_parted].chosen(fields.take(5 * is_parted))
    index_width = 3 if is_parted else 4
    return blend(ends, subsets, weights_of(fields.take_indices(index_width, anchors), index_width)[..., None])


def _sign_extended(codes: Numbers, widths: Numbers | int) -> Numbers:
    return codes << 32 - widths >> 32 - widths


def _stretched(codes: Numbers, width: int, wanted: int) -> Numbers:
    """The middle of each code's range, at the wanted width, and the very top for the last code."""
    if width == wanted:
        return codes
    return np.where(codes >= (1 << width) - 1, (1 << wanted) - 1, (2 * codes + 1) << wanted - width - 1)


def _halves(colours: Numbers, signed: bool) -> NDArray[np.float16]:
    """The bits of a finite half reach 31/32 of 2^15."""
    magnitudes = np.abs(colours) * 31 >> 6 - signed
    bits = np.where((colours < 0) & (magnitudes > 0), magnitudes | _HALF_SIGN, magnitudes)
    return np.asarray(bits, np.uint16).view(np.float16)
