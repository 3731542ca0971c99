"""Loads, stores and atomics. None can reach outside its array, whatever its index.

In order of preference, an access is one scalar, contiguous runs with one bounds test each, a gather or scatter, or a
loop over the lanes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from functools import reduce

from anylane.backends.llvm.arithmetic import combine
from anylane.backends.llvm.simd import subgroups
from anylane.backends.llvm.simd.coalescing import STEPS_INDEX
from anylane.backends.llvm.simd.lanes import Lanes
from anylane.backends.llvm.simd.runs import RunFinder, Runs
from anylane.backends.llvm.simd.storage import NOTHING, Storage
from anylane.backends.llvm.text import Code, Term, element_of, zero
from anylane.ir import I32, IN_BOUNDS, TRUE, Access, Inst, Module, Op, Space, ops
from anylane.passes.analysis.ranges import highest_indices

_WIDEST_GAP = 4
"""A load reads over the gaps between its lanes if it keeps one scalar in so many."""
_MOST_UNROLLED = 64
_STRIDES_AHEAD = 4
_QUAD = 4

_READ_MODIFY_WRITE: dict[Op | None, str] = {
    None: "xchg",
    **{op: op.name for op in (ops.ADD, ops.SUB, ops.AND, ops.OR, ops.XOR, ops.UMIN, ops.UMAX, ops.FADD, ops.FSUB)},
    **{op: op.name for op in (ops.FMIN, ops.FMAX, ops.FMINIMUM, ops.FMAXIMUM)},
    ops.SMIN: "min",
    ops.SMAX: "max",
}
_REORDERABLE = frozenset([ops.ADD, ops.AND, ops.OR, ops.XOR, ops.UMIN, ops.UMAX, ops.SMIN, ops.SMAX])


def _transposed(code: Code, blocks: Sequence[Term]) -> list[Term]:
    """Of four vectors, each quad on its own, by the shuffles that every machine has."""
    width = blocks[0].lanes

    def mix(x: Term, y: Term, *picks: int) -> Term:
        return code.shuffle(
            x, [at + pick % _QUAD + pick // _QUAD * width for at in range(0, width, _QUAD) for pick in picks], y
        )

    pairs = [[mix(x, y, half, half + 4, half + 1, half + 5) for x, y in (blocks[:2], blocks[2:])] for half in (0, 2)]
    return [mix(x, y, half, half + 1, half + 4, half + 5) for x, y in pairs for half in (0, 2)]


class Memory:
    """What all the accesses of a kernel share."""

    def __init__(self, lanes: Lanes, storage: Storage, module: Module) -> None:
        self.lanes, self.storage = lanes, storage
        self.runs = RunFinder(lanes.width, lanes.varies)
        self.highest = highest_indices(module)
        loops = [inst for inst in module.instructions if inst.op is ops.LOOP and lanes.uniformity.exits(inst)]
        self.in_loops = {inst for loop in loops for inst in loop.regions[0].reach()}
        self.used = {arg for inst in module.instructions for arg in inst.args}

    def for_callee(self, lanes: Lanes, storage: Storage) -> Memory:
        memory = copy(self)
        memory.lanes, memory.storage, memory.runs = lanes, storage, RunFinder(lanes.width, lanes.varies)
        return memory


class MemoryAccess:
    """Writes one instruction."""

    def __init__(self, memory: Memory, inst: Inst) -> None:
        lanes, storage = memory.lanes, memory.storage
        self._memory, self._lanes, self._code, self._storage, self._inst = memory, lanes, lanes.code, storage, inst
        self._handle, self._index = inst.args[:2]
        self._access: Access = inst.attr
        self._extent = storage.extent(self._handle)
        moved = inst.results or inst.args[2:]
        self._size, self._element, self._count = moved[0].type.size, element_of(moved[0].type), len(moved)
        self._parts = range(self._count)
        self._varies = lanes.varies(self._index)
        self._exclusive = inst.root.space is not Space.RESOURCE
        """Whether no other core can see this memory."""
        length, highest = self._extent.length, memory.highest.get(inst, I32.mask)
        end = highest * self._access.stride + self._access.offset + self._size * self._count
        # The bound may rest on a branch, so it says nothing of inactive lanes, or of a load lifted out of the branch.
        self._proved = isinstance(length, int) and end <= length and (self._varies or not inst.root.constant)

    # Addresses

    def _limit(self, part: int, ahead: int = 0) -> Term:
        """How many indices are inside the array, and so is the one that many `ahead` of them."""
        stride, offset, _ = self._access
        return self._storage.limit(self._handle, stride, offset + self._size * (part + 1) + stride * ahead)

    def _inside(self, index: Term, part: int) -> Term:
        limit = self._limit(part)
        return self._code.compare("icmp ult", index, self._code.splat(limit, index.lanes) if index.lanes else limit)

    def _address(self, index: Term, part: int = 0, lane: Term | None = None) -> Term:
        code, (address, _, interleaved) = self._code, self._extent
        scale = self._lanes.width if interleaved else 1
        address = code.offset(address, (self._access.offset + self._size * part) * scale)
        if not index.lanes:
            address = code.offset(address, code.cast("zext", index, "i64"), f"[{self._access.stride * scale} x i8]")
            return code.offset(address, lane, self._element) if interleaved and lane else address
        # Only indices inside the array are used, so 32-bit offsets do, and a gather takes twice as many of those.
        unit = self._size if self._access.stride % self._size == 0 else 1
        offsets = code.binary("mul", index, self._access.stride * scale // unit % 2**32)
        if interleaved:
            offsets = code.binary("add", offsets, self._lanes.numbers)
        if unit == 1 and self._access.stride > 1 and not self._exclusive:
            # An offset is signed, and a buffer may have more bytes than that reaches.
            offsets = code.cast("zext", offsets, "i64")
        return code.offset(address, offsets, f"i{8 * unit}")

    def _locate(self, index: Term, part: int) -> tuple[Term, int]:
        """The index and the part by which one scalar is tested and addressed on its own."""
        return (self._code.binary("add", index, part), 0) if self._inst.flags & STEPS_INDEX else (index, part)

    def _safe_address(self, index: Term, part: int, outside: Term, lane: Term | None = None) -> Term:
        index, part = self._locate(index, part)
        address = self._address(index, part, lane)
        return address if self._proved else self._code.select(self._inside(index, part), address, outside)

    def _find_runs(self, fits: Callable[[int], bool]) -> tuple[Runs, Term] | None:
        """The index's runs if the bytes from lane to lane `fit`, and whether they are valid and inside the array."""
        lanes, code = self._lanes, self._code
        runs = None if self._extent.interleaved else self._memory.runs.find(self._index)
        if runs is None or not fits(runs.step * self._access.stride):
            return None
        if self._proved and lanes.mask is lanes.everyone:
            return runs, lanes.held(runs.valid)
        room = self._limit(self._count - 1, ahead=runs.step * (lanes.width // len(runs.starts) - 1))
        tests = [code.compare("icmp ult", lanes.held(start), room) for start in runs.starts]
        tests += [] if runs.valid == TRUE else [lanes.held(runs.valid)]
        return runs, reduce(lambda x, y: code.binary("and", x, y), tests)

    # Loads

    def load(self) -> Sequence[Term]:
        code, width = self._code, self._lanes.width
        if not self._varies:
            index = self._lanes.held(self._index)
            if self._extent.interleaved:
                return [
                    code.load(self._safe_address(index, part, NOTHING), self._element, width) for part in self._parts
                ]
            return self._load_scalars(None, index)
        if self._inst.flags & IN_BOUNDS and (vector := self._load_row()):
            return [vector]
        found = self._find_runs(
            lambda pitch: pitch % self._size == 0 and 0 <= pitch <= _WIDEST_GAP * self._count * self._size
        )
        if found is None:
            return self._load_records() if self._is_record else self._gather(often=True)
        runs, usable = found
        return self._lanes.usually(usable, lambda: self._load_runs(runs), self._gather)

    @property
    def _is_record(self) -> bool:
        """Whether each lane reads many words of a buffer."""
        is_plain = not self._exclusive and not self._inst.flags & STEPS_INDEX and self._lanes.width % _QUAD == 0
        return is_plain and self._size == I32.size and self._count >= 2 * _QUAD

    def _load_records(self) -> list[Term]:
        """A load of four words for each lane, and a transposition, cost far less than four gathers."""
        lanes, code, index = self._lanes, self._code, self._lanes.held(self._index)
        # Inactive lanes read the first record, which is inside the array if any is.
        own = code.select(lanes.booleans(lanes.mask), index, zero("i32", lanes.width))

        def transposed() -> list[Term]:
            staged = lanes.stage(own)
            rows = [self._address(code.load(code.offset(staged, lane, "i32"), "i32")) for lane in range(lanes.width)]
            columns: dict[int, Term] = {}
            for first in (min(start, self._count - _QUAD) for start in range(0, self._count, _QUAD)):
                quads = [code.load(code.offset(row, first, self._element), self._element, _QUAD) for row in rows]
                blocks = [code.concatenate(quads[start::_QUAD]) for start in range(_QUAD)]
                columns.update(enumerate(_transposed(code, blocks), first))
            return [columns[part] for part in self._parts]

        fits = code.compare(
            "icmp ult", code.call("llvm.vector.reduce.umax", zero("i32"), own), self._limit(self._count - 1)
        )
        return lanes.usually(fits, transposed, self._gather)

    def _load_row(self) -> Term | None:
        """Consecutive scalars that the active lanes may read are one masked load, with no test and no slow path."""
        lanes, code, size = self._lanes, self._code, self._size
        if self._count > 1 or size < 4 or self._extent.interleaved or not lanes.machine.has_gather:
            return None
        runs = self._memory.runs.find(self._index)
        if runs is None or len(runs.starts) > 1 or runs.valid != TRUE or (runs.step, self._access.stride) != (1, size):
            return None
        # An inactive first lane may lie before the array, so its index is signed.
        first = code.cast("sext", lanes.held(runs.starts[0]), "i64")
        address = code.offset(code.offset(self._extent.address, self._access.offset), first, self._element)
        nothing = zero(self._element, lanes.width)
        return code.call("llvm.masked.load", nothing, address, lanes.booleans(lanes.mask), nothing)

    def _load_scalars(self, lane: Term | None, index: Term) -> Sequence[Term]:
        code = self._code

        def each() -> list[Term]:
            return [code.load(self._safe_address(index, part, NOTHING, lane), self._element) for part in self._parts]

        def whole() -> list[Term]:
            return [code.load(self._address(index, part, lane), self._element) for part in self._parts]

        # A constant may be loaded ahead of its loop, in a gap where no branch can go.
        if self._count == 1 or self._proved or self._inst.root.constant:
            return each()
        return self._lanes.usually(self._inside(index, self._count - 1), whole, each)

    def _load_runs(self, runs: Runs) -> list[Term]:
        code, length = self._code, self._lanes.width // len(runs.starts)
        pitch = runs.step * self._access.stride // self._size
        addresses = [self._address(self._lanes.held(start)) for start in runs.starts]
        if self._inst in self._memory.in_loops and not self._exclusive and len(addresses) == 1:
            self._prefetch(addresses[0])
        blocks = [code.load(address, self._element, pitch * (length - 1) + self._count) for address in addresses]
        return [
            code.concatenate([code.shuffle(block, [part + pitch * lane for lane in range(length)]) for block in blocks])
            for part in self._parts
        ]

    def _prefetch(self, address: Term) -> None:
        """A GPU's loop strides by the size of the grid, which is further than a CPU looks ahead."""
        code, last = self._code, self._code.slot("i64")
        with code.at(code.entry):
            code.store(last.pointer, zero("i64"))
        here = code.cast("ptrtoint", address, "i64")
        ahead = code.binary("mul", code.binary("sub", here, code.load(*last)), _STRIDES_AHEAD)
        code.store(last.pointer, here)
        code.do(f"call void @llvm.prefetch({code.offset(address, ahead)}, i32 0, i32 3, i32 1)")

    def _gather(self, often: bool = False) -> list[Term]:
        lanes, index = self._lanes, self._lanes.held(self._index)
        nothing = zero(self._element, lanes.width)
        if not lanes.machine.has_gather or self._size < 4 or (self._count > 1 and not often):
            return self._by_lane([index], [nothing] * self._count, self._load_scalars, often)
        places = [self._locate(index, part) for part in self._parts]
        return [
            self._code.call(
                "llvm.masked.gather", nothing, self._address(*at), lanes.booleans(self._wanted(*at)), nothing
            )
            for at in places
        ]

    def _wanted(self, index: Term, part: int) -> Term:
        """The mask of the active lanes that are inside the array."""
        return self._lanes.mask if self._proved else self._lanes.active_where(self._inside(index, part))

    def _by_lane(
        self, operands: Sequence[Term], results: Sequence[Term], body: Callable[..., Sequence[Term] | None], often: bool
    ) -> list[Term]:
        """`body` makes the access of one lane. If that happens often, whole vectors get code with no tests in it."""
        lanes, index = self._lanes, operands[0]

        def tested() -> list[Term]:
            return lanes.for_each_lane(lanes.mask, operands, results, body)

        def untested() -> list[Term]:
            proved, self._proved = self._proved, True
            values = lanes.for_each_lane(None, operands, results, body)
            self._proved = proved
            return values

        if not (often and index.lanes and lanes.width * self._count <= _MOST_UNROLLED):
            return tested()
        return lanes.usually(lanes.all(self._wanted(index, self._count - 1)), untested, tested)

    # Stores

    def store(self) -> None:
        lanes, code, values = self._lanes, self._code, self._inst.args[2:]
        if self._varies:
            self._store_varying()
        elif self._extent.interleaved:
            for part, value in enumerate(values):
                address = self._safe_address(lanes.held(self._index), part, self._storage.sink)
                self._store_vector(address, lanes.vector(value), lanes.mask)
        else:
            # Of the lanes that write one place, the last wins, as if they had taken turns.
            bits = lanes.bits(lanes.mask)
            last = code.binary("xor", code.call("llvm.ctlz", bits, bits, "i1 true"), max(32, lanes.width) - 1)
            scalars = [code.extract(term, last) if term.lanes else term for term in map(lanes.held, values)]
            self._store_scalars(None, lanes.held(self._index), *scalars)

    def _store_varying(self) -> None:
        found = self._find_runs(lambda pitch: pitch == self._count * self._size)
        if found is None:
            self._scatter(often=True)
            return
        lanes, code, (runs, usable) = self._lanes, self._code, found

        def write(mask: Term) -> None:
            width, length = lanes.width, lanes.width // len(runs.starts)
            values = code.concatenate([lanes.vector(value) for value in self._inst.args[2:]])
            for first, start in zip(range(0, width, length), runs.starts, strict=True):
                order = [(lane, part) for lane in range(first, first + length) for part in self._parts]
                block = code.shuffle(values, [part * width + lane for lane, part in order])
                wanted = mask if mask is lanes.everyone else code.shuffle(mask, [lane for lane, _ in order])
                self._store_vector(self._address(lanes.held(start)), block, wanted)

        def write_active() -> None:
            if lanes.mask is lanes.everyone or self._exclusive or lanes.machine.has_mask_registers:
                write(lanes.mask)
            elif lanes.machine.has_gather and self._size >= 4:
                lanes.usually(lanes.all(lanes.mask), lambda: write(lanes.everyone), lambda: write(lanes.mask))
            else:
                lanes.usually(lanes.all(lanes.mask), lambda: write(lanes.everyone), self._scatter)

        lanes.usually(usable, write_active, self._scatter)

    def _store_vector(self, address: Term, vector: Term, mask: Term) -> None:
        lanes, code = self._lanes, self._code
        if mask is lanes.everyone:
            code.store(address, vector)
        elif self._exclusive:
            code.store(address, code.select(lanes.booleans(mask), vector, code.load(address, *vector[1:])))
        else:
            code.do(f"call void @llvm.masked.store({vector}, {address}, {lanes.booleans(mask)})")

    def _scatter(self, often: bool = False) -> None:
        lanes, index, values = self._lanes, self._lanes.held(self._index), self._inst.args[2:]
        # Several scatters would interleave the parts of lanes that overlap.
        if lanes.machine.has_mask_registers and self._size >= 4 and self._count == 1:
            vector, wanted = lanes.vector(values[0]), lanes.booleans(self._wanted(index, 0))
            self._code.do(f"call void @llvm.masked.scatter({vector}, {self._address(index)}, {wanted})")
        else:
            self._by_lane([index, *map(lanes.held, values)], [], self._store_scalars, often)

    def _store_scalars(self, lane: Term | None, index: Term, *values: Term) -> None:
        for part, value in enumerate(values):
            self._code.store(self._safe_address(index, part, self._storage.sink, lane), value)

    # Atomics

    def atomic(self) -> list[Term]:
        lanes, inst, operation = self._lanes, self._inst, self._access.operation
        if self._varies or self._extent.interleaved or operation not in _REORDERABLE:
            operands = [lanes.held(arg) for arg in inst.args[1:]]
            results = [zero(self._element, lanes.width)] if inst.result in self._memory.used else []
            return self._by_lane(operands, results, self._update_scalar, often=self._exclusive)
        # Lanes that share an address need one update between them. Each then sees what the lanes before it did.
        code, index, value = self._code, lanes.held(self._index), inst.args[2]
        (before,) = self._update_scalar(None, index, subgroups.reduce(lanes, inst, operation, value))
        earlier = subgroups.scan(lanes, inst, operation, value, inclusive=False)
        seen = combine(code, operation, inst, code.splat(before, lanes.width), earlier)
        return [code.select(self._inside(index, 0), seen, zero(*seen[1:]))]

    def _update_scalar(self, lane: Term | None, index: Term, *operands: Term) -> list[Term]:
        code, operation, value = self._code, self._access.operation, operands[-1]
        address = self._safe_address(index, 0, self._storage.sink, lane)
        if self._exclusive:
            old = code.load(address, self._element)
            if self._inst.op is ops.COMPARE_EXCHANGE:
                value = code.select(code.compare("icmp eq", old, operands[0]), value, old)
            code.store(address, combine(code, operation, self._inst, old, value) if operation else value)
        elif self._inst.op is ops.COMPARE_EXCHANGE:
            pair = code.assign("", 0, f"cmpxchg {address}, {operands[0]}, {value} monotonic monotonic")
            old = code.assign(self._element, 0, f"extractvalue {{{self._element}, i1}} {pair.text}, 0")
        else:
            old = code.assign(
                self._element, 0, f"atomicrmw {_READ_MODIFY_WRITE[operation]} {address}, {value} monotonic"
            )
        return [old if self._proved else code.select(self._inside(index, 0), old, zero(self._element))]
