"""A kernel that comes before each indirect launch, since a count past the limit would lose a GPU or be ignored."""

from __future__ import annotations

from functools import reduce

from anylane.ir import I32, Access, Builder, Const, Interface, Kind, Module, Resource, Root, Slot
from anylane.ir.sizes import WORD
from anylane.runtime.code import Code
from anylane.runtime.commands import MOST_GROUPS

ASKED = Resource("asked", Kind.BUFFER, Slot("t", 0))
MOST = Resource("most", Kind.CONSTANT_BUFFER, Slot("b", 0), size=3 * WORD)
GRANTED = Resource("granted", Kind.BUFFER, Slot("u", 0), writable=True)
"""The three counts that the launch then reads, and the last three that were refused."""
GRANTED_BYTES = 6 * WORD
RESOURCES = ASKED, MOST, GRANTED


def _guard() -> Module:
    b, granted, row = Builder(), Root.of(GRANTED), Access(3 * WORD)
    x, y, z = asked = b.load(Root.of(ASKED), 0, row, I32, 3)
    tests = [b.ule(count, most) for count, most in zip(asked, b.load(Root.of(MOST), 0, row, I32, 3), strict=True)]
    room = Const(I32, MOST_GROUPS)
    is_small = b.and_(b.ule(y, b.udiv(room, b.umax(x, 1))), b.ule(z, b.udiv(room, b.umax(b.mul(x, y), 1))))
    fits = reduce(b.and_, tests, b.or_(is_small, b.eq(z, 0)))
    b.store(granted, 0, row, *(b.select(fits, count, 0) for count in asked))
    b.if_(fits, lambda: None, lambda: b.store(granted, 1, row, *asked))
    return Module(b.finish("guard"), Interface("compute", RESOURCES, (1, 1, 1)))


def guard_code() -> Code:
    return Code("indirect guard", _guard)
