"""SimulationCraft's expressions."""

from __future__ import annotations

import functools
from dataclasses import replace
from itertools import accumulate

from lark import Lark, Token, UnexpectedCharacters, UnexpectedInput, UnexpectedToken, v_args
from lark.tree import Meta
from lark.visitors import Transformer_NonRecursive

from anylane.frontends.rules.document import Document, Problem, Severity
from anylane.frontends.rules.model import MOST_NESTING, VARIABLE, Expression, Operator, apply, literal
from anylane.frontends.rules.simc.names import field_name, is_of_own_action
from anylane.frontends.rules.simc.snippets import Snippet

_GRAMMAR = r"""
?start:      either
?either:     exclusive (OR exclusive)*
?exclusive:  both (XOR both)*
?both:       comparison (AND comparison)*
?comparison: extreme (COMPARE extreme)*
?extreme:    sum (EXTREME sum)*
?sum:        product (SUM product)*
?product:    term (PRODUCT term)*
?term:       PREFIX term             -> prefixed
           | FUNCTION "(" either ")" -> prefixed
           | "(" either ")"          -> group
           | NUMBER                  -> number
           | NAME                    -> name

OR:         /\|\|?/
XOR:        /\^\^?/
AND:        /&&?/
COMPARE:    /==?|!=|[<>](?!\?)=?/
EXTREME:    /[<>]\?/
SUM:        /[-+]/
PRODUCT:    /\*|%%?/
PREFIX:     /[-+!@]/
FUNCTION.2: /(floor|ceil)(?=\s*\()/i
NUMBER:     /[0-9]+\.?[0-9]*|\.[0-9]+/
NAME:       /[A-Za-z][A-Za-z0-9_.]*/
%ignore     /\s+/
"""

_PREFIXES = {
    "!": Operator.NOT,
    "-": Operator.NEGATE,
    "@": Operator.ABS,
    "floor": Operator.FLOOR,
    "ceil": Operator.CEIL,
}
_INFIXES = {
    "*": Operator.MULTIPLY,
    "%": Operator.DIVIDE,
    "%%": Operator.REMAINDER,
    "+": Operator.ADD,
    "-": Operator.SUBTRACT,
    "<?": Operator.MAX_OR_LEFT,
    ">?": Operator.MIN_OR_LEFT,
    "<": Operator.LESS,
    "<=": Operator.AT_MOST,
    ">": Operator.GREATER,
    ">=": Operator.AT_LEAST,
    "!=": Operator.UNEQUAL,
    **dict.fromkeys(("=", "=="), Operator.EQUAL),
    **dict.fromkeys(("&", "&&"), Operator.AND),
    **dict.fromkeys(("^", "^^"), Operator.XOR),
    **dict.fromkeys(("|", "||"), Operator.OR),
}

_LONGEST_TEXT = 500


@functools.cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", propagate_positions=True)


def parse(document: Document, source: Snippet, action: str | None, problems: list[Problem]) -> Expression:
    """`action` is what names such as `remains` refer to."""
    for position, depth in enumerate(accumulate((each == "(") - (each == ")") for each in source.text)):
        if depth > MOST_NESTING:
            raise document.error(source.offsets[position], f"parentheses nest past the limit of {MOST_NESTING}")
    try:
        tree = _parser().parse(source.text)
    except UnexpectedInput as error:
        position, message = _describe(error, source.text)
        raise document.error(source.offsets[position], message) from None
    return _TreeReader(document, source, action, problems).transform(tree)


def _describe(error: UnexpectedInput, text: str) -> tuple[int, str]:
    if isinstance(error, UnexpectedCharacters):
        return error.pos_in_stream or 0, f"{error.char!r} means nothing in a rule's expression"
    assert isinstance(error, UnexpectedToken)
    needs_operand = "NAME" in error.expected
    if error.token.type == "$END":
        return len(text), "expected a name, a number or '(' here" if needs_operand else "expected ')' here"
    expected = "a name, a number or '('" if needs_operand else "an operator"
    return error.token.start_pos or 0, f"expected {expected}, not {error.token.value!r}"


@v_args(meta=True, inline=True)
class _TreeReader(Transformer_NonRecursive[Token, Expression]):
    def __init__(self, document: Document, source: Snippet, action: str | None, problems: list[Problem]) -> None:
        super().__init__(visit_tokens=False)
        self._document, self._source, self._action, self._problems = document, source, action, problems

    def _placed(self, meta: Meta, expression: Expression) -> Expression:
        # Only `explain` shows the text, so the terms of an endless run of prefixes need not each hold all of theirs.
        text = self._source.text[meta.start_pos : min(meta.end_pos, meta.start_pos + _LONGEST_TEXT)]
        return replace(expression, text=text, offset=self._source.offsets[meta.start_pos])

    def number(self, meta: Meta, token: Token) -> Expression:
        return literal(float(token))

    def name(self, meta: Meta, token: Token) -> Expression:
        name, offset = field_name(token.lower(), self._action), self._source.offsets[meta.start_pos]
        if not self._action and is_of_own_action(name):
            message = f"this rule casts nothing, so {name!r} is a plain field; for a spell's, write action.NAME.{name}"
            self._problems.append(self._document.problem(offset, Severity.NOTE, "no-own-action", message))
        operator = Operator.VARIABLE if name.startswith(VARIABLE) else Operator.FIELD
        return Expression(operator, name=name, text=token.value, offset=offset)

    def group(self, meta: Meta, inner: Expression) -> Expression:
        return self._placed(meta, inner)

    def prefixed(self, meta: Meta, token: Token, operand: Expression) -> Expression:
        return self._placed(meta, operand if token == "+" else apply(_PREFIXES[token.lower()], operand))

    def _chain(self, meta: Meta, result: Expression, *rest: Token | Expression) -> Expression:
        for token, operand in zip(rest[::2], rest[1::2], strict=True):
            assert isinstance(token, Token) and isinstance(operand, Expression)
            result = apply(_INFIXES[token], result, operand)
        return self._placed(meta, result)

    def comparison(self, meta: Meta, left: Expression, *rest: Token | Expression) -> Expression:
        whole = self._chain(meta, left, *rest)
        if left.operator is Operator.NOT and left.text.startswith("!"):
            meant, rest_text = whole.text[1:], whole.text[len(left.text) :]
            message = f"'{whole.text}' means '({left.text}){rest_text}'; to negate the comparison write '!({meant})'"
            self._problems.append(self._document.problem(left.offset, Severity.WARNING, "precedence", message))
        return whole

    def either(self, meta: Meta, *children: Token | Expression) -> Expression:
        return self._join(meta, Operator.OR, children)

    def both(self, meta: Meta, *children: Token | Expression) -> Expression:
        return self._join(meta, Operator.AND, children)

    def _join(self, meta: Meta, operator: Operator, children: tuple[Token | Expression, ...]) -> Expression:
        return self._placed(meta, apply(operator, *(child for child in children if isinstance(child, Expression))))

    def sum(self, meta: Meta, first: Expression, *rest: Token | Expression) -> Expression:
        return self._chain(meta, first, *rest)

    exclusive = extreme = product = sum
