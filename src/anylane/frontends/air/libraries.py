"""Which library each name of a function stands for, in a file that has several."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

from anylane.frontends.air.bundles import Found
from anylane.frontends.air.container import Container


class Catalogue:
    """`2:name` is always that function of the second library. A bare name serves unless it could mean two things."""

    def __init__(self, found: Sequence[Found]) -> None:
        self._containers = {str(number): each.container for number, each in enumerate(found, 1)}
        self.descriptions = {number: _describe(each) for number, each in zip(self._containers, found, strict=True)}
        holders: dict[str, list[str]] = {}
        for number, container in sorted(self._containers.items(), key=lambda pair: pair[1].system_version):
            for name in container.records:
                holders.setdefault(name, []).append(number)
        self._builds = {
            frozenset(pair)
            for pair in combinations(self._containers, 2)
            if _are_builds_of_one(*(self._containers[number] for number in pair))
        }
        self.listed: dict[str, str] = {}
        """The number of the library, for each name as it is listed."""
        for name, numbers in holders.items():
            is_clear = all(self._agree(name, numbers[0], other) for other in numbers[1:])
            self.listed |= {name: numbers[0]} if is_clear else {f"{number}:{name}": number for number in numbers}

    def find(self, key: str) -> tuple[Container, str] | None:
        """The library, and the function's name in it."""
        if key in self.listed and key in (container := self._containers[self.listed[key]]).records:
            return container, key
        number, _, name = key.partition(":")
        chosen = self._containers.get(number)
        return (chosen, name) if chosen and name in chosen.records else None

    def _agree(self, name: str, *numbers: str) -> bool:
        return frozenset(numbers) in self._builds or len({self._containers[each].module(name) for each in numbers}) == 1


def _are_builds_of_one(first: Container, second: Container) -> bool:
    """For different systems, with the same functions, to which one may add."""
    fewer, more = sorted((first.records.keys(), second.records.keys()), key=len)
    return first.target != second.target and fewer <= more


def _describe(found: Found) -> str:
    major, minor = found.container.system_version
    system = f", for OS {major}.{minor}" if major else ""
    return f"{len(found.container.records):,} functions{system}, {found.place}"
