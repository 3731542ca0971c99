"""The search of a scene for a ray's next candidate, by the rules of the DirectX Raytracing specification.

One turn of a loop takes a node and then perhaps a leaf, so that lanes which are at different ones all make progress.
"""

from __future__ import annotations

from typing import NamedTuple

from anylane.ir import F32, I32, PRECISE, Builder, Const, Root, Value
from anylane.ir.rays import InstanceFlag, RayFlag
from anylane.mathlib.terms import Term, select
from anylane.passes.rays import layout
from anylane.passes.rays.intersection import Shear, Slabs, Vector, transformed
from anylane.passes.rays.layout import INSTANCE, LEAF, PRIMITIVE
from anylane.passes.rays.walk import IN_ORDER, Terms, Walk

FRONT, BOX, OPAQUE = 1, 2, 4
"""The `facts` of a hit."""


class Ray(NamedTuple):
    origin: Vector
    least: Term
    direction: Vector
    flags: Term
    mask: Term


class Hit(NamedTuple):
    t: Term
    u: Term
    v: Term
    instance: Term
    primitive: Term
    """These two are rows of the scene, or 0 if there is no hit."""
    facts: Term


class Place(NamedTuple):
    """How far a search has come. All zeros is its end."""

    instance: Term
    """The one that it is in, or 0."""
    floor: Term
    """How many of the links on the stack are outside that instance."""
    height: Term


HIT_TYPES, PLACE_TYPES = (F32, F32, F32, I32, I32, I32), (I32, I32, I32)


def has(flags: Term, bits: int) -> Term:
    return ~(flags & int(bits)).equals(0)


