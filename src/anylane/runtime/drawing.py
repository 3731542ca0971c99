"""What a device that draws is given. The API has linked the stages and checked all of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

from anylane.ir import Module, Port, Size
from anylane.runtime.commands import Arguments, Move, moved
from anylane.runtime.textures import Extent, Image


class Viewport(NamedTuple):
    """In pixels from the top left corner."""

    x: float
    y: float
    width: float
    height: float
    min_depth: float
    max_depth: float
    scissor: tuple[int, int, int, int]
    """The x, y, width and height of what may be drawn on."""


class StencilTest(NamedTuple):
    """Compares the fragment's reference, which is 0 unless the shader gives one, with a value that never changes."""

    compare: str
    value: int


class Frame(NamedTuple):
    """What only a pipeline file can ask of a draw."""

    samples: int = 1
    """With several, the targets start as zeros, and end with the mean of each pixel's samples."""
    viewports: tuple[Viewport, ...] = ()
    """If there are none, one covers the targets."""
    stencil: StencilTest | None = None

    @property
    def has_own_depths(self) -> bool:
        """Whether they start as ones and stay in the device, since an array cannot stand for them."""
        return self.samples > 1 or self.stencil is not None


PLAIN_FRAME = Frame()


class RenderState(NamedTuple):
    """The fixed functions, under WebGPU's names."""

    topology: str
    cull: str
    front_face: str
    """As a triangle winds in the picture."""
    depth_compare: str
    blend: tuple[str, str] | None
    """The factors of the source and of the destination, which are added, for every channel of every target."""


class VertexBuffer(NamedTuple):
    """Rows of 32-bit scalars. It has a row for every vertex, or instance, that the draw can ask for."""

    data: bytes
    stride: int
    per_instance: bool
    attributes: tuple[tuple[Port, int], ...]
    """Inputs of one row each, which have the type that is stored, with their offsets."""


@dataclass(frozen=True)
class Draw:
    """One draw over the whole of its targets. They start with what their arrays hold, and have one size."""

    pipeline: Drawing
    arguments: Sequence[Arguments]
    written: Sequence[frozenset[str]]
    """For each stage. Two stages may mean different things by one slot."""
    targets: Sequence[Image]
    """Two-dimensional, with one level. An output without a target is dropped; a target without one stays as it is."""
    depth: Image | None
    vertex_buffers: Sequence[VertexBuffer]
    indices: bytes | None
    count: int
    """Of vertices, or of indices."""
    instances: int
    base_vertex: int
    base_instance: int
    groups: Size | None = None
    """Of the amplification or mesh shader, if the draw starts with one. The fields for vertices then mean nothing."""
    frame: Frame = PLAIN_FRAME

    @property
    def extent(self) -> Extent:
        return (self.depth or self.targets[0]).extent

    @property
    def viewports(self) -> tuple[Viewport, ...]:
        width, height = self.extent[:2]
        return self.frame.viewports or (Viewport(0, 0, width, height, 0, 1, (0, 0, width, height)),)

    @property
    def facts(self) -> dict[str, tuple[int, ...]]:
        """The hidden parameters."""
        facts = {
            "base_vertex": self.base_vertex,
            "base_instance": self.base_instance,
            "sample_count": self.frame.samples,
        }
        return {kind: (value,) for kind, value in facts.items()}

    def moved(self, move: Move) -> Self:
        arguments = [moved(*stage, move) for stage in zip(self.arguments, self.written, strict=True)]
        targets = [move(target, True) for target in self.targets]
        return replace(self, arguments=arguments, targets=targets, depth=self.depth and move(self.depth, True))


class Drawing(Protocol):
    def steps_of(self, draw: Draw, schedule: Any) -> Sequence[object]:
        """For a schedule of its own device."""


@runtime_checkable
class Rasteriser(Protocol):
    """A `Device` that can draw."""

    def prepare_drawing(self, stages: Sequence[Module], state: RenderState, fast_math: bool) -> Drawing:
        """The stages are in the pipeline's order. Each one's outputs have the places of the next one's inputs."""
