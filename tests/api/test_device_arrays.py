"""Arrays that stay on a device, and DLPack."""

import copy
import gc
import pickle
import weakref

import ml_dtypes
import numpy as np
import pytest
from support import load_fixture

import anylane as al
from anylane.runtime import dlpack
from anylane.runtime.textures import size_of


def scale(source, result, device, threads=5):
    load_fixture("api/scale").launch(
        {"b0": {"factor": 2}, "t0": source, "result": result}, threads=threads, device=device
    )


class Tensor:
    """Another library's tensor. On the simulated GPU, whose addresses are the host's, it can pose as CUDA's."""

    def __init__(self, array, device=(dlpack.CUDA, 0), versioned=True):
        self.array, self.device, self.versioned, self.streams = array, device, versioned, []

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, stream=None, **options):
        if options and not self.versioned:
            raise TypeError("unexpected keyword")
        self.streams.append(stream)
        return dlpack.give(self.array, self.device, options.get("max_version"))


def test_an_array_stays_between_launches(place):
    original = np.arange(7, dtype=np.float32)
    first, second = al.to_device(original, place), al.to_device(np.zeros(7, np.float32), place)
    scale(first, second, place, threads=7)
    scale(second, second, place)
    scale(second, host := np.zeros(7, np.float32), place)
    assert second.numpy().tolist() == [0, 4, 8, 12, 16, 10, 12]
    assert host.tolist() == [0, 8, 16, 24, 32, 0, 0]
    first.assign(3)
    assert (np.asarray(first) == 3).all() and (original == np.arange(7)).all()


@pytest.mark.parametrize(
    "array",
    [np.arange(15, dtype=np.int8).reshape(3, 5).T, np.zeros((0, 3)), np.array(2.5), np.ones(3, "i2,f4")],
    ids=["transposed", "empty", "scalar", "structured"],
)
def test_a_round_trip(place, array):
    moved = al.to_device(array, place)
    assert (moved.device, moved.shape, moved.dtype) == (place, array.shape, array.dtype)
    np.testing.assert_array_equal(moved.copy().numpy(), array, strict=True)


def test_constants_may_be_on_the_device(place):
    factor, source = al.to_device(np.float32([3]), place), al.to_device(np.ones(2, np.float32), place)
    load_fixture("api/scale").launch({"b0": factor, "t0": source, "result": source}, threads=2, device=place)
    assert source.numpy().tolist() == [3, 3]


def test_an_array_on_another_device_is_refused(driver):
    array = al.to_device(np.ones(5, np.float32), "cuda")
    with pytest.raises(
        al.LaunchError, match=r'source.* is on cuda; launch with device="cuda", or .*to_device\(array, "cpu"\)'
    ):
        scale(array, np.zeros(5, np.float32), "cpu")
    assert al.to_device(array, "cpu").numpy().tolist() == [1] * 5
    with pytest.raises(al.LaunchError, match="move it to the CPU or to cuda:0"):
        scale(Tensor(np.ones(5, np.float32), (dlpack.CUDA, 1)), array, "cuda")


@pytest.mark.parametrize("versioned", [True, False])
def test_a_cuda_tensor_is_used_where_it_is(driver, versioned):
    data = np.ones(9, np.float32)
    tensor = Tensor(data[1:], versioned=versioned)
    scale(tensor, tensor, "cuda")
    assert data.tolist() == [1, 2, 2, 2, 2, 2, 1, 1, 1]
    assert set(tensor.streams) == {1}
    assert not any("Memcpy" in call for call in driver.calls)
    order = [call for call in driver.calls if "Synchronize" in call or "Launch" in call]
    assert order == ["cuCtxSynchronize", "cuLaunchKernel", "cuStreamSynchronize"]


def test_tensors_that_do_not_fit_are_refused(driver):
    data = np.ones(10, np.float32)
    with pytest.raises(al.LaunchError, match="not C-contiguous"):
        scale(Tensor(data[::2]), data, "cuda")
    data.flags.writeable = False
    with pytest.raises(al.LaunchError, match="read-only"):
        scale(data, Tensor(data), "cuda")


def test_a_strided_tensor_keeps_its_layout():
    data = np.arange(12.0).reshape(3, 4)
    array = al.to_device(Tensor(data[::-1, 1::2], (dlpack.CPU, 0)), "cpu")
    assert array.numpy().tolist() == [[9, 11], [5, 7], [1, 3]]
    array.assign(0)
    assert data.ravel().tolist() == [0, 0, 2, 0, 4, 0, 6, 0, 8, 0, 10, 0]


def test_numpy_shares_a_cpu_array_and_keeps_it_alive():
    array = al.to_device(np.ones(5, np.float32), "cpu")
    view = np.from_dlpack(array)
    scale(array, array, "cpu")
    memory = weakref.ref(array._lease.memory)
    del array
    gc.collect()
    assert view.tolist() == [2] * 5 and memory() is not None
    del view
    assert memory() is None


def test_a_cuda_array_is_exported_as_one(driver):
    array = al.to_device(np.array([1.5, -2], ml_dtypes.bfloat16), "cuda")
    assert array.__dlpack_device__() == (dlpack.CUDA, 0)
    with pytest.raises((BufferError, RuntimeError), match="device"):
        np.from_dlpack(array)
    taken = dlpack.take(array)
    assert (taken.dtype, taken.tolist()) == (ml_dtypes.bfloat16, [1.5, -2])
    assert taken.ctypes.data in driver.allocations


def repickled(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, repickled])
def test_a_copied_or_pickled_array_has_memory_of_its_own(place, duplicate):
    original = al.to_device(np.float32([1, 2, 3]), place)
    other = duplicate(original[::-1])
    scale(other, other, place, threads=2)
    assert (other.device, other.numpy().tolist(), original.numpy().tolist()) == (place, [6, 4, 1], [1, 2, 3])


def test_a_pickled_texture_has_memory_of_its_own(place):
    levels = [np.full((side, side), side, np.float32) for side in (2, 1)]
    original = al.to_device(al.Texture(levels, "r32float"), place)
    other, view = repickled([original, original.level(1)])
    scale(other.levels[0], other.levels[0], place, threads=4)
    assert (other.device, other.format, view.numpy().tolist()) == (place, "r32float", [[1]])
    assert (other.numpy().tolist(), original.numpy().tolist()) == ([[4, 4]] * 2, [[2, 2]] * 2)


@pytest.mark.parametrize("where", [None, "cpu"])
def test_a_pickled_compressed_texture_keeps_its_size(where):
    texture = al.Texture([np.zeros((side, side, 8), np.uint8) for side in (2, 1, 1)], "bc1-rgba-unorm", size=(5, 5))
    other = repickled(al.to_device(texture, where) if where else texture)
    assert (other.device, other.format, size_of(other)) == (where, "bc1-rgba-unorm", size_of(texture))


def test_comparisons_are_of_the_elements(place):
    x = al.to_device(np.int32([0, 5]), place)
    assert [x[0] == 0, x[0] != 0, x[1] > 4, x[1] >= 6, x[0] < x[1], x[1] <= 4] == [True, False] * 3
    assert (x == x[::-1]).tolist() == [False, False]


def test_an_array_that_is_too_large_is_refused():
    with pytest.raises(al.DeviceError, match="no room"):
        al.zeros(2**48 - 1, np.uint8)
