"""Random graphs, run a thread at a time as graphs, and in lock step as structured IR."""

import random
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pytest
from support.ir import buffer, run

from anylane.ir import I32, Access, Builtin, Const, Interface, Module, ops
from anylane.passes.cleanup.branches import simplify_branches
from anylane.passes.cleanup.loop_tests import move_loop_tests_up
from anylane.structurise import layout, structurise
from anylane.structurise.cfg import Block, GraphBuilder

LANES = 32
FUEL = 24
"""After this many blocks a thread takes only default edges, which lead forward."""
LONGEST_TRACE = 48
MULTIPLIER = 0x9E3779B1


@dataclass
class Spec:
    """A block that mixes two values into ("value", its number), and may record that and the active lanes."""

    default: int | None
    cases: list[int]
    never_taken: bool
    empty: bool
    counts_lanes: bool
    operands: list = field(default_factory=list)
    phis: list[dict] = field(default_factory=list)

    @property
    def successors(self):
        return [] if self.default is None else [*self.cases, self.default]


def reachable(specs, starts, allowed):
    seen, pending = set(), list(starts)
    while pending:
        if (block := pending.pop()) in allowed and block not in seen:
            seen.add(block)
            pending += specs[block].successors
    return seen


def loops_of(specs, blocks):
    """The blocks and the entries of each loop. Inner loops are the cycles left when the entries are taken out."""
    reach = {block: reachable(specs, specs[block].successors, blocks) for block in blocks}
    live = reachable(specs, [0], range(len(specs)))
    for cycle in {frozenset(other for other in reach[block] if block in reach[other]) for block in blocks}:
        if cycle:
            entries = cycle & {target for block in live - cycle for target in specs[block].successors}
            yield cycle, entries
            yield from loops_of(specs, cycle - entries)


def random_graph(rng):
    size, backward, wavy = rng.randint(3, 16), rng.choice([0, 0.2, 0.5]), rng.choice([0, 0.2, 1])
    specs = []
    for number in range(size):
        forward = range(number + 1, min(size, number + rng.choice([3, 4, size])))
        ends = not forward or (number and rng.random() < 0.06)
        count = 0 if ends else rng.choice([0, 1, 1, 1, 1, 3])
        cases = [
            rng.randint(1, number) if number and rng.random() < backward else rng.choice(forward) for _ in range(count)
        ]
        empty = bool(number) and not cases and rng.random() < 0.3
        specs.append(Spec(None if ends else rng.choice(forward), cases, rng.random() < 0.1, empty, rng.random() < wavy))
    live = reachable(specs, [0], range(size))
    predecessors = {block: [other for other in sorted(live) if block in specs[other].successors] for block in live}
    for block in sorted(live - {0}):
        specs[block].phis = [{} for _ in range(rng.randint(0, 2))]

    def visible(block, at_end):
        names = ["lane"]
        for above in sorted(live):
            if block not in reachable(specs, [0], live - {above}):
                names += [("phi", above, position) for position in range(len(specs[above].phis))]
                names += [("value", above)] if not specs[above].empty and (at_end or above != block) else []
        return names

    for block in sorted(live):
        specs[block].operands = rng.choices(visible(block, at_end=False), k=2)
        for phi in specs[block].phis:
            phi.update({source: rng.choice(visible(source, at_end=True)) for source in predecessors[block]})
    return specs, predecessors


