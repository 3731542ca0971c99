"""Pointers and handles: values that the IR has no type for, so the importer follows them at compile time.

A reference names its possible targets. If there are several, a run-time tag says which, and each use dispatches on it.
Only tags and indices ever pass through a phi or a select.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, NamedTuple, Self

from anylane.bitcode.importer.offsets import Grid, Offset
from anylane.errors import UnsupportedError
from anylane.ir import I32, I64, NON_UNIFORM, Builder, Const, Op, Produced, Root, Type, Undef, Value, Values, ops
from anylane.ir.builder import as_values
from anylane.ir.interface import ELEMENT_BITS, TAG_SHIFT

_MAX_TARGETS = 64

UNKNOWN = "unknown"
"""The target of a pointer that was made from plain bits. It can be copied about, but any use is refused."""


@dataclass(frozen=True, slots=True)
class Reference:
    """`None` among the targets is the null pointer."""

    targets: tuple[Any, ...]
    offset: Offset = field(default_factory=lambda: Offset.constant(0))
    tag: Value | None = None

    def at(self, offset: Offset) -> Self:
        return type(self)(self.targets, offset, self.tag)


class Pointer(Reference):
    """Its targets are roots, or functions."""

    __slots__ = ()

    @staticmethod
    def to(root: Root | None) -> Pointer:
        return Pointer((root,))

    def moved(self, distance: int) -> Pointer:
        return self.at(self.offset.moved(distance))


class Handle(Reference):
    """A front end's own value, such as a resource: anything hashable, with an index."""

    __slots__ = ()

    @staticmethod
    def of(target: Hashable, index: Value | int = 0) -> Handle:
        return Handle((target,), Offset.unsigned(Builder.value(index, I32)))


Scalar = Value | Reference
Scalars = tuple[Scalar, ...]

NULL = Pointer.to(None)
UNKNOWN_POINTER = Pointer((UNKNOWN,))


def as_reference(scalar: Scalar) -> Reference:
    if isinstance(scalar, Reference):
        return scalar
    return NULL if isinstance(scalar, Const) and not scalar.bits else UNKNOWN_POINTER


def as_pointer(scalar: Scalar) -> Pointer:
    reference = as_reference(scalar)
    if not isinstance(reference, Pointer):
        raise UnsupportedError("a resource handle is used as a pointer; use the resource's own operations")
    return reference


class ReferenceForm(NamedTuple):
    """What is known at compile time about a reference."""

    kind: type[Reference]
    targets: tuple[Any, ...]
    grid: Grid

    @property
    def types(self) -> list[Type]:
        """Those of its run-time parts: the tag and the index, each only if needed."""
        return [I32] * (len(self.targets) > 1) + [self.grid.index_type] * bool(self.grid.stride)

    def unpack(self, parts: Sequence[Value]) -> Reference:
        offset = Offset(self.grid, parts[-1] if self.grid.stride else None)
        return self.kind(self.targets, offset, parts[0] if len(self.targets) > 1 else None)


def joined_form(form: ReferenceForm | None, scalars: Iterable[Scalar]) -> ReferenceForm | None:
    """The form that holds `form` and these scalars. An undefined one fits any."""
    for scalar in scalars:
        if not isinstance(scalar, Undef):
            reference = as_reference(scalar)
            form = join_forms(form, ReferenceForm(type(reference), reference.targets, reference.offset.grid))
    return form


def join_forms(first: ReferenceForm | None, second: ReferenceForm) -> ReferenceForm:
    if first is None:
        return second
    targets = tuple(dict.fromkeys(first.targets + second.targets))
    if len(targets) > _MAX_TARGETS:
        raise UnsupportedError(f"a pointer or handle has over {_MAX_TARGETS} possible targets; index an array instead")
    return ReferenceForm(
        Handle if Handle in (first.kind, second.kind) else Pointer, targets, first.grid.joined(second.grid)
    )


