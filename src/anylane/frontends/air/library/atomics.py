"""Barriers, fences and atomics."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntFlag
from functools import partial

from anylane.bitcode.importer import Pointer
from anylane.frontends.air.library.table import Site, Table
from anylane.ir import I1, INTEGER_OF_WIDTH, Const, Fence, Op, Produced, Root, Type, Value, Values, ops

TABLE = Table()

_RELAXED = 0


class _Memory(IntFlag):
    DEVICE = 1
    TEXTURE = 4


def _synchronise(op: Op, site: Site, flags: Value) -> None:
    """On Apple's GPUs even `mem_none` orders threadgroup memory, and kernels rely on it."""
    is_local = isinstance(flags, Const) and not flags.bits & (_Memory.DEVICE | _Memory.TEXTURE)
    site.b.append(op, (), attr=Fence.SHARED if is_local else Fence.SHARED | Fence.DEVICE)


TABLE.add("wg.barrier", "N", partial(_synchronise, ops.BARRIER))
TABLE.add("simdgroup.barrier", "N", partial(_synchronise, ops.SUBGROUP_BARRIER))
TABLE.add("atomic.fence mem_barrier", "N", partial(_synchronise, ops.FENCE))


@contextmanager
def _ordered(site: Site, order: Value) -> Iterator[None]:
    """Any order but the relaxed one gets a fence on each side."""

    def fence() -> None:
        if not isinstance(order, Const) or order.bits != _RELAXED:
            site.b.append(ops.FENCE, (), attr=Fence.SHARED | Fence.DEVICE)

    fence()
    yield
    fence()


def _word_for(site: Site, type: Type) -> Type:
    if type.bits < 32:
        raise site.misdeclared()
    return INTEGER_OF_WIDTH[type.bits]


def _update(name: str, site: Site, pointer: Pointer, operand: Value, order: Value) -> Produced:
    """A store, and the 64-bit minimum and maximum, are declared without a result."""
    b, type, memory = site.b, operand.type, site.importer.memory
    word = _word_for(site, type)
    if name == "sub":
        name, operand = "add", b.fneg(operand) if type.is_float else b.sub(0, operand)
    with _ordered(site, order):
        if name in ("xchg", "store"):
            old = b.bitcast(memory.atomic(pointer, None, b.bitcast(operand, word)), type)
        else:
            old = memory.atomic(pointer, site.op(name, type), operand)
    return old if site.call.result_types else None


def _load(site: Site, pointer: Pointer, order: Value) -> Value:
    type = site.result_type
    with _ordered(site, order):
        if all(isinstance(target, Root) and target.writable for target in pointer.targets if target):
            loaded = site.importer.memory.atomic(pointer, ops.OR, Const(_word_for(site, type), 0))
        else:
            loaded = site.load(pointer, _word_for(site, type))
    return site.b.bitcast(loaded, type)


def _compare_exchange(site: Site, pointer: Pointer, expected: Pointer, desired: Value, order: Value) -> Value:
    """What memory held replaces the expected value. Floats are compared by their bits."""
    b = site.b
    wanted = site.load(expected, _word_for(site, desired.type))
    with _ordered(site, order):
        old = site.importer.memory.compare_exchange(pointer, wanted, b.bits(desired))
    site.store(expected, [old])
    return b.eq(old, wanted) if site.result_type is I1 else b.bitcast(old, desired.type)


for _space in ("atomic.global", "atomic.local"):
    for _name in ("add", "sub", "min", "max", "and", "or", "xor", "xchg", "store"):
        TABLE.add(f"{_space}.{_name}", "P T N", partial(_update, _name))
    TABLE.add(f"{_space}.load", "P N", _load)
    TABLE.add(f"{_space}.cmpxchg.weak", "P P T N", _compare_exchange)


# Accesses through `coherent` pointers are plain ones, to buffers that are marked as coherent.


def _load_coherent(site: Site, pointer: Pointer) -> list[Value]:
    importer = site.importer
    return list(map(importer.references.value, importer.memory.load(pointer, site.call.instruction.type)))


def _store_coherent(site: Site, values: Values, pointer: Pointer) -> None:
    site.importer.memory.store(pointer, site.call.instruction.operands[0].type, values)


for _form in ("device_coherent", "device_coherent.volatile", "system_coherent", "system_coherent.volatile"):
    TABLE.add(f"load.{_form}", "P", _load_coherent)
    TABLE.add(f"store.{_form}", "T* P", _store_coherent)

COHERENCE = frozenset(stem for stem in TABLE if "coherent" in stem or stem == "atomic.fence")
"""The functions by which one group can order its writes for another."""
