"""Writes a SimulationCraft list as the Python function that one would give to Numba, with called lists written out."""

from anylane.frontends.rules.model import Answer, Assign, Call, Operator

FORMS = {
    Operator.NOT: "({0} == 0)",
    Operator.XOR: "(({0} != 0) != ({1} != 0))",
    Operator.CHOOSE: "({1} if {0} else {2})",
    Operator.LESS: "({0} < {1})",
    Operator.AT_MOST: "({0} <= {1})",
    Operator.GREATER: "({0} > {1})",
    Operator.AT_LEAST: "({0} >= {1})",
    Operator.EQUAL: "({0} == {1})",
    Operator.UNEQUAL: "({0} != {1})",
    Operator.NEGATE: "(-1.0 * {0})",
    Operator.ABS: "abs({0})",
    Operator.FLOOR: "np.floor({0})",
    Operator.CEIL: "np.ceil({0})",
    Operator.ADD: "({0} + {1})",
    Operator.SUBTRACT: "({0} - {1})",
    Operator.MULTIPLY: "({0} * {1})",
    Operator.POWER: "({0} ** {1})",
    Operator.DIVIDE: "({0} / {1})",
    Operator.DIVIDE_OR_ZERO: "({0} / {1} if {1} else 0.0)",
    Operator.REMAINDER: "np.fmod({0}, {1})",
    Operator.REMAINDER_OR_ZERO: "(np.fmod({0}, {1}) if {1} else 0.0)",
    Operator.MIN_OR_LEFT: "({1} if {1} < {0} else {0})",
    Operator.MAX_OR_LEFT: "({1} if {0} < {1} else {0})",
}
JOINS = {Operator.AND: " & ", Operator.OR: " | "}


def spell(term):
    """Tests are joined by `&` and `|`, which Numba compiles far more quickly than `and` and `or`."""
    operands = [spell(operand) for operand in term.operands]
    if term.operator in JOINS:
        return "(" + JOINS[term.operator].join(f"({operand} != 0)" for operand in operands) + ")"
    if operands:
        return FORMS[term.operator].format(*operands)
    return f"s[{term.name!r}]" if term.name else repr(term.literal)


def assign(assignment):
    return f"s[{assignment.variable!r}] = {spell(assignment.value)}"


def python_function(rules):
    """The source of `decide(s)`, where `s` is a record of the state."""

    def statements(rule, setting_up):
        effect, mark = rule.effect, [assign(rule.mark)] if rule.mark else []
        if isinstance(effect, Assign):
            return [*mark, assign(effect)]
        if isinstance(effect, Call):
            return mark + scan([effect.list], setting_up) + ([] if effect.returns else ["return 0"])
        if setting_up or not isinstance(effect, Answer):
            return []
        payload = f" + np.float32({spell(effect.quantity)}).view(np.uint32)" if effect.quantity else ""
        return [*mark, f"return {rules.word_of(rule)}{payload}"]

    def scan(names, setting_up):
        lines = []
        for rule in (rule for name in names for rule in rules.lists[name] if rule.enabled):
            body, test = statements(rule, setting_up), " and ".join(map(spell, rule.conditions))
            lines += [f"if {test}:", *indented(body)] if test and body else body
            lines += [f"if {spell(rule.blocks)}: return 0"] if rule.blocks and not setting_up else []
        return lines

    setup = ["if not s['_started']:", *indented(["s['_started'] = 1", *scan(rules.setup, True)])]
    return "\n".join(["def decide(s):", *indented([*setup, *scan(rules.entries, False), "return 0"])])


def indented(lines):
    return ["    " + line for line in lines]
