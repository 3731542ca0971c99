"""A launch that repeats an earlier one is replayed, which must give the same results and the same errors."""

import weakref

import numpy as np
import pytest
from support import load_fixture

import anylane as al


@pytest.fixture
def scale():
    program = load_fixture("api/scale")

    def launch(source, result, factor=2, threads=8):
        program.launch({"b0": {"factor": factor}, "t0": source, "result": result}, threads=threads)
        return result

    for _ in range(2):
        launch(np.ones(8, np.float32), np.zeros(8, np.float32))
    return launch


def test_new_arrays_sizes_and_numbers_are_used(scale):
    source = np.arange(5, dtype=np.float32)
    assert scale(source, np.full(8, 7, np.float32), 3).tolist() == [0, 3, 6, 9, 12, 0, 0, 0]
    assert scale(source, np.zeros(8, np.float32), threads=[2]).tolist() == [0, 2, 0, 0, 0, 0, 0, 0]
    assert scale(source.tobytes(), np.zeros(2, np.float32)).tolist() == [0, 2]
    assert scale(source[:0], np.ones(2, np.float32)).tolist() == [0, 0]
    assert scale(source, source).tolist() == [0, 2, 4, 6, 8]


@pytest.mark.parametrize(
    ("choose", "cause"),
    [
        (lambda x: (x[:8], x[1:9]), "partly overlap"),
        (lambda x: (x[::2], x.copy()), "not C-contiguous"),
        (lambda x: (x.reshape(4, 4).T, x.copy()), "not C-contiguous"),
        (lambda x: (x[:8], np.frombuffer(x[:8].tobytes(), x.dtype)), "read-only"),
        (lambda x: (x, x.tobytes()), "read-only"),
        (lambda x: (x, x.astype(object)), "Python objects"),
        (lambda x: (x, x.astype(float)), "not float64"),
        (lambda x: (x, x.copy(), "two"), "factor"),
    ],
)
def test_mistakes_are_still_named(scale, choose, cause):
    with pytest.raises(al.LaunchError, match=cause):
        scale(*choose(np.zeros(16, np.float32)))


def test_a_size_that_changes_in_place_is_read_again(scale):
    class Count:
        """Like a tensor of one number, it is hashed by its identity."""

        def __index__(self):
            return self.value

    count = Count()
    for threads in (count, (count, 1)):
        for count.value in (2, 5):
            assert scale(np.ones(8, np.float32), np.zeros(8, np.float32), 1, threads).sum() == count.value


@al.kernel
def shifted(source: al.Array[al.f32], result: al.Array[al.f32], factor):
    i = al.global_id(0)
    result[i] = source[i] * factor


@pytest.mark.parametrize("place", [np.asarray, lambda x: al.to_device(x, "cpu")])
def test_views_that_move_and_numbers_that_compare_equal(place):
    source = np.arange(1, 41, dtype=np.float32)
    for factor in (0.0, -0.0, 1, True, np.float32(2), np.float32(2).view(np.int32), 0.0):
        for start in range(4):
            result = place(np.full(40, 7, np.float32))
            shifted.launch([place(source)[start : start + 8], result[2 * start :][:8], factor], threads=8)
            expected = np.full(40, 7, np.float32)
            expected[2 * start :][:8] = source[start : start + 8] * factor
            assert np.asarray(result).tobytes() == expected.tobytes()


@pytest.mark.parametrize("distance", [-8, -7, -1, 1, 7, 8])
def test_overlap_is_found_to_the_element(distance):
    x = np.arange(32, dtype=np.float32)
    for _ in range(2):
        shifted.launch([x[:8], x[:8].copy(), 1], threads=8)
    args = [x[12:20], x[12 + distance :][:8], 1]
    if abs(distance) < 8:
        with pytest.raises(al.LaunchError, match="partly overlap"):
            shifted.launch(args, threads=8)
    else:
        shifted.launch(args, threads=8)
        assert args[1].tolist() == [*range(12, 20)]


def test_a_changed_closure_a_freed_array_and_a_recording_are_noticed():
    @al.kernel
    def fill(x):
        x[al.global_id(0)] = value

    x = al.zeros(2)
    for value in (1, 1, 1, 2, 2, 2):
        fill.launch([x], threads=2)
        assert x.numpy().tolist() == [value] * 2
    x[:] = 0
    with al.record("cpu"):
        fill.launch([x], threads=2)
    assert not x.numpy().any()
    x.free()
    with pytest.raises(al.LaunchError, match="freed"):
        fill.launch([x], threads=2)


def test_no_array_is_kept_alive(scale):
    for _ in range(3):
        alive = weakref.ref(scale(np.ones(5, np.float32), np.zeros(5, np.float32)))
        assert alive() is None


@al.kernel
def shift(out: al.Array[al.f32], by: al.Vector[al.f32, 2], source: al.Array[al.f32]):
    out[al.global_id(0)] = source[al.global_id(0)] + by[0]


def test_an_array_that_is_also_under_an_unused_key_is_told_from_it():
    out, first, second = np.zeros(2, np.float32), np.ones(2, np.float32), np.full(2, 2, np.float32)
    for source in (first, first, first, second):
        shift.launch(al.Arguments(original=first, source=source, by=(0, 0), out=out), threads=2)
        assert out.tolist() == source.tolist()


def test_an_array_that_is_also_given_as_numbers_is_read_each_time():
    out, both = np.zeros(2, np.float32), np.zeros(2, np.float32)
    for count in range(4):
        both[:] = count
        shift.launch([out, both, both], threads=2)
        assert out.tolist() == [2 * count] * 2
