"""What a device that traces rays is given: scenes, which are arguments, and a table of shaders."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from anylane.ir import Module, Size
from anylane.runtime.commands import Arguments, Move, moved


class Geometry(NamedTuple):
    points: NDArray[np.float32]
    """For each primitive, the three corners of a triangle, or the least and the greatest of a box."""
    opaque: bool

    @property
    def is_boxes(self) -> bool:
        return bool(self.points.shape[1] == 2)


@dataclass(frozen=True, eq=False)
class Model:
    """A bottom-level acceleration structure. Its geometries are all triangles or all boxes."""

    geometries: Sequence[Geometry]


class Instance(NamedTuple):
    model: Model
    transform: NDArray[np.float32]
    """Three rows of four."""
    id: int
    mask: int
    hit_group_offset: int
    flags: int
    """The bits that Direct3D and Vulkan share."""


@dataclass(frozen=True, eq=False)
class Scene:
    """A top-level acceleration structure."""

    instances: Sequence[Instance]


class Record(NamedTuple):
    """One entry of a binding table."""

    shaders: tuple[int, ...]
    """One of the pipeline's shaders, or those of a hit group."""
    data: bytes


@dataclass(frozen=True)
class Trace:
    """One launch of a ray tracing pipeline."""

    size: Size
    recursion_depth: int
    flags: int
    """Added to those of every ray."""
    generation: Record
    misses: Sequence[Record]
    hit_groups: Sequence[Record]
    callables: Sequence[Record]


class Tracing(Protocol):
    def steps_of(self, command: TraceRays, schedule: Any) -> Sequence[object]:
        """For a schedule of its own device."""


@dataclass(frozen=True)
class TraceRays:
    """The command. Each shader has its own arguments."""

    pipeline: Tracing
    arguments: Sequence[Arguments]
    written: Sequence[frozenset[str]]

    def moved(self, move: Move) -> Self:
        return replace(self, arguments=[moved(*each, move) for each in zip(self.arguments, self.written, strict=True)])


@runtime_checkable
class RayTracer(Protocol):
    """A `Device` that can trace rays, if its hardware can."""

    def prepare_tracing(self, shaders: Sequence[Module], trace: Trace) -> Tracing: ...
