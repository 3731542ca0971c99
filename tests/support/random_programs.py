"""Seeded random programs whose results are fully defined, so that any two ways to run one must agree.

They are free of races, end soon, and never look at the bits of a NaN or at an inactive lane. A thread mixes what it
computes into its own row of the buffer `trace`, so nearly any wrong value or wrong path shows there.
"""

import random
from dataclasses import dataclass, replace
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from anylane.ir import (
    I1,
    I8,
    I32,
    I64,
    NON_UNIFORM,
    RARE,
    Access,
    Builder,
    Builtin,
    Const,
    Fence,
    Function,
    Module,
    Root,
    Space,
    ops,
)
from anylane.ir.signatures import WITH_AXES
from anylane.mathlib import expand_maths
from anylane.runtime.check.interpreter import interpret
from anylane.runtime.check.memory import Observer
from support.edge_values import ARITHMETIC, SCALAR_TYPES, edge_values, random_values, typings
from support.ir import buffer, make_module, run

_GROUP_SIZES = ((1, 1, 1), (7, 1, 1), (32, 1, 1), (64, 1, 1), (40, 1, 1), (8, 8, 1), (5, 3, 2), (3, 11, 3))
_TRACE_WORDS = 8
_ROW_BYTES = 16
_STRAY_INDICES = (1 << 20, 1 << 29, 1 << 30, 1 << 31, -1)
_IDS = (Builtin.GLOBAL_ID, Builtin.LOCAL_ID)
_INDEX_OPS = (ops.ADD, ops.ADD, ops.SUB, ops.MUL, ops.SHL, ops.LSHR, ops.ASHR, ops.AND, ops.OR, ops.XOR)
_INDEX_OPS += (ops.UDIV, ops.UREM, ops.SDIV, ops.SREM, ops.UMIN, ops.UMAX, ops.SMIN, ops.SMAX)
_INDEX_NUMBERS = (0, 1, 1, 2, 2, 3, 4, 5, 7, 8, 15, 16, 31, 32, 40, -1, -2, -9, 2**31 - 5, 2**30)
_INTEGER_COMBINERS = (ops.ADD, ops.AND, ops.OR, ops.XOR, ops.UMIN, ops.UMAX, ops.SMIN, ops.SMAX)
_FLOAT_COMBINERS = (ops.FADD, ops.FMUL, ops.FMIN, ops.FMAX)


@dataclass(frozen=True)
class Features:
    """What programs may use. Switch off what a device or a pass does not take."""

    types: tuple = SCALAR_TYPES
    """Must hold i1 and i32."""
    without_ops: frozenset = frozenset()
    """Arithmetic ops to leave out."""
    atomic_types: tuple = (I32, I64)
    subgroup_sizes: tuple = (32,)
    """One is picked. With none there are no subgroup ops."""
    barriers: bool = True
    barriers_after_returns: bool = True
    divergent_barriers: bool = False
    """Barriers anywhere, with the meaning that lock step gives them."""
    partial_groups: bool = True
    stray_indices: bool = True
    resource_arrays: bool = True
    helpers: bool = True
    statements: int = 10
    """How many are at the top level."""

    def covers(self, other):
        """Whether every program of `other` keeps within these features."""
        sets = ("types", "atomic_types", "subgroup_sizes")
        switches = [name for name, value in vars(self).items() if isinstance(value, bool)]
        return (
            all(set(getattr(self, name)) >= set(getattr(other, name)) for name in sets)
            and all(getattr(self, name) >= getattr(other, name) for name in switches)
            and self.without_ops <= other.without_ops
        )


class _BareInterpreter(Observer):
    """The `check` device without its sanitiser, at twice the speed."""

    def prepare(self, module, fast_math):
        self.module = expand_maths(module)
        return self

    def run(self, arguments, grid):
        interpret(self.module, arguments, grid, self)
        return []

    def iterate(self, loop, count, active, parameters):
        assert count < 10_000, "a loop does not end"


