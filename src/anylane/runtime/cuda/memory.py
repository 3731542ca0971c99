"""Memory on the GPU: our own, or another library's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from anylane.runtime import dlpack
from anylane.runtime.cuda.driver import DEFAULT_STREAM, ORDINAL, Driver
from anylane.runtime.memory import Bytes, Memory, address_of

_MOST_SCRATCH = 1 << 26


class CudaMemory(Memory):
    device = "cuda"

    def __init__(self, driver: Driver, address: int, size: int, lender: object = None, writable: bool = True) -> None:
        self._driver, self._lender = driver, lender
        self.address, self.size, self.writable = address, size, writable
        self.is_shared = lender is not None
        """Whether another library may have work queued on it, in a stream that ours does not wait for."""

    @staticmethod
    def allocate(driver: Driver, size: int) -> CudaMemory:
        with driver.current():
            # CUDA refuses to allocate nothing.
            address = int(driver.call("cuMemAlloc", max(size, 1)))
        memory = CudaMemory(driver, address, size)
        driver.release_with(memory, "cuMemFree", address)
        return memory

    def read(self, start: int, into: Bytes) -> None:
        self._change("cuMemcpyDtoH", address_of(into), self.address + start, len(into))

    def write(self, start: int, data: Bytes) -> None:
        self._change("cuMemcpyHtoD", self.address + start, address_of(data), len(data))

    def clear(self) -> None:
        self._change("cuMemsetD8", self.address, 0, self.size)

    def dlpack_device(self) -> tuple[int, int]:
        return dlpack.CUDA, ORDINAL

    def lend(self) -> int:
        self.is_shared = True
        return self.address

    def _change(self, function: str, destination: int, source: int, size: int) -> None:
        if not size:
            return
        with self._driver.current():
            if self.is_shared:
                self._driver.call("cuCtxSynchronize")
            self._driver.call(function, destination, source, size)
            # A copy to the device may return before it has arrived.
            self._driver.call("cuStreamSynchronize", DEFAULT_STREAM)


Allocate = Callable[[int], CudaMemory]


class Scratch:
    """The memory of the last launch, if that is little, since allocating it again costs more than a launch."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._idle: list[CudaMemory] = []

    @contextmanager
    def lent(self) -> Iterator[Allocate]:
        idle, self._idle = sorted(self._idle, key=lambda each: each.size), []
        used: list[CudaMemory] = []

        def allocate(size: int) -> CudaMemory:
            place = next((place for place, each in enumerate(idle) if each.size >= size), None)
            used.append(CudaMemory.allocate(self._driver, size) if place is None else idle.pop(place))
            return used[-1]

        yield allocate
        if sum(each.size for each in used + idle) <= _MOST_SCRATCH:
            self._idle = used + idle
