"""Turns the columns of `decide_many` into a kernel's buffers, in place where the device can read them so."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from anylane.api.rules.guards import blank_error, is_flag
from anylane.api.rules.states import States
from anylane.errors import LaunchError
from anylane.frontends.rules.batch import Column
from anylane.frontends.rules.model import NOW
from anylane.frontends.rules.record import offset_of
from anylane.ir import F64

Words = NDArray[np.uint64]
_Array = NDArray[Any]

_HOST_DEVICES = ("cpu", "check")
_PLANES, _RECORDS = "columns", "states"
_MOST_BYTES = {True: 1 << 30, False: 1 << 26}
"""Of one buffer in one launch, on the host and elsewhere."""
_DOUBLE, _INTEGER = np.dtype(np.float64), np.dtype(np.int64)
_READ_IN_PLACE = frozenset(map(np.dtype, ("?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "f4", "f8")))


class Batch(NamedTuple):
    rows: slice
    layout: dict[str, Column]
    buffers: dict[str, _Array]


def packed_layout(names: Sequence[str]) -> dict[str, Column]:
    """One column of doubles after another in one buffer, with `now` last. A GPU has too few bindings for one each."""
    return {name: Column(_PLANES, _DOUBLE, 8, plane=plane) for plane, name in enumerate([*names, NOW])}


class Table:
    def __init__(self, states: States, columns: Any, now: object, device: str) -> None:
        self._fields = states.rules.fields
        self._on_host = device in _HOST_DEVICES
        self._records: _Array | None = None
        if states.is_buffer(columns):
            self._records, self._arrays = np.atleast_1d(columns), {}
            if self._records.ndim > 1 or not self._records.flags.c_contiguous:
                raise LaunchError("an array of state buffers must have one dimension and no gaps")
            states.guards.check_buffers(self._records)
            lengths = {"the states": len(self._records)}
        else:
            keys = _keys_of(columns)
            self._arrays = {name: self._column(name, columns[key]) for name, key in states.keys_in(keys).items()}
            lengths = {repr(name): len(array) for name, array in self._arrays.items() if array.ndim}
            # A list may read none of the columns, and still has an answer for each row.
            lengths = lengths or {repr(key): np.shape(columns[key])[0] for key in keys if np.ndim(columns[key])}
        self._arrays = {name: self._arrays[name] for name in self._fields if name in self._arrays}
        self._arrays[NOW] = times = self._column("now", now)
        self.count = _common_length(lengths | ({"now": len(times)} if times.ndim else {}))

    def _column(self, name: str, values: Any) -> _Array:
        try:
            array = np.asarray(values)
        except (TypeError, ValueError, RuntimeError) as error:
            raise LaunchError(f"column {name!r} is no array ({error}); give it one number for each state") from None
        if array.ndim > 1:
            raise LaunchError(f"column {name!r} has the shape {array.shape}; give it one number for each state")
        if (blanks := _blanks(name, values, array)).any():
            raise blank_error(name, blanks)
        if array.dtype.kind == "O":
            with suppress(ValueError):
                array = np.array(array.tolist()).reshape(array.shape)
        if array.dtype.kind not in "biuf":
            raise LaunchError(f"column {name!r} holds something other than numbers{_first_stray(array)}; convert it")
        if array.dtype not in _READ_IN_PLACE:
            return array.astype(self._widest(name, array))
        if not array.flags.aligned or (array.ndim and array.strides[0] < 0):
            return array.copy()
        return array

    def _widest(self, name: str, array: _Array) -> np.dtype[Any]:
        """A double would lose the low bits that an integer field keeps."""
        return _INTEGER if array.dtype.kind in "iu" and self._fields.get(name, F64) is not F64 else _DOUBLE

    def batches(self) -> Iterator[Batch]:
        """As many launches as the limit on a buffer's size asks for."""
        arrays = [*self._arrays.values(), *([] if self._records is None else [self._records])]
        widest = max(8, *(array.strides[0] if array.ndim else 0 for array in arrays))
        step = max(1, _MOST_BYTES[self._on_host] // (widest if self._on_host else max(widest, 8 * len(arrays))))
        for start in range(0, self.count, step):
            rows = slice(start, min(start + step, self.count))
            part = {name: array[rows] if array.ndim else array for name, array in self._arrays.items()}
            layout, buffers = _in_place(part) if self._on_host else self._packed(part, rows.stop - start)
            if self._records is not None:
                dtype, buffers[_RECORDS] = self._records.dtype, self._records[rows].view(np.uint8)
                for name in dtype.names or ():
                    layout[name] = Column(_RECORDS, dtype[name], dtype.itemsize, offset_of(dtype, name))
            yield Batch(rows, layout, buffers)

    def _packed(self, arrays: Mapping[str, _Array], count: int) -> tuple[dict[str, Column], dict[str, _Array]]:
        layout, planes = packed_layout(list(arrays)[:-1]), np.empty((len(arrays), count))
        for plane, (name, array) in zip(planes, arrays.items(), strict=True):
            layout[name] = layout[name]._replace(dtype=self._widest(name, array))
            plane.view(layout[name].dtype)[...] = array
        return layout, {_PLANES: planes}


def _in_place(arrays: Mapping[str, _Array]) -> tuple[dict[str, Column], dict[str, _Array]]:
    layout, buffers = {}, {}
    for number, (name, array) in enumerate(arrays.items()):
        stride = array.strides[0] if array.ndim else 0
        layout[name] = Column(f"column{number}", array.dtype, stride)
        if not array.flags.c_contiguous:
            # All the bytes from its first element to its last.
            length = (len(array) - 1) * stride + array.itemsize
            array = as_strided(array[:1].view(np.uint8), (length,), (1,), writeable=False)
        buffers[layout[name].buffer] = array
    return layout, buffers


def _blanks(name: str, values: Any, array: _Array) -> NDArray[np.bool_]:
    """The rows that have no value. A NaN is a number to a rule, except in pandas, which has it for a blank cell."""
    blanks = np.ma.getmask(values)
    if hasattr(values, "has_nulls") and values.has_nulls():
        blanks = values.is_null()
    elif hasattr(values, "isna"):
        blanks = values.isna()
    elif array.dtype.kind in "OU":
        flag = is_flag(name)
        blanks = np.reshape([_is_blank(each, flag) for each in array.flat], array.shape)
    if array.dtype.kind == "f" and is_flag(name):
        blanks = np.isnan(array) | np.asarray(blanks)
    return np.asarray(blanks, bool)


def _is_blank(item: object, flag: bool) -> bool:
    return (
        item is None
        or (isinstance(item, str) and not item.strip())
        or (flag and isinstance(item, float) and math.isnan(item))
    )


def _first_stray(array: _Array) -> str:
    """One bad cell makes text of a whole column, so the cell to show is the first that does not read as a number."""
    for row, item in enumerate(array.ravel().tolist()):
        try:
            float(item)
        except (TypeError, ValueError):
            return f", such as {item!r:.40} in row {row}"
    return ""


def _keys_of(columns: Any) -> list[Any]:
    if isinstance(columns, np.ndarray) and columns.dtype.names:
        return list(columns.dtype.names)
    if isinstance(columns, Mapping):
        return list(columns)
    if hasattr(columns, "columns") and hasattr(columns, "shape"):
        return list(columns.columns)
    raise LaunchError(f"columns must be a mapping, a structured array or a data frame, not a {type(columns).__name__}")


def _common_length(lengths: Mapping[str, int]) -> int:
    if not lengths:
        raise LaunchError("no column has a length; pass arrays, or use decide for one state")
    first, count = next(iter(lengths.items()))
    for name, length in lengths.items():
        if length != count:
            raise LaunchError(f"columns differ in length: {first} has {count} rows, and {name} has {length}")
    return count
