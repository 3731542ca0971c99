"""Statements that load, sample and write textures. Their texels and weights are exact on any GPU."""

import random
from math import prod

import numpy as np

from anylane.ir import (
    F32,
    I32,
    Const,
    Kind,
    Resource,
    Role,
    Root,
    Shape,
    Slot,
    Texel,
    ops,
)
from anylane.runtime.textures import Sampler, Texture
from support.random_programs.generator import quarters
from support.random_programs.indices import pattern

_ADDRESSES = ("clamp-to-edge", "repeat", "mirror-repeat")
_SIDES = (1, 2, 4, 8, 16)


def _texture(name, slot, texel):
    return Root.of(Resource(name, Kind.TEXTURE, slot, slot.family == "u", texel=texel, shape=Shape.D2))


def _bound(g, name):
    """The root of that name. All are declared when the first is needed."""
    if not any(root.name == name for root in g.bound):
        pick, generator = random.Random(g.seed), np.random.default_rng(g.seed)
        numbers = generator.integers(0, 256, (pick.randint(1, 9), pick.randint(1, 40), 4))
        height, width = pick.choices(_SIDES, k=2)
        levels = [quarters(generator, (max(height >> n, 1), max(width >> n, 1), 4)) for n in range(1 + (width > 1))]
        dtype = pick.choice((np.float16, np.float32))
        g.bound |= {
            _texture("numbers", Slot("t", 4), Texel("uint32", 4)): Texture(
                numbers.astype(pick.choice(("u1", "u2", "u4")))
            ),
            _texture("picture", Slot("t", 5), Texel("float32", 4)): Texture([each.astype(dtype) for each in levels]),
            _texture("canvas", Slot("u", 5), Texel("uint32", 1)): Texture(
                np.zeros((prod(g.groups), g.span), np.uint32)
            ),
            Root.of(Resource("sampler", Kind.SAMPLER, Slot("s", 0))): Sampler(
                pick.choice(("nearest", "linear")), address=pick.choices(_ADDRESSES, k=3)
            ),
        }
    return next(root for root in g.bound if root.name == name)


def load_texel(g, scope):
    b = g.b
    place = [pattern(g, scope) if g.chance(0.3) else b.and_(pattern(g, scope), side - 1) for side in (32, 8)]
    operands = {Role.TEXTURE: _bound(g, "numbers"), Role.COORDINATE: place, Role.LEVEL: Const(I32, 0)}
    g.keep(scope, *g.random.sample(b.texture(ops.TEXTURE_LOAD, operands, (I32,) * 4), 2))


def sample(g, scope):
    """At odd eighths of a texel, where weights are exact and nothing is a tie at either level."""
    b, picture = g.b, _bound(g, "picture")
    height, width, _ = g.bound[picture].levels[0].shape
    texels = [b.stof(b.sub(b.and_(pattern(g, scope), 63), 20), F32) for _ in range(2)]
    place = [
        b.fmul(b.fadd(texel, g.random.choice((1, 3, 5, 7)) / 8), 1 / side)
        for texel, side in zip(texels, (width, height), strict=True)
    ]
    operands = {Role.TEXTURE: picture, Role.SAMPLER: _bound(g, "sampler"), Role.COORDINATE: place}
    if g.chance(0.3):
        colour = b.texture(ops.TEXTURE_GATHER, operands, (F32,) * 4, channel=g.random.randrange(4))
    else:
        level = b.utof(b.and_(g.operand(scope, I32), 1), F32)
        colour = b.texture(ops.TEXTURE_SAMPLE, {**operands, Role.LEVEL: level}, (F32,) * 4)
    g.keep(scope, *g.random.sample(colour, 2))


def own_texel(g, scope):
    b, operands = g.b, {Role.TEXTURE: _bound(g, "canvas"), Role.COORDINATE: (g.local, g.group)}
    before, *_ = b.texture(ops.TEXTURE_LOAD, operands, (I32,) * 4)
    b.texture(ops.TEXTURE_STORE, {**operands, Role.TEXEL: [b.add(b.mul(before, 33), g.operand(scope, I32))] * 4})
    g.keep(scope, before)
