"""A launch that repeats an earlier one takes a shortcut, which must give the same results and the same errors."""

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
        (lambda x: (x, np.frombuffer(x.tobytes(), x.dtype)), "read-only"),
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
