"""Branches, loops and jumps."""

from anylane.ir import I1, I32, Const
from support.random_programs.generator import Loop


def branch(g, scope):
    uniform = bool(scope.uniform) and g.chance(0.35)
    source = g.scramble(g.random.choice(scope.uniform)) if uniform else None
    condition = g.b.ne(g.b.and_(source, 3), 0) if uniform else g.operand(scope, I1)
    types = g.some_types(2)

    def arm(name):
        inner = scope.inner(name, together=scope.together and uniform)
        g.block(inner, g.random.randint(0, 3))
        # A jump under a constant condition would end the enclosing region, and leave nothing after it to test.
        if g.chance(0.35) and not isinstance(condition, Const):
            _jump(g, inner)
        return g.operands(inner, types)

    g.keep(scope, *g.b.if_(condition, lambda: arm("then"), lambda: arm("else")))


def _jump(g, scope):
    loop, features = scope.loop, g.features
    keeps_barriers_whole = g.uses_barriers and not features.divergent_barriers and not scope.together
    may_return = not scope.pure and (features.barriers_after_returns or not keeps_barriers_whole)
    if loop and g.chance(0.8 if scope.returns is None else 0.5) and not (loop.together and keeps_barriers_whole):
        if g.chance(0.5):
            g.b.break_(*g.operands(scope, loop.results))
        else:
            g.b.continue_(loop.next_count, *g.operands(scope, loop.carried))
    elif scope.returns is not None:
        if not keeps_barriers_whole or not scope.waits:
            g.b.return_(*g.operands(scope, scope.returns))
    elif may_return and (loop or g.chance(0.5)):
        g.b.return_()


def loop(g, scope):
    b = g.b
    together = scope.together and g.chance(0.5)
    source = g.random.choice(scope.uniform) if together else g.operand(scope, I32)
    limit = g.random.randint(1, 4) if g.chance(0.3) else b.and_(g.scramble(source), 3)
    carried, results, tests_first = g.some_types(2), g.some_types(2), g.chance(0.6)

    def body(count, *values):
        inner = scope.inner("body", together=together, loop=Loop(b.add(count, 1), carried, results, together))
        inner.values.extend((count, *values))
        inner.uniform.extend([count] * together)
        # A `continue` skips a test at the end, so that form has a looser one at the start too.
        b.break_if(b.ule(limit if tests_first else 5, count), *g.operands(inner, results))
        g.block(inner, g.random.randint(1, 4))
        if not tests_first:
            b.break_if(b.ule(limit, count), *g.operands(inner, results))
        return inner.loop.next_count, *g.operands(inner, carried)

    g.keep(scope, *b.loop([Const(I32, 0), *g.operands(scope, carried)], body))
