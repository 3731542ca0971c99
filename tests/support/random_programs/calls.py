"""Calls of pure helpers, and of functions that do all that their callers may."""

from anylane.ir import I32, RARE, Builder, Expansion, Function, Location
from support.random_programs.generator import Scope


def call_helper(g, scope):
    results = g.some_types(2) or [I32]

    def helper(builder, *parameters):
        outer, g.b = g.b, builder
        inner = Scope(scope.name, list(parameters), [], [], depth=2, together=False, pure=True)
        g.block(inner, 3)
        values = g.operands(inner, results)
        g.b = outer
        return values

    args = g.thread, *g.operands(scope, g.some_types(2))
    g.keep(scope, *g.b.call(scope.name.replace(".", "_"), helper, *args))


def call_function(g, scope):
    """Several calls, most often of a function that is called elsewhere too."""
    known = [each for each in g.functions if scope.together or not each.call_op().convergent]
    if not (known and g.chance(0.6)):
        if scope.depth > 2:
            return
        known = [_function(g, scope)]
    callee = g.random.choice(known)
    for _ in range(g.random.randint(1, 3)):
        others = [parameter.type for parameter in callee.region.params[4:]]
        args = g.local, g.thread, g.group, g.random.choice(scope.uniform), *g.operands(scope, others)
        # Targets that would inline so few calls leave those that are rare.
        with g.b.flagged(RARE * g.chance(0.8)):
            results = g.b.call_function(callee, args)
        g.keep(scope, *results)


def _function(g, scope):
    """It may not ask for its position, so it is told."""
    outer, results = (g.b, g.local, g.thread, g.group), g.some_types(2)
    g.b = Builder([I32, I32, I32, I32, *g.some_types(2)])
    g.b.location = Location("random", len(g.functions), (Expansion("function"),))
    g.local, g.thread, g.group, uniform, *_ = parameters = g.b.region.params
    together = scope.together and g.chance(0.3)
    inner = Scope(
        scope.name, list(parameters), [uniform], [], scope.depth + 1, together, returns=results, waits=together
    )
    g.block(inner, 3)
    g.b.return_(*g.operands(inner, results))
    g.functions.append(Function(scope.name.replace(".", "_"), g.b.region, tuple(results)))
    g.b, g.local, g.thread, g.group = outer
    return g.functions[-1]
