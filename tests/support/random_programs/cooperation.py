"""Statements in which threads exchange values: across barriers, within a wave, and by subgroup ops."""

from anylane.ir import F32, I1, I32, Access, Const, Fence, Space, ops
from support.random_programs.generator import INTEGER_COMBINERS
from support.random_programs.indices import index, masked, maybe_stray, pair, permuted
from support.random_programs.memory import contend

_FLOAT_COMBINERS = (ops.FADD, ops.FMUL, ops.FMIN, ops.FMAX)
_WORD = Access(4)


def _wait(g, root):
    g.b.append(ops.BARRIER, (), (), Fence.SHARED if root.space is Space.SHARED else Fence.DEVICE)


def exchange(g, scope):
    """Threads write shared memory, wait, read what others wrote, and wait again."""
    type = g.random.choice(g.stored_types)
    if g.atomic_type and g.chance(0.3):
        root, type, places = g.shared_total, g.atomic_type, 16 // g.atomic_type.size
        contend(g, scope, root, places)
    else:
        root, places = g.tile, g.span
        g.b.store(root, permuted(g, scope, g.local, places), Access(type.size), g.canonical(g.operand(scope, type)))
    _wait(g, root)
    for _ in range(g.random.randint(1, 3)):
        place = masked(g, scope, places) if g.chance(0.6) else maybe_stray(g, scope, index(g, scope, places))
        g.keep(scope, *g.load(root, place, Access(type.size), type))
    _wait(g, root)


def _neighbourhood(g, half):
    """An array, and the start of the words in it that belong to the group. Each half has its own rules."""
    words = g.shared_neighbours.size // 8
    if g.chance(0.65):
        return g.shared_neighbours, Const(I32, half * words)
    return g.neighbours, g.b.mul(g.b.add(g.b.mul(g.group, 2), half), words)


def swap_pairs(g, scope):
    """Steps of a sorting network."""
    b, (root, start) = g.b, _neighbourhood(g, 0)

    def step():
        places = [b.add(start, each) for each in pair(g, scope, permuted(g, scope, g.local, g.span), g.span)]
        values = [b.load(root, place, _WORD, I32)[0] for place in places]

        def swap():
            for place, value in zip(places, values[::-1], strict=True):
                b.store(root, place, _WORD, value)

        b.if_(b.ult(*values), swap) if g.chance(0.7) else swap()
        _wait(g, root)

    for half in (0, g.span):
        b.store(root, b.add(start, b.add(g.local, half)), _WORD, g.scramble(g.operand(scope, I32)))
    _wait(g, root)
    for _ in range(g.random.randint(1, 3)):
        step()
    g.keep(scope, *b.load(root, b.add(start, masked(g, scope, 2 * g.span)), _WORD, I32))
    _wait(g, root)


def in_step(g, scope):
    """A wave reads and writes words of its own, with no barriers. No two lanes write one word at once."""
    b, (root, start) = g.b, _neighbourhood(g, 1)
    lane = b.and_(g.local, g.wave - 1)
    start = b.add(start, b.shl(b.and_(g.local, -g.wave), 1))
    for _ in range(g.random.randint(2, 5)):
        if g.chance(0.5):
            g.keep(scope, *b.load(root, b.add(start, masked(g, scope, 2 * g.wave)), _WORD, I32))
            continue
        first = b.add(start, permuted(g, scope, lane, g.wave))
        values = g.operands(scope, [I32] * g.random.choice((1, 1, 2)))
        for distance, value in enumerate(values, g.random.choice((0, 0, 1, g.wave - 1))):
            b.store(root, b.add(first, distance), _WORD, value)


def subgroup(g, scope):
    b, type = g.b, g.random.choice(g.features.types)
    op = g.random.choice(
        (ops.BALLOT, ops.BROADCAST_FIRST, ops.SHUFFLE, ops.REDUCE, ops.INCLUSIVE_SCAN, ops.EXCLUSIVE_SCAN)
    )
    if op is ops.BALLOT:
        g.keep(scope, *b.append(op, (g.operand(scope, I1),), (I32,) * 4))
    elif op is ops.BROADCAST_FIRST:
        g.keep(scope, b.apply(op, g.operand(scope, type)))
    elif op is ops.SHUFFLE:
        lane = index(g, scope, g.subgroup_size)
        g.keep(scope, b.select(_is_active(g, lane), b.apply(op, g.operand(scope, type), lane), 0))
    else:
        combiners = _FLOAT_COMBINERS if type.is_float else (*INTEGER_COMBINERS, ops.MUL)
        combiner = g.random.choice((ops.AND, ops.OR, ops.XOR) if type is I1 else combiners)
        if g.is_tamed(type):
            # Only sums of f32 are exact, and the identities of the others are not finite.
            type, combiner = F32, combiner if op is not ops.EXCLUSIVE_SCAN and combiner is not ops.FMUL else ops.FADD
        g.keep(scope, b.apply(op, g.operand(scope, type), attr=combiner))


def _is_active(g, lane):
    b = g.b
    word, *higher = b.append(ops.BALLOT, (Const(I1, 1),), (I32,) * 4)
    for number, candidate in enumerate(higher[: (g.subgroup_size - 1) // 32], 1):
        word = b.select(b.eq(b.lshr(lane, 5), number), candidate, word)
    return b.trunc(b.lshr(word, lane), I1)
