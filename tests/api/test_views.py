"""Views of arrays and textures on a device mean what NumPy's do, and bind as just their own elements."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import load_fixture, need_device

import anylane as al
from anylane.api.devices import open_device
from anylane.runtime.arrays import lease_of

VIEWS = {
    "slice": lambda x: x[3:9],
    "row": lambda x: x[-2],
    "column": lambda x: x[:, 1],
    "reversed": lambda x: x[::-2, 1:],
    "transposed": lambda x: x.T,
    "flat": lambda x: x.reshape(-1)[5:18],
    "bytes": lambda x: x.view(np.uint8).reshape(-1)[5:18],
    "halves": lambda x: x.view(np.uint16)[1:, 1::3],
    "element": lambda x: x[4, 2, ...],
    "nothing": lambda x: x[5:5],
}


def numbers():
    return np.arange(36, dtype=np.uint32).reshape(12, 3) * 0x01010101


@al.kernel
def add_one(x):
    """Its last threads are past the end."""
    x[al.global_id(0)] += 1


@al.kernel
def add(total: al.Array[al.f32], x: al.Array[al.f32]):
    total[al.global_id(0)] += x[al.global_id(0)]


@al.kernel
def count(bins: al.Array[al.u32]):
    al.atomic.add(bins, al.global_id(0) % 3, 1)


def scale(source, result, device, factor=2, threads=16):
    args = {"b0": factor, "t0": source, "result": result}
    load_fixture("api/scale").launch(args, threads=threads, device=device, ignore="out_of_bounds")


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_view_reads_and_assigns_as_numpys_does(place, view):
    host, array = numbers(), al.to_device(numbers(), place)
    np.testing.assert_array_equal(view(array).numpy(), view(host), strict=True)
    np.testing.assert_array_equal(view(array).copy().numpy(), view(host), strict=True)
    for values in (7, view(numbers()) // 3, al.to_device(view(numbers()) // 5, place)):
        view(array).assign(values)
        view(host)[...] = values
        assert array.numpy().tolist() == host.tolist()


def test_an_assignment_may_overlap_its_source(place):
    host, array = numbers(), al.to_device(numbers(), place)
    for each in (host, array):
        each[1:] = each[:-1]
        each[:, 0] = each[::-1, 2]
        each[2:4] = each[0]
    assert array.numpy().tolist() == host.tolist()


@pytest.mark.parametrize("name", ["column", "flat", "bytes", "row"])
def test_a_kernel_writes_only_a_views_own_elements(place, name):
    host, array, view = numbers(), al.to_device(numbers(), place), VIEWS[name]
    add_one.launch([view(array)], threads=40, device=place, ignore="out_of_bounds")
    view(host)[...] += 1
    assert array.numpy().tolist() == host.tolist()


@pytest.mark.parametrize(
    "choose",
    [
        lambda x: (x[1:6], x[7:11]),
        lambda x: (x[67:70], x[64:67]),
        lambda x: (x[3:8], x[3:8]),
        lambda x: (x[::9], x[1::9]),
    ],
)
def test_a_shader_takes_views_of_one_array(place, choose):
    host = np.arange(72, dtype=np.float32)
    array = al.to_device(host, place)
    scale(*choose(array), place, factor=array[5:6])
    source, result = choose(host)
    result[:] = np.append(source * 5, np.zeros(16))[: len(result)]
    assert array.numpy().tolist() == host.tolist()


def test_columns_of_one_array_in_one_launch(place):
    host = np.arange(12, dtype=np.float32).reshape(4, 3)
    for array in (al.to_device(host, place), host.copy()):
        add.launch([array[:, 0], array[::-1, 2]], threads=4, device=place)
        assert np.asarray(array).tolist() == np.column_stack([host[:, 0] + host[::-1, 2], host[:, 1:]]).tolist()


def test_check_sees_a_race_between_views_that_start_apart():
    x = np.ones(9, np.float32)
    with pytest.raises(al.CheckError, match="race"):
        add.launch([x[2::2], x[:-2:2]], threads=4, device="check")


def test_atomics_in_a_view(place):
    bins = al.full(6, 10, np.uint32, device=place)
    count.launch([bins[1:4]], threads=8, device=place)
    assert bins.numpy().tolist() == [10, 13, 13, 12, 10, 10]


def test_threads_that_write_other_columns_of_a_numpy_array_lose_nothing(place):
    picture = np.zeros((64, 2), np.int32)

    def paint(column):
        for _ in range(10):
            add_one.launch([picture[:, column]], threads=64, device=place)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(paint, range(2)))
    assert (picture == 10).all()


def test_new_arrays(place):
    al.full(1000, 0xFF, np.uint8, device=place).free()
    assert not al.zeros((10, 25), np.float32, device=place).numpy().any()
    assert not al.empty(1000, np.uint8, device=place).numpy().any()
    np.testing.assert_array_equal(al.full((2, 2), [1, 2], np.int16, device=place).numpy(), np.int16([[1, 2]] * 2))
    assert (al.full(2, 0.5, device=place).dtype, al.zeros(0, device=place).numpy().size) == (np.float32, 0)


def test_none_is_a_null_array_for_a_kernel(place):
    total = np.ones(4, np.float32)
    add.launch([total, None], threads=4, device=place, ignore="out_of_bounds")
    add.launch([None, total], threads=4, device=place, ignore="out_of_bounds")
    assert total.tolist() == [1] * 4


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x[[1, 2]], "integers, slices"),
        (lambda x: x[12], "out of bounds"),
        (lambda x: x[:, :2].reshape(-1), "reshape a copy"),
        (lambda x: x.reshape(5), "number of elements"),
        (lambda x: x.reshape(2.5), "that shape"),
        (lambda x: x.transpose(0, 2), "no such axes"),
        (lambda x: al.zeros((1,) * 70), "no array has that shape"),
        (lambda x: al.full(2, [[1], [1, 2]]), "no array"),
        (lambda x: x.T.view(np.uint8), "that dtype"),
        (lambda x: x.assign([1, 2]), "do not fit"),
        (lambda x: al.zeros(-1), "a shape is"),
        (lambda x: al.zeros(1, object), "Python objects"),
        (lambda x: al.Texture(x).level(1), "no level 1"),
        (lambda x: al.Texture([x, x[:6, :1]]).layer(0), "no layers"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(al.LaunchError, match=message):
        mistake(al.to_device(numbers(), "cpu"))


def test_freed_memory_is_refused_through_every_view(place):
    array = al.zeros(8, np.float32, device=place)
    view, other = array[2:], al.full(8, 1.0, device=place)
    with al.record(place) as graph:
        add.launch([other, view], threads=6, device=place)
    array.free()
    for use in (view.numpy, graph.run, lambda: add.launch([view, other], threads=1, device=place)):
        with pytest.raises(al.LaunchError, match="has been freed"):
            use()
    assert other.numpy().tolist() == [1] * 8


# Textures


def chain(dtype, layers=()):
    random = np.random.default_rng(1)
    return [(random.random((*layers, 12 >> n, 20 >> n, 4)) * 200).astype(dtype) for n in range(3)]


def halve(source, target, device, level=0):
    height, width = target.levels[0].shape[:2]
    args = {"source": source, "target": target, "smooth": al.Sampler("linear"), "Which": level}
    load_fixture("api/halve").launch(args, threads=(width, height), device=device)


def halved(level):
    height, width, _ = level.shape
    return level.astype(float).reshape(height // 2, 2, width // 2, 2, 4).mean((1, 3))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("through", ["view", "whole"])
def test_one_launch_reads_a_level_and_writes_another(place, dtype, through):
    levels = chain(dtype)
    image = al.to_device(al.Texture(levels), place)
    for level in range(2):
        source = image.level(level) if through == "view" else image
        halve(source, image.level(level + 1), place, level * (through == "whole"))
    assert image.device == place and image.numpy().tolist() == levels[0].tolist()
    np.testing.assert_allclose(image.numpy(2), halved(halved(levels[0])), rtol=3e-3)


def test_layers_are_views(place):
    levels = chain(np.float32, layers=(3,))
    image = al.to_device(al.Texture(levels), place)
    halve(image.layer(2), image.layer(1).level(2), place, level=1)
    levels[2][1] = halved(levels[1][2])
    for number, level in enumerate(levels):
        np.testing.assert_allclose(image.numpy(number), level, rtol=1e-5)


def test_a_texture_and_its_arrays_see_each_others_writes(place):
    image = al.to_device(al.Texture(chain(np.float32)), place)
    first, second, third = image.levels
    with al.record(place) as graph:
        add_one.launch([first.reshape(-1)], threads=first.size, device=place)
        halve(image.level(0), image.level(1), place)
        add_one.launch([second.reshape(-1)], threads=second.size, device=place)
        halve(image.level(1), image.level(2), place)
    for start in (10, 20):
        first.assign(start)
        graph.run(times=3)
        assert (third.numpy() == start + 4).all()


def test_a_compressed_texture_stays_on_the_device(place):
    white = np.tile(np.uint8([255, 255, 0, 0, 0, 0, 0, 0]), (2, 2, 1))
    image = al.to_device(al.Texture([white * 0, white[:1, :1]], "bc1-rgba-unorm"), place)
    target = al.Texture(np.zeros((2, 2, 4), np.float32))
    halve(image.level(1), target, place)
    assert (target.numpy() == 1).all() and image.numpy(1).tolist() == white[:1, :1].tolist()


@pytest.mark.parametrize("name", ["vulkan", "webgpu"])
def test_passes_over_textures_on_a_gpu_copy_nothing(name, monkeypatch):
    levels = chain(np.float16)
    image = al.to_device(al.Texture(levels), need_device(name))

    def passes():
        for level in range(2):
            halve(image.level(level), image.level(level + 1), name)

    passes()
    with monkeypatch.context() as patch:
        for copier in "gpu.schedule.GpuSchedule._transfer", "gpu.schedule.GpuSchedule._copy", "gpu.staging._Mirror":
            patch.setattr(f"anylane.runtime.{copier}", None)
        passes()
    np.testing.assert_allclose(image.numpy(2), halved(halved(levels[0])), rtol=3e-3)


def test_many_textures_share_a_few_of_vulkans_allocations(monkeypatch):
    need_device("vulkan")
    from anylane.runtime.vulkan import vk

    allocate, calls = vk.allocateMemory, []
    monkeypatch.setattr(vk, "allocateMemory", lambda *args: calls.append(allocate(*args)))
    images = [al.to_device(al.Texture([each + n for each in chain(np.float32)]), "vulkan") for n in range(60)]
    with al.record("vulkan") as graph:
        for image in images:
            halve(image.level(0), image.level(1), "vulkan")
    graph.run()
    assert len(calls) < 5
    np.testing.assert_allclose(images[-1].numpy(1), halved(chain(np.float32)[0]) + 59, rtol=1e-5)


@pytest.mark.parametrize("name", ["vulkan", "webgpu"])
def test_an_array_that_is_larger_than_a_binding_is_used_through_views(name, monkeypatch):
    device = open_device(need_device(name))
    monkeypatch.setattr(device, "limits", device.limits._replace(largest_binding=4096))
    expected = np.arange(5000, dtype=np.float32)
    array = al.to_device(expected, name)

    def assign(x):
        x[1000:3000] = 7
        x[:5] = x[-5:]
        x[::-2] = x[:2500].copy()
        x.reshape(50, 100)[:, 3] = x[4000:4050].copy()

    with al.record(name) as graph:
        assign(array)
        add.launch([array[4991:4999:2], array[1:21]], threads=4, device=name)
        add.launch([array[:4], array[-3:]], threads=3, device=name)
    graph.run()
    assign(expected)
    expected[4991:4999:2] += expected[1:5]
    expected[:3] += expected[-3:]
    np.testing.assert_array_equal(array.numpy(), expected)


@pytest.mark.parametrize("name", ["vulkan", "webgpu"])
def test_a_window_that_slides_over_an_array_leaves_few_images(name):
    rows = np.arange(40 * 16 * 4, dtype=np.float32).reshape(40, 16, 4)
    strip, target = al.to_device(rows, need_device(name)), al.zeros((8, 8, 4), device=name)
    with al.record(name) as graph:
        halve(al.Texture(strip[:16]), al.Texture(target), name)
    graph.run()
    for top in range(1, 25):
        halve(al.Texture(strip[top : top + 16]), al.Texture(target), name)
    np.testing.assert_allclose(target.numpy(), halved(rows[24:]), rtol=1e-5)
    assert len(lease_of(strip).held().levels) <= 11
    strip[:] = rows + 1000
    graph.run()
    np.testing.assert_allclose(target.numpy(), halved(rows[:16] + 1000), rtol=1e-5)
