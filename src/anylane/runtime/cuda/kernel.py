"""A kernel on the GPU, and the parameter block through which a launch reaches it."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from itertools import product
from math import prod
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np

from anylane.backends.layout import Layout
from anylane.backends.llvm.gpu.architecture import Architecture
from anylane.runtime.arrays import Buffer
from anylane.runtime.commands import Arguments, Element, Grid
from anylane.runtime.cuda.driver import Driver
from anylane.runtime.memory import address_of

MOST_GROUPS = 65535
"""Along y and z. Along x, CUDA allows as many as a launch may have."""

_EXTENT, _COUNTS, _PAIR = struct.Struct("<QI"), struct.Struct("<3I"), struct.Struct("<2Q")

Enqueue = Callable[[Any], None]
"""Adds work to a stream. It holds all that the work needs."""


class Compiled(NamedTuple):
    image: bytes
    layout: Layout


def toolchain() -> object:
    return llvm.llvm_version_info


def assemble(text: str, architecture: Architecture) -> bytes:
    return str(architecture.compile(text)).encode()


class LoadedKernel:
    def __init__(self, driver: Driver, compiled: Compiled) -> None:
        self._driver, self._layout = driver, (layout := compiled.layout)
        assert layout.group_size is not None
        self._group = prod(layout.group_size), 1, 1, layout.dynamic_shared_size
        module = driver.call("cuModuleLoadData", compiled.image + b"\0")
        driver.release_with(self, "cuModuleUnload", module)
        self._function = driver.call("cuModuleGetFunction", module, layout.entry_point.encode())
        if size := layout.dynamic_shared_size:
            attribute = driver.api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            driver.call("cuFuncSetAttribute", self._function, attribute, size)

    def block(self, arguments: Arguments, place: Callable[[bytes], int]) -> bytes:
        """Without the grid. `place` puts bytes on the GPU, and gives their address."""

        def extent(element: Element) -> tuple[int, int]:
            if isinstance(element, Buffer) and element.size:
                return element.start, element.size
            return (place(element), len(element)) if isinstance(element, bytes) and element else (0, 0)

        block = bytearray(self._layout.parameter_size)
        for kind, offset, size, elements in (
            (p.kind, p.offset, p.size, arguments[p.name]) for p in self._layout.parameters if p.name
        ):
            if kind == "address":
                _EXTENT.pack_into(block, offset, *extent(elements[0]))
            elif kind == "element_table":
                table = b"".join(_PAIR.pack(*extent(each)) for each in elements)
                _EXTENT.pack_into(block, offset, extent(table)[0], len(elements))
            elif kind == "contents" and isinstance(contents := elements[0], bytes):
                block[offset : offset + size] = contents[:size].ljust(size, b"\0")
        return bytes(block)

    def launches(self, block: bytes, grid: Grid) -> Iterator[Enqueue]:
        x, y, z = grid.groups
        for first_z, first_y in product(range(0, z, MOST_GROUPS), range(0, y, MOST_GROUPS)):
            filled = np.frombuffer(block, np.uint8).copy()
            counts = {"threads": grid.threads, "groups": grid.groups, "first_group": (0, first_y, first_z)}
            for parameter in (each for each in self._layout.parameters if not each.name):
                _COUNTS.pack_into(filled.data, parameter.offset, *counts[parameter.kind])
            yield self._launcher(filled, (x, min(y - first_y, MOST_GROUPS), min(z - first_z, MOST_GROUPS)))

    def _launcher(self, block: np.ndarray[Any, Any], groups: tuple[int, int, int]) -> Enqueue:
        def enqueue(stream: Any) -> None:
            # CUDA takes a pointer to each parameter, which it copies before it returns.
            pointers = np.array([address_of(block)], np.uint64)
            self._driver.call("cuLaunchKernel", self._function, *groups, *self._group, stream, address_of(pointers), 0)

        return enqueue
