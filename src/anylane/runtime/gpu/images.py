"""Keeps a GPU's own images in step with the memory that a texture is.

A texture is bytes like any array, and whether a command can use an image of it depends on the command. So an image is
a cache of those bytes, level by level. Texels move only when one command needs the form that another did not write.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

from anylane.ir import Shape
from anylane.ir.formats import FLOAT_DEPTHS, Format
from anylane.ir.interface import FACES
from anylane.runtime.textures import Extent, Image

if TYPE_CHECKING:
    from anylane.runtime.gpu.memory import GpuMemory

DEPTHS_AND_STENCIL = "depth32float-stencil8"


class ImageKind(NamedTuple):
    """A cube is so many layers here."""

    format: Format
    shape: Shape
    extent: Extent
    has_stencil: bool = False
    """Then the image is `DEPTHS_AND_STENCIL`, and `format` says which of its two aspects this is."""

    @property
    def is_stencil(self) -> bool:
        return self.has_stencil and not self.format.is_depth

    @property
    def format_name(self) -> str:
        return DEPTHS_AND_STENCIL if self.has_stencil else self.format.name

    @staticmethod
    def of(image: Image, shape: Shape) -> ImageKind:
        if shape is Shape.CUBE:
            return ImageKind(image.format, Shape.D2, image.extent._replace(layers=image.extent.layers * FACES))
        return ImageKind(image.format, shape, image.extent)


class State(Enum):
    STALE = auto()
    CURRENT = auto()
    AHEAD = auto()
    """Newer than the memory."""


class Level:
    """One mip level of an image, and the bytes of its memory that it stands for."""

    def __init__(self, handle: Any, kind: ImageKind, number: int, start: int, end: int) -> None:
        self.handle, self.kind, self.number, self.start, self.end = handle, kind, number, start, end
        self.state = State.STALE
        self.pairing: Pairing | None = None


class Pairing(NamedTuple):
    """What ties one aspect of an image to the other, which may stand for another memory."""

    key: Hashable
    partner: Callable[[], GpuMemory | None]
    """A weak reference."""


class ImageView(NamedTuple):
    levels: Sequence[Level]
    first_layer: int
    layers: int

    @property
    def handle(self) -> Any:
        return self.levels[0].handle

    @property
    def kind(self) -> ImageKind:
        return self.levels[0].kind


class Use(NamedTuple):
    """A step's use of some bytes, as they are or through a level."""

    memory: GpuMemory
    start: int
    end: int
    writes: bool
    level: Level | None = None
    is_attachment: bool = False


class Transfer(NamedTuple):
    memory: GpuMemory
    level: Level
    to_image: bool
    is_attachment: bool = False

    @property
    def needs_shader(self) -> bool:
        kind = self.level.kind
        return kind.extent.samples > 1 or (self.is_attachment and kind.format == FLOAT_DEPTHS)


def transfers_for(uses: Sequence[Use], states: dict[Level, State]) -> Iterator[Transfer]:
    """Those that must come before a step. `states` is left as the step leaves it."""
    for use in uses:
        if use.level is None or states[use.level] is State.STALE:
            for other in (each for each in _rivals(use) if states[each] is State.AHEAD):
                states[other] = State.CURRENT
                yield Transfer(use.memory, other, False)
            if use.level:
                states[use.level] = State.CURRENT
                yield Transfer(use.memory, use.level, True, use.is_attachment)
    for use in (each for each in uses if each.writes):
        states.update(dict.fromkeys(_rivals(use), State.STALE))
        if use.level:
            states[use.level] = State.AHEAD


def _rivals(use: Use) -> list[Level]:
    return [
        each for each in use.memory.levels if each is not use.level and each.start < use.end and use.start < each.end
    ]
