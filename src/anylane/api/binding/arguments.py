"""Binds the `args` of a launch to a program's resources, and checks what devices may then assume."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from anylane.api.binding.keys import MAX_ELEMENTS, Place, SlotKey, describe, places_of, unknown_key
from anylane.api.binding.memory import check_memory
from anylane.api.binding.shortcut import Shortcut
from anylane.api.binding.values import Element, check_type, convert
from anylane.errors import LaunchError
from anylane.ir import Interface, Kind, Resource
from anylane.runtime import Arguments, Executable, Grid, InHostMemory
from anylane.wording import listing

Args = Mapping[Any, object] | Sequence[object]

_Given = dict[str, dict[int, Element]]
"""The elements that the user gave, by their resource's name and their index."""


class Binder:
    """One program's way from `args` to `Arguments`. It remembers what each key means, for the next launch."""

    def __init__(self, interface: Interface, written: frozenset[str], device: str | None = None) -> None:
        """`device` is the one whose own arrays may be passed."""
        self._device = device
        self._interface = interface
        self._written = written
        self._places: dict[object, list[Place]] = {}
        self._has_only_buffers = all(
            each.kind in (Kind.BUFFER, Kind.CONSTANT_BUFFER) and not each.is_array for each in interface.resources
        )
        self._static_samplers = [
            (resource.name, index or 0, static.sampler)
            for static in interface.static_samplers
            for resource, index in places_of(interface, SlotKey(static.slot))
        ]
        self._counters = [
            (counter, [resource for resource in interface.resources if resource.slot == counter.slot])
            for counter in interface.resources
            if counter.kind is Kind.COUNTER
        ]

    def bind(self, args: Args) -> Arguments:
        given: _Given = {}
        for key, value in _items(args):
            if value is None and not isinstance(args, Mapping) and not places_of(self._interface, key):
                continue
            places = self._places.get(key) or self._find(key)
            try:
                _give(given, places, value)
            except LaunchError as error:
                raise LaunchError(f"argument {key!r}: {error}") from None
        for name, index, sampler in self._static_samplers:
            elements = given.setdefault(name, {})
            elements[index] = elements.get(index) or sampler
        resources = self._interface.resources
        arguments = {resource.name: _complete(resource, given.get(resource.name)) for resource in resources}
        for counter, buffers in self._counters:
            _add_counters(arguments[counter.name], max(len(arguments[buffer.name]) for buffer in buffers))
        check_memory(resources, arguments, self._written, self._device)
        return arguments

    def shortcut(self, args: Args, executable: Executable, grid: Grid) -> Shortcut | None:
        """For arguments that have just been bound."""
        if not (isinstance(executable, InHostMemory) and self._has_only_buffers):
            return None
        items = args.items() if isinstance(args, Mapping) else enumerate(args)
        places = [[] if value is None else self._places[key] for key, value in items]
        if any(len(each) > 1 for each in places):
            return None
        return Shortcut(executable.direct(grid), [each[0].resource if each else None for each in places], self._written)

    def _find(self, key: object) -> list[Place]:
        places = places_of(self._interface, key)
        if not places:
            raise unknown_key(self._interface, key)
        self._places[key] = places
        return places


def _items(args: Args) -> Iterable[tuple[object, object]]:
    if isinstance(args, Mapping):
        return args.items()
    if isinstance(args, list | tuple):
        return enumerate(args)
    raise LaunchError(f"args must be a mapping such as {{'u0': array}}, not a value of type {type(args).__name__}")


def _give(given: _Given, places: list[Place], value: object) -> None:
    first, start = places[0]
    if not first.is_array and len(places) == 1:
        check_type(first, value)
        _put(given, first, 0, convert(first, value))
        return
    for place in places:
        given.setdefault(place.resource.name, {})
    for offset, element in _elements(value, whole=start is None):
        for (resource, index), converted in _fitting_views(places, element):
            _put(given, resource, (index or 0) + offset, converted)


def _fitting_views(places: list[Place], value: object) -> list[tuple[Place, Element]]:
    """A shader may view a heap as several types. Each view gets only the elements that can be meant for it."""
    fits, refusals = [], []
    for place in places:
        try:
            fits.append((place, convert(place.resource, value)))
        except LaunchError as error:
            refusals.append(error)
    if not fits:
        raise refusals[0]
    _check_some_type([place.resource for place, _ in fits], value)
    # A bare array is a buffer rather than a texture, and read-only memory is for the views that only read.
    buffers = [(place, element) for place, element in fits if isinstance(element, np.ndarray)]
    usable = [(place, view) for place, view in buffers if view.flags.writeable or not place.resource.writable]
    return [*(usable or buffers or fits)]


def _check_some_type(views: Sequence[Resource], value: object) -> None:
    """An element that suits one view of a heap stays in the others too, where it would otherwise read as zeros."""
    for view in views[1:]:
        with suppress(LaunchError):
            return check_type(view, value)
    return check_type(views[0], value)


def _elements(value: object, whole: bool) -> Iterable[tuple[int, object]]:
    """Spread a list, or a dict by index, over a resource array."""
    if isinstance(value, list | tuple):
        return enumerate(value)
    if isinstance(value, Mapping) and all(isinstance(index, int | np.integer) for index in value):
        return [(operator.index(index), element) for index, element in value.items()]
    if whole:
        raise LaunchError("a resource array takes a list with a value for each element; for rows, pass list(array)")
    return [(0, value)]


def _put(given: _Given, resource: Resource, index: int, element: Element) -> None:
    elements = given.setdefault(resource.name, {})
    if index in elements:
        raise LaunchError(f"{describe(resource)} is given twice; use either its name or its register")
    if not 0 <= index < (resource.count or MAX_ELEMENTS):
        raise LaunchError(f"{describe(resource)} has no element {index}; it takes {resource.count or MAX_ELEMENTS}")
    elements[index] = element


def _complete(resource: Resource, elements: dict[int, Element] | None) -> list[Element]:
    """List a resource's elements. An unbounded array may have holes."""
    if resource.count == 1 and elements:
        return [elements[0]]
    if not resource.optional and resource.kind is not Kind.COUNTER:
        _check_given(resource, elements)
    elements = elements or {}
    return [elements.get(index) for index in range(resource.count or max(elements, default=-1) + 1)]


def _check_given(resource: Resource, elements: dict[int, Element] | None) -> None:
    if elements is None or not resource.is_array:
        raise LaunchError(f"argument {describe(resource)} is missing; pass it by name or by register, or None for null")
    if absent := [index for index in range(resource.count or 0) if index not in elements]:
        raise LaunchError(f"argument {describe(resource)} lacks elements {listing(absent)}; pass None to leave one out")


def _add_counters(counters: list[Element], length: int) -> None:
    """Every buffer has a counter, which starts at zero unless the user gave it."""
    counters += [None] * (length - len(counters))
    counters[:] = [np.zeros(4, np.uint8) if counter is None else counter for counter in counters]
