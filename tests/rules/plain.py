"""Plain evaluators for both formats. They share no code with anylane, and follow docs/rules.md word for word.

`decide(state, now)` gives `(kind, action, payload)` and keeps the variables for the next call. `Simc` also has `resume`
and `precombat`.
"""

import math
import operator
import re

import numpy as np

NONE = "none", None, 0


def f32_bits(number):
    with np.errstate(over="ignore"):
        return int(np.float32(number).view(np.uint32))


def ieee(function):
    """Python raises where IEEE 754 gives an infinity or a NaN."""

    def apply(*numbers):
        with np.errstate(all="ignore"):
            return float(function(*map(np.float64, numbers)))

    return apply


divide, fmod, floor, ceil, power = map(ieee, (np.divide, np.fmod, np.floor, np.ceil, np.power))


def or_zero(function):
    return lambda x, y: 0.0 if y == 0 else function(x, y)


class Simc:
    LEVELS = (
        dict.fromkeys(("|", "||"), lambda x, y: x != 0 or y != 0),
        dict.fromkeys(("^", "^^"), lambda x, y: (x != 0) != (y != 0)),
        dict.fromkeys(("&", "&&"), lambda x, y: x != 0 and y != 0),
        {"=": operator.eq, "==": operator.eq, "!=": operator.ne}
        | {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
        {"<?": max, ">?": min},
        {"+": operator.add, "-": operator.sub},
        {"*": operator.mul, "%": divide, "%%": fmod},
    )
    PREFIXES = (("!", lambda x: x == 0), ("-", operator.neg), ("+", operator.pos), ("@", abs))
    OWN_NAMES = ("remains", "ticking", "refreshable", "cast_time", "charges", "cost", "gcd")

    def __init__(self, text):
        self.lists, self.defaults = {}, {}
        for name, actions in re.findall(r"^actions\.?(\w*)\+?=(.*)", text.lower(), re.M):
            for kind, *options in (action.split(",") for action in actions.split("/") if action):
                options = dict(option.split("=", 1) for option in options if option)
                self.lists.setdefault(name, []).append((kind, options))
                if kind == "variable" and "default" in options:
                    self.defaults.setdefault(options["name"], float(options["default"]))
        self.variables, self.rested_at = dict(self.defaults), {}
        self.before, self.answers = self.scan("precombat"), iter(())

    def precombat(self, state, now):
        self.state = state
        return next(self.before, NONE)

    def decide(self, state, now):
        while self.precombat(state, now) != NONE:
            pass
        self.answers = self.scan("")
        return self.resume(state, now)

    def resume(self, state, now):
        self.state = state
        return next(self.answers, NONE)

    def scan(self, name):
        """Yields each answer in turn, and returns whether the whole scan is over."""
        for kind, options in self.lists.get(name, ()):
            is_call = kind in ("call_action_list", "run_action_list")
            own = None if is_call or kind == "variable" else options["name"] if kind == "use_item" else kind
            if not self.can_act(options, own):
                pass
            elif kind == "variable":
                self.assign(options)
            elif is_call:
                if (yield from self.scan(options["name"])) or kind == "run_action_list":
                    return True
            elif kind == "wait":
                yield "wait", None, f32_bits(self.value(options.get("sec", "1")))
            elif kind == "pool_resource":
                yield "pool", None, f32_bits(self.value(options.get("extra_amount", "0")))
            else:
                yield "use_item" if kind == "use_item" else "cast", own, int(options.get("empower_to", 0))
            if options.get("wait_on_ready") == "1":
                return True
        return False

    def can_act(self, options, own):
        tests = [options.get("if", "1"), options.get("target_if", "1").removeprefix("first:")]
        if any(self.value(test, own) == 0 for test in tests if not test.startswith(("min:", "max:"))):
            return False
        if "moving" in options and (self.state["moving"] != 0) != (options["moving"] == "1"):
            return False
        if not own and (rest := options.get("line_cd") or options.get("delay")):
            if not self.state["time"] >= self.rested_at.get(id(options), -math.inf):
                return False
            self.rested_at[id(options)] = self.state["time"] + float(rest)
        return not own or self.state.get(f"action.{own}.usable", True)

    def assign(self, options):
        name, value = options["name"], self.value(options.get("value", "0"))
        old = self.variables.get(name, 0.0)
        self.variables[name] = {
            "set": lambda: value,
            "setif": lambda: value if self.value(options["condition"]) != 0 else self.value(options["value_else"]),
            "add": lambda: old + value,
            "sub": lambda: old - value,
            "mul": lambda: old * value,
            "div": lambda: or_zero(divide)(old, value),
            "mod": lambda: or_zero(fmod)(old, value),
            "pow": lambda: power(old, value),
            "min": lambda: min(old, value),
            "max": lambda: max(old, value),
            "floor": lambda: floor(old),
            "ceil": lambda: ceil(old),
            "reset": lambda: self.defaults.get(name, 0.0),
            "print": lambda: old,
        }[options.get("op", "set")]()

    def value(self, text, own=None):
        tokens = re.findall(r"[\w.]+|[<>]\?|[<>!=]=|&&|\|\||\^\^|%%|.", text)[::-1]

        def binary(level):
            if level == len(self.LEVELS):
                return term()
            left = binary(level + 1)
            while tokens and tokens[-1] in self.LEVELS[level]:
                left = float(self.LEVELS[level][tokens.pop()](left, binary(level + 1)))
            return left

        def term():
            token = tokens.pop()
            if function := dict(self.PREFIXES, floor=floor, ceil=ceil).get(token):
                return float(function(term()))
            if token == "(":
                return (binary(0), tokens.pop())[0]
            if token[0].isdigit():
                return float(token)
            if token.startswith("variable."):
                return self.variables.get(token.removeprefix("variable."), 0.0)
            return self.state[f"action.{own}.{token}" if own and token in self.OWN_NAMES else token]

        return binary(0)


def truth(x):
    return x != 0 and not math.isnan(x)


def stored(x, type):
    """What is read back from a field or a variable of this type."""
    if type is not int:
        return truth(x) if type is bool else float(x)
    whole = 0 if math.isnan(x) else int(max(-(2**63), min(x, 2**63 - 1)))
    return (whole + 2**31) % 2**32 - 2**31


def modulo(x, y):
    once = x - y * floor(divide(x, y)) + y
    return once - y * floor(divide(once, y))


class Wowlab:
    ON_FLOATS = (
        {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": or_zero(divide), "mod": or_zero(modulo)}
        | {"min": ieee(np.fmin), "max": ieee(np.fmax)}
        | {"floor": floor, "ceil": ceil, "abs": abs}
    )

    def __init__(self, document, types):
        self.document, self.types, self.variables = document, types, None

    def decide(self, state, now):
        self.state, self.now = state, now
        if self.variables is None:
            self.variables = {}
            for name, initial in self.document["variables"].items():
                value = self.value(initial)
                self.variables[name] = stored(value, type(value))
        return self.scan(self.document["actions"]) or NONE

    def scan(self, actions):
        for action in actions:
            kind, condition = action["type"], action.get("condition")
            own = action.get("spell") or {
                "use_item": action.get("name"),
                "use_trinket": f"trinket{action.get('slot')}",
            }.get(kind)
            if not action.get("enabled", True) or not self.state.get(f"action.{own or kind}.usable", True):
                continue
            if (condition is None or truth(self.value(condition))) == (kind == "wait_until"):
                continue
            if kind in ("set_var", "modify_var"):
                self.assign(action)
            elif kind in ("call", "run"):
                answer = self.scan(self.document["lists"][action["list"]])
                if answer or kind == "run":
                    return answer or NONE
            elif own:
                return "cast" if kind == "cast" else "use_item", own, action.get("empower_rank", 0)
            elif kind == "pool":
                return "pool", None, f32_bits(action.get("extra", 0))
            else:
                return "wait", None, f32_bits(action.get("seconds", 0.1))
        return None

    def assign(self, action):
        name, op = action["name"], action.get("op")
        old = self.variables[name]
        new = self.value(self.document["variables"][name] if op == "reset" else action["value"])
        if op in self.ON_FLOATS:
            new = self.ON_FLOATS[op](*map(float, [old] if op in ("floor", "ceil") else [old, new]))
        self.variables[name] = stored(new, type(old))

    def value(self, node):
        kind = node["type"]
        given = [self.value(node[key]) for key in ("left", "right", "operand", "then", "otherwise") if key in node]
        if kind in ("bool", "int", "float"):
            return float(node["value"]) if kind == "float" else node["value"]
        if kind == "var":
            return self.variables[node["name"]]
        if kind == "read":
            return self.read(node)
        if kind in ("and", "or"):
            return (all if kind == "and" else any)(truth(self.value(each)) for each in node["operands"])
        if kind == "not":
            return not truth(*given)
        widest = next(each for each in (float, int, bool) if each in map(type, given))
        given = [widest(each) for each in given]
        if kind == "if_then_else":
            return given[0 if truth(self.value(node["condition"])) else 1]
        if kind != "compare":
            return self.ON_FLOATS[node["op"]](*map(float, given))
        x, y = given
        equal, unequal = (abs(x - y) < 1e-6, abs(x - y) >= 1e-6) if widest is float else (x == y, x != y)
        return {"gt": x > y, "gte": x >= y, "lt": x < y, "lte": x <= y, "eq": equal, "ne": unequal}[node["op"]]

    def read(self, node):
        on = node.get("on", "player")
        record = ".".join(
            [*([] if on == "player" else [on]), node["domain"], *([node["key"]] if "key" in node else [])]
        )

        def field(name):
            type = int if name in ("stacks", "charges") else self.types.get(f"{record}.{name}", float)
            return stored(self.state[f"{record}.{name}"], type)

        def remaining():
            return self.ON_FLOATS["max"](field("expires_at" if node["domain"] == "aura" else "ready_at") - self.now, 0)

        def deficit():
            return field("max") - field("current")

        computed = {
            "remaining": remaining,
            "is_active": lambda: remaining() > 0,
            "is_ready": lambda: remaining() == 0,
            "elapsed": lambda: field("base_duration") - remaining(),
            "is_refreshable": lambda: remaining() < 0.3 * field("base_duration"),
            "deficit": deficit,
            "pct": lambda: or_zero(divide)(field("current"), field("max")) * 100,
            "deficit_pct": lambda: or_zero(divide)(deficit(), field("max")) * 100,
            "time_to_max": lambda: or_zero(divide)(deficit(), field("regen")),
        }
        return computed[node["name"]]() if node["name"] in computed else field(node["name"])
