"""Respells the floats of LLVM 23's text for older assemblers, which take only exact decimals and their own hex.

A literal has the type that was last named before it.
"""

from __future__ import annotations

import math
import re
import struct
from fractions import Fraction
from typing import NamedTuple


class _Format(NamedTuple):
    exponent_bits: int
    places: int
    prefix: str
    """Of its bits in the old spelling. Without one, those are a double's."""

    @property
    def infinity(self) -> int:
        return (1 << self.exponent_bits) - 1 << self.places

    @property
    def sign(self) -> int:
        return 1 << self.exponent_bits + self.places


_FORMATS = {
    "half": _Format(5, 10, "H"),
    "bfloat": _Format(8, 7, "R"),
    "float": _Format(8, 23, ""),
    "double": _Format(11, 52, ""),
}
_TOKEN = re.compile(
    r"""
    "[^"]*" | ;.* | (?<![-+\w%@!$.\#]) (?:
        (?P<type> half | bfloat | float | double )
        | f0x (?P<bits> [0-9a-fA-F]{4,16} )
        | (?P<sign> [-+]? ) (?:
            (?P<number> 0x[0-9a-fA-F]{1,64} \. [0-9a-fA-F]{0,64} [pP][-+]?\d{1,3}
                | \d{1,400} \. \d{0,800} (?:[eE][-+]?\d{1,3})? )
            | (?<=[-+]) (?: (?P<name> inf | qnan ) | (?P<nan> s?nan ) \( 0x (?P<payload> [0-9a-fA-F]{1,16} ) \) )
        )
    ) (?![\w.:$])
    """,
    re.VERBOSE,
)


def with_old_floats(text: str) -> str:
    """A literal that does not fit its type is left for the assembler to refuse."""
    format = _FORMATS["double"]

    def respell(token: re.Match[str]) -> str:
        nonlocal format
        if token["type"]:
            format = _FORMATS[token["type"]]
        elif token.lastgroup and (bits := _bits(token, format)) is not None:
            return _spelling(bits, format)
        return token[0]

    return _TOKEN.sub(respell, text)


def _bits(token: re.Match[str], format: _Format) -> int | None:
    if token["bits"]:
        return int(token["bits"], 16) if 4 * len(token["bits"]) == format.sign.bit_length() else None
    sign, quiet = format.sign * (token["sign"] == "-"), 1 << format.places - 1
    if token["name"]:
        return sign | format.infinity | quiet * (token["name"] == "qnan")
    if token["nan"]:
        payload = int(token["payload"], 16)
        significand = payload | quiet * (token["nan"] == "nan")
        return sign | format.infinity | significand if payload < quiet and significand else None
    size = _rounded(_exact(token["number"]), format)
    return sign | size if size < format.infinity else None


def _exact(number: str) -> Fraction:
    if not number.startswith("0x"):
        return Fraction(number)
    whole, places, exponent = re.split("[.pP]", number[2:])
    return int(whole + places, 16) * Fraction(2) ** (int(exponent) - 4 * len(places))


def _rounded(size: Fraction, format: _Format) -> int:
    """The bits of the nearest float. A carry out of the significand raises the exponent by itself."""
    least = 2 - (1 << format.exponent_bits - 1)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent = max(exponent - (size < Fraction(2) ** exponent), least) if size else least
    return (exponent - least << format.places) + round(size * Fraction(2) ** (format.places - exponent))


def _spelling(bits: int, format: _Format) -> str:
    if format.prefix:
        return f"0x{format.prefix}{bits:04X}"
    if format is _FORMATS["float"]:
        (number,) = struct.unpack("<f", struct.pack("<I", bits))
        double = _FORMATS["double"]
        # Converting a NaN would make it quiet.
        nan = (bits >> 31 << 63) | double.infinity | bits % (1 << format.places) << double.places - format.places
        bits = nan if math.isnan(number) else struct.unpack("<Q", struct.pack("<d", number))[0]
    return f"0x{bits:016X}"
