import numpy as np
import pytest
from support import fixture_path, load_fixture

import anylane as al

SOURCE = np.arange(8, dtype=np.float32)
SCENE = {
    "count": 3,
    "weights": [0.5, 1.5],
    "by_columns": [[1, 2, 3], [4, 5, 6]],
    "by_rows": np.array([[7, 8, 9], [10, 11, 12]]),
    "lights": [{"position": (0, 0), "power": 0}, {"position": (13, 14), "power": -15}],
    "enabled": True,
}


@pytest.fixture(scope="module")
def scale():
    return load_fixture("api/scale")


@pytest.fixture(scope="module")
def entries():
    return al.load(fixture_path("api/entries"))


class Foreign:
    """An array of another library, which offers only DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


@pytest.mark.parametrize("keys", [("Settings", "source", "result"), ("b0", "T0,space0", "u0, space1")])
def test_keys_are_names_or_registers(scale, device, keys):
    result = np.zeros(8, np.float32)
    scale.launch(dict(zip(keys, ({"factor": 3}, SOURCE, result), strict=True)), groups=1, device=device)
    assert result.tolist() == (3 * SOURCE).tolist()


@pytest.mark.parametrize("factor", [2, 2.0, np.float32(2), np.array(2, "f4"), np.float32(2).tobytes(), {"factor": 2}])
@pytest.mark.parametrize("wrap", [bytes, read_only, Foreign, lambda array: array.view(np.uint16).reshape(4, 4)])
def test_kinds_of_value(scale, factor, wrap):
    result = np.zeros(8, np.float32)
    scale.launch({"b0": factor, "t0": wrap(SOURCE), "result": Foreign(result)}, threads=8, device="check")
    assert result.tolist() == (2 * SOURCE).tolist()


def test_threads_are_exact_and_groups_are_whole(entries, device):
    for size, rows in [({"threads": (3, 1)}, [3, 0]), ({"groups": [2]}, [4, 4]), ({"threads": 0}, [0, 0])]:
        result = np.zeros((2, 4), np.uint32)
        entries["mark"].launch({"u0": result}, **size, device=device)
        assert result.sum(axis=1).tolist() == rows


def test_one_array_may_be_passed_twice(scale, device):
    data = SOURCE.copy()
    scale.launch({"b0": 2, "source": data[:], "result": data}, threads=8, device=device)
    assert data.tolist() == (2 * SOURCE).tolist()


def test_views_that_do_not_overlap_may_share_an_array(scale, device):
    data = np.stack([SOURCE, SOURCE])
    scale.launch({"b0": data[0, 3:7], "source": data[0], "result": data[1]}, threads=8, device=device)
    assert data.tolist() == [SOURCE.tolist(), (3 * SOURCE).tolist()]


def test_a_read_only_array_may_be_bound_to_an_unwritten_uav(entries, device):
    result = np.zeros(1, np.uint32)
    entries["race"].launch({"result": result, "table": np.uint32(5)}, threads=1, device=device)
    assert result[0] == 5


def test_a_dict_fills_a_constant_buffer():
    result = np.zeros(7, np.float32)
    load_fixture("api/members").launch({"Scene": SCENE, "result": result}, groups=1, device="check")
    assert result.tolist() == [3, 1.5, 4, 9, 14, -15, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cuont": 1}, "no member 'cuont'; did you mean 'count'"),
        ({"count": 1.5}, "count holds uint32"),
        ({"count": -1}, "count holds uint32"),
        ({"weights": "ab"}, "weights holds float32"),
        ({"weights": 1}, r"weights has shape \(2,\)"),
        ({"by_rows": np.zeros((3, 2))}, r"by_rows has shape \(2, 3\)"),
        ({"lights": [{}]}, "pass a list of 2"),
        ({"lights": [{"power": 1}] * 2}, r"give a value for lights\[0\].position"),
    ],
)
def test_wrong_members_are_named(change, message):
    with pytest.raises(al.LaunchError, match=f"argument 'b0': .*{message}"):
        load_fixture("api/members").launch({"b0": SCENE | change, "u0": np.zeros(7)}, groups=1, device="check")


@pytest.mark.parametrize("keys", [["parts"], ["t2"], ["t2", "t3", "t4"], ["parts[0]", "t3", "parts[2]"]])
def test_resource_arrays_and_counters(device, keys):
    parts = [np.uint32(7), np.uint32(8), np.uint32(9)]
    lists, counter = np.zeros((2, 2), np.uint32), np.ones(1, np.uint32)
    args = dict(zip(keys, [parts] if len(keys) == 1 else parts, strict=True))
    load_fixture("api/arrays").launch({**args, "lists": list(lists), "u1.counter": counter}, groups=1, device=device)
    assert (lists.tolist(), counter[0]) == ([[7, 9], [0, 8]], 2)


@pytest.mark.parametrize(
    ("parts", "message"),
    [([1, 2], "lacks elements 2"), ([1, 2, 3, 4], "has no element 3"), (np.zeros((3, 1)), "takes a list")],
)
def test_a_resource_array_takes_all_its_elements(parts, message):
    with pytest.raises(al.LaunchError, match=message):
        load_fixture("api/arrays").launch({"parts": parts, "lists": [None, None]}, groups=1, device="check")


@pytest.mark.parametrize("form", ["dict", "list", "keys"])
def test_heaps(device, form):
    image, result = al.Texture(np.array([[1, 3]], np.float16)), np.zeros(1, np.float32)
    args = {
        "dict": {"heap": {1: image, 3: result}},
        "list": {"heap": [None, image, None, result]},
        "keys": {"heap1": image, "heap3": result},
    }[form]
    load_fixture("api/heap").launch({**args, "sampler_heap": [al.Sampler("linear")]}, groups=1, device=device)
    assert result[0] == 2


def test_each_view_of_a_heap_gets_what_is_meant_for_it(device):
    numbers, image = np.zeros((1, 2), np.float32), np.zeros((1, 2), np.float32)
    heap = [read_only(np.array([5], np.float32)), numbers, al.Texture(image), al.Texture(image.copy())]
    load_fixture("api/heap_views").launch({"heap": heap}, groups=1, device=device)
    assert (numbers.tolist(), image.tolist(), heap[3].levels[0].tolist()) == ([[5, 0]], [[0, 6]], [[7, 0]])


def test_each_view_of_a_sampler_heap_can_be_given_by_its_name(device):
    program, result = load_fixture("api/heap_samplers"), np.zeros(2, np.float32)
    samplers = {False: {0: al.Sampler("linear")}, True: {1: al.Sampler(compare="less")}}
    views = [each for each in program.interface.resources if each.slot.family == "sampler_heap"]
    args = {view.name: [samplers[view.comparison].get(index) for index in range(2)] for view in views}
    program.launch({**args, "image": np.float32([[0.25, 0.75]]), "result": result}, groups=1, device=device)
    assert result.tolist() == [0.5, 1]


SHARED = np.zeros(12, np.float32)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sourse": SOURCE}, "no argument 'sourse'; did you mean 'source'"),
        ({"u7": SOURCE}, r"no argument 'u7'; the program takes .*result \(u0,space1\)"),
        ({"factor": 1}, "member of a constant buffer; pass {'Settings'"),
        ({"t0": SOURCE}, "given twice"),
        ({"source": "ab"}, "argument 'source': a buffer takes a NumPy array"),
        ({"source": al.Sampler()}, "argument 'source': a buffer takes a NumPy array"),
        ({"source": SOURCE[::2]}, "argument 'source': .*not C-contiguous"),
        ({"source": np.array([None])}, "argument 'source': .*Python objects"),
        ({"source": np.empty(2**31, np.uint8)}, "argument source .*offsets reach only"),
        ({"result": read_only(SOURCE)}, "writes argument result .* read-only"),
        ({"result": bytes(32)}, "writes argument result .* read-only"),
        ({"source": SHARED[:8], "result": SHARED[4:]}, "source .* and result .* partly overlap"),
    ],
)
def test_wrong_arguments_are_named(scale, change, message):
    with pytest.raises(al.LaunchError, match=message):
        scale.launch({"b0": 1, "source": SOURCE, "result": SOURCE.copy()} | change, threads=8, device="check")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one of threads"),
        ({"threads": 8, "groups": 1}, "exactly one of threads"),
        ({"threads": -1}, "threads must be a count"),
        ({"groups": 1.5}, "groups must be a count"),
        ({"threads": (1, 1, 1, 1)}, "up to three"),
        ({"groups": 2**30}, "past the limit"),
        ({"threads": 8, "group_size": 4}, "fixes group_size"),
        ({"threads": 8, "ignore": ["races"]}, "did you mean 'race'"),
    ],
)
def test_wrong_options_are_named(scale, options, message):
    with pytest.raises(al.LaunchError, match=message):
        scale.launch({"b0": 1, "source": SOURCE, "result": np.zeros(8)}, **options, device="check")


def test_a_missing_argument_is_named(scale):
    with pytest.raises(al.LaunchError, match=r"source \(t0\) is missing"):
        scale.launch({"b0": 1, "result": SOURCE.copy()}, threads=8)


def test_unknown_devices_targets_and_constants_are_errors(scale):
    with pytest.raises(al.DeviceError, match="did you mean 'cpu'"):
        scale.launch({}, threads=1, device="CPU")
    with pytest.raises(al.UnsupportedError, match="no target 'glsl'"):
        scale.emit("glsl")
    with pytest.raises(al.LaunchError, match="no constant 200"):
        scale.specialize({200: True})
    assert {"cpu", "check"} <= set(al.devices())


def test_check_finishes_and_then_raises_what_is_not_ignored(entries):
    result = np.zeros(1, np.uint32)
    args = {"result": result, "table": np.uint32(10)}
    with pytest.raises(al.CheckError) as caught:
        entries["race"].launch(args, groups=1, device="check")
    assert {finding.kind for finding in caught.value.findings} == {"race"}
    assert 10 <= result[0] < 14
    entries["race"].launch(args, groups=1, device="check", ignore=["race"])


def test_emit_takes_the_keys_of_a_launch(scale):
    layout = scale.emit("wgsl", bindings={"u0,space1": (2, 5), "source": (1, 7)}).layout
    places = {binding.name: (binding.group, binding.binding) for binding in layout.bindings}
    assert (places["result"], places["source"]) == ((2, 5), (1, 7))
    with pytest.raises(al.LaunchError, match="no argument 'u3'"):
        scale.emit("wgsl", bindings={"u3": (0, 0)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bindings": {"heap": 3}}, "must be a pair"),
        ({"array_sizes": {"heap": -1}}, "must be from 1 to"),
        ({"limits": {"maxBindGroups": "4"}}, "whole number"),
        ({"subgroup_size": 3}, "subgroup_size must be one of"),
    ],
)
def test_wrong_descriptions_of_a_target_are_named(options, message):
    with pytest.raises(al.LaunchError, match=message):
        load_fixture("api/heap").emit("wgsl", **options)
