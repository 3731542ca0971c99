"""The mip levels of a compressed texture."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anylane.errors import LaunchError
from anylane.runtime.compressed import COMPRESSED, SIDE
from anylane.runtime.memory import Bytes


class Blocks:
    def __init__(self, levels: Sequence[NDArray[Any]], name: str, size: Sequence[int] | None) -> None:
        """Each level is (..., rows, columns), and then an axis for the parts of a block unless it is one item."""
        self.levels, self.name = levels, name
        self._kind = kind = COMPRESSED[name]
        self.format = kind.format
        self._shapes = [self._shape_in_blocks(level) for level in levels]
        self.axes = len(self._shapes[0])
        rows, columns = self._shapes[0][-2:]
        width, height = (SIDE * columns, SIDE * rows) if size is None else _checked_size(size)
        self.sizes = [(max(width >> number, 1), max(height >> number, 1)) for number in range(len(levels))]
        for number, ((width, height), shape) in enumerate(zip(self.sizes, self._shapes, strict=True)):
            if shape[-2:] != (needed := (-(-height // SIDE), -(-width // SIDE))):
                raise LaunchError(
                    f"level {number} is {width} by {height} texels, so its rows and columns of blocks must be "
                    f"{needed}, not {shape[-2:]}; check size=(width, height)"
                )
        texels = sum(prod((*shape[:-2], *each)) for shape, each in zip(self._shapes, self.sizes, strict=True))
        self.decoded_bytes = texels * kind.format.size
        self._last: tuple[list[Bytes], list[NDArray[Any]]] | None = None

    def decoded(self) -> list[NDArray[Any]]:
        """The same arrays each time, until the blocks are changed."""
        blocks = [
            np.ascontiguousarray(level).view(np.uint8).reshape(*shape, -1)
            for level, shape in zip(self.levels, self._shapes, strict=True)
        ]
        if (last := self._last) is None or not all(map(np.array_equal, blocks, last[0])):
            texels = [self._kind.texels(level, *size) for level, size in zip(blocks, self.sizes, strict=True)]
            last = self._last = [level.copy() for level in blocks], texels
        return last[1]

    def _shape_in_blocks(self, level: NDArray[Any]) -> tuple[int, ...]:
        size: int = self._kind.size
        shape: tuple[int, ...] = level.shape if level.itemsize == size else level.shape[:-1]
        if len(shape) < 2 or not level.size or level.nbytes != prod(shape) * size:
            raise LaunchError(
                f"{self.name} needs an array of (rows, columns, {size}) bytes, with a block for each {SIDE} by {SIDE} "
                f"texels, not {level.shape} of {level.dtype}; reshape it"
            )
        return shape


def _checked_size(size: object) -> tuple[int, int]:
    sides = list(size) if isinstance(size, list | tuple) else []
    if len(sides) != 2 or not all(isinstance(side, Integral) and int(side) > 0 for side in sides):
        raise LaunchError(f"a texture's size must be its width and height in texels, not {size!r}")
    return int(sides[0]), int(sides[1])
