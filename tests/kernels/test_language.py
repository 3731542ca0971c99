"""What the statements, types and values of a kernel mean."""

import math
from typing import TypeVar

import numpy as np
import pytest
from support.edge_values import edge_values

import anylane as al
from anylane.language.types import SCALAR_TYPES

T = TypeVar("T")
PARTICLE = np.dtype([("position", "f4", 3), ("mass", "f4"), ("kind", "u1")])


def values_of(helper, *arrays, dtype=np.float64):
    """What a helper gives for each element, or for each thread's number."""

    @al.kernel
    def apply(out, x):
        i = al.global_id(0)
        out[i] = helper(x[i])

    (x,) = arrays or [np.arange(4, dtype=np.int32)]
    out = np.zeros(len(x), dtype)
    apply.launch([out, x], threads=len(x), device="check")
    return out.tolist()


@pytest.mark.parametrize(
    ("expression", "dtype", "result"),
    [
        (lambda x: x * 0.1, al.f32, al.f32),
        (lambda x: x * 0.1, al.f16, al.f16),
        (lambda x: x + 1, al.u8, al.u8),
        (lambda x: x * 0.5, al.i32, al.f32),
        (lambda x: x / x, al.i32, al.f32),
        (lambda x: x + al.f16(1), al.i8, al.f16),
        (lambda x: x + al.f16(1), al.i16, al.f32),
        (lambda x: x + al.i32(1), al.u8, al.i32),
        (lambda x: x + al.i16(1), al.i8, al.i16),
        (lambda x: x + al.bf16(1), al.f16, al.f32),
        (lambda x: x + np.float64(1), al.f32, al.f64),
        (lambda x: x << int(al.i32(1)), al.u32, al.u32),
        (lambda x: x + 1, al.bool_, al.i32),
        (lambda x: math.floor(x), al.f32, al.i32),
        (lambda x: al.floor(x), al.f32, al.f32),
        (lambda x: al.sqrt(x), al.i32, al.f32),
    ],
)
def test_types_stay_within_32_bits_on_32_bit_data(expression, dtype, result):
    assert values_of(lambda x: expression(x).dtype == result, np.ones(1, dtype), dtype=bool) == [True]


def test_conversions_wrap_integers_and_saturate_floats():
    assert values_of(al.u8, np.array([-1, 256, 300], np.int32)) == [255, 0, 44]
    assert values_of(al.i8, np.array([-1.9, 300, -np.inf, np.nan], np.float32)) == [-1, 127, -128, 0]
    assert values_of(lambda x: al.bitcast(x, al.u32), np.array([1, -2], np.float32)) == [0x3F800000, 0xC0000000]


@pytest.mark.parametrize("source", SCALAR_TYPES.values(), ids=str)
def test_calling_a_type_converts_as_in_plain_python(source):
    @al.kernel
    def convert(x, out):
        for target in targets:
            out[al.global_id(0)][target.name] = target(x[al.global_id(0)])

    targets, x = list(SCALAR_TYPES.values()), edge_values(source.held_as).view(source.dtype)
    out = np.zeros(len(x), [(str(target), target.dtype) for target in targets])
    convert.launch([x, out], threads=len(x), device="check")
    for target in targets:
        # ml_dtypes rounds twice on its way to bf16.
        slack = 2**-7 if target is al.bf16 else 0
        np.testing.assert_allclose(
            out[str(target)].astype(np.longdouble), target(x).astype(np.longdouble), slack, err_msg=str(target)
        )


def test_a_python_float_keeps_all_its_digits_beside_doubles():
    @al.kernel
    def step(x, dt):
        half = 0.5 * dt
        total = 0.0
        for value in x:
            total += value * math.sqrt(half) + 0.1
        x[0] = total

    x = np.array([1.0, 2.0])
    step.launch([x, 0.3], threads=1)
    assert x[0] == (math.sqrt(0.15) + 0.1) + (2 * math.sqrt(0.15) + 0.1)


