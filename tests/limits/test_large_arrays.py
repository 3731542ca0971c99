"""Arrays past 2 GiB. Few of their pages are ever written, so they take little memory."""

import numpy as np
import pytest
from support.simulated_gpu import simulated_gpu

import anylane as al

BYTES = 3 * 10**9


@al.kernel(group_size=64)
def add_up(x, total: al.Array[al.u32], each: int):
    first, own = al.group_id(0) * 64 * each + al.local_id(0), al.u32(0)
    for i in range(first, min(first + 64 * each, len(x)), 64):
        own += al.u32(x[i])
    al.atomic.add(total, 0, own)


@al.kernel
def swap_ends(x):
    i = al.global_id(0)
    x[i], x[len(x) - 1 - i] = x[len(x) - 1 - i], x[i] + x[len(x) + i]


def test_a_sum_of_three_gigabytes():
    x, total = np.zeros(BYTES // 4, np.uint32), np.zeros(1, np.uint32)
    x[[0, 2**29 - 1, 2**29, -1]] = 1, 20, 300, 4000
    add_up.launch([x, total, 4096], groups=-(-len(x) // (64 * 4096)))
    assert total[0] == 4321


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.int64])
@pytest.mark.parametrize("step", [1, 3, -1])
def test_the_far_end_is_reached_and_nothing_past_it(dtype, step):
    x = np.zeros(BYTES // np.dtype(dtype).itemsize, dtype)[::step]
    x[:20], x[-20:] = range(20), range(20, 40)
    swap_ends.launch([x], threads=20)
    assert [*x[:20], *x[-20:]] == [*range(39, -1, -1)]


def test_on_the_simulated_gpu(monkeypatch):
    with simulated_gpu(memory=2**32):
        monkeypatch.setattr("anylane.runtime.cuda.memory.CudaMemory.clear", lambda _: None)
        x = al.empty(BYTES // 4, np.float32, "cuda")
        x[:2], x[-2:] = 0, (7, 8)
        swap_ends.launch([x], threads=2, device="cuda")
        assert x[:2].numpy().tolist() == [8, 7] and not x[-2:].numpy().any()


@pytest.mark.parametrize(
    ("size", "dtype", "device"), [(BYTES, np.uint8, "cpu"), (2**32, np.int64, "cpu"), (BYTES, np.int64, "check")]
)
def test_what_is_out_of_reach_is_refused(size, dtype, device):
    with pytest.raises(al.LaunchError, match="reach"):
        swap_ends.launch([np.zeros(size, np.uint8).view(dtype)], threads=1, device=device)
