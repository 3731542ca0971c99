"""The fixed functions of a draw, under WebGPU's names. Each value checks itself when it is made."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, fields
from numbers import Real
from typing import NamedTuple

from anylane.errors import LaunchError
from anylane.ir.sampler import Compare
from anylane.wording import suggest

COMPARISONS = tuple(each.value for each in Compare)
ALL_CHANNELS = 0xF
ALL_BITS = 0xFF

_TERMS = ("src", "src-alpha", "dst", "dst-alpha", "constant", "src1", "src1-alpha")
_FACTORS = ("zero", "one", *_TERMS, *(f"one-minus-{term}" for term in _TERMS), "src-alpha-saturated")
_BLEND_OPERATIONS = ("add", "subtract", "reverse-subtract", "min", "max")
_STENCIL_OPERATIONS = (
    *("keep", "zero", "replace", "invert"),
    *("increment-clamp", "decrement-clamp", "increment-wrap", "decrement-wrap"),
)
_LARGEST_FLOAT = 3.4e38


def choose(parameter: str, name: object, known: Collection[str]) -> str:
    if not isinstance(name, str) or name not in known:
        raise LaunchError(f"{parameter} cannot be {name!r}; {suggest(str(name), known)}")
    return name


def finite(parameter: str, value: object) -> float:
    if not isinstance(value, Real) or not math.fabs(value) <= _LARGEST_FLOAT:
        raise LaunchError(f"{parameter} must be a finite number, not {value!r}")
    return float(value)


@dataclass(frozen=True)
class Blend:
    """The target becomes `operation(output * src_factor, target * dst_factor)`.

    `operation` is "add", "subtract", "reverse-subtract", "min" or "max". `alpha` is another rule for the alpha channel.
    """

    src_factor: str = "one"
    dst_factor: str = "one"
    operation: str = "add"
    alpha: Blend | None = None

    def __post_init__(self) -> None:
        factors = {choose("a blend factor", each, _FACTORS) for each in (self.src_factor, self.dst_factor)}
        if choose("a blend's operation", self.operation, _BLEND_OPERATIONS) in ("min", "max") and factors != {"one"}:
            raise LaunchError(f"the blend operation {self.operation!r} takes no factors; leave them as 'one'")
        if self.alpha is not None and not (isinstance(self.alpha, Blend) and self.alpha.alpha is None):
            raise LaunchError(f"a blend's alpha must be an al.Blend with no alpha of its own, not {self.alpha!r}")


@dataclass(frozen=True)
class Stencil:
    """A sample passes if `reference compare stored` holds. What is stored then changes by one of three operations.

    They are for a sample that fails this test, one that passes it but fails the depth test, and one that passes both.
    """

    compare: str = "always"
    fail_op: str = "keep"
    depth_fail_op: str = "keep"
    pass_op: str = "keep"

    def __post_init__(self) -> None:
        choose("a stencil's compare", self.compare, COMPARISONS)
        for name in ("fail_op", "depth_fail_op", "pass_op"):
            choose(f"a stencil's {name}", getattr(self, name), _STENCIL_OPERATIONS)


@dataclass(frozen=True)
class Viewport:
    """The rectangle that clip space is stretched over, in pixels from the top left corner, and its range of depths."""

    x: float
    y: float
    width: float
    height: float
    min_depth: float = 0.0
    max_depth: float = 1.0

    def __post_init__(self) -> None:
        *_, width, height, near, far = (finite(f"a viewport's {f.name}", getattr(self, f.name)) for f in fields(self))
        if min(width, height) <= 0:
            raise LaunchError(f"a viewport has a width and a height above 0, not {width:g} and {height:g}")
        if not 0 <= near <= far <= 1:
            raise LaunchError(f"a viewport's depths go from 0 to 1, in that order, not from {near:g} to {far:g}")


class Scissor(NamedTuple):
    """It lies inside the targets."""

    x: int
    y: int
    width: int
    height: int


class Merge(NamedTuple):
    """How an output comes into its render target."""

    blend: Blend | None = None
    write_mask: int = ALL_CHANNELS
    """Red is its lowest bit."""


class DepthBias(NamedTuple):
    constant: int = 0
    slope_scale: float = 0.0
    clamp: float = 0.0


class StencilState(NamedTuple):
    front: Stencil = Stencil()
    back: Stencil = Stencil()
    read_mask: int = ALL_BITS
    write_mask: int = ALL_BITS

    @property
    def writes(self) -> bool:
        operations = {each for face in self[:2] for each in (face.fail_op, face.depth_fail_op, face.pass_op)}
        return bool(self.write_mask) and operations != {"keep"}


class RenderState(NamedTuple):
    """What a pipeline is compiled for."""

    topology: str = "triangle-list"
    cull: str = "none"
    front_face: str = "cw"
    """As a triangle winds in the picture."""
    samples: int = 1
    depth_compare: str = "always"
    depth_write: bool = True
    depth_bias: DepthBias = DepthBias()
    stencil: StencilState = StencilState()
    merges: tuple[Merge, ...] = ()
    """One for each render target."""

    @property
    def is_strip(self) -> bool:
        return "strip" in self.topology


class DynamicState(NamedTuple):
    """What may change between the draws of one pipeline."""

    viewports: tuple[tuple[Viewport, Scissor], ...]
    stencil_reference: int = 0
    blend_constant: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
