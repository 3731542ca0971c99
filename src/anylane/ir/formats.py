"""The formats in which textures and texel buffers hold their texels, under WebGPU's names."""

from __future__ import annotations

import math
from enum import StrEnum, auto
from typing import NamedTuple

import numpy as np

from anylane.ir.interface import Texel

ALPHA = 3


class Encoding(StrEnum):
    UINT = auto()
    SINT = auto()
    UNORM = auto()
    SNORM = auto()
    SRGB = "unorm-srgb"
    """Colours on the sRGB curve, and a linear alpha."""
    FLOAT = auto()
    UFLOAT = auto()
    """A half float without its sign and its lowest bits."""

    @property
    def is_integer(self) -> bool:
        return self in (Encoding.UINT, Encoding.SINT)

    @property
    def has_infinities(self) -> bool:
        return self in (Encoding.FLOAT, Encoding.UFLOAT)


class Field(NamedTuple):
    """The bits of one channel in a little-endian texel."""

    start: int
    width: int


class Format(NamedTuple):
    name: str
    encoding: Encoding
    fields: tuple[Field, ...]
    """Red, green, blue and alpha, or the first of them."""
    narrowed: tuple[tuple[float, float], ...] = ()
    """The range of each channel, if the texels were decoded from a format that holds less."""

    @property
    def size(self) -> int:
        """The bytes of one texel."""
        return sum(field.width for field in self.fields) // 8

    @property
    def is_depth(self) -> bool:
        return self.name.startswith("depth")

    def range_of(self, channel: int) -> tuple[float, float]:
        """The least and the greatest value that a channel reads as, even one that the format lacks."""
        if channel >= len(self.fields):
            return (1, 1) if channel == ALPHA else (0, 0)
        if self.narrowed:
            return self.narrowed[channel]
        count = 1 << self.fields[channel].width
        return {
            Encoding.UINT: (0, count - 1),
            Encoding.SINT: (-count // 2, count // 2 - 1),
            Encoding.SNORM: (-1, 1),
            Encoding.FLOAT: (-math.inf, math.inf),
            Encoding.UFLOAT: (0, math.inf),
        }.get(self.encoding, (0, 1))

    def __str__(self) -> str:
        return self.name


def packed_format(name: str, encoding: Encoding, *widths: int) -> Format:
    return Format(name, encoding, tuple(Field(sum(widths[:index]), width) for index, width in enumerate(widths)))


def plain_format(encoding: Encoding, width: int, channels: int) -> Format:
    """The format whose channels are all `width` bits, in order."""
    return packed_format(f"{'rgba'[:channels]}{width}{encoding}", encoding, *[width] * channels)


_WIDTHS = {
    Encoding.UINT: (8, 16, 32, 64),
    Encoding.SINT: (8, 16, 32, 64),
    Encoding.UNORM: (8, 16),
    Encoding.SNORM: (8, 16),
    Encoding.FLOAT: (16, 32, 64),
}
_BGRA = Field(16, 8), Field(8, 8), Field(0, 8), Field(24, 8)

FORMATS = {
    format.name: format
    for format in (
        *(plain_format(each, width, count) for each in _WIDTHS for width in _WIDTHS[each] for count in (1, 2, 3, 4)),
        plain_format(Encoding.SRGB, 8, 3),
        plain_format(Encoding.SRGB, 8, 4),
        Format("bgra8unorm", Encoding.UNORM, _BGRA),
        Format("bgra8unorm-srgb", Encoding.SRGB, _BGRA),
        packed_format("rgb10a2uint", Encoding.UINT, 10, 10, 10, 2),
        packed_format("rgb10a2unorm", Encoding.UNORM, 10, 10, 10, 2),
        packed_format("rg11b10ufloat", Encoding.UFLOAT, 11, 11, 10),
        packed_format("depth16unorm", Encoding.UNORM, 16),
        packed_format("depth32float", Encoding.FLOAT, 32),
    )
}

FLOAT_DEPTHS = FORMATS["depth32float"]

ENCODING_OF_KIND = {"u": Encoding.UINT, "i": Encoding.SINT, "f": Encoding.FLOAT}
"""By the `kind` of a NumPy dtype."""


def implied_format(texel: Texel) -> Format:
    """The format that holds a shader's element as it is declared. A normalised one is taken to have 8 bits."""
    if texel.component in (Encoding.UNORM, Encoding.SNORM):
        return plain_format(Encoding(texel.component), 8, texel.channels)
    dtype = np.dtype(texel.component)
    return plain_format(ENCODING_OF_KIND[dtype.kind], 8 * dtype.itemsize, texel.channels)
