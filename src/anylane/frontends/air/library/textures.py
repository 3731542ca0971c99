"""Texture functions that need no sampler: queries, reads, writes and atomics."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

from anylane.bitcode import types
from anylane.bitcode.bitstream import damaged
from anylane.frontends.air.library.table import Site, Table
from anylane.frontends.air.library.texture_calls import FORMS, ZERO, Form, Operands, TextureCall
from anylane.ir import F32, I32, Const, Op, Produced, Resource, Role, Shape, Value, Values, ops
from anylane.ir.interface import FACES
from anylane.ir.sampler import Sampler
from anylane.passes.textures.software.cubes import Face

TABLE = Table()

Handler = Callable[[TextureCall], Produced]

_SIZES = "width", "height", "depth", "array_size", "num_mip_levels", "num_samples"


def define(table: Table, pattern: str, handler: Handler, has: Callable[[Form], object] = lambda form: True) -> None:
    """Declares a function for each form that `has` it. The form's name takes the place of `{}`."""

    def translate(form: Form, site: Site) -> Produced:
        return handler(TextureCall(site, form))

    for name, form in FORMS.items():
        if has(form):
            table.add(pattern.format(name), "", partial(translate, form))


def sizes(call: TextureCall, handle: Value, level: list[Value] | None = None) -> Values:
    return call.b.texture(ops.TEXTURE_SIZE, {Role.TEXTURE: handle, Role.LEVEL: level}, (I32,) * len(_SIZES))


# Queries


def _size(which: str, call: TextureCall) -> Value:
    """A side is halved for each level, even one that the texture lacks."""
    b, form = call.b, call.form
    (level,) = call.integers() if form.shape and not form.multisampled and call.next_is(types.IntType) else [ZERO]

    def ask(handle: Value, resource: Resource) -> Value:
        size = sizes(call, handle)[_SIZES.index(which)]
        if which in _SIZES[:3] and level != ZERO:
            return b.umax(b.lshr(size, b.umin(level, I32.bits - 1)), b.umin(size, 1))
        return b.udiv(size, FACES) if which == "array_size" and resource.shape is not form.shape else size

    if not call.site.result_type.is_integer:
        raise call.site.misdeclared()
    return b.resize(call.on_texture(ask, (I32,))[0], call.site.result_type)


def _is_null(call: TextureCall) -> Value:
    def width(handle: Value, resource: Resource) -> Value:
        call.site.shader.may_be_null.add(resource.name)
        return sizes(call, handle)[0]

    return call.b.eq(*call.on_texture(width, (I32,)), 0)


def null_pointer(site: Site) -> Value:
    return Const(site.result_type, 0)


for _which in _SIZES:
    define(TABLE, f"get_{_which}_{{}}", partial(_size, _which))
define(TABLE, "is_null_{}", _is_null)
TABLE.add(" ".join(f"get_null_{name}" for name in FORMS), "", null_pointer)
# A thread's own accesses are in order already.
define(TABLE, "fence_{}", lambda call: None)


# Reads and writes


def _read(call: TextureCall) -> list[Value]:
    if call.next_is(types.PointerType):
        call.pointer()
    call.skip_depth_format()
    place = call.texel_place() | call.level_or_sample()

    def load(handle: Value, resource: Resource) -> Values:
        call.check_channels(resource, call.site.result_type)
        if resource.shape is Shape.CUBE:
            return _read_by_sampling(call, handle, place)
        return call.b.texture(ops.TEXTURE_LOAD, {Role.TEXTURE: handle, **place}, call.channel_types)

    return call.results(call.on_texture(load, call.channel_types))


