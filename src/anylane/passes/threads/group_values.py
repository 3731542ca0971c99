"""Builds the ops that give a whole group one value from barriers and shared memory, for targets that lack them."""

from __future__ import annotations

from anylane.ir import (
    I32,
    Access,
    Builder,
    Builtin,
    Const,
    Fence,
    Inst,
    Module,
    Root,
    Space,
    Value,
    Values,
    apply_rules,
    ops,
)
from anylane.passes.cleanup.inline import inline_collectives

_ZERO, _ONE = Const(I32, 0), Const(I32, 1)


def lower_group_any(module: Module) -> Module:
    # Two variables, because WGSL's uniform load cannot read an atomic everywhere, and plain stores would race.
    # Like every variable they start as zero, and each vote leaves the first so.
    votes, outcome = Root("votes", Space.SHARED, I32.size), Root("any_vote", Space.SHARED, I32.size)

    def vote(b: Builder, inst: Inst) -> Value:
        def cast() -> None:
            b.apply(ops.ATOMIC, votes, _ZERO, _ONE, attr=Access(I32.size, operation=ops.OR))

        def count_and_clear() -> None:
            b.store(outcome, _ZERO, Access(I32.size), b.apply(ops.ATOMIC, votes, _ZERO, _ZERO, attr=Access(I32.size)))

        b.if_(inst.args[0], cast)
        b.append(ops.BARRIER, (), attr=Fence.SHARED)
        b.if_(b.eq(b.builtin(Builtin.LOCAL_INDEX), 0), count_and_clear)
        return b.ne(b.apply(ops.UNIFORM_LOAD, outcome, _ZERO, attr=Access(I32.size)), 0)

    return apply_rules(inline_collectives(module), {ops.GROUP_ANY: vote})


def lower_uniform_loads(module: Module) -> Module:
    def between_barriers(b: Builder, inst: Inst) -> Values:
        b.append(ops.BARRIER, (), attr=Fence.SHARED)
        loaded = b.append(ops.LOAD, inst.args, inst.types, inst.attr)
        b.append(ops.BARRIER, (), attr=Fence.SHARED)
        return loaded

    return apply_rules(module, {ops.UNIFORM_LOAD: between_barriers})