class RandomProgram(NamedTuple):
    module: Module
    arguments: dict
    threads: tuple
    statements: tuple
    """The name of each statement, for `reduce_program`."""

    def results(self, device="check", module=None):
        """The final bytes of each written buffer, from this program or from a transformed `module` of it."""
        written = {name: self.arguments[name].copy() for name in ("trace", "rows", "totals")}
        device = _BareInterpreter() if device == "check" else device
        run(module or self.module, self.arguments | written, threads=self.threads, device=device)
        return written

    def disagreement(self, device="check", passes=(), expected=None):
        """Where the program, after `passes` and on `device`, parts from the interpreter; or None."""
        module = self.module
        for transform in passes:
            module = transform(module)
        if device == "check" and module is self.module:
            return None
        expected = expected or self.results()
        for name, actual in self.results(device, module).items():
            if len(wrong := np.flatnonzero(actual != expected[name])):
                first = wrong[0]
                return f"{len(wrong)} differ in {name}: [{first}] is {actual[first]:#x}, not {expected[name][first]:#x}"
        return None


def random_program(seed, features=None, without=frozenset()):
    """`without` names statements to leave out."""
    return _Generator(seed, features or Features(), lambda name: name not in without).program()


@st.composite
def programs(draw, features, seed=None):
    """A strategy for hypothesis, which reduces a failing program by leaving statements out."""
    seed = draw(st.integers(0, 2**32)) if seed is None else seed
    return _Generator(seed, features, lambda name: draw(st.sampled_from([False] + [True] * 9))).program()


def reduce_program(seed, features, fails):
    """The program of this seed, less each statement that `fails(program)` does not need."""
    without, program, shrunk = frozenset(), random_program(seed, features), True
    while shrunk:
        shrunk = False
        for statement in program.statements:
            if statement in program.statements:
                smaller = random_program(seed, features, without | {statement})
                if fails(smaller):
                    without, program, shrunk = without | {statement}, smaller, True
    return program


@cache
def _typed_arithmetic(types, without_ops):
    typed = ([(op, *typing) for typing in typings(op, types)] for op in ARITHMETIC if op not in without_ops)
    return [choices for choices in typed if choices]


@dataclass(frozen=True)
class _Scope:
    name: str
    values: list
    uniform: list
    """Values of type i32 that the whole group agrees on."""
    depth: int = 0
    together: bool = True
    """Whether every thread of the group that has not returned is here."""
    loop: "_Loop | None" = None
    pure: bool = False
    returns: "list | None" = None
    """The types of the results, in a callee."""
    waits: bool = False
    """Whether that callee began with the group together, so that it may have barriers."""

    def inner(self, name, **changes):
        copies = {"values": list(self.values), "uniform": list(self.uniform)}
        return replace(self, name=f"{self.name}.{name}", depth=self.depth + 1, **copies, **changes)


class _Loop(NamedTuple):
    next_count: object
    carried: list
    results: list
    together: bool


