"""The state of a sampler, which comes from the user or from the program itself."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from numbers import Integral, Real
from typing import TypeVar

from anylane.errors import LaunchError
from anylane.wording import suggest


class Filter(StrEnum):
    NEAREST = auto()
    LINEAR = auto()


class Address(StrEnum):
    CLAMP = "clamp-to-edge"
    REPEAT = "repeat"
    MIRROR = "mirror-repeat"
    MIRROR_ONCE = "mirror-clamp-to-edge"
    BORDER = "clamp-to-border"


class Compare(StrEnum):
    NEVER = "never"
    LESS = "less"
    EQUAL = "equal"
    LESS_EQUAL = "less-equal"
    GREATER = "greater"
    NOT_EQUAL = "not-equal"
    GREATER_EQUAL = "greater-equal"
    ALWAYS = "always"


class Reduction(StrEnum):
    AVERAGE = auto()
    MINIMUM = auto()
    MAXIMUM = auto()


MOST_ANISOTROPY = 16

_Choice = TypeVar("_Choice", Filter, Address, Compare, Reduction)


@dataclass(frozen=True, init=False)
class Sampler:
    """How a texture is filtered, and what lies past its edges.

    `filter` is "nearest" or "linear", and sets whichever of `min_filter`, `mag_filter` and `mip_filter` are not given.
    `address` is "clamp-to-edge", "repeat", "mirror-repeat", "mirror-clamp-to-edge" or "clamp-to-border": one for all
    axes, or one for each, x first. `compare`, such as "less-equal", makes a comparison sampler. `bias` is added to the
    level of detail, which is then kept between `min_level` and `max_level`. A `reduction` of "minimum" or "maximum"
    gives that of the texels which the filter would blend. `max_anisotropy`, up to 16, is the most samples to take along
    a slanted footprint.
    """

    min_filter: str
    mag_filter: str
    mip_filter: str
    address: tuple[str, ...]
    border: tuple[float, ...]
    compare: str | None
    min_level: float
    max_level: float
    bias: float
    reduction: str
    max_anisotropy: int

    def __init__(
        self,
        filter: str = "nearest",
        *,
        min_filter: str | None = None,
        mag_filter: str | None = None,
        mip_filter: str | None = None,
        address: str | Sequence[str] = "clamp-to-edge",
        border: Sequence[float] = (0.0, 0.0, 0.0, 0.0),
        compare: str | None = None,
        min_level: float = 0.0,
        max_level: float = math.inf,
        bias: float = 0.0,
        reduction: str = "average",
        max_anisotropy: int = 1,
    ) -> None:
        filter = _choose(Filter, "filter", filter)
        vars(self).update(
            min_filter=_choose(Filter, "min_filter", filter if min_filter is None else min_filter),
            mag_filter=_choose(Filter, "mag_filter", filter if mag_filter is None else mag_filter),
            mip_filter=_choose(Filter, "mip_filter", filter if mip_filter is None else mip_filter),
            address=_address_modes(address),
            border=_colour(border),
            compare=None if compare is None else _choose(Compare, "compare", compare),
            min_level=_number("min_level", min_level),
            max_level=_number("max_level", max_level),
            bias=_number("bias", bias),
            reduction=_choose(Reduction, "reduction", reduction),
            max_anisotropy=_anisotropy(max_anisotropy),
        )
        if self.compare and self.reduction != Reduction.AVERAGE:
            raise LaunchError(f"a sampler cannot both compare and take the {reduction}; leave one of them out")
        if self.min_level > self.max_level:
            raise LaunchError(f"a sampler's min_level ({min_level}) must not be above its max_level ({max_level})")

    @property
    def filters(self) -> set[str]:
        """Those that it uses, within a level or between two."""
        return {self.min_filter, self.mag_filter, self.mip_filter}


def _choose(choices: type[_Choice], parameter: str, name: object) -> str:
    known = [choice.value for choice in choices]
    if not isinstance(name, str) or name not in known:
        raise LaunchError(f"a sampler's {parameter} cannot be {name!r}; {suggest(str(name), known)}")
    return str(name)


def _number(parameter: str, value: object) -> float:
    if not isinstance(value, Real) or math.isnan(value):
        raise LaunchError(f"a sampler's {parameter} must be a number, not {value!r}")
    return float(value)


def _anisotropy(most: object) -> int:
    if not isinstance(most, Integral) or not 1 <= int(most) <= MOST_ANISOTROPY:
        raise LaunchError(f"a sampler's max_anisotropy must be a whole number, 1 to {MOST_ANISOTROPY}, not {most!r}")
    return int(most)


def _address_modes(address: str | Sequence[str]) -> tuple[str, ...]:
    modes = list(address) if isinstance(address, list | tuple) else [address]
    if not 1 <= len(modes) <= 3:
        raise LaunchError(f"a sampler takes one address mode for all axes or one for each, not {len(modes)}")
    return tuple(_choose(Address, "address", mode) for mode in (modes + modes[-1:] * 2)[:3])


def _colour(border: Sequence[float]) -> tuple[float, ...]:
    if not hasattr(border, "__len__") or len(border) != 4:
        raise LaunchError(f"a sampler's border must be four numbers (red, green, blue, alpha), not {border!r}")
    return tuple(_number("border", channel) for channel in border)
