"""The functions of `math` that are written as helpers, against Python's own."""

import math
from itertools import product

import numpy as np
import pytest

import anylane as al

SPECIAL = [0.0, -0.0, 1.0, 2.0, -1.0, 0.5, -2.5, 3.0, 1e-40, 5e-324, 1e30, math.inf, -math.inf, math.nan]


def computed(function, *arrays):
    @al.kernel
    def apply(out, columns):
        i = al.global_id(0)
        out[i] = function(*[columns[k, i] for k in range(len(arrays))])

    out = np.zeros_like(arrays[0])
    apply.launch([out, np.stack(arrays)], threads=len(out))
    return out


def expected(function, *arrays):
    """NaN where Python raises."""

    def one(*numbers):
        try:
            return function(*numbers)
        except (ValueError, OverflowError):
            return math.nan

    with np.errstate(all="ignore"):
        return np.array([one(*numbers) for numbers in zip(*arrays, strict=True)]).astype(arrays[0].dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "function",
    [
        np.nextafter,
        math.remainder,
        lambda x, y: math.frexp(x)[0],
        lambda x, y: math.frexp(y)[1],
        lambda x, y: math.isclose(x, y, rel_tol=0.5),
    ],
)
def test_exact_functions(function, dtype):
    x, y = np.array(list(product([*SPECIAL, 7.5, 1.5, 1023.99999, 0.2499999], repeat=2)), dtype).T
    assert list(map(repr, computed(function, x, y))) == list(map(repr, expected(function, x, y)))


@pytest.mark.parametrize("function", [math.gcd, math.lcm, lambda x, y: math.isqrt(abs(x) * (2**54 + y))])
def test_integer_functions(function):
    x, y = np.array(list(product([0, 1, -1, 4, 12, -18, 97, 255, 256], repeat=2)), np.int64).T
    assert computed(function, x, y).tolist() == expected(function, x, y).tolist()


def test_distances():
    x, y, z = np.float64([[2, 1], [3, 4], [6, 8]])
    assert computed(math.hypot, x, y, z) == pytest.approx([7, 9], rel=1e-15)
    assert computed(lambda x, y: math.dist((x, y), (5, 7)), x, y) == pytest.approx([5, 5], rel=1e-15)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 2e-7), (np.float64, 1e-13)])
@pytest.mark.parametrize("function", [math.erfc, math.gamma, math.lgamma])
def test_special_functions(function, dtype, error):
    x = np.concatenate([SPECIAL, np.linspace(-170, 171, 999), np.linspace(-6, 26, 999)]).astype(dtype)
    got, wanted = computed(function, x), expected(function, x)
    refused = np.isnan(wanted)
    assert not np.isfinite(got[refused]).any()
    floor = 1e-13 if function is math.lgamma else np.finfo(dtype).tiny
    np.testing.assert_allclose(got[~refused], wanted[~refused], rtol=error, atol=floor)


def test_literals_mix_with_values():
    x = np.float16([4])
    assert computed(lambda x: np.nextafter(0, x), x) == np.nextafter(np.float16(0), x)
    assert computed(lambda x: np.gcd(4, 6) + math.hypot(3, 4) + math.gamma(x), x) == 13
    assert computed(lambda x: math.gcd(12, x) + (x & ~7), np.uint8([250])) == 250


def test_a_mistake_is_shown_at_the_call():
    with pytest.raises(al.KernelError, match=r"gcd\(\) cannot take f32, 2") as caught:
        computed(lambda x: math.gcd(x, 2), np.float32([4]))
    assert caught.value.file == __file__