class References:
    """Builds the code that works on references. A target has the same tag throughout a function."""

    def __init__(self, b: Builder, tags: dict[Hashable, int]) -> None:
        self._b = b
        self._tags = tags

    def tag_of(self, target: Hashable) -> Const:
        stated = target.resource.tag if isinstance(target, Root) and target.resource else 0
        return Const(I32, stated or self._tags.setdefault(target, len(self._tags)))

    def handle(self, pointer: Pointer, root: Root) -> Value:
        """What to access for one of a pointer's targets. The tag of one from an argument buffer names an element."""
        if not (root.resource and root.resource.tag and root.resource.is_array):
            return root
        index = self._b.and_(self.tag(pointer), (1 << ELEMENT_BITS) - 1)
        with self._b.flagged(NON_UNIFORM):
            return self._b.element(root, index)

    def tag(self, reference: Reference) -> Value:
        return reference.tag or self.tag_of(reference.targets[0])

    def pack(self, form: ReferenceForm, scalar: Scalar) -> list[Value]:
        if isinstance(scalar, Undef):
            return [Undef(type) for type in form.types]
        reference, grid = as_reference(scalar), form.grid
        parts = [self.tag(reference)] if len(form.targets) > 1 else []
        if grid.stride:
            parts.append(reference.offset.position(self._b, grid.stride, grid.constant, grid.index_type))
        return parts

    def select(self, condition: Value, if_true: Scalar, if_false: Scalar) -> Scalar:
        if isinstance(condition, Const):
            return if_true if condition.bits else if_false
        if isinstance(if_true, Value) and isinstance(if_false, Value):
            return self._b.select(condition, if_true, if_false)
        form = joined_form(None, (if_true, if_false))
        assert form is not None
        pairs = zip(self.pack(form, if_true), self.pack(form, if_false), strict=True)
        return form.unpack([self._b.select(condition, *pair) for pair in pairs])

    def dispatch(self, reference: Reference, use: Callable[[Any], Produced], types: Sequence[Type] = ()) -> Values:
        """Calls `use` for each target but null, under a test of the tag. Null gives zeros of the given types."""
        b = self._b
        targets = [target for target in _known(reference).targets if target is not None]
        if len(reference.targets) == 1 and targets:
            return as_values(use(targets[0]))
        results: Values = tuple(Const(type, 0) for type in types)
        if len(targets) == len(reference.targets) or (targets and not types and isinstance(reference, Handle)):
            return self._either(self.tag(reference), targets, use)
        if targets:
            present = partial(self._either, self.tag(reference), targets, use)
            return b.if_(b.ne(self.tag(reference), 0), present, lambda: results)
        return results

    def _either(self, tag: Value, targets: list[Any], use: Callable[[Any], Produced]) -> Values:
        """A binary search, which keeps the nesting shallow."""
        if len(targets) == 1:
            return as_values(use(targets[0]))
        targets = sorted(targets, key=lambda target: self.tag_of(target).bits)
        half = len(targets) // 2
        below, above = (partial(self._either, tag, part, use) for part in (targets[:half], targets[half:]))
        return self._b.if_(self._b.ult(tag, self.tag_of(targets[half])), below, above)

    def retarget(self, handle: Handle, replace: Callable[[Any], Hashable]) -> Handle:
        replaced = {target: None if target is None else replace(target) for target in _known(handle).targets}
        targets = tuple(dict.fromkeys(replaced.values()))
        if len(targets) == 1:
            return Handle(targets, handle.offset)
        tag: Value = Undef(I32)
        for old, new in replaced.items():
            tag = self._b.select(self._b.eq(self.tag(handle), self.tag_of(old)), self.tag_of(new), tag)
        return Handle(targets, handle.offset, tag)

    def compare(self, op: Op, left: Reference, right: Reference) -> Value:
        """`op` is an equality or a signed comparison. Only pointers into one object have an order."""
        b = self._b
        grid = _known(left).offset.grid.joined(_known(right).offset.grid)
        type = I32 if grid.index_type is I32 and grid.high <= I32.mask >> 1 else I64
        holds = b.apply(op, *(side.offset.position(b, grid.stride or 1, grid.constant, type) for side in (left, right)))
        if op not in (ops.EQ, ops.NE):
            return holds
        return b.apply(ops.AND if op is ops.EQ else ops.OR, b.apply(op, self.tag(left), self.tag(right)), holds)

    # Pointers as integers

    def value(self, scalar: Scalar) -> Value:
        """A pointer's address. Compilers copy pointers as 64-bit integers, so one can turn up for any such value."""
        if isinstance(scalar, Value):
            return scalar
        pointer = _known(as_pointer(scalar))
        return self._b.add(pointer.offset.bytes(self._b), self._base(self.tag(pointer)))

    def at_address(self, origin: Pointer, address: Value) -> Pointer:
        """The pointer with this address, which was computed from that of `origin`."""
        return origin.at(Offset.scaled(self._b, self._b.sub(address, self._base(self.tag(origin))), 1))

    def encode(self, pointer: Pointer) -> Value:
        """An address to keep in memory. A wild offset is cut short of the tag, but stays out of bounds."""
        b, reach = self._b, 1 << TAG_SHIFT - 2
        distance = b.smax(b.smin(pointer.offset.bytes(b), reach), -reach)
        return b.add(distance, self._base(self.tag(pointer)))

    def decode(self, form: ReferenceForm, address: Value) -> Reference:
        b = self._b
        tag = b.trunc(b.lshr(b.add(address, 1 << TAG_SHIFT - 1), TAG_SHIFT), I32)
        distance = b.ashr(b.shl(address, 64 - TAG_SHIFT), 64 - TAG_SHIFT)
        offset = Offset(Grid.unbounded(1), distance).aligned(b, form.grid.alignment)
        return Pointer(tuple(dict.fromkeys((*form.targets, None))), offset, tag)

    def from_host(self, targets: Sequence[Root], address: Value) -> Pointer:
        """A pointer in an argument buffer, whose offset has 32 bits. It is null unless it is into one of these."""
        b = self._b
        tag = b.trunc(b.lshr(address, TAG_SHIFT), I32)
        first = b.and_(tag, -1 << ELEMENT_BITS)
        is_known = reduce(b.or_, [b.eq(first, self.tag_of(target)) for target in targets])
        return Pointer((*targets, None), Offset.unsigned(b.trunc(address, I32)), b.select(is_known, tag, 0))

    def _base(self, tag: Value) -> Value:
        return self._b.shl(self._b.zext(tag, I64), TAG_SHIFT)


def _known(reference: Reference) -> Reference:
    if UNKNOWN in reference.targets:
        raise UnsupportedError(
            "pointers that are made from integers, or loaded from a buffer that does not declare them, are not "
            "supported; pass each buffer as an argument, or as a member of an argument buffer"
        )
    return reference