def test_a_python_float_needs_no_doubles_beside_floats(device):
    @al.kernel
    def decay(x, rate):
        factor = 1.0
        for _ in range(al.global_id(0)):
            factor *= 1 - rate
        x[al.global_id(0)] *= factor

    x = np.ones(3, np.float32)
    decay.launch([x, 0.5], threads=3, device=device)
    assert x.tolist() == [1, 0.5, 0.25]


def test_a_total_that_starts_as_a_literal_takes_the_type_of_its_terms():
    @al.kernel
    def add_up(x, out):
        total = 0
        for value in x:
            total += value
        out[0] = total

    for x in np.full(3, 80, np.uint8), np.full(3, 2**40, np.uint64), np.full(3, 0.5, np.float16):
        out = np.zeros(1)
        add_up.launch([x, out], threads=1, device="check")
        assert out[0] == 3 * x[0].item()
    with pytest.raises(al.KernelError, match=r"has become u8 .* and now wraps; widen each u8 with int"):
        add_up.launch([np.full(3, 200, np.uint8), out], threads=1, device="check")


@al.function
def walks(x):
    total = 0
    for position, value in enumerate(x, 1):
        total = total * 3 + position * value
    for value, count in zip(reversed(x), range(9, x[0], -2), strict=False):
        total = total * 2 + value * count
    for count in reversed(range(x[0], 9, 4)):
        total -= count
    return total + sum(x[k] * k for k in range(2)) + len(range(x[0], 20, 3))


@al.function
def reductions(x):
    total = sum(x[k] * k for k in range(x[0] % 4)) + sum(x, 10) + sum(value > 1 for value in x)
    return (
        total * max(x)
        - min(a - b for a, b in zip(x, reversed(x), strict=True))
        + any(x[k] > 4 for k in range(len(x)))
        + all(x)
    )


@al.function
def search(x):
    for i in range(len(x)):
        if x[i] > 4:
            found = i
            break
    else:
        found = -1
    return found


@al.function
def long_steps(x):
    count = 0
    for _ in range(x[0], 2**31 - 1, 2**30):
        count += 1
    return count


@pytest.mark.parametrize("helper", [walks, reductions, search, long_steps])
def test_loops_give_what_python_does(helper):
    @al.kernel
    def by_row(rows, out):
        out[al.global_id(0)] = helper(rows[al.global_id(0)])

    rows, out = np.array([[1, 2, 3], [6, 0, 5], [9, 9, 9], [0, 7, 1]], np.int32), np.zeros(4, np.int32)
    by_row.launch([rows, out], threads=4, device="check")
    assert out.tolist() == list(map(helper, rows.tolist()))


def test_the_functions_of_python_and_math_work():
    @al.function
    def mixture(x):
        low, high = divmod(x, 1.5)
        return (
            abs(-x)
            + min(x, 2, low)
            + max(high, 0.25)
            + round(x)
            + math.hypot(x, 2)
            + math.log(x, 3)
            + math.pi * math.modf(-x)[0]
        )

    x = np.array([0.5, 2.5, 3.25, 7])
    assert values_of(mixture, x) == pytest.approx(list(map(mixture, x.tolist())), rel=1e-14)


def test_a_helper_computes_in_plain_python_as_in_a_kernel():
    @al.function
    def scramble(x: al.u32) -> al.u32:
        return al.reverse_bits(x * 0x9E3779B9) ^ al.saturating_sub(x, 2) + al.leading_zeros(x)

    assert values_of(scramble) == [scramble(x) for x in range(4)]


