"""`DeviceArray`: an array that stays on a device between launches, and the ways to get one."""

from __future__ import annotations

import copyreg
import operator
from collections.abc import Callable, Sequence
from itertools import accumulate
from math import prod
from typing import TYPE_CHECKING, Any, cast, overload

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import ArrayLike, DTypeLike, NDArray

from anylane.api.devices import open_device
from anylane.api.graph import recording, refuse_recording, submit
from anylane.errors import DeviceError, LaunchError
from anylane.runtime import dlpack
from anylane.runtime.arrays import BYTE, Array, Buffer, Lease, Resident, broadcast, fetch, host_bytes, on_host
from anylane.runtime.commands import Copy
from anylane.runtime.memory import HostMemory, Memory, address_of
from anylane.runtime.textures import Texture, placed, size_of

if TYPE_CHECKING:
    from anylane.runtime.cuda.device import CudaDevice

Shape = int | Sequence[int]

_LEGACY_STREAM = 1
"""DLPack's name for CUDA's default stream."""


def _on_copy(compare: Callable[[Any, Any], Any]) -> Callable[[Any, object], Any]:
    return lambda self, other: compare(self.numpy(), other)


class DeviceArray(Resident):
    """An array in the memory of one device. Its attributes and its views mean what NumPy's do."""

    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""
        refuse_recording("give a result yet")
        return fetch(self)

    def assign(self, values: ArrayLike | DeviceArray) -> None:
        """Overwrite the elements, as `array[...] = values` would."""
        target = Buffer(self)
        if not target.writable:
            raise LaunchError("the array is read-only; assign to a copy")
        source = self._source_for(values)
        if source.overlaps(target):
            spare = empty(self.shape, self.dtype, device=self.device)
            submit(open_device(self.device), [Copy(Buffer(spare), source), Copy(target, Buffer(spare))])
        elif source.is_on_host and target.is_dense and not recording():
            _write(self, cast(NDArray[Any], on_host(source.array)))
        else:
            submit(open_device(self.device), [Copy(target, source)])

    def _source_for(self, values: object) -> Buffer:
        """The values in this array's dtype and shape. An array that has the dtype is used where it is."""
        array = array_in(values)
        if array is not None and (array.dtype != self.dtype or not _is_within_reach(array, self.device)):
            refuse_recording(f"convert {array.dtype} or change its device", f"give {self.dtype} on {self.device}")
            values, array = fetch(array), None
        return self._fitted(values, array)

    def _fitted(self, values: object, array: Array | None = None) -> Buffer:
        """The array in this one's shape. Without it, one is made of the values."""
        try:
            if array is None:
                array = np.empty(np.shape(np.asarray(values, self.dtype)), self.dtype)
                array[...] = values
            return Buffer(broadcast(array, self.shape))
        except (ValueError, TypeError, OverflowError) as error:
            raise LaunchError(f"these values do not fit {self!r} ({error}); give some of its shape and type") from None

    def copy(self) -> DeviceArray:
        """Another array on the same device, in C order."""
        other = empty(self.shape, self.dtype, device=self.device)
        other.assign(self)
        return other

    def __setitem__(self, key: Any, values: ArrayLike | DeviceArray) -> None:
        self[key].assign(values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a DeviceArray becomes a NumPy array only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickling and the `copy` module take the elements. An address would mean nothing, or the original."""
        return to_device, (self.numpy(), self.device)

    # By identity, `count[0] == 0` would always be false.
    __eq__, __ne__ = _on_copy(operator.eq), _on_copy(operator.ne)
    __lt__, __le__ = _on_copy(operator.lt), _on_copy(operator.le)
    __gt__, __ge__ = _on_copy(operator.gt), _on_copy(operator.ge)
    __hash__ = Resident.__hash__

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy())

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._lease.held().dlpack_device()

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Every launch has finished when it returns, so the array is ready for any `stream`."""
        refuse_recording("give a result yet")
        place = self.__dlpack_device__()
        if dl_device not in (None, place):
            raise BufferError(f"the array is on {self.device}; take array.numpy() to move it")
        array = self.copy() if copy else self
        memory = array._lease.held()
        start = memory.lend() + array._layout.offset
        view = dlpack.view_at(start, array.shape, array.strides, array.dtype, memory, memory.writable)
        return dlpack.give(view, place, max_version)


def empty(shape: Shape, dtype: DTypeLike = np.float32, device: str = "cpu") -> DeviceArray:
    """A new array on a device, which is to be filled. It holds nothing from before."""
    return zeros(shape, dtype, device=device)


def zeros(shape: Shape, dtype: DTypeLike = np.float32, device: str = "cpu") -> DeviceArray:
    """A new array of zeros on a device."""
    (array,) = _allocate([(_checked_dtype(dtype), _checked_shape(shape))], device)
    array._lease.held().clear()
    return array


def full(shape: Shape, value: ArrayLike, dtype: DTypeLike | None = None, device: str = "cpu") -> DeviceArray:
    """A new array on a device, filled with a value. A Python number gives it 32 bits, unless `dtype` says otherwise."""
    if (given := array_in(value)) is not None:
        value = np.asarray(given)
    if dtype is None:
        dtype = {int: np.int32, float: np.float32}.get(type(value)) or _as_numpy(value).dtype
    (array,) = _allocate([(_checked_dtype(dtype), _checked_shape(shape))], device)
    _write(array, fetch(array._fitted(value).array))
    return array


@overload
def to_device(array: Texture, device: str) -> Texture: ...  # type: ignore[overload-overlap]
@overload
def to_device(array: object, device: str) -> DeviceArray: ...
def to_device(array: object, device: str) -> DeviceArray | Texture:
    """Put an array or a texture on a device. One that is there already is shared; anything else is copied."""
    open_device(device)
    if isinstance(array, Texture):
        return array if array.device == device else placed(array, lambda levels: _uploaded(levels, device))
    if not isinstance(array, np.ndarray) and (shared := _shared(array)) is not None:
        return shared if shared.device == device else _uploaded([shared], device)[0]
    return _uploaded([_as_numpy(array)], device)[0]


def _as_numpy(values: object) -> NDArray[Any]:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise LaunchError(f"these values are no array ({error}); pass a NumPy array") from None


def _pickled(texture: Texture) -> tuple[Any, ...]:
    """Level by level, a device's texture would no longer be one piece of memory."""
    levels = [np.asarray(level) for level in texture.levels]
    return _unpickled, (levels, texture.format, size_of(texture), texture.device)


def _unpickled(levels: Sequence[Array], format: str | None, size: Sequence[int] | None, device: str | None) -> Texture:
    texture = Texture(levels, format, size=size)
    return to_device(texture, device) if device else texture


copyreg.pickle(Texture, _pickled)


def _uploaded(arrays: Sequence[Array], device: str) -> list[DeviceArray]:
    copies = _allocate([(_checked_dtype(each.dtype), each.shape) for each in arrays], device)
    for copy, array in zip(copies, arrays, strict=True):
        _write(copy, np.asarray(array))
    return copies


def _allocate(kinds: Sequence[tuple[np.dtype[Any], tuple[int, ...]]], device: str) -> list[DeviceArray]:
    """Arrays that follow each other in one memory."""
    *starts, size = accumulate((dtype.itemsize * prod(shape) for dtype, shape in kinds), initial=0)
    if size >= 1 << 48:
        raise LaunchError(f"no device has room for {size} bytes; check the shape")
    try:
        lease = Lease(open_device(device).allocate(size))
        return [DeviceArray._over(lease, *kind, None, start) for kind, start in zip(kinds, starts, strict=True)]
    except MemoryError:
        raise DeviceError(f"{device} has no room for {size} bytes; make smaller arrays") from None
    except ValueError as error:
        raise LaunchError(f"no array has that shape ({error}); check it") from None


def _write(dense: DeviceArray, values: NDArray[Any]) -> None:
    if dense.size:
        dense._lease.held().write(dense._layout.low, np.ascontiguousarray(values).reshape(-1).view(BYTE))


def _checked_dtype(given: DTypeLike) -> np.dtype[Any]:
    try:
        dtype = np.dtype(given)
    except TypeError:
        raise LaunchError(f"{given!r} is no dtype; give one such as np.float32") from None
    if dtype.hasobject:
        raise LaunchError("the array holds Python objects; give it a numeric dtype")
    return dtype


def _checked_shape(given: Any) -> tuple[int, ...]:
    try:
        shape = tuple(map(operator.index, given if np.iterable(given) else (given,)))
        if min(shape, default=0) >= 0:
            return shape
    except TypeError:
        pass
    raise LaunchError(f"a shape is a length or a tuple of lengths, not {given!r}")


def _is_within_reach(array: Array, device: str) -> bool:
    return isinstance(array, np.ndarray) or array.device == device or on_host(array) is not None


def array_in(value: object) -> Array | None:
    """A NumPy array, a `DeviceArray` or a tensor with DLPack, without a copy; None for any other value."""
    return np.asarray(value) if isinstance(value, np.ndarray) else _shared(value)


def in_place(value: object) -> NDArray[Any] | DeviceArray | None:
    """Like `array_in`, but all that is in the host's memory comes as a NumPy view of it."""
    array: Any = array_in(value)
    return array if array is None or (hosted := on_host(array)) is None else hosted


def _shared(value: Any) -> DeviceArray | None:
    if isinstance(value, DeviceArray):
        return value
    if not hasattr(value, "__dlpack__"):
        return None
    try:
        kind, number = value.__dlpack_device__() if hasattr(value, "__dlpack_device__") else (dlpack.CPU, 0)
        on_gpu = kind in (dlpack.CUDA, dlpack.CUDA_MANAGED)
        if number if on_gpu else kind not in (dlpack.CPU, dlpack.CUDA_HOST):
            raise LaunchError(f"the tensor is on DLPack's device {kind, number}; move it to the CPU or to cuda:0")
        view = dlpack.take(value, _LEGACY_STREAM if on_gpu else None)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise LaunchError(f"DLPack cannot share this array ({error}); pass a plain array") from None
    low, high = byte_bounds(view) if view.size else (address_of(view),) * 2
    if on_gpu:
        memory: Memory = cast("CudaDevice", open_device("cuda")).borrow(low, high - low, view, view.flags.writeable)
    else:
        memory = HostMemory("cpu", host_bytes(low, high, view, view.flags.writeable))
    return DeviceArray._over(Lease(memory), view.dtype, view.shape, view.strides, address_of(view) - low)
