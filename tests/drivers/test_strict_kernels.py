"""Python kernels without fast maths give NumPy's floats on every device, and fast ones pay nothing for that."""

import numpy as np
import pytest
from support import assert_valid_wgsl
from support.ir import assert_same_bits
from support.rounding import hard_operands

import anylane as al
from anylane.ir import F16, F32, F64, ops


@al.kernel
def compensated_sum(x: al.Array[al.f32], out: al.Array[al.f32]):
    total = lost = 0.0
    for each in x:
        term = each - lost
        larger = total + term
        lost = (larger - total) - term
        total = larger
    out[0] = total


def test_a_compensated_sum_keeps_what_a_plain_one_loses(device):
    x, out = np.float32([2**24] + [1] * 1000), np.zeros(1, np.float32)
    compensated_sum.launch([x, out], threads=1, device=device)
    assert out[0] == 2**24 + 1000


@al.kernel
def there_and_back(x: al.Array[al.f32], n: al.Array[al.i32]):
    x[0], n[0] = al.f32(al.f16(x[0])), al.i32(al.f32(n[0]))


@pytest.mark.parametrize("fast_math", [False, True])
def test_a_conversion_rounds_though_the_next_one_undoes_it(device, fast_math):
    x, n = np.float32([2049]), np.int32([2**24 + 1])
    there_and_back.launch([x, n], threads=1, device=device, fast_math=fast_math)
    assert x[0] == 2048 and (fast_math or n[0] == 2**24)


@al.kernel
def over(x: al.Array[al.f32], divisor: al.Const[float]):
    x[al.global_id(0)] /= divisor


@pytest.mark.parametrize(("divisor", "fast_math"), [(0.0, True), (-0.0, False), (8.0, False), (0.25, False)])
@np.errstate(all="ignore")
def test_division_by_a_constant(device, divisor, fast_math):
    x = np.float32([3, -3, 0]) if fast_math else hard_operands(ops.SQRT, F32, 100)[0].copy()
    expected = x / np.float32(divisor)
    over.launch([x, divisor], threads=len(x), device=device, fast_math=fast_math)
    assert_same_bits(x, expected)


@al.kernel
def divide_and_root(x: al.Array, y: al.Array, z: al.Array):
    i = al.global_id(0)
    x[i], y[i] = x[i] / y[i], al.sqrt(z[i])


@pytest.mark.parametrize("type", [F16, F32, F64], ids=str)
@np.errstate(all="ignore")
def test_quotients_and_roots_are_numpys(device, type):
    if (device, type) == ("webgpu", F64):
        pytest.skip("WGSL has no doubles")
    x, y = (each.copy() for each in hard_operands(ops.FDIV, type))
    z = np.resize(hard_operands(ops.SQRT, type)[0], len(x))
    expected = x / y, np.sqrt(z)
    divide_and_root.launch([x, y, z], threads=len(x), device=device)
    assert_same_bits(x, expected[0])
    assert_same_bits(y, expected[1])


@al.kernel
def mixture(x: al.Array[al.f32]):
    i = al.global_id(0)
    x[i] = al.fma(al.sqrt(x[i]), x[i + 1] ** x[i + 2], x[i] / x[i + 3] - x[i + 4] * 0)


def test_only_strict_code_is_hidden():
    strict, fast = (mixture.emit("wgsl", fast_math=each) for each in (False, True))
    assert_valid_wgsl(strict.code)
    for helper in ("opaque_f32", "divide_f32", "square_root_f32", "fused_f32"):
        assert helper in strict.code and helper not in fast.code
    assert not any("reorder" in note or "last place" in note for note in strict.notes)
    assert any("reorder" in note for note in fast.notes)
