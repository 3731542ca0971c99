"""Indices as kernels compute them."""

from anylane.ir import I1, I32, Builtin, Const, ops

_STRAY_INDICES = (1 << 20, 1 << 29, 1 << 30, 1 << 31, -1)
_IDS = (Builtin.GLOBAL_ID, Builtin.LOCAL_ID)
_INDEX_OPS = (ops.ADD, ops.ADD, ops.SUB, ops.MUL, ops.SHL, ops.LSHR, ops.ASHR, ops.AND, ops.OR, ops.XOR)
_INDEX_OPS += (ops.UDIV, ops.UREM, ops.SDIV, ops.SREM, ops.UMIN, ops.UMAX, ops.SMIN, ops.SMAX)
_INDEX_NUMBERS = (0, 1, 1, 2, 2, 3, 4, 5, 7, 8, 15, 16, 31, 32, 40, -1, -2, -9, 2**31 - 5, 2**30)


def index(g, scope, count):
    """One below `count`, which is the same for the whole group, consecutive or scattered."""
    source = g.random.choice([g.random.choice(scope.uniform), g.local, g.operand(scope, I32)])
    return g.b.urem(g.b.add(source, g.random.randrange(count)), count)


def pattern(g, scope):
    """An index as kernels compute them: ids, scaled, shifted, divided and clamped. It may lie anywhere."""
    b, pick = g.b, g.random
    if scope.indices and g.chance(0.3):
        return pick.choice(scope.indices[-3:])
    ids = [g.local, g.thread, *(b.builtin(id, pick.choice((0, 0, 1))) for id in _IDS if scope.returns is None)]
    index = pick.choice(ids)
    for op in pick.choices(_INDEX_OPS, k=pick.randint(0, 4)):
        number = Const.of(I32, pick.choice(_INDEX_NUMBERS))
        other = number if g.chance(0.7) else pick.choice([*ids, *scope.uniform])
        index = b.apply(op, *((other, index) if g.chance(0.1) else (index, other)))
    scope.indices.append(index)
    return index


def masked(g, scope, count):
    """One that a compiler can prove to be below `count`, a power of two, and so gives no bounds test."""
    b = g.b
    inside = b.and_(pattern(g, scope), count - 1)
    inside = b.apply(g.random.choice((ops.OR, ops.XOR)), inside, g.random.randrange(count)) if g.chance(0.3) else inside
    scope.indices.append(inside)
    return inside


def permuted(g, scope, number, count):
    """Different numbers below `count`, a power of two, stay different and below it."""
    b, bits = g.b, count.bit_length() - 1

    def amount():
        return g.random.randrange(count) if g.chance(0.7) else b.and_(g.random.choice(scope.uniform), count - 1)

    def rotated(x, by):
        return b.or_(b.and_(b.shl(x, by), count - 1), b.lshr(x, bits - by))

    steps = (
        lambda x: b.xor(x, amount()),
        lambda x: b.and_(b.add(x, amount()), count - 1),
        lambda x: b.sub(count - 1, x),
        lambda x: b.and_(b.mul(x, g.random.choice((3, 5, 17))), count - 1),
        lambda x: b.xor(x, b.lshr(x, g.random.randint(1, 5))),
        lambda x: rotated(x, g.random.randint(0, bits)),
    )
    for step in g.random.choices(steps, k=g.random.choice((0, 0, 1, 1, 2))):
        number = step(number)
    return number


def pair(g, scope, number, count):
    """Two places below `2 * count` that no other number below `count` gets, as in a step of a bitonic sort."""
    b, bits = g.b, count.bit_length()
    shift = Const(I32, g.random.randrange(bits)) if g.chance(0.7) else b.urem(g.random.choice(scope.uniform), bits)
    distance = b.shl(1, shift)
    below = b.sub(distance, 1)
    low = b.or_(b.shl(b.and_(number, b.not_(below)), 1), b.and_(number, below))
    high = b.apply(g.random.choice((ops.OR, ops.XOR, ops.ADD)), low, distance)
    low = g.random.choice((low, b.xor(high, distance), b.xor(high, b.or_(distance, below))))
    scope.indices.extend((low, high))
    return low, high


def maybe_stray(g, scope, index):
    if g.features.stray_indices and g.chance(0.2):
        return g.b.select(g.operand(scope, I1), index, g.random.choice(_STRAY_INDICES))
    return index