def test_vectors(device):
    @al.kernel
    def shade(points: al.Array[al.Vector[al.f32, 4]], light: al.Vector[al.f32, 3], out: al.Array[al.f32, 2]):
        i = al.global_id(0)
        point = points[i].copy()
        point.w = al.dot(point.xyz, light)
        point[i % 3] = -1
        points[i] = al.where(point > 9, 9, point * 2)
        out[i] = al.cross(point.zyx, light)

    points, light = np.arange(16, dtype=np.float32).reshape(4, 4), np.array([1, 0, 0.5], np.float32)
    expected, out = points.copy(), np.zeros((4, 3), np.float32)
    expected[:, 3] = expected[:, :3] @ light
    expected[range(4), [0, 1, 2, 0]] = -1
    shade.launch([points, light, out], threads=4, device=device)
    assert np.array_equal(points, np.where(expected > 9, 9, expected * 2))
    assert np.array_equal(out, np.cross(expected[:, 2::-1], light))


def test_a_slice_is_one_wide_load_and_shorter_at_the_end(device):
    @al.kernel
    def sums(x: al.Array[al.f32], out: al.Array[al.f32]):
        i = al.global_id(0)
        out[i] = x[4 * i : 4 * i + 4].sum()

    out = np.zeros(3, np.float32)
    sums.launch([np.arange(10, dtype=np.float32), out], threads=3, device=device)
    assert out.tolist() == [6, 22, 17]
    assert any(line.count("f32") == 4 and "load @x" in line for line in sums.emit("ir").code.splitlines())


def test_structs_with_unaligned_fields(device):
    @al.kernel
    def drift(particles: al.Array[PARTICLE], wind: PARTICLE):
        i = al.global_id(0)
        particle = particles[i]
        particle.position += wind.position * particle["mass"]
        particles[i] = particle
        particles[i].kind += wind.kind
        particles.mass[i] = i / 2

    particles = np.array([((1, 2, 3), mass, 250) for mass in range(5)], PARTICLE)
    drift.launch([particles, {"position": (1, 0, -1), "mass": 0, "kind": 10}], threads=5, device=device)
    assert particles["position"].tolist() == [[1 + mass, 2, 3 - mass] for mass in range(5)]
    assert particles[["mass", "kind"]].tolist() == [(i / 2, 4) for i in range(5)]


def test_private_arrays_and_constant_tables(device):
    weights = np.array([3, 1, 2], np.int32)

    @al.kernel
    def count(x, out):
        i, bins = al.global_id(0), al.local((2, 3), al.i32)
        bins[:] = 10
        for value in x:
            bins[value % 2, (value + i) % 3] += weights[value % 3]
        out[i] = bins[1][0:3]

    x, out = np.array([1, 2, 3, 7], np.int32), np.zeros((2, 3), np.int32)
    count.launch([x, out], threads=2, device=device)
    assert out.tolist() == [[13, 12, 10], [10, 13, 12]]


def test_a_compile_time_branch_leaves_the_other_arm_uncompiled():
    @al.kernel
    def finish(x: al.Array[T], activation: al.Const = None, doubled: al.Const[bool] = False):
        value = x[0] << 1 if doubled else x[0] + T(1.5)
        x[0] = value if activation is None else activation(value)

    floats, integers = np.array([2.5], np.float32), np.array([3], np.uint8)
    finish.launch([floats, al.sqrt], threads=1, device="check")
    finish.launch({"x": integers, "doubled": True}, threads=1, device="check")
    finish.launch([integers, lambda value: value * 10], threads=1, device="check")
    assert (floats[0], integers[0]) == (2, 70)


@pytest.mark.parametrize("device", ["cpu", "check"])
def test_print_and_assert(device, capsys):
    @al.kernel
    def talk(x):
        i = al.global_id(0)
        print("thread", i, f"has {x[i]:.2f}", i > 0, sep="|")
        assert x[i] < 1, f"{x[i]} is too much"

    with pytest.raises(al.KernelError, match=r"test_language.py:\d+: assertion failed in thread 1: 2.1 is too much"):
        talk.launch([np.array([0.1, 2.1], np.float32)], threads=2, device=device)
    assert capsys.readouterr().out == "thread|0|has 0.10|False\nthread|1|has 2.10|True\n"
    assert any("print" in note for note in talk.specialize({"x": al.Array[al.f32]}).emit("wgsl").notes)
