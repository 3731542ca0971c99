"""Gives each element of a resource array a root of its own, for targets that cannot index resources.

An access through a dynamic index becomes a search over the elements.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from anylane.errors import UnsupportedError
from anylane.ir import HANDLE, Const, Inst, Kind, Module, Produced, Resource, Rewriter, Root, Value, Values, ops
from anylane.passes.graphics.fragments import explicit_gradients

MOST_ELEMENTS = 256
"""How many elements one dynamic index may choose from."""
_LONGEST_CHAIN = 8


@dataclass(frozen=True)
class Element(Resource):
    array: str = ""
    index: int = 0


def origin(resource: Resource) -> tuple[str, int | None]:
    """The name that the user knows a resource by, and which element of it this is."""
    return (resource.array, resource.index) if isinstance(resource, Element) else (resource.name, None)


def element_name(array: str, index: int) -> str:
    return f"{array}[{index}]"


def unroll_resource_arrays(module: Module, elements: Mapping[str, Sequence[int]]) -> Module:
    """`elements` says, in rising order, which exist of each array that it names. Any other array is whole."""
    if ops.ELEMENT not in module.ops:
        return module
    unroller = _Unroller(explicit_gradients(module, where=_has_computed_element), elements)
    unrolled = unroller.run()
    added = tuple(root.resource for root in unroller.roots.values() if root.resource)
    return replace(unrolled, interface=replace(module.interface, resources=module.interface.resources + added))


def _has_computed_element(inst: Inst) -> bool:
    return any(not isinstance(index, Const) for arg in inst.args for index in arg.operands_of(ops.ELEMENT)[1:])


class _Unroller(Rewriter):
    def __init__(self, module: Module, elements: Mapping[str, Sequence[int]]) -> None:
        super().__init__(module)
        self.roots: dict[tuple[str, int], Root] = {}
        self._elements = elements

    def rewrite(self, inst: Inst) -> Produced:
        if inst.op is ops.ELEMENT:
            return None
        if any(arg.type is HANDLE and arg.inst for arg in inst.args):
            return self._resolve(inst, self.lookup(inst.args))
        return super().rewrite(inst)

    def _resolve(self, inst: Inst, args: Values) -> Values:
        """Build the instruction once for each choice of its first handle that is still an `element`."""
        place = next((place for place, arg in enumerate(args) if arg.operands_of(ops.ELEMENT)), None)
        if place is None:
            return self.b.append(inst.op, args, inst.types, inst.attr)
        array, index = self.lookup(args[place].operands_of(ops.ELEMENT))
        assert isinstance(array, Root) and array.resource
        resource, b = array.resource, self.b

        def search(numbers: Sequence[int]) -> Values:
            if not numbers:
                return tuple(Const(type, 0) for type in inst.types)
            if len(numbers) > _LONGEST_CHAIN:
                half = len(numbers) // 2
                return b.if_(
                    b.ult(index, numbers[half]), lambda: search(numbers[:half]), lambda: search(numbers[half:])
                )
            chosen = (*args[:place], self._root(resource, numbers[0]), *args[place + 1 :])
            return b.if_(b.eq(index, numbers[0]), lambda: self._resolve(inst, chosen), lambda: search(numbers[1:]))

        return search(self._candidates(resource, index))

    def _candidates(self, array: Resource, index: Value) -> Sequence[int]:
        # Pointers in an argument buffer have offsets, so a host can put all the arrays of one member in one binding.
        count = 1 if array.tag and array.kind is Kind.BUFFER else array.count
        numbers = self._elements.get(array.name, None if count is None else range(count))
        if isinstance(index, Const):
            return [index.bits] if numbers is None or index.bits in numbers else []
        way_forward = f"say how many elements it has, up to {MOST_ELEMENTS}, with array_sizes={{{array.name!r}: N}}"
        if numbers is None:
            raise UnsupportedError(f"{array.name!r} is an unbounded resource array or a descriptor heap; {way_forward}")
        if len(numbers) > MOST_ELEMENTS:
            raise UnsupportedError(f"the resource array {array.name!r} is too long to unroll; {way_forward}")
        return numbers

    def _root(self, array: Resource, index: int) -> Root:
        if (array.name, index) not in self.roots:
            slot = array.slot._replace(number=array.slot.number + index)
            fields = vars(replace(array, name=element_name(array.name, index), slot=slot, count=1))
            self.roots[array.name, index] = Root.of(Element(**fields, array=array.name, index=index))
        return self.roots[array.name, index]
