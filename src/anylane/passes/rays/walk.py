"""What every search of a scene's trees does, with a stack of the links that it has yet to follow."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from anylane.ir import APPROXIMATE, I32, PRECISE, Access, Builder, Const, Root, Value
from anylane.ir.sizes import WORD
from anylane.mathlib.terms import Term, select
from anylane.passes.rays import layout
from anylane.passes.rays.layout import NODE

STACK_LINKS = layout.SCENE_LEVELS + layout.MODEL_LEVELS
IN_ORDER = PRECISE | APPROXIMATE
"""For arithmetic that must not be contracted, but may have a GPU's own division."""

Terms = Sequence[Term]
BoxTest = Callable[[Terms, Term], tuple[Term, Term]]
"""Whether a box is within some distance, and how far it is."""


def values(terms: Iterable[Term]) -> list[Value]:
    return [each.value for each in terms]


class Walk:
    def __init__(self, b: Builder, scene: Value, stack: Root, bottom: Term) -> None:
        """Its own links start at `bottom` in the stack."""
        self._b, self._scene, self._stack, self._bottom = b, scene, stack, bottom
        self._zero = Term(b, Const(I32, 0))

    def _step(self, test: BoxTest, link: Term, height: Term, greatest: Term) -> Terms:
        """Take a link off the stack if there is none. At a node, go to the nearer child and keep the other."""
        b = self._b

        def pop() -> Terms:
            return *self._terms(b.load(self._stack, (self._bottom + height - 1).value, Access(WORD), I32)), height - 1

        link, height = self._if(link.equals(0), pop, [link, height])

        def descend() -> Terms:
            *bounds, left, right, _, _ = layout.read(b, self._scene, NODE, link, *NODE.names or ())
            with b.flagged(IN_ORDER):
                (meets_left, to_left), (meets_right, to_right) = (test(bounds[at : at + 6], greatest) for at in (0, 6))
            goes_right = meets_right & (~meets_left | (to_right < to_left))

            def push() -> Terms:
                b.store(self._stack, (self._bottom + height).value, Access(WORD), select(goes_right, left, right).value)
                return [height + 1]

            nearer = select(goes_right, right, select(meets_left, left, 0))
            return nearer, *self._if(meets_left & meets_right, push, [height])

        return self._if(link > 0, descend, [link, height])

    def _terms(self, given: Iterable[Value]) -> list[Term]:
        return [Term(self._b, each) for each in given]

    def _if(self, condition: Term, then: Callable[[], Terms], otherwise: Terms) -> Terms:
        return self._terms(self._b.if_(condition.value, lambda: values(then()), lambda: values(otherwise)))

    def _loop(self, initial: Terms, turn: Callable[..., Terms]) -> Terms:
        return self._terms(self._b.loop(values(initial), lambda *given: values(turn(*self._terms(given)))))

    def _break_if(self, condition: Term, *results: Term) -> None:
        self._b.break_if(condition.value, *values(results))
