"""What only the vulkan device draws, and how it compares with DXC's own SPIR-V. tests/graphics has the rest."""

import runpy
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import FIXTURES, need_device
from support.graphics import centres, channels, picture, shade, shaders
from support.new_driver import on_new_lavapipe
from support.spirv import BEYOND_WGSL, draw_beyond_wgsl, leave_off

import anylane as al
from anylane.backends.layout import Output

X, Y = centres()


@pytest.fixture(autouse=True)
def _vulkan():
    need_device("vulkan")


def test_the_scene_looks_as_it_does_from_dxcs_own_spirv(monkeypatch, tmp_path):
    from anylane.backends import spirv

    render = runpy.run_path(str(FIXTURES.parents[1] / "examples" / "scene" / "scene.py"))["render"]
    ours, emit, replaced = render(160, 90, "vulkan"), spirv.emit, []

    def from_dxc(*args):
        layout = emit(*args).layout
        replaced.append({"vertex": "vertex", "fragment": "pixel"}[layout.stage])
        slots = ["b0", "t0", "s0"]
        bindings = [replace(each, binding=slots.index(each.slot)) for each in layout.bindings if each.slot in slots]
        code = (FIXTURES / "spirv" / f"scene_{replaced[-1]}.spv").read_bytes()
        return Output(code, replace(layout, bindings=tuple(bindings)))

    monkeypatch.setattr(spirv, "emit", from_dxc)
    monkeypatch.setenv("ANYLANE_CACHE_DIR", str(tmp_path))
    theirs = render(160, 90, "vulkan")
    assert replaced == ["vertex", "pixel"]
    assert len(np.unique(theirs.reshape(-1, 4), axis=0)) > 1000
    assert abs(ours.astype(int) - theirs).max() <= 1


def test_a_rasteriser_ordered_view_sees_the_primitives_in_order():
    args = {"history": al.Texture(np.zeros((8, 8), np.uint32))}
    _, args = on_new_lavapipe(draw_beyond_wgsl, "layers", "ordered", args, instance_count=5)
    assert_array_equal(args["history"].levels[0], np.full((8, 8), 1245))


@pytest.mark.parametrize("staged", [False, True])
def test_both_stages_write_the_same_arrays(staged, monkeypatch):
    from anylane.runtime.vulkan.gpu import Settings, current_gpu

    monkeypatch.setattr(current_gpu(Settings.from_environment()), "shares_memory", not staged)
    counts, marks = np.zeros(2, np.uint32), np.zeros((8, 8), np.uint32)
    draw_beyond_wgsl("counting", "counting_too", {"counts": counts, "marks": al.Texture(marks)})
    assert counts.tolist() == [0b111, 64]
    assert marks.tolist() == [[10, 11, 12, 0, 0, 0, 0, 0]] + [[1] * 8] * 7


@pytest.mark.parametrize(
    ("vertex", "pixel", "seen"), [("layers", "viewed", 1), ("routed", "routes", 7), ("layers", "routes", 1)]
)
def test_a_draw_has_one_view_layer_and_viewport(drawing_device, vertex, pixel, seen):
    target = picture()
    al.Renderer(BEYOND_WGSL[vertex], BEYOND_WGSL[pixel]).draw({}, target, count=3, device=drawing_device)
    assert_array_equal(target, picture(fill=seen))


def test_a_draw_without_a_stencil_buffer_drops_the_reference():
    assert_array_equal(draw_beyond_wgsl("routed", "stencilled")[0], picture(fill=1))


def test_lavapipe_has_no_waves_in_a_vertex_shader():
    with pytest.raises(al.UnsupportedError, match="VK_SUBGROUP_FEATURE_BASIC_BIT"):
        on_new_lavapipe(draw_beyond_wgsl, "waving", "viewed")


def test_lanes_of_a_quad():
    left, top, lane = X // 2 * 2, Y // 2 * 2, X // 2
    first = left + 100 * top
    expected = channels(first, first + 100, first + lane % 2 + 100 * (lane // 2), 0)
    assert_array_equal(shade(BEYOND_WGSL["quad_lanes"], {}, picture(), "vulkan"), expected)


def test_depths_are_clamped():
    depth = np.full((8, 8), np.inf, np.float32)
    assert not draw_beyond_wgsl("layers", "too_deep", depth=depth)[0].any()
    assert_array_equal(depth, np.clip(X - 2, 0, 1))


@pytest.mark.parametrize("entry", ["clamped", "detail"])
def test_levels_with_a_sampler_that_blends_them(entry):
    levels = [np.random.default_rng(side).random((side, side, 4), np.float32) for side in (8, 4, 2)]
    args = {"image": al.Texture(levels), "filtering": al.Sampler("linear", address="repeat")}
    seen, expected = (shade(BEYOND_WGSL[entry], args, picture(), device) for device in ("vulkan", "check"))
    assert_allclose(seen, expected, atol=0.02)


def test_a_discard_without_demotion_still_serves_its_neighbours(monkeypatch):
    leave_off(monkeypatch, ["shaderDemoteToHelperInvocation", "shaderDrawParameters"])
    results = {}
    for device in ("vulkan", "check"):
        counts, marks = np.zeros(2, np.uint32), np.zeros((8, 8), np.uint32)
        args = {"counts": counts, "marks": al.Texture(marks)}
        results[device] = shade(shaders("pixels")["discarding"], args, picture(fill=9), device), counts, marks
    for seen, expected in zip(*results.values(), strict=True):
        assert_array_equal(seen, expected)


def test_what_the_device_lacks_is_refused_by_name(monkeypatch):
    leave_off(monkeypatch, ["multiview"])
    with pytest.raises(al.UnsupportedError, match="feature multiview"):
        draw_beyond_wgsl("layers", "viewed")
    with pytest.raises(al.UnsupportedError, match="maxFramebufferWidth to be 1048576"):
        shade(shaders("pixels")["position"], {}, np.zeros((1, 1 << 20), np.float32), "vulkan")
