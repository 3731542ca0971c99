"""Precise arithmetic gives NumPy's bits on every device, whatever a driver's compiler would like to make of it."""

from functools import cache

import numpy as np
import pytest
from support import need_device
from support.edge_values import edge_combinations, random_values
from support.ir import buffer, differences, make_module, run
from support.spirv import leave_off

from anylane.backends.spirv.features import FLOAT_CONTROLS
from anylane.ir import BF16, F16, F32, F64, I1, I32, PRECISE, Access, Builder, Builtin, Const

GPU_FLOATS = [("vulkan", F16), ("vulkan", F32), ("vulkan", F64), ("webgpu", F16), ("webgpu", F32)]


def count_to(b, count, like):
    """As a float, and in such a way that only a compiler which unrolls loops knows it."""

    def step(number, total):
        b.break_if(b.eq(number, count), total)
        return b.add(number, 1), b.fadd(total, 1)

    return b.loop([Const(I32, 0), Const.of(like.type, 0)], step)[0]


def through(b, type, x):
    return b.fconvert(b.fconvert(x, type), x.type)


TEMPTATIONS = {
    "x * 0": lambda b, x, y: b.fmul(x, 0),
    "x * -0": lambda b, x, y: b.fmul(x, -0.0),
    "x + 0": lambda b, x, y: b.fadd(x, 0),
    "0 - x": lambda b, x, y: b.fsub(0, x),
    "x - x": lambda b, x, y: b.fsub(x, x),
    "x + -x": lambda b, x, y: b.fadd(x, b.fneg(x)),
    "x / x": lambda b, x, y: b.fdiv(x, x),
    "x / 0": lambda b, x, y: b.fdiv(x, 0),
    "0 / x": lambda b, x, y: b.fdiv(0, x),
    "x / 3": lambda b, x, y: b.fdiv(x, 3),
    "x * inf": lambda b, x, y: b.fmul(x, np.inf),
    "x + nan": lambda b, x, y: b.fadd(x, np.nan),
    "-(x - y)": lambda b, x, y: b.fneg(b.fsub(x, y)),
    "(x + y) - x": lambda b, x, y: b.fsub(b.fadd(x, y), x),
    "(x + big) - big": lambda b, x, y: b.fsub(b.fadd(x, 1e7), 1e7),
    "x * 3 * 0.1": lambda b, x, y: b.fmul(b.fmul(x, 3), 0.1),
    "x * y - 1": lambda b, x, y: b.fsub(b.fmul(x, y), 1),
    "x * y + x * 3": lambda b, x, y: b.fadd(b.fmul(x, y), b.fmul(x, 3)),
    "x * y / y": lambda b, x, y: b.fdiv(b.fmul(x, y), y),
    "sqrt(x) * sqrt(x)": lambda b, x, y: b.fmul(b.sqrt(x), b.sqrt(x)),
    "fma(x, 0, y)": lambda b, x, y: b.fma(x, 0, y),
    "fma(x, y, -x * y)": lambda b, x, y: b.fma(x, y, b.fneg(b.fmul(x, y))),
    "x * a counted 0": lambda b, x, y: b.fmul(x, b.fsub(count_to(b, 2, x), 2)),
    "x * a chosen 0": lambda b, x, y: b.fmul(x, b.select(b.flt(y, 1), Const.of(x.type, 0), 1)),
    "x == x": lambda b, x, y: b.feq(x, x),
    "x != x": lambda b, x, y: b.fne(x, x),
    "x <= x": lambda b, x, y: b.fle(x, x),
    "not x < y": lambda b, x, y: b.not_(b.flt(x, y)),
    "x < y or y <= x": lambda b, x, y: b.or_(b.flt(x, y), b.fle(y, x)),
    "x <= inf": lambda b, x, y: b.fle(x, np.inf),
    "0 <= x * x": lambda b, x, y: b.fle(0, b.fmul(x, x)),
    "0 < |x|": lambda b, x, y: b.flt(0, b.fabs(x)),
    "x - y == 0": lambda b, x, y: b.feq(b.fsub(x, y), 0),
    "x if x < y else y": lambda b, x, y: b.select(b.flt(x, y), x, y),
    "x if 0 < x else 0": lambda b, x, y: b.select(b.flt(0, x), x, 0),
    "min(x, y)": lambda b, x, y: b.fmin(x, y),
    "max(x, 0)": lambda b, x, y: b.fmax(x, 0),
    "saturate(x)": lambda b, x, y: b.fmin(b.fmax(x, 1e-3), 1),
    "is_nan(x * y)": lambda b, x, y: b.is_nan(b.fmul(x, y)),
    "floor": lambda b, x, y: b.floor(x),
    "ceil": lambda b, x, y: b.ceil(x),
    "trunc": lambda b, x, y: b.ftrunc(x),
    "rint": lambda b, x, y: b.rint(x),
    "x - floor(x)": lambda b, x, y: b.fsub(x, b.floor(x)),
    "through a half": lambda b, x, y: through(b, F16, x),
    "through a bfloat": lambda b, x, y: through(b, BF16, x),
    "through a float": lambda b, x, y: through(b, F32, x),
    "through an integer": lambda b, x, y: b.stof(b.ftos(x, I32), x.type),
    "an integer through a float": lambda b, x, y: b.ftos(b.stof(b.resize(b.bits(x), I32), x.type), I32),
}