class _Generator:
    """Each statement has a random stream of its own, so that leaving one out changes the others little."""

    def __init__(self, seed, features, is_wanted):
        self.seed, self.features, self.is_wanted = seed, features, is_wanted
        self.statements = []
        self.functions = []
        self.b = Builder()
        self.random = pick = random.Random(seed)
        self.stored_types = [type for type in features.types if type is not I1]
        self.group_size = pick.choice(_GROUP_SIZES)
        self.groups = (pick.randint(1, 3), pick.randint(1, 2), pick.choice((1, 1, 2)))
        partial = features.partial_groups and pick.random() < 0.3
        self.threads = tuple(
            count * size - pick.randrange(size) * partial
            for count, size in zip(self.groups, self.group_size, strict=True)
        )
        self.subgroup_size = pick.choice(features.subgroup_sizes or (None,))
        self.uses_barriers = features.barriers and pick.random() < 0.5
        self.uses_subgroups = self.subgroup_size and pick.random() < 0.5
        atomic_types = [type for type in features.atomic_types if type in features.types]
        self.atomic_type = pick.choice(atomic_types or [None])
        self.combiner = pick.choice(_INTEGER_COMBINERS)
        self._declare_arrays(np.random.default_rng(seed))

    def _declare_arrays(self, generator):
        group, everyone = prod(self.group_size), prod(self.group_size) * prod(self.groups)

        def data(type, count):
            return random_values(generator, type, count).view(np.uint8)

        self.mixed = buffer("mixed", 0, writable=False)
        self.several = buffer("several", 1, writable=False, count=2)
        self.trace, self.rows, self.totals = buffer("trace", 0), buffer("rows", 1), buffer("totals", 2)
        self.private = Root("scratch", Space.PRIVATE, _ROW_BYTES)
        self.table = Root("table", Space.TABLE, 64, data(I32, 16).tobytes())
        self.shared_rows = Root("shared_rows", Space.SHARED, group * _ROW_BYTES)
        self.tile = Root("tile", Space.SHARED, group * 8)
        self.shared_total = Root("shared_total", Space.SHARED, 16)
        self.bound = {
            self.mixed: np.concatenate([data(type, 64 // type.size) for type in self.stored_types]),
            self.trace: np.zeros(everyone * _TRACE_WORDS, np.uint32),
            self.rows: data(I8, everyone * _ROW_BYTES),
            self.totals: data(I8, 32),
        }
        if self.features.resource_arrays:
            self.bound[self.several] = [data(I32, 8), data(I32, 24)]

    def program(self):
        b = self.b
        group = 0
        for axis in (2, 1, 0):
            group = b.add(b.mul(b.builtin(Builtin.NUM_GROUPS, axis), group), b.builtin(Builtin.GROUP_ID, axis))
        self.local = b.builtin(Builtin.LOCAL_INDEX)
        self.thread = b.add(b.mul(group, prod(self.group_size)), self.local)
        self.block(_Scope("main", [self.local, self.thread], [group]), self.features.statements)
        sizes = (self.subgroup_size,) if self.uses_subgroups else ()
        module = make_module(b, self.bound, self.group_size, subgroup_sizes=sizes)
        arguments = {root.name: data for root, data in self.bound.items()}
        return RandomProgram(module, arguments, self.threads, tuple(self.statements))

    def block(self, scope, count):
        outer = self.random
        for position in range(count):
            name = f"{scope.name}.{position}"
            if not self.b.closed and self.is_wanted(name):
                self.statements.append(name)
                self.random = random.Random(f"{self.seed} {name}")
                weights = self.choices(scope)
                self.random.choices(list(weights), list(weights.values()))[0](replace(scope, name=name))
        self.random = outer

    def choices(self, scope):
        weights = {self.arithmetic: 5}
        if scope.depth < 3:
            weights |= {self.branch: 2.5, self.loop: 1.5}
        if not scope.pure:
            may_wait = self.uses_barriers and (scope.together or self.features.divergent_barriers)
            weights |= {self.position: 0.5 * (scope.returns is None), self.read: 1.5, self.own_memory: 2}
            weights |= {self.call: 0.5 * self.features.helpers, self.call_function: 2 * self.features.helpers}
            weights |= {self.atomic: bool(self.atomic_type), self.exchange: 3 * may_wait}
            weights |= {self.subgroup: 3 * bool(self.uses_subgroups)}
        return weights

    # Values

    def chance(self, probability):
        return self.random.random() < probability

    def constant(self, type):
        if self.chance(0.4):
            return Const.of(type, self.random.randint(-2, 9))
        return Const.from_array(type, self.random.choice(edge_values(type)))

    def operand(self, scope, type):
        """Mostly a recent value."""
        if self.chance(0.15):
            return self.constant(type)
        if (known := [value for value in scope.values if value.type is type][-5:]) and self.chance(0.85):
            return self.random.choice(known)
        source = self.random.choice([value for value in scope.values if value.type is I32])
        if type is I1:
            return self.b.ult(self.b.and_(self.scramble(source), 7), self.random.randint(1, 7))
        if scope.pure:
            return self.b.stof(source, type) if type.is_float else self.b.resize(source, type, signed=True)
        start = 64 * self.stored_types.index(type)
        index = self.b.and_(self.scramble(source), 64 // type.size - 1)
        return self.b.load(self.mixed, index, Access(type.size, start), type)[0]

    def scramble(self, value):
        return self.b.lshr(self.b.mul(self.b.add(value, self.random.randrange(64)), 0x9E3779B1), 20)

    def without_nan(self, value):
        return self.b.select(self.b.is_nan(value), 7, value) if value.type.is_float else value

    def some_types(self, most):
        return self.random.choices(self.features.types, k=self.random.randint(0, most))

    def operands(self, scope, types):
        return [self.operand(scope, type) for type in types]

    def keep(self, scope, *values):
        """Offer values to later statements. Most are also traced, which leaves some dead code."""
        scope.values.extend(values)
        for value in values:
            if not scope.pure and self.chance(0.8):
                self.record(value)

    def record(self, value):
        b = self.b
        bits = b.bits(self.without_nan(value))
        word = b.resize(b.xor(bits, b.lshr(bits, 32)) if bits.type is I64 else bits, I32)
        slot = Access(4 * _TRACE_WORDS, 4 * self.random.randrange(_TRACE_WORDS))
        (old,) = b.load(self.trace, self.thread, slot, I32)
        b.store(self.trace, self.thread, slot, b.add(b.mul(old, 33), b.add(word, 1)))

    def arithmetic(self, scope):
        for _ in range(self.random.randint(1, 3)):
            typed = self.random.choice(_typed_arithmetic(self.features.types, self.features.without_ops))
            op, types, result = self.random.choice(typed)
            args = self.operands(scope, types)
            if op in (ops.BITCAST, ops.COPYSIGN):
                args = map(self.without_nan, args)
            self.keep(scope, *self.b.append(op, tuple(args), (result,)))

    def position(self, scope):
        if self.uses_subgroups and self.chance(0.4):
            value = self.b.builtin(self.random.choice((Builtin.LANE, Builtin.SUBGROUP_ID, Builtin.SUBGROUP_SIZE)))
        else:
            value = self.b.builtin(self.random.choice(WITH_AXES), self.random.randrange(3))
        self.keep(scope, value)

    def call(self, scope):
        results = self.some_types(2) or [I32]

        def helper(builder, *parameters):
            outer, self.b = self.b, builder
            inner = _Scope(scope.name, list(parameters), [], depth=2, together=False, pure=True)
            self.block(inner, 3)
            values = self.operands(inner, results)
            self.b = outer
            return values

        args = self.thread, *self.operands(scope, self.some_types(2))
        self.keep(scope, *self.b.call(scope.name.replace(".", "_"), helper, *args))

    def call_function(self, scope):
        """Several calls, most often of a function that is called elsewhere too."""
        known = [each for each in self.functions if scope.together or not each.call_op().convergent]
        if not (known and self.chance(0.6)):
            if scope.depth > 2:
                return
            known = [self.function(scope)]
        callee = self.random.choice(known)
        for _ in range(self.random.randint(1, 3)):
            others = [parameter.type for parameter in callee.region.params[3:]]
            args = self.local, self.thread, self.random.choice(scope.uniform), *self.operands(scope, others)
            # Targets that would inline so few calls leave those that are rare.
            with self.b.flagged(RARE * self.chance(0.8)):
                results = self.b.call_function(callee, args)
            self.keep(scope, *results)

    def function(self, scope):
        """It may do all that its caller may, but ask for its position."""
        outer, results = (self.b, self.local, self.thread), self.some_types(2)
        self.b = Builder([I32, I32, I32, *self.some_types(2)])
        self.local, self.thread, uniform, *_ = parameters = self.b.region.params
        together = scope.together and self.chance(0.3)
        inner = _Scope(
            scope.name, list(parameters), [uniform], scope.depth + 1, together, returns=results, waits=together
        )
        self.block(inner, 3)
        given = self.operands(inner, results)
        self.b.return_(*given)
        self.functions.append(Function(scope.name.replace(".", "_"), self.b.region, tuple(results)))
        self.b, self.local, self.thread = outer
        return self.functions[-1]

    # Control flow

    def branch(self, scope):
        uniform = bool(scope.uniform) and self.chance(0.35)
        source = self.scramble(self.random.choice(scope.uniform)) if uniform else None
        condition = self.b.ne(self.b.and_(source, 3), 0) if uniform else self.operand(scope, I1)
        types = self.some_types(2)

        def arm(name):
            inner = scope.inner(name, together=scope.together and uniform)
            self.block(inner, self.random.randint(0, 3))
            # A jump under a constant condition would end the enclosing region, and leave nothing after it to test.
            if self.chance(0.35) and not isinstance(condition, Const):
                self.jump(inner)
            return self.operands(inner, types)

        self.keep(scope, *self.b.if_(condition, lambda: arm("then"), lambda: arm("else")))

    def jump(self, scope):
        loop, features = scope.loop, self.features
        keeps_barriers_whole = self.uses_barriers and not features.divergent_barriers and not scope.together
        may_return = not scope.pure and (features.barriers_after_returns or not keeps_barriers_whole)
        if loop and self.chance(0.8 if scope.returns is None else 0.5) and not (loop.together and keeps_barriers_whole):
            if self.chance(0.5):
                self.b.break_(*self.operands(scope, loop.results))
            else:
                self.b.continue_(loop.next_count, *self.operands(scope, loop.carried))
        elif scope.returns is not None:
            if not keeps_barriers_whole or not scope.waits:
                self.b.return_(*self.operands(scope, scope.returns))
        elif may_return and (loop or self.chance(0.5)):
            self.b.return_()

    def loop(self, scope):
        b = self.b
        together = scope.together and self.chance(0.5)
        source = self.random.choice(scope.uniform) if together else self.operand(scope, I32)
        limit = self.random.randint(1, 4) if self.chance(0.3) else b.and_(self.scramble(source), 3)
        carried, results, tests_first = self.some_types(2), self.some_types(2), self.chance(0.6)

        def body(count, *values):
            inner = scope.inner("body", together=together, loop=_Loop(b.add(count, 1), carried, results, together))
            inner.values.extend((count, *values))
            inner.uniform.extend([count] * together)
            # A `continue` skips a test at the end, so that form has a looser one at the start too.
            b.break_if(b.ule(limit if tests_first else 5, count), *self.operands(inner, results))
            self.block(inner, self.random.randint(1, 4))
            if not tests_first:
                b.break_if(b.ule(limit, count), *self.operands(inner, results))
            return inner.loop.next_count, *self.operands(inner, carried)

        self.keep(scope, *b.loop([Const(I32, 0), *self.operands(scope, carried)], body))

    # Memory

    def index(self, scope, count):
        """One below `count`, which is the same for the whole group, consecutive or scattered."""
        source = self.random.choice([self.random.choice(scope.uniform), self.local, self.operand(scope, I32)])
        return self.b.urem(self.b.add(source, self.random.randrange(count)), count)

    def pattern(self, scope):
        """An index as kernels compute them: ids, scaled, shifted, divided and clamped. It may lie anywhere."""
        b, pick = self.b, self.random
        ids = [
            self.local,
            self.thread,
            *(b.builtin(id, pick.choice((0, 0, 1))) for id in _IDS if scope.returns is None),
        ]
        index = pick.choice(ids)
        for op in pick.choices(_INDEX_OPS, k=pick.randint(0, 4)):
            number = Const.of(I32, pick.choice(_INDEX_NUMBERS))
            other = number if self.chance(0.7) else pick.choice([*ids, *scope.uniform])
            index = b.apply(op, *((other, index) if self.chance(0.1) else (index, other)))
        return index

    def maybe_stray(self, scope, index):
        if self.features.stray_indices and self.chance(0.2):
            return self.b.select(self.operand(scope, I1), index, self.random.choice(_STRAY_INDICES))
        return index

    def read(self, scope):
        b, type, count = self.b, self.random.choice(self.stored_types), self.random.choice((1, 1, 2, 3, 4))
        handle, size = self.random.choice([(self.mixed, len(self.bound[self.mixed])), (self.table, self.table.size)])
        if self.features.resource_arrays and self.chance(0.25):
            with b.flagged(NON_UNIFORM):
                handle, size = b.element(self.several, self.index(scope, 2 + self.features.stray_indices)), 32
        if handle is not self.table and self.chance(0.2):
            self.keep(scope, b.apply(ops.LENGTH, handle, attr=self.random.choice((4, 8, 12))))
        # With stray indices, some accesses straddle the end.
        places = size // type.size + (2 if self.features.stray_indices else 1 - count)
        if self.features.stray_indices and self.chance(0.5):
            stride, offset = self.random.choice((1, 1, count, 3)), self.random.choice((0, 0, 1, 5))
            index, access = self.pattern(scope), Access(stride * type.size, offset * type.size)
        else:
            index, access = self.maybe_stray(scope, self.index(scope, places)), Access(type.size)
        self.keep(scope, *b.load(handle, index, access, type, count))

    def own_place(self, scope, type, count, private=True):
        """A root, an index and an access for scalars in a row that only this thread uses."""
        rows = [(self.rows, self.thread), (self.shared_rows, self.local)] + [(self.private, Const(I32, 0))] * private
        root, row = self.random.choice(rows)
        places = _ROW_BYTES // type.size - count + 1
        if self.chance(0.5):
            return root, self.maybe_stray(scope, row), Access(_ROW_BYTES, type.size * self.random.randrange(places))
        index = self.b.add(self.b.mul(row, _ROW_BYTES // type.size), self.index(scope, places))
        return root, self.maybe_stray(scope, index), Access(type.size)

    def own_memory(self, scope):
        for _ in range(self.random.randint(1, 3)):
            type, count = self.random.choice(self.stored_types), self.random.choice((1, 1, 2))
            place = self.own_place(scope, type, count)
            if self.chance(0.6):
                self.b.store(*place, *map(self.without_nan, self.operands(scope, [type] * count)))
            else:
                self.keep(scope, *self.b.load(*place, type, count))

    def atomic(self, scope):
        b, type = self.b, self.atomic_type
        if self.chance(0.5):
            self.contend(scope, self.totals, 32 // type.size)
            return
        root, index, access = self.own_place(scope, type, 1, private=False)
        if self.chance(0.3):
            (present,) = b.load(root, index, access, type)
            expected = b.select(self.operand(scope, I1), present, self.operand(scope, type))
            old = b.apply(ops.COMPARE_EXCHANGE, root, index, expected, self.operand(scope, type), attr=access)
        else:
            access = access._replace(operation=self.random.choice((*_INTEGER_COMBINERS, None)))
            old = b.apply(ops.ATOMIC, root, index, self.operand(scope, type), attr=access)
        self.keep(scope, old)

    def contend(self, scope, root, places):
        """All contended atomics of a program are of one commutative op, and their results go unused."""
        index, access = (
            self.maybe_stray(scope, self.index(scope, places)),
            Access(self.atomic_type.size, 0, self.combiner),
        )
        self.b.apply(ops.ATOMIC, root, index, self.operand(scope, self.atomic_type), attr=access)

    def exchange(self, scope):
        """Threads write shared memory, wait, read what others wrote, and wait again."""
        b, type = self.b, self.random.choice(self.stored_types)
        if self.atomic_type and self.chance(0.3):
            root, type, places = self.shared_total, self.atomic_type, 16 // self.atomic_type.size
            self.contend(scope, root, places)
        else:
            root, places = self.tile, prod(self.group_size)
            b.store(root, self.local, Access(type.size), self.without_nan(self.operand(scope, type)))
        b.append(ops.BARRIER, (), (), Fence.SHARED)
        self.keep(scope, *b.load(root, self.maybe_stray(scope, self.index(scope, places)), Access(type.size), type))
        b.append(ops.BARRIER, (), (), Fence.SHARED)

    # Subgroups

    def subgroup(self, scope):
        b, type = self.b, self.random.choice(self.features.types)
        op = self.random.choice(
            (ops.BALLOT, ops.BROADCAST_FIRST, ops.SHUFFLE, ops.REDUCE, ops.INCLUSIVE_SCAN, ops.EXCLUSIVE_SCAN)
        )
        if op is ops.BALLOT:
            self.keep(scope, *b.append(op, (self.operand(scope, I1),), (I32,) * 4))
        elif op is ops.BROADCAST_FIRST:
            self.keep(scope, b.apply(op, self.operand(scope, type)))
        elif op is ops.SHUFFLE:
            lane = self.index(scope, self.subgroup_size)
            self.keep(scope, b.select(self.is_active(lane), b.apply(op, self.operand(scope, type), lane), 0))
        else:
            combiners = _FLOAT_COMBINERS if type.is_float else (*_INTEGER_COMBINERS, ops.MUL)
            combiner = self.random.choice((ops.AND, ops.OR, ops.XOR) if type is I1 else combiners)
            self.keep(scope, b.apply(op, self.operand(scope, type), attr=combiner))

    def is_active(self, lane):
        b = self.b
        word, *higher = b.append(ops.BALLOT, (Const(I1, 1),), (I32,) * 4)
        for number, candidate in enumerate(higher[: (self.subgroup_size - 1) // 32], 1):
            word = b.select(b.eq(b.lshr(lane, 5), number), candidate, word)
        return b.trunc(b.lshr(word, lane), I1)
