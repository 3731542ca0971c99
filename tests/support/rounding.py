"""Operands on which a division, a root or an `fma` is hard to round."""

from functools import cache

import numpy as np

from anylane.ir import ops
from support.edge_values import edge_combinations, random_values


@cache
@np.errstate(all="ignore")
def hard_operands(op, type, count=2000):
    """Edge values, random ones, and those whose results are exact, or next to a tie, or cancel."""
    generator, arity = np.random.default_rng(type.bits), len(op.operands)
    x, y, z = (random_values(generator, type, count) for _ in range(3))
    bits = f"u{type.size}"

    def near(values):
        return (values.view(bits) + generator.integers(-2, 3, count).astype(bits)).view(type.dtype)

    short = [generator.integers(1, 1 << (type.bits // 4 + 5), count).astype(type.dtype) for _ in range(2)]
    tiny = generator.integers(1 << (type.bits // 2), size=count).astype(bits).view(type.dtype)
    ones = near(np.ones(count, type.dtype))
    special = {
        ops.FDIV: [(near(x * y), y), (near(x), x), (short[0] * short[1], short[1]), (tiny, short[0] % 9), (x, ones)],
        ops.SQRT: [(near(x * x),), (near(short[0] * short[0]),), (tiny,), (ones * short[0] % 5,)],
        ops.FMA: [(x, y, near(-x * y)), (*short, tiny), (*short, -tiny), (tiny, x, near(tiny)), (ones, x, -x)],
    }[op]
    columns = zip(edge_combinations((type,) * arity), (x, y, z)[:arity], *special, strict=True)
    return [np.concatenate([each.astype(type.dtype) for each in column]) for column in columns]
