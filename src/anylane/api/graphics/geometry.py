"""Turns the arrays of a draw's vertices, instances and indices into what a device takes, and checks that they fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from anylane.errors import LaunchError
from anylane.ir import Port
from anylane.ir.ports import COLUMNS
from anylane.runtime.drawing import VertexBuffer
from anylane.wording import suggest

Attributes = Mapping[Any, ArrayLike]

MOST_ELEMENTS = 2**31 - 1
_MISSING_COLUMNS = (0, 0, 0, 1)


def attribute_rows(inputs: Sequence[Port]) -> dict[str, Port]:
    """Each row of a vertex shader's inputs as a port of its own, by its name."""
    return {row.name: row for port in inputs for row in port.single_rows}


def find_attribute(rows: Mapping[str, Port], key: object) -> Port | None:
    """A key is a location or a name. An HLSL semantic may be in any case, and without its index if that is 0."""
    if isinstance(key, str):
        return rows.get(key) or rows.get(key.upper()) or rows.get(f"{key.upper()}0")
    return next((port for port in rows.values() if port.location == key), None)


def vertex_buffers(
    declared: Sequence[Port], used: Sequence[Port], vertices: Attributes, instances: Attributes
) -> list[VertexBuffer]:
    rows, needed = attribute_rows(declared), attribute_rows(used)
    per_vertex, per_instance = _by_row(rows, vertices), _by_row(rows, instances)
    for name, port in rows.items():
        if port in per_vertex and port in per_instance:
            raise LaunchError(f"the vertex input {name} is in both vertices and instances; remove one")
        if name in needed and port not in per_vertex and port not in per_instance:
            raise LaunchError(f"the vertex input {name} is missing; pass vertices={{{name!r}: array}}")
    kinds = ((per_vertex, False), (per_instance, True))
    return [_interleave(columns, stepping) for columns, stepping in kinds if columns]


def _by_row(rows: Mapping[str, Port], given: Attributes) -> dict[Port, NDArray[Any]]:
    if not isinstance(given, Mapping):
        raise LaunchError("vertices and instances are mappings such as {'POSITION': array}")
    found = {}
    for key, value in given.items():
        first, array = find_attribute(rows, key), _numbers(repr(key), value)
        if first is None:
            raise LaunchError(f"the vertex shader has no input {key!r}; {suggest(str(key).upper(), rows)}")
        if not 1 <= array.ndim <= 3 or (array.ndim > 1 and array.shape[-1] > COLUMNS):
            raise LaunchError(f"{key!r} needs the shape (count[, rows][, up to {COLUMNS} columns]), not {array.shape}")
        matrix = array if array.ndim == 3 else array[:, None] if array.ndim == 2 else array[:, None, None]
        for row, name in enumerate(replace(first, rows=matrix.shape[1]).row_names[: matrix.shape[1]]):
            if name not in rows or rows[name] in found:
                raise LaunchError(f"{key!r} gives {name}, which is {'given twice' if name in rows else 'no input'}")
            found[rows[name]] = _words(rows[name], matrix[:, row])
    return found


def _numbers(what: str, value: ArrayLike) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except ValueError:
        raise LaunchError(f"the rows of {what} differ in length; make them equal") from None
    if array.dtype.kind not in "uif":
        raise LaunchError(f"{what} must hold numbers, not {array.dtype}")
    return array


def _words(port: Port, array: NDArray[Any]) -> NDArray[Any]:
    """As in a texture, integers of 8 and 16 bits are normalised if the shader reads floats."""
    if array.dtype.kind == "f" and not port.type.is_float:
        raise LaunchError(f"the vertex input {port.name} takes integers, not {array.dtype}; use astype")
    if array.dtype.kind != "f" and array.itemsize <= 2 and port.type.is_float:
        array = np.maximum(array / np.iinfo(array.dtype).max, -1)
    whole = np.tile(np.array(_MISSING_COLUMNS, port.dtype), (len(array), 1))
    with np.errstate(over="ignore"):
        whole[:, : array.shape[1]] = array
    return whole[:, : port.columns].view(np.uint32)


def _interleave(columns: Mapping[Port, NDArray[Any]], per_instance: bool) -> VertexBuffer:
    if len({len(array) for array in columns.values()}) > 1:
        lengths = ", ".join(f"{port.name} has {len(array)}" for port, array in columns.items())
        raise LaunchError(f"the arrays of {'instances' if per_instance else 'vertices'} differ in length: {lengths}")
    *offsets, stride = np.cumsum([0, *(port.columns * port.type.size for port in columns)]).tolist()
    data = np.hstack(list(columns.values())).tobytes()
    return VertexBuffer(data, stride, per_instance, tuple(zip(columns, offsets, strict=True)))


def checked_indices(indices: ArrayLike) -> NDArray[np.uint32]:
    array = _numbers("indices", indices).reshape(-1)
    if array.size and (array.dtype.kind == "f" or array.min() < 0 or array.max() > MOST_ELEMENTS):
        raise LaunchError(f"indices must be integers from 0 to {MOST_ELEMENTS}")
    return array.astype(np.uint32)


def checked_count(name: str, value: object) -> int:
    if not isinstance(value, int | np.integer) or not 0 <= value <= MOST_ELEMENTS:
        raise LaunchError(f"{name} must be a whole number from 0 to {MOST_ELEMENTS}, not {value!r}")
    return int(value)


def length_of(buffers: Sequence[VertexBuffer], per_instance: bool) -> int | None:
    """How many vertices, or instances, there are arrays for."""
    return next((len(each.data) // each.stride for each in buffers if each.per_instance == per_instance), None)
