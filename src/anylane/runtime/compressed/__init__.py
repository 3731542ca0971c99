"""Decodes the block-compressed formats BC1 to BC7, by section 19.5 of Direct3D's functional specification.

GPUs may round BC1 to BC5 in their own ways, so blocks are decoded on the host and every device reads the same texels.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anylane.ir.formats import FORMATS, Format
from anylane.runtime.compressed import bc6h, bc7, palettes
from anylane.runtime.memory import Bytes

SIDE = 4
"""The texels along a block."""
_AT_ONCE = 1 << 13
"""So many blocks' working arrays fit in a core's cache."""


class Compressed(NamedTuple):
    size: int
    """The bytes of one block."""
    decode: Callable[[Bytes], NDArray[Any]]
    """From a row of bytes for each block to (blocks, 16, channels), with the texels in reading order."""
    format: Format
    """What that gives."""

    def texels(self, blocks: Bytes, width: int, height: int) -> NDArray[Any]:
        """From (..., rows, columns, bytes) to (..., height, width, channels)."""
        *planes, rows, columns, _ = blocks.shape
        flat = blocks.reshape(-1, self.size)
        decoded = np.concatenate([self.decode(flat[at : at + _AT_ONCE]) for at in range(0, len(flat), _AT_ONCE)])
        tiles = decoded.reshape(*planes, rows, columns, SIDE, SIDE, -1).swapaxes(-4, -3)
        return np.ascontiguousarray(tiles.reshape(*planes, rows * SIDE, columns * SIDE, -1)[..., :height, :width, :])


def _held_in(name: str, *ranges: tuple[float, float]) -> Format:
    return FORMATS[name]._replace(narrowed=ranges)


_UNORM, _SNORM, _OPAQUE = (0, 1), (-1, 1), (1, 1)
_COLOURS = {1: (8, palettes.bc1), 2: (16, palettes.bc2), 3: (16, palettes.bc3), 7: (16, bc7.decode)}

COMPRESSED = {
    **{
        f"bc{number}-rgba-{encoding}": Compressed(size, decode, FORMATS[f"rgba8{encoding}"])
        for number, (size, decode) in _COLOURS.items()
        for encoding in ("unorm", "unorm-srgb")
    },
    "bc4-r-unorm": Compressed(8, partial(palettes.ramps, signed=False), _held_in("r32float", _UNORM)),
    "bc4-r-snorm": Compressed(8, partial(palettes.ramps, signed=True), _held_in("r32float", _SNORM)),
    "bc5-rg-unorm": Compressed(16, partial(palettes.ramps, signed=False), _held_in("rg32float", _UNORM, _UNORM)),
    "bc5-rg-snorm": Compressed(16, partial(palettes.ramps, signed=True), _held_in("rg32float", _SNORM, _SNORM)),
    **{
        f"bc6h-rgb-{name}": Compressed(
            16, partial(bc6h.decode, signed=least < 0), _held_in("rgba16float", *[(least, math.inf)] * 3, _OPAQUE)
        )
        for name, least in (("ufloat", 0), ("float", -math.inf))
    },
}
"""By WebGPU's names."""
