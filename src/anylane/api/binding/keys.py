"""What an argument's key stands for: a name, `name[3]`, a slot such as `u0,space1`, or a Metal buffer's index."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from anylane.errors import LaunchError
from anylane.ir import Interface, Kind, Member, Resource, Slot
from anylane.ir.interface import names_in
from anylane.wording import listing, suggest

Key = str | int

HEAPS = ("heap", "sampler_heap")
MAX_ELEMENTS = 1_000_000
"""As many as the largest descriptor heap that Direct3D 12 promises."""

_SLOT = re.compile(r"(?P<family>[a-z_]+)(?P<number>[0-9]{1,10})?(?:, *space(?P<space>[0-9]{1,10}))?")
_ELEMENT = re.compile(r"(.+)\[([0-9]{1,10})\]")
_COUNTER = ".counter"


class SlotKey(NamedTuple):
    """A register or a place in a heap as a key, which no resource's name can shadow."""

    slot: Slot
    counter: bool = False

    def __repr__(self) -> str:
        return f"{self.slot}{_COUNTER if self.counter else ''}"


class Place(NamedTuple):
    resource: Resource
    element: int | None
    """Which element; None for the whole resource."""


def places_of(interface: Interface, key: object) -> list[Place]:
    """The places that a key names. There are several where the shader views a heap as several types."""
    if isinstance(key, SlotKey):
        return _places_at(interface, *key)
    if isinstance(key, int | np.integer):
        return _places_at(interface, Slot("buffer", int(key)), False)
    if not isinstance(key, str):
        return []
    by_name = {resource.name: resource for resource in interface.resources}
    if key in by_name:
        return [Place(by_name[key], None)]
    if (element := _ELEMENT.fullmatch(key)) and (resource := by_name.get(element[1])):
        return [Place(resource, int(element[2]))] if int(element[2]) < (resource.count or MAX_ELEMENTS) else []
    register = key.removesuffix(_COUNTER)
    slot = _SLOT.fullmatch(register.strip().lower())
    if not slot or not (slot["number"] or slot["family"] in HEAPS):
        return []
    return _places_at(
        interface, Slot(slot["family"], int(slot["number"] or 0), int(slot["space"] or 0)), key != register
    )


def _places_at(interface: Interface, slot: Slot, counter: bool) -> list[Place]:
    return [
        Place(resource, slot.number - resource.slot.number)
        for resource in interface.resources
        if (resource.slot.family, resource.slot.space) == (slot.family, slot.space)
        and 0 <= slot.number - resource.slot.number < (resource.count or MAX_ELEMENTS)
        and (resource.kind is Kind.COUNTER) == counter
    ]


def slot_key(resource: Resource) -> str:
    """The key that a resource has by its slot."""
    slot = resource.slot
    return (slot.family if slot.family in HEAPS else str(slot)) + (_COUNTER if resource.kind is Kind.COUNTER else "")


def describe(resource: Resource) -> str:
    return resource.name if resource.tag else f"{resource.name} ({slot_key(resource)})"


def sole_member(resource: Resource) -> Member | None:
    """A Metal buffer of plain numbers is described by one member that has the buffer's own name."""
    members = resource.members
    return members[0] if len(members) == 1 and members[0].name == resource.name and members[0].dtype else None


def member_owners(interface: Interface) -> dict[str, str]:
    """The name of each member's constant buffer."""
    return {name: resource.name for resource in interface.resources for name in names_in(resource.members)}


def unknown_key(interface: Interface, key: object) -> LaunchError:
    resources = [each for each in interface.resources if not each.tag]
    owners = member_owners(interface)
    if isinstance(key, str) and key in owners:
        return LaunchError(f"{key!r} is a member of a constant buffer; pass {{{owners[key]!r}: {{{key!r}: ...}}}}")
    advice = suggest(str(key), [resource.name for resource in resources])
    if not advice.endswith("?"):
        advice = (
            f"the program takes {listing(map(describe, resources)) or 'none'}; compilers drop those that are unused"
        )
    return LaunchError(f"there is no argument {key!r}; {advice}")