def interpret(specs, live):
    """Each thread's trace. Threads run a block together if they are in the same iteration of each loop around it."""
    loops = list(loops_of(specs, set(live)))
    together, records = defaultdict(int), []
    for lane in range(LANES):
        values, iterations, block, step = {"lane": lane}, [0] * len(loops), 0, 0
        while block is not None:
            spec, target = specs[block], specs[block].default
            if not spec.empty:
                x, y = (values[name] for name in spec.operands)
                value = values["value", block] = ((x + step + lane) * MULTIPLIER + block ^ y) % 2**32
                meeting = (block, *iterations) if spec.counts_lanes else None
                together[meeting] |= 1 << lane
                records.append((lane, step, value, meeting))
                choice = (value >> 9) % (len(spec.cases) + 1)
                if step < FUEL and not spec.never_taken and choice < len(spec.cases):
                    target = spec.cases[choice]
                step += 1
            if target is not None:
                values |= {("phi", target, n): values[phi[block]] for n, phi in enumerate(specs[target].phis)}
            for n, (cycle, entries) in enumerate(loops):
                iterations[n] = iterations[n] + (target in entries) if target in cycle else 0
            block = target
    traces = np.zeros((LANES, LONGEST_TRACE, 2), np.uint32)
    for lane, step, value, meeting in records:
        traces[lane, step] = value, together[meeting] if meeting else 0
    return traces


def build(specs, predecessors):
    b, out = GraphBuilder(), buffer("out")
    blocks = {number: Block() if number else b.entry for number in predecessors}
    lane = b.builtin(Builtin.LOCAL_INDEX)
    values = {"lane": lane}
    steps_in = {number: block.phi(I32) if number else Const(I32, 0) for number, block in blocks.items()}
    steps_out = dict(steps_in)
    for number, block in blocks.items():
        values |= {("phi", number, n): block.phi(I32) for n in range(len(specs[number].phis))}
    # A block has fewer dominators than any that it dominates.
    for number in sorted(blocks, key=lambda number: len(reachable(specs, [0], set(blocks) - {number}))):
        spec, step = specs[number], steps_in[number]
        b.enter(blocks[number])
        if not spec.empty:
            x, y = (values[name] for name in spec.operands)
            value = values["value", number] = b.xor(b.add(b.mul(b.add(b.add(x, step), lane), MULTIPLIER), number), y)
            lanes = b.apply(ops.REDUCE, b.shl(1, lane), attr=ops.OR) if spec.counts_lanes else Const(I32, 0)
            b.store(out, b.add(b.mul(lane, LONGEST_TRACE), step), Access(8), value, lanes)
            steps_out[number] = b.add(step, 1)
        if spec.cases:
            last = Const(I32, len(spec.cases))
            choice = b.select(b.ult(step, FUEL), b.urem(b.lshr(value, 9), last.bits + 1), last)
            choice = last if spec.never_taken else choice
            if len(spec.cases) == 1:
                b.branch(b.eq(choice, 0), blocks[spec.cases[0]], blocks[spec.default])
            else:
                b.switch(choice, {n: blocks[target] for n, target in enumerate(spec.cases)}, blocks[spec.default])
        elif spec.default is not None:
            b.jump(blocks[spec.default])
    for number, sources in predecessors.items():
        for source in sources:
            phis = blocks[number].phis
            phis[steps_in[number]][blocks[source]] = steps_out[source]
            for n, phi in enumerate(specs[number].phis):
                phis[values["phi", number, n]][blocks[source]] = values[phi[source]]
    return Module(structurise(b.entry, "main"), Interface("compute", (out.resource,), (LANES, 1, 1), (LANES,)))


def traces_of(module):
    out = np.zeros((LANES, LONGEST_TRACE, 2), np.uint32)
    assert not run(module, {"out": out})
    return out


def check(seed):
    specs, predecessors = random_graph(random.Random(seed))
    expected = interpret(specs, predecessors)
    module = build(specs, predecessors)
    np.testing.assert_array_equal(traces_of(module), expected)
    np.testing.assert_array_equal(traces_of(move_loop_tests_up(simplify_branches(module))), expected)


@pytest.mark.parametrize("seed", range(80))
def test_values_and_active_lanes_match_the_graph(seed):
    check(seed)


@pytest.mark.parametrize("seed", range(20))
def test_so_they_do_in_the_flat_layout_of_deep_code(seed, monkeypatch):
    monkeypatch.setattr(layout, "_DEEP", seed % 3)
    check(seed)