class Search(Walk):
    def __init__(self, b: Builder, scene: Value, stack: Root, bottom: Term, ray: Ray) -> None:
        super().__init__(b, scene, stack, bottom)
        self._ray = ray
        self._nothing = Hit(*self._terms([Const(type, 0) for type in HIT_TYPES]))
        self._takes_first = has(ray.flags, RayFlag.ACCEPT_FIRST)

    def proceed(self, place: Place, committed: Hit) -> Terms:
        """The new place, the committed hit, and the candidate. Opaque triangles are committed on the way."""
        ray, zero = self._ray, self._zero
        with self._b.flagged(IN_ORDER):
            slabs = Slabs(ray.origin, ray.direction, ray.least, layout.SCENE_SLACK)

        def turn(instance: Term, floor: Term, height: Term, *rest: Term) -> Terms:
            committed = Hit(*rest)
            height = select(self._takes_first & (committed.primitive > 0), 0, height)
            instance, floor, height, link = self._if(
                instance.equals(0),
                lambda: self._next_instance(slabs, height, committed.t),
                [instance, floor, height, zero],
            )
            self._break_if(instance.equals(0), zero, zero, zero, *committed, *self._nothing)
            height, *hits = self._search_model(instance, link, floor, height, committed)
            committed, candidate = (Hit(*hits[start : start + len(HIT_TYPES)]) for start in (0, len(HIT_TYPES)))
            self._break_if(candidate.primitive > 0, instance, floor, height, *committed, *candidate)
            return zero, zero, height, *committed

        is_over = self._takes_first & (committed.primitive > 0)
        return self._loop([*(select(is_over, 0, each) for each in place), *committed], turn)

    def _next_instance(self, slabs: Slabs, height: Term, greatest: Term) -> Terms:
        """Its row, the floor and the height of the stack, and the root of its model. Zeros if there is none."""
        zero, ray = self._zero, self._ray

        def turn(link: Term, height: Term) -> Terms:
            self._break_if(link.equals(0) & height.equals(0), zero, zero, zero, zero)
            link, height = self._step(slabs.enter, link, height, greatest)

            def at_instance() -> Terms:
                row = link ^ LEAF
                root, _, is_boxes, mask = layout.read(
                    self._b, self._scene, INSTANCE, row, "root", "flags", "is_boxes", "mask"
                )
                skipped = select(is_boxes > 0, ray.flags & RayFlag.SKIP_BOXES, ray.flags & RayFlag.SKIP_TRIANGLES)
                self._break_if(((mask & ray.mask) > 0) & skipped.equals(0), row, height, height, root)
                return [zero]

            return *self._if(link < 0, at_instance, [link]), height

        return self._loop([zero, height], turn)

    def _search_model(self, instance: Term, link: Term, floor: Term, height: Term, committed: Hit) -> Terms:
        """The height of the stack, the committed hit, and the candidate."""
        b, ray, zero = self._b, self._ray, self._zero
        *matrix, _, flags, is_boxes = layout.read(
            b, self._scene, INSTANCE, instance, "to_object", "root", "flags", "is_boxes"
        )
        with b.flagged(IN_ORDER):
            origin, direction = transformed(matrix, ray.origin, ray.direction)
            shear, slabs = Shear(origin, direction), Slabs(origin, direction, ray.least, layout.MODEL_SLACK)
        rules = _Rules(ray.flags, flags)

        def turn(link: Term, height: Term, *rest: Term) -> Terms:
            committed = Hit(*rest)
            self._break_if(link.equals(0) & (height <= floor), height, *committed, *self._nothing)
            link, height = self._step(slabs.enter, link, height, committed.t)
            row = link ^ LEAF

            def at_primitive() -> Terms:
                *corners, opaque, _, _ = layout.read(b, self._scene, PRIMITIVE, row, *PRIMITIVE.names or ())
                is_opaque = rules.is_opaque(opaque > 0)
                is_wanted = ~rules.culls_opacity(is_opaque)
                box = self._nothing._replace(
                    instance=instance, primitive=row, facts=select(is_opaque, zero + (BOX | OPAQUE), BOX)
                )
                self._break_if((is_boxes > 0) & is_wanted, height, *committed, *box)
                with b.flagged(PRECISE):
                    triangle = shear.project(corners)

                def at_crossing() -> Terms:
                    with b.flagged(IN_ORDER):
                        t, u, v, is_clockwise = triangle.crossing()
                    is_front = rules.is_front(is_clockwise)
                    counts = (ray.least < t) & (t < committed.t) & ~rules.culls_face(is_front)
                    hit = Hit(t, u, v, instance, row, select(is_front, zero + FRONT, 0))
                    self._break_if(counts & ~is_opaque, height, *committed, *hit)
                    kept = (select(counts, new, old) for new, old in zip(hit, committed, strict=True))
                    return select(counts & self._takes_first, floor, height), *kept

                return zero, *self._if(triangle.is_crossed & is_wanted, at_crossing, [height, *committed])

            return self._if(link < 0, at_primitive, [link, height, *committed])

        return self._loop([link, height, *committed], turn)


class _Rules:
    """What the flags of a ray and of an instance say together. The ray's have the last word on opacity."""

    def __init__(self, ray: Term, instance: Term) -> None:
        is_forced_clear = has(ray, RayFlag.FORCE_NOT_OPAQUE)
        self._always = has(ray, RayFlag.FORCE_OPAQUE) | has(instance, InstanceFlag.OPAQUE) & ~is_forced_clear
        self._never = is_forced_clear | has(instance, InstanceFlag.NOT_OPAQUE)
        self._opacities = has(ray, RayFlag.CULL_OPAQUE), has(ray, RayFlag.CULL_NOT_OPAQUE)
        self._is_flipped = has(instance, InstanceFlag.COUNTERCLOCKWISE)
        has_sides = ~has(instance, InstanceFlag.TWO_SIDED)
        self._faces = has(ray, RayFlag.CULL_FRONT) & has_sides, has(ray, RayFlag.CULL_BACK) & has_sides

    def is_opaque(self, geometry: Term) -> Term:
        return self._always | geometry & ~self._never

    def is_front(self, is_clockwise: Term) -> Term:
        return is_clockwise ^ self._is_flipped

    def culls_opacity(self, is_opaque: Term) -> Term:
        return select(is_opaque, *self._opacities)

    def culls_face(self, is_front: Term) -> Term:
        return select(is_front, *self._faces)
