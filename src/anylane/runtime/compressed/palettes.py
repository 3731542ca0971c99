"""BC1 to BC5, in which each texel picks from a few values between two ends."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from anylane.ir.formats import ALPHA
from anylane.runtime.compressed.bits import TEXELS, Fields, pick, widened
from anylane.runtime.memory import Bytes

_HALF = 8
"""The bytes of one palette and its indices."""
_SEVENTHS = np.array([0, 7, 1, 2, 3, 4, 5, 6]) / 7
_FIFTHS = np.array([0, 5, 1, 2, 3, 4]) / 5


def bc1(blocks: Bytes) -> Bytes:
    return _colours(blocks, may_be_clear=True)


def bc2(blocks: Bytes) -> Bytes:
    texels = _colours(blocks[:, _HALF:], may_be_clear=False)
    texels[..., ALPHA] = widened(Fields(blocks[:, :_HALF]).take(4, TEXELS), 4)
    return texels


def bc3(blocks: Bytes) -> Bytes:
    texels = _colours(blocks[:, _HALF:], may_be_clear=False)
    texels[..., ALPHA] = np.rint(255 * _ramp(blocks[:, :_HALF], signed=False))
    return texels


def ramps(blocks: Bytes, signed: bool) -> NDArray[np.float32]:
    """BC4 has one channel, and BC5 two."""
    return np.stack([_ramp(blocks[:, at : at + _HALF], signed) for at in range(0, blocks.shape[1], _HALF)], axis=-1)


def _colours(blocks: Bytes, may_be_clear: bool) -> Bytes:
    fields = Fields(blocks)
    ends = fields.take(16, 2)
    channels = widened(ends >> 11, 5), widened(ends >> 5 & 63, 6), widened(ends & 31, 5), np.full_like(ends, 255)
    first, second = np.transpose(channels, (2, 1, 0))
    has_clear = may_be_clear & (ends[:, :1] <= ends[:, 1:])
    third = np.where(has_clear, (first + second) // 2, (2 * first + second) // 3)
    fourth = np.where(has_clear, 0, (first + 2 * second) // 3)
    return pick(np.stack([first, second, third, fourth], axis=1).astype(np.uint8), fields.take(2, TEXELS))


def _ramp(blocks: Bytes, signed: bool) -> NDArray[np.float32]:
    codes = blocks[:, :2].astype(np.int8 if signed else np.uint8)
    first, second = np.hsplit(np.maximum(codes / np.iinfo(codes.dtype).max, -1), 2)
    extremes = np.broadcast_to([-1 if signed else 0, 1], codes.shape)
    eight, six = (first * (1 - weights) + second * weights for weights in (_SEVENTHS, _FIFTHS))
    palette = np.where(codes[:, :1] > codes[:, 1:], eight, np.hstack([six, extremes]))
    return pick(palette.astype(np.float32), Fields(blocks, start=16).take(3, TEXELS))
