"""Samplers and textures as compiled shaders declare them, in launches and in emitted code."""

import json

import numpy as np
import pytest
from support import assert_valid_wgsl, fixture_path, load_fixture
from support.graphics import centres, channels, quad_order
from support.ir import run
from support.spirv import assert_valid

import anylane as al
from anylane.api.program import stage_module
from anylane.backends import Target
from anylane.backends.samplers import compile_in_samplers
from anylane.backends.wgsl.texture_rules import beyond_webgpu

SHADERS = al.load(fixture_path("textures/samplers"))
SQUARE = np.float32([[1, 2], [3, 10]])


def launch(entry, rows, device="check", **args):
    rows = np.float32([[*row, 0, 0, 0][:4] for row in rows])
    SHADERS[entry].launch({"rows": rows, **args}, threads=len(rows), device=device)
    return rows


def static_samplers(output):
    return json.loads(output.layout.to_json())["static_samplers"]


def test_static_samplers_take_the_least_and_the_greatest_texel_with_any_weight(device):
    got = launch("extremes", [[0.5, 0.5], [0.25, 0.5], [0.75, 0.75]], device, picture=SQUARE)
    assert got[:, :2].tolist() == [[1, 10], [1, 3], [10, 10]]


@pytest.mark.parametrize(("target", "validate"), [("wgsl", assert_valid_wgsl), ("spirv", assert_valid)])
def test_emitted_code_has_reductions_compiled_in(target, validate):
    output = SHADERS["extremes"].emit(target)
    validate(output.code)
    assert [binding.name for binding in output.layout.bindings if binding.slot] in (
        ["picture", "rows"],
        ["rows", "picture"],
    )
    assert [each["reduction"] for each in static_samplers(output)] == ["minimum", "maximum"]


def test_the_code_that_is_compiled_in_needs_no_sampler():
    module, rows = (
        compile_in_samplers(stage_module(SHADERS["extremes"]), Target(), beyond_webgpu),
        np.full(4, 0.5, "f4"),
    )
    run(module, {"picture": al.Texture(SQUARE), "rows": rows}, threads=1)
    assert rows[:2].tolist() == [1, 10]


def test_an_argument_takes_the_place_of_a_static_sampler(device):
    square = SQUARE.astype(np.uint8) * 16
    got = launch("extremes", [[0.5, 0.5]], device, picture=square, first=al.Sampler("linear"))
    np.testing.assert_allclose(255 * got[0, :2], [64, 160], atol=0.5)


def test_a_cube_is_filtered_in_the_code_only_if_all_its_samplers_are_known():
    with pytest.raises(al.UnsupportedError, match="must then know the sampler 'second'"):
        SHADERS["cube_twice"].emit("spirv")
    output = SHADERS["cube_twice"].emit("spirv", samplers={"second": al.Sampler()})
    assert_valid(output.code)
    assert [each.entry.view_dimension for each in output.layout.bindings if each.name == "cube"] == ["2d-array"]


def test_a_static_sampler_keeps_its_anisotropy_and_its_least_level():
    (static,) = static_samplers(SHADERS["slanted"].emit("wgsl"))
    assert static["descriptor"].items() >= {"maxAnisotropy": 8, "lodMinClamp": 1, "lodMaxClamp": 1}.items()


def test_each_stage_has_the_static_sampler_that_it_sees():
    seen = {
        name: [each.sampler.mag_filter for each in SHADERS[name].interface.static_samplers]
        for name in ("vertex", "pixel")
    }
    assert seen == {"vertex": ["nearest"], "pixel": ["linear"]}


def test_layers_are_rounded_to_even_and_clamped_however_large(device):
    layers, pictures = [0.5, 1.5, -3e9, 3e9, 5e9, np.inf, np.nan], np.uint8([[[0]], [[51]], [[255]]])
    got = launch("layers", [[0, 0, each] for each in layers], device, pictures=pictures, first=al.Sampler("linear"))
    assert got[:, 0].tolist() == [0, 1, 0, 1, 1, 1, 0]


def test_four_bits_of_a_computed_offset_count(device):
    got = launch("offsets", [[7], [8], [17], [-9]], device, picture=np.arange(32, dtype="f4")[None], first=al.Sampler())
    assert got[:, 0].tolist() == got[:, 1].tolist() == [23, 8, 17, 23]


def test_a_gather_with_four_offsets_takes_one_corner_of_each_footprint(device):
    y, x = np.mgrid[:8, :8].astype(np.float32)
    got = launch("four_offsets", [[0.5, 0.5]], device, picture=10 * y + x, first=al.Sampler())
    assert got.tolist() == [[43 + 1, 44 + 20, 34 - 3, 33 - 10]]


def test_parallax_in_a_divergent_switch(device):
    random = np.random.default_rng(0)
    heights = al.Texture([random.random((side, side), np.float32) for side in (16, 8, 4, 2)])
    position = channels(*centres(), 0, 1).astype(np.float32)[quad_order(8, 8)]
    args = {"picture": heights, "first": al.Sampler("linear", address="repeat"), "in.position": position}
    expected, got = np.zeros((2, 64, 4), np.float32)
    for colours, by_hand, on in ((expected, True, "check"), (got, False, device)):
        given = {**args, "Way": {"by_hand": by_hand}, "out.SV_TARGET0": colours}
        SHADERS["parallax"].as_compute().launch(given, threads=64, device=on)
    np.testing.assert_allclose(got, expected, atol=1e-6)
    assert len(np.unique(got)) > 50


@pytest.mark.parametrize(("dtype", "channels"), [(np.int8, 1), (np.int16, 2), (np.int32, 2)])
def test_a_heap_atomic_updates_the_first_channel_of_any_format(device, dtype, channels):
    cells, seen, other = np.full((1, 3, channels), 5, dtype), np.zeros(64, np.int32), np.zeros((1, 1), np.int32)
    args = {"Choice": {"which": 1}, "heap": [al.Texture(other), al.Texture(cells)], "seen": seen}
    load_fixture("textures/heap_atomics").launch(args, threads=64, device=device)
    assert cells[0, :, 0].tolist() == [69, -63, 9] and sorted(seen) == list(range(5, 69))
    assert (cells[..., 1:] == 5).all() and not other.any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reduction": "min"}, "minimum"),
        ({"reduction": "maximum", "compare": "less"}, "cannot both compare and take the maximum"),
        ({"max_anisotropy": 32}, "1 to 16"),
        ({"max_anisotropy": 1.5}, "whole number"),
    ],
)
def test_samplers_that_cannot_be_are_refused(settings, message):
    with pytest.raises(al.LaunchError, match=message):
        al.Sampler("linear", **settings)
