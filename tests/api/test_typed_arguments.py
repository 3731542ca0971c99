"""No argument is reread as another type, and nothing that a launch leaves out is made up."""

import numpy as np
import pytest
from support import air, load_fixture

import anylane as al

KEYS = "b0", "b1", "t0", "t1", "t2", "t3", "t4", "t5", "t6", "heap0"
PARTICLE = np.dtype([("mass", "f4"), ("charge", "i4")])
ONE = np.float32([1])


@pytest.fixture(scope="module", params=["typed", "typed_stripped"])
def read(request):
    """What the shader makes of one argument, while the others are null."""
    program = load_fixture(f"api/{request.param}")

    def launch(key, value):
        seen = np.zeros(len(KEYS), np.float32)
        program.launch({**dict.fromkeys(KEYS), key: value, "u0": seen}, groups=1)
        assert not np.delete(seen, KEYS.index(key)).any()
        return seen[KEYS.index(key)]

    return launch


@pytest.mark.parametrize("key", ["b0", "t0", "t1", "t2", "t5", "heap0"])
@pytest.mark.parametrize("two", [2, 2.0, np.sqrt(4.0), np.int64(2), np.uint8(2), np.float16(2)])
def test_numbers_take_the_declared_type(read, key, two):
    assert read(key, two) == 2


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("t0", [3, 4], 3),
        ("t1", [-3], -3),
        ("t3", [[1, 2]], 2),
        ("b1", [0, 0, 1, 0, 0, 0, 5], 4),
        ("b1", np.float32([0, 0, 1, 0, 0, 0, 5]), 4),
        ("t0", ONE.tobytes(), 1),
        ("t0", ONE.view(np.uint8), 1),
        ("t0", ONE.view(np.uint32), 1),
        ("t2", np.float16([0, 2]), 2**30),
        ("t2", np.int8([1, 1, 0, 0]), 257),
        ("t3", np.complex64([1 + 2j]), 2),
        ("t4", np.array([(1.5, -2)], PARTICLE), -3),
        ("t4", np.array([(1.5, -2)], PARTICLE)[0], -3),
        ("t6", np.arange(7, 9), 7),
        ("t6", 7, 7),
    ],
)
def test_what_can_be_meant_is_taken(read, key, value, expected):
    assert read(key, value) == expected


@pytest.mark.parametrize("key", ["b0", "b1", "t0", "t1", "t2", "t3", "t4", "t5", "heap0"])
@pytest.mark.parametrize("array", [np.zeros(8), np.arange(8), np.zeros(8, ">f4"), al.to_device(np.zeros(8), "cpu")])
def test_numpys_default_dtypes_are_refused(read, key, array):
    read(key, np.zeros(32, np.uint8))
    with pytest.raises(al.LaunchError, match=r"argument .* holds .*; pass (array.astype|a structured)"):
        read(key, array)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("t0", np.int32([1]), "holds float32, not int32"),
        ("t0", np.uint64([1]), "holds float32, not uint64"),
        ("t5", al.Texture(np.zeros(2), "r32float"), "holds float32, not float64"),
        ("t1", 1.5, "which 1.5 is not"),
        ("t1", 2**40, "is not"),
        ("t0", [[1], [2, 3]], "is not"),
        ("t4", [1, 2], "could be any of those"),
        ("b1", np.ones(6, np.float32), "28 bytes .* not 24"),
        ("b1", 1.0, "28 bytes .* not 4"),
        ("b0", b"", "4 bytes .* not 0"),
    ],
)
def test_what_cannot_be_meant_is_refused(read, key, value, message):
    with pytest.raises(al.LaunchError, match=message):
        read(key, value)


def test_a_null_buffer_drops_writes(device):
    load_fixture("api/scale").launch({"b0": 2, "t0": ONE, "result": None}, threads=1, device=device)
    result = np.ones(1, np.float32)
    load_fixture("api/scale").launch({"b0": 2, "t0": None, "result": result}, threads=1, device=device)
    assert result[0] == 0


def test_a_group_that_cooperates_runs_whole(device):
    x = np.arange(16, dtype=np.uint32)
    load_fixture("api/reverse").launch({"x": x}, threads=11, device=device)
    assert x.tolist() == [*range(7, -1, -1), *range(15, 7, -1)]


def test_metal_has_no_default_group_size():
    body = "%to = getelementptr i32, ptr addrspace(1) %out, i32 %i\nstore i32 1, ptr addrspace(1) %to"
    program = air.kernel([air.buffer("out", 0), air.builtin("thread_position_in_grid", "i")], body)
    out = np.zeros(8, np.uint32)
    with pytest.raises(al.LaunchError, match="give group_size"):
        program.launch([out], groups=1)
    program.launch([out], groups=2, group_size=3)
    assert out.sum() == 6
