"""A large helper that is called from many places is compiled once."""

import numpy as np
import pytest

import anylane as al

ROUNDS, CALLS = 3, 8


@pytest.fixture(autouse=True)
def _small_budget(monkeypatch):
    """Lavapipe inlines everything, and takes seconds over a kernel that is really past the budget."""
    monkeypatch.setattr("anylane.passes.cleanup.inline.BUDGET", 300)


@al.function
def scramble(table, log, value, key):
    """It reads, writes, loops, returns early and asks for its position."""
    for step in al.unroll(range(ROUNDS)):
        value = (value * 31 + table[(value + key + step) & 15]) & 0xFFFF
        value ^= value >> 3
    for tries in range(value & 7):
        if table[(value + tries) & 15] & 3 == 0:
            return value + tries, 0.5
    log[al.global_id(0)] += value
    return value, 2


@al.kernel
def scrambled(table: al.Array[al.i32], log: al.Array[al.i32], out: al.Array[al.i32], weights: al.Array[al.f32]):
    i = al.global_id(0)
    value, total = i, al.f32(0)
    for k in al.unroll(range(CALLS)):
        if (value + k) % 5:
            value, weight = scramble(table, log, value, 1000 + k)
            total += weight
    out[i], weights[i] = value, total


def in_python(table, value):
    log = total = 0
    for k in range(CALLS):
        if (value + k) % 5:
            for step in range(ROUNDS):
                value = (value * 31 + table[(value + 1000 + k + step) & 15]) & 0xFFFF
                value ^= value >> 3
            hits = [tries for tries in range(value & 7) if table[(value + tries) & 15] & 3 == 0]
            value, log, total = (value + hits[0], log, total + 0.5) if hits else (value, log + value, total + 2)
    return log, value, total


def test_results(any_device):
    table = np.random.default_rng(0).integers(0, 1000, 16, np.int32)
    log, out, weights = np.zeros(100, np.int32), np.zeros(100, np.int32), np.zeros(100, np.float32)
    scrambled.launch([table, log, out, weights], threads=100, device=any_device)
    assert list(zip(log, out, weights, strict=True)) == [in_python(table.tolist(), i) for i in range(100)]


@pytest.mark.parametrize(
    ("target", "definition", "call"),
    [("wgsl", "fn scramble", "= scramble"), ("llvm", "define internal", "call fastcc"), ("ptx", ".func", "call.uni")],
)
def test_the_code_has_a_function(target, definition, call):
    code = scrambled.emit(target).code
    assert definition in code
    assert code.count(call) >= CALLS - 4


@al.function
def blur(x, i):
    return sum([x[i + k] * (k + 1) for k in range(8)])


@al.kernel
def blurred(x: al.Array[al.i32], out: al.Array[al.i32], count: al.Const[int]):
    i = al.global_id(0)
    out[i] = sum([blur(x, i * (k + 1)) for k in range(count)])


def test_a_few_calls_are_inlined():
    assert "call_reading" not in blurred.specialize({"count": 5}).emit("ir").code
    assert "call_reading" in blurred.specialize({"count": 20}).emit("ir").code


def test_a_finding_names_the_line_in_the_helper():
    with pytest.raises(al.CheckError) as caught:
        blurred.launch([np.ones(20 * 3, np.int32), np.zeros(4, np.int32), 20], threads=4, device="check")
    (finding,) = caught.value.findings
    assert f":{blur.definition.python.__code__.co_firstlineno + 2}" in finding.message
