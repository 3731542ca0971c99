"""Holds a buffer's argument to the numbers that the shader declares, so that none is reread as another type."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anylane.api.binding.constant_buffers import as_numbers
from anylane.errors import LaunchError
from anylane.ir import Kind, Resource
from anylane.ir.formats import Encoding, Format, implied_format
from anylane.ir.interface import dtypes_in
from anylane.ir.sizes import WORD
from anylane.wording import listing

_FAMILY_OF_ENCODING = {Encoding.SINT: "int", Encoding.SNORM: "int", Encoding.FLOAT: "float"}
_INTEGER_WORDS = "int32", "uint32"


def declared_dtypes(resource: Resource) -> tuple[str, ...]:
    """Those of the numbers in a buffer; none if it is raw."""
    if resource.kind is Kind.COUNTER:
        return ("uint32",)
    if resource.texel:
        return (channel_dtype(implied_format(resource.texel)),)
    return dtypes_in(resource.members) or resource.dtypes


def channel_dtype(format: Format) -> str:
    """A texel whose channels differ in width is one word."""
    widths = {field.width for field in format.fields}
    return f"{_FAMILY_OF_ENCODING.get(format.encoding, 'uint')}{widths.pop()}" if len(widths) == 1 else "uint32"


def check_dtype(dtype: np.dtype[Any], declared: Collection[str], element_size: int) -> None:
    if dtype.hasobject:
        raise LaunchError("the array holds Python objects; give it a numeric dtype")
    is_bytes = dtype.type in (np.void, np.record, np.bytes_)
    if not declared or is_bytes or any(_can_mean(dtype, np.dtype(each), element_size) for each in declared):
        return
    first, *others = declared
    advice = "a structured array" if others else f"array.astype(np.{first})"
    raise LaunchError(
        f"it holds {listing(declared)}, not {dtype}; pass {advice}, or array.view(np.uint8) if you mean those bytes"
    )


def _can_mean(given: np.dtype[Any], wanted: np.dtype[Any], element_size: int) -> bool:
    if given == wanted or not given.isnative:
        return given == wanted
    if given.kind == "u" and given.itemsize <= max(wanted.itemsize, element_size):
        return True
    if given.kind == "c":
        return np.finfo(given).dtype == wanted
    # Shaders keep anything in unsigned words, or behind a `char *`, but NumPy's 64-bit defaults get there by accident.
    if wanted in (np.uint32, np.uint8, np.int8):
        return given.itemsize <= WORD
    if wanted == np.uint16:
        return given.itemsize <= wanted.itemsize
    return given.kind in "ib" and wanted.kind in "iub" and given.itemsize == wanted.itemsize


def typed_numbers(resource: Resource, numbers: object) -> NDArray[Any]:
    """A number, or a list of any length, in the buffer's own type. In a raw one that is 32 bits."""
    declared = declared_dtypes(resource) or _raw_dtypes(numbers)
    if len(declared) > 1 and not set(declared) <= set(_INTEGER_WORDS):
        advice = "a dict of its members" if resource.members else "a structured array, or its bytes"
        raise LaunchError(f"it holds {listing(declared)}, so plain numbers could be any of those; pass {advice}")
    shape = np.array(numbers, object).shape
    *others, last = declared
    for dtype in others:
        try:
            return as_numbers(numbers, dtype, shape, "it")
        except LaunchError:
            continue
    return as_numbers(numbers, last, shape, "it")


def _raw_dtypes(numbers: object) -> tuple[str, ...]:
    if isinstance(numbers, np.generic):
        return (numbers.dtype.name,)
    has_floats = any(isinstance(each, float | np.floating) for each in np.array(numbers, object).flat)
    return ("float32",) if has_floats else _INTEGER_WORDS
