"""A buffer of Vulkan's or WebGPU's, with the images that stand for parts of it."""

from __future__ import annotations

import threading
import weakref
from abc import abstractmethod
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from anylane.errors import DeviceError
from anylane.ir import Shape
from anylane.ir.interface import FACES
from anylane.ir.sizes import round_up
from anylane.runtime.gpu.images import ImageKind, ImageView, Level, Pairing, State, Use
from anylane.runtime.memory import Bytes, Memory
from anylane.runtime.textures import Image

if TYPE_CHECKING:
    from anylane.runtime.gpu.device import GpuDevice

_PAGE = 1 << 12
_LARGEST_VECTOR = 32
_LARGEST_STRUCTURE = 2048
_MOST_COPIES = 4
"""How many times its own bytes a memory keeps in images."""


class _Addresses:
    """Deals out addresses above any that a host has."""

    _next, _lock = 1 << 62, threading.Lock()

    @classmethod
    def take(cls, size: int) -> int:
        with cls._lock:
            start, cls._next = cls._next, cls._next + round_up(size + 1, _PAGE)
        return start


class GpuMemory(Memory):
    handle: Any

    def __init__(self, owner: GpuDevice, size: int) -> None:
        self.device, self.size, self.address = owner.name, size, _Addresses.take(size)
        self.capacity = round_up(size, _LARGEST_VECTOR) + _LARGEST_STRUCTURE
        """A binding must hold whole vectors, and at least one structure of a shader's."""
        self.levels: list[Level] = []
        self._images: dict[Hashable, list[Level]] = {}
        self._owner, self._connection = owner, owner.connection

    def check_alive(self, connection: object) -> None:
        if connection is not self._connection:
            raise DeviceError(f"an array was on the {self.device} device when that was lost; make it again")

    def read(self, start: int, into: Bytes) -> None:
        if len(into):
            with self._owner.session():
                self._settle(Use(self, start, start + len(into), False))
                self._read(start, into)

    def write(self, start: int, data: Bytes) -> None:
        if len(data):
            with self._owner.session():
                self._settle(Use(self, start, start + len(data), True))
                self._write(start, data)

    @abstractmethod
    def _read(self, start: int, into: Bytes) -> None: ...

    @abstractmethod
    def _write(self, start: int, data: Bytes) -> None: ...

    def _settle(self, use: Use) -> None:
        self.check_alive(self._owner.connection)
        if self.levels:
            self._owner.new_schedule(()).settle(use)

    def view_of(self, image: Image, shape: Shape) -> ImageView:
        """The views of one texture share an image, so that one pass reads what another wrote with no copy."""
        kind, first_level, first_layer = ImageKind.of(image, shape), 0, 0
        count, layers = image.extent.levels, kind.extent.layers
        if image.part and self._owner.can_create(whole := ImageKind.of(image.part.whole, shape)):
            image, first_level, layer = image.part
            kind, first_layer = whole, (layer or 0) * (FACES if shape is Shape.CUBE else 1)
        spans = tuple((level.offset, level.offset + level.size) for level in image.levels)
        if (kind, spans) not in self._images:
            self._forget_oldest()
            handle = self._owner.create_image(kind)
            self._images[kind, spans] = [Level(handle, kind, number, *span) for number, span in enumerate(spans)]
            self.levels += self._images[kind, spans]
        return ImageView(self._images[kind, spans][first_level : first_level + count], first_layer, layers)

    def _forget_oldest(self) -> None:
        """Else a window that slides over an array would leave an image at each place. A graph may bring one back."""
        excess = sum(level.end - level.start for level in self.levels) - _MOST_COPIES * self.size
        if excess <= 0:
            return
        kept = dict.fromkeys(self.levels)
        for level in self.levels:
            if excess > 0 and level.state is not State.AHEAD and not level.pairing:
                level.state, excess = State.STALE, excess - (level.end - level.start)
                del kept[level]
        self.levels = [*kept]
        self._images = {key: levels for key, levels in self._images.items() if not kept.keys().isdisjoint(levels)}

    def aspect_of(self, image: Image, partner: Image) -> ImageView:
        """The depths or the stencil values of an image that has both. The two may be one, if it has no depths."""
        other = cast(GpuMemory, partner.levels[0].memory)
        key = frozenset((each.levels[0].start, each.format, each.extent) for each in (image, partner))
        kind, span = ImageKind(image.format, Shape.D2, image.extent, has_stencil=True), image.levels[0]
        known = [each for each in (*self.levels, *other.levels) if each.pairing and each.pairing.key == key]
        if (level := next((each for each in known if each.kind == kind), None)) is None:
            handle = known[0].handle if known else self._owner.create_image(kind)
            level = Level(handle, kind, 0, span.offset, span.offset + span.size)
            level.pairing = Pairing(key, weakref.ref(other))
            self.levels = [*filter(_is_needed, self.levels), level]
        return ImageView([level], 0, 1)


def _is_needed(level: Level) -> bool:
    """Else a depth buffer would gain an image for each stencil that it has ever been drawn with."""
    return level.pairing is None or level.pairing.partner() is not None or level.state is State.AHEAD


class Window(NamedTuple):
    """The part of a buffer that is bound."""

    memory: GpuMemory
    offset: int
    size: int