@cache
def tempting_module(type):
    """Thread i reads row i of `pairs`, and writes row i of `out`. Also gives the type of each column."""
    b, pairs, out = Builder(), buffer("pairs", writable=False), buffer("out")
    row = b.builtin(Builtin.GLOBAL_ID)
    x, y = b.load(pairs, row, Access(2 * type.size), type, 2)
    with b.flagged(PRECISE):
        results = [each(b, x, y) for each in TEMPTATIONS.values()]
    results = [b.zext(each, I32) if each.type is I1 else each for each in results]
    for column, each in enumerate(results):
        b.store(out, row, Access(8 * len(results), 8 * column), each)
    return make_module(b, [pairs, out]), [each.type for each in results]


@np.errstate(all="ignore")
def given_in_to(device, type):
    """The temptations whose results differ from the interpreter's, each with an example."""
    generator, (module, types) = np.random.default_rng(0), tempting_module(type)
    pairs = np.vstack(
        [np.stack(edge_combinations((type, type)), 1), random_values(generator, type, 1000).reshape(-1, 2)]
    )
    if type is not F16:
        # Some GPUs flush denormals, and nothing makes them keep them.
        pairs = pairs[~((abs(pairs) > 0) & (abs(pairs) < 1e-15) | (abs(pairs) > 1e20) & np.isfinite(pairs)).any(1)]

    def columns(device):
        out = np.zeros((len(pairs), len(types)), np.uint64)
        run(module, {"pairs": pairs, "out": out}, threads=len(pairs), device=device)
        return [column.astype(f"u{each.size}").view(each.dtype) for column, each in zip(out.T, types, strict=True)]

    return {
        name: f"{pairs[at]} gave {got[at]}, not {wanted[at]}"
        for name, got, wanted in zip(TEMPTATIONS, columns(device), columns("check"), strict=True)
        for at in differences(got, wanted)[:1]
    }


@pytest.mark.parametrize(("name", "type"), GPU_FLOATS, ids=str)
def test_no_driver_gives_in(name, type):
    assert given_in_to(need_device(name), type) == {}


@pytest.mark.parametrize("type", [F16, F32, F64], ids=str)
def test_nor_after_spirv_opt(type, optimised):
    assert given_in_to("vulkan", type) == {}


@pytest.mark.parametrize("type", [F16, F32, F64], ids=str)
def test_nor_without_float_controls(type, monkeypatch):
    leave_off(monkeypatch, [feature for features in FLOAT_CONTROLS.values() for feature in features.values()])
    assert given_in_to("vulkan", type) == {}
