"""Random rule lists in both formats. Later lists are called only from earlier ones, so there are no cycles."""

LISTS = ("first", "second", "third")
SPELLS = ("strike", "bolt", "mend", "howl")
VARIABLES = ("u", "v", "w")

_INFIXES = "* % %% + - <? >? = == != < <= > >= & && ^ ^^ | ||"
_NAMES = "a b buff.x.up trinket.1.c now remains refreshable gcd variable.u variable.v variable.w 0 1 2 0.1 7.5"
_OPERATIONS = "set setif add sub mul div mod min max floor ceil reset print"


def simc_expression(rng, depth=3):
    """Mostly without parentheses, so that precedence decides."""
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(_NAMES.split())
    form = rng.choice(["{0}{2}{1}"] * 7 + ["({0}{2}{1})", "{3}{0}", "{3}({0})", "floor({0})", "ceil({0})"])
    operands = simc_expression(rng, depth - 1), simc_expression(rng, depth - 1)
    return form.format(*operands, rng.choice(_INFIXES.split()), rng.choice("!!-+@"))


def simc_list(rng):
    def assignment():
        values = ",".join(f"{key}={simc_expression(rng)}" for key in ("value", "condition", "value_else"))
        return f"variable,name={rng.choice(VARIABLES)},op={rng.choice(_OPERATIONS.split())},{values}"

    def action(callable_lists):
        answers = [*SPELLS, "breath,empower_to=3", "use_item,name=horn", "dash,moving=1", "rest,moving=0", "wait"]
        answers += [f"wait,sec={simc_expression(rng)}", "pool_resource", "pool_resource,extra_amount=20.5"]
        calls = [f"{how}_action_list,name={name}" for name in callable_lists for how in ("call", "call", "run")]
        head = rng.choice(rng.choice([answers, answers, [assignment()], [assignment()], calls or answers]))
        if rng.random() < 0.2:
            head += f",target_if={rng.choice(['', 'first:', 'min:'])}{simc_expression(rng, 1)}"
        if rng.random() < 0.3 and head.startswith(("run", "variable")):
            head += ",line_cd=2" if head.startswith("run") else ",delay=1.5"
        if rng.random() < 0.15 and head.startswith("howl"):
            head += ",wait_on_ready=1"
        return head if rng.random() < 0.2 and "run" not in head else f"{head},if={simc_expression(rng)}"

    lines = [f"actions.precombat+=/variable,name={name},op=print,default={rng.randint(-2, 2)}" for name in VARIABLES]
    lines += ["actions.precombat+=/flask", f"actions.precombat+=/{assignment()}"]
    lines += [f"actions.precombat+=/call_action_list,name=ready,if={simc_expression(rng)}/food"]
    lines += [f"actions.ready=mend,if={simc_expression(rng)}/{assignment()}/bolt/{assignment()}"]
    for place, key in enumerate(["actions", *(f"actions.{name}" for name in LISTS)]):
        lines += [f"{key}+=/{action(LISTS[place:])}" for _ in range(rng.randint(1, 9) if place else 14)]
    return "\n".join(lines)


WOWLAB_TYPES = {"player.moving": bool, "combat.enemies": int}

_READS = {
    ("aura", "rip"): "remaining is_active elapsed is_refreshable stacks",
    ("cooldown", "bolt"): "remaining is_ready charges",
    ("resource", "mana"): "current deficit pct deficit_pct time_to_max",
    ("unit", "boss"): "health",
}
_LITERALS = (True, False, 0, 1, -7, 2**31, 2**53 + 1, 2**53, 0.0, 0.1, 3.0, 1.0000005, 1e30)
_OPS = {"compare": "gt gte lt lte eq ne", "arith": "add sub mul div mod", "min_max": "min max"}


def wowlab_expression(rng, variables=VARIABLES, depth=3):
    def some(*keys):
        return {key: wowlab_expression(rng, variables, depth - 1) for key in keys}

    kinds = ["literal", "read", "read", *["var"] * bool(variables)]
    kind = rng.choice([*_OPS, *_OPS, "unary_math", "and", "or", "not", "if_then_else", "read"] if depth else kinds)
    if kind == "literal":
        return {"type": type(value := rng.choice(_LITERALS)).__name__, "value": value}
    if kind == "read":
        (domain, key), names = rng.choice(list(_READS.items()))
        on = rng.choice([{}, {"on": "player"}, {"on": "target"}])
        return {"type": kind, "domain": domain, "key": key, "name": rng.choice(names.split()), **on}
    if kind == "var":
        return {"type": kind, "name": rng.choice(variables)}
    if kind in _OPS:
        return {"type": kind, "op": rng.choice(_OPS[kind].split()), **some("left", "right")}
    if kind == "unary_math":
        return {"type": kind, "op": rng.choice(["floor", "ceil", "abs"]), **some("operand")}
    if kind in ("and", "or"):
        return {"type": kind, "operands": list(some(*range(rng.randint(0, 3))).values())}
    return {"type": kind, **(some("operand") if kind == "not" else some("condition", "then", "otherwise"))}


def wowlab_list(rng):
    variables = {
        "moving": {"type": "read", "domain": "player", "name": "moving"},
        "enemies": {"type": "read", "domain": "combat", "name": "enemies"},
        "count": {"type": "int", "value": 2**31 - 2},
    }
    for name in VARIABLES:
        variables[name] = wowlab_expression(rng, tuple(variables), rng.randint(0, 2))
    names = tuple(variables)

    def action(callable_lists):
        answers = [{"type": "cast", "spell": spell, "empower_rank": rank} for rank, spell in enumerate(SPELLS)]
        answers += [{"type": "wait", "seconds": 0.7}, {"type": "wait_until"}, {"type": "pool"}]
        answers += [
            {"type": "pool", "extra": 9},
            {"type": "use_trinket", "slot": 2},
            {"type": "use_item", "name": "horn"},
        ]
        assignment = {"name": rng.choice(names), "value": wowlab_expression(rng, names)}
        ops = f"{_OPS['arith']} min max floor ceil reset".split()
        updates = [
            {"type": "set_var", **assignment},
            *[{"type": "modify_var", "op": rng.choice(ops), **assignment}] * 2,
        ]
        calls = [{"type": how, "list": name} for name in callable_lists for how in ("call", "call", "run")]
        chosen = rng.choice(rng.choice([answers, answers, updates, updates, calls or answers]))
        is_bare = rng.random() < 0.2 and chosen["type"] not in ("wait_until", "run")
        return {
            **chosen,
            "condition": None if is_bare else wowlab_expression(rng, names),
            "enabled": rng.random() < 0.9,
        }

    lists = {name: [action(LISTS[place:]) for _ in range(rng.randint(1, 9))] for place, name in enumerate(LISTS, 1)}
    actions = [action(LISTS) for _ in range(14)]
    return {"version": 1, "name": "random", "variables": variables, "lists": lists, "actions": actions}