def _read_by_sampling(call: TextureCall, cube: Value, place: Operands) -> Values:
    """Vulkan and WebGPU cannot load from a cube, but the direction of a texel's centre finds the same texel."""
    b, (plane,), (level,) = call.b, place[Role.LAYER], place.get(Role.LEVEL, [ZERO])
    side, _, _, layers, *_ = sizes(call, cube, [level])
    layer, face = b.udiv(plane, FACES), b.urem(plane, FACES)
    sign = b.select(b.eq(b.and_(face, 1), 0), Const.of(F32, 1), -1)
    outward = [b.select(b.eq(b.lshr(face, 1), axis), sign, 0) for axis in range(3)]
    s, t = (b.stof(b.sub(b.add(b.shl(each, 1), 1), side), F32) for each in place[Role.COORDINATE])
    operands: dict[Role, Produced] = {
        Role.TEXTURE: cube,
        Role.SAMPLER: call.site.shader.samplers.constant(Sampler("nearest")),
        Role.COORDINATE: Face(b, outward).to_world(s, t, b.utof(side, F32)),
        Role.LAYER: layer if call.form.layered else None,
        Role.LEVEL: b.utof(level, F32),
    }
    exists = reduce(b.and_, [b.ult(each, side) for each in place[Role.COORDINATE]], b.ult(layer, layers))
    return tuple(b.select(exists, each, 0) for each in b.texture(ops.TEXTURE_SAMPLE, operands, call.channel_types))


def _check_writable(resource: Resource) -> None:
    if not resource.writable:
        raise damaged(f"it writes to the texture {resource.name!r}, which it declares read-only")


def _write(narrowing: Op | None, call: TextureCall) -> None:
    b, place = call.b, call.texel_place()
    is_float = call.next_is(types.FloatType, 4)
    texel = call.floats(4) if is_float else call.integers(4, call.site.signed)
    place |= call.level_or_sample()

    def store(handle: Value, resource: Resource) -> None:
        _check_writable(resource)
        call.check_channels(resource, texel[0].type)
        b.texture(ops.TEXTURE_STORE, {Role.TEXTURE: handle, **place, Role.TEXEL: texel}, operation=narrowing)

    call.on_texture(store)


define(TABLE, "read_{}", _read)
for _rounding, _narrowing in (("", None), (".rtz", None), (".rte", ops.FCONVERT)):
    define(TABLE, "write_{}" + _rounding, partial(_write, _narrowing), lambda form: not form.is_depth)


# Atomics, which take and give four channels but use the first


def _update(call: TextureCall, operands: Operands, operation: Op | None) -> Value:
    results = (operands[Role.TEXEL][0].type,)

    def update(handle: Value, resource: Resource) -> Values:
        _check_writable(resource)
        call.check_channels(resource, results[0])
        return call.b.texture(ops.TEXTURE_ATOMIC, {Role.TEXTURE: handle, **operands}, results, operation=operation)

    return call.on_texture(update, results)[0]


def _operand(call: TextureCall) -> Value:
    value = call.numbers(types.IntType, 4)[0]
    if value.type.bits < I32.bits:
        raise call.site.misdeclared()
    return value


def _as_texel(call: TextureCall, old: Value) -> list[Value]:
    return [old, *(Const(old.type, channel) for channel in (0, 0, 1))] if call.site.call.result_types else []


def _atomic(name: str, call: TextureCall) -> list[Value]:
    """A store may have its value before its place."""
    early = _operand(call) if call.next_is(types.IntType, 4) else None
    place = call.texel_place()
    operand = ZERO if name == "load" else early or _operand(call)
    operand = call.b.sub(0, operand) if name == "sub" else operand
    name = {"load": "or", "sub": "add"}.get(name, name)
    operation = None if name in ("exchange", "store") else call.site.op(name, operand.type)
    return _as_texel(call, _update(call, {**place, Role.TEXEL: [operand]}, operation))


def _compare_exchange(call: TextureCall) -> Value:
    place, expected, desired = call.texel_place(), call.pointer(), _operand(call)
    wanted = call.site.load(expected, desired.type)
    old = _update(call, {**place, Role.EXPECTED: [wanted], Role.TEXEL: [desired]}, None)
    call.site.store(expected, _as_texel(call, old))
    return call.b.eq(old, wanted)


def _has_atomics(form: Form) -> bool:
    return not (form.is_depth or form.multisampled)


for _name in ("add", "sub", "min", "max", "and", "or", "xor"):
    define(TABLE, f"atomic_fetch_{_name}_explicit_{{}}", partial(_atomic, _name), _has_atomics)
for _name in ("load", "store", "exchange", "min", "max"):
    define(TABLE, f"atomic_{_name}_explicit_{{}}", partial(_atomic, _name), _has_atomics)
define(TABLE, "atomic_compare_exchange_weak_explicit_{}", _compare_exchange, _has_atomics)
