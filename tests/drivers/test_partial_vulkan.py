"""Drivers that have less than all of Vulkan: MoltenVK's portability subset, and AMD's float controls."""

from dataclasses import replace

import numpy as np
import pytest
from support import need_device
from support.graphics import picture, shaders
from support.ir import run
from support.odd_driver import in_fresh_process, on_odd_driver, system_driver
from support.spirv import assert_valid, operands
from support.stages import shader

import anylane as al
from anylane.api.program import stage_module
from anylane.backends import Target
from anylane.backends.spirv import emit
from anylane.backends.spirv.features import FLOAT_CONTROLS, MAY_BE_WITHHELD, PORTABILITY_SUBSET
from anylane.backends.spirv.float_controls import INDEPENDENCE
from anylane.backends.spirv.grammar import ExecutionMode, Opcode
from anylane.ir import Domain, Primitive

SAMPLE = """
texture @image t0 texel={"component": "float32", "channels": 1} shape="2d" COMPARES
sampler @how s0 COMPARES
buffer @out u0 writable
entry @main {
    %a: f32, %b: f32, %c: f32, %d: f32 = texture_sample texture=@image, sampler=@how, AT, WITH
    store @out[0 * 4], %a
}
""".replace("AT", "coordinate=0.5, coordinate=0.5")
CONTROLS = [feature for features in FLOAT_CONTROLS.values() for feature in features.values()]


def use_what_is_withheld():
    """The validation layer knows the subset's rules, and fails whatever breaks one."""
    out, levels = np.zeros((2, 1), np.float32), [np.full((side, side), 1 / side, np.float32) for side in (2, 1)]
    gradients = "gradient_x=0.5, gradient_x=0.0, gradient_y=0.0, gradient_y=0.5"
    biased = {"image": al.Texture(levels), "how": al.Sampler(bias=1), "out": out[0]}
    run(SAMPLE.replace("COMPARES", "").replace("WITH", gradients), biased, device="vulkan")
    compared = {"image": al.Texture(levels, format="depth32float"), "how": al.Sampler(compare="less"), "out": out[1]}
    run(
        SAMPLE.replace("COMPARES", "comparison").replace("WITH", "level=0.0, reference=0.25"), compared, device="vulkan"
    )
    return out.ravel().tolist(), draw_narrow_rows()


def draw_narrow_rows():
    vertices = {"POSITION": [(-1, -1, 0, 1), (3, -1, 0, 1), (-1, 3, 0, 1)], "GIVEN": [100, 200, 300]}
    target, renderer = picture(), al.Renderer(shaders("extras")["narrow"], shaders("extras")["show_narrow"])
    renderer.draw({}, target, vertices=vertices, device="vulkan")
    return target.tolist()


def test_a_portability_subset_is_found_and_honoured():
    need_device("vulkan")
    samples, drawn = on_odd_driver(use_what_is_withheld, portability_subset=True)
    assert samples == [1, 1]
    assert drawn == draw_narrow_rows()


def with_primitives(program, **changes):
    module = stage_module(program)
    return replace(module, interface=replace(module.interface, primitives=replace(module.primitives, **changes)))


@pytest.mark.parametrize(
    ("module", "feature"),
    [
        (stage_module(shaders("varyings")["evaluated"]), "shaderSampleRateInterpolationFunctions"),
        (with_primitives(shader("tessellation/rectangle"), makes=Primitive.POINT), "tessellationPointMode"),
        (with_primitives(shader("tessellation/across"), domain=Domain.ISOLINE), "tessellationIsolines"),
    ],
    ids=["evaluation", "points", "isolines"],
)
def test_a_shader_that_needs_a_withheld_feature_is_refused_by_name(module, feature):
    whole = frozenset(emit(module, Target()).layout.features)
    assert MAY_BE_WITHHELD.isdisjoint(whole)
    assert feature in emit(module, Target(whole | {PORTABILITY_SUBSET, feature})).layout.features
    with pytest.raises(al.UnsupportedError, match=feature):
        emit(module, Target(whole | {PORTABILITY_SUBSET}))


@al.kernel
def add_halves(x: al.Array[al.f16]):
    x[0] += x[1]


def widths_with(mode, output):
    assert_valid(output.code)
    return sorted(rest[0] for _, each, *rest in operands(output, Opcode.ExecutionMode) if each == mode)


@pytest.mark.parametrize(
    ("independence", "lacking", "widths"),
    [(1, None, [16]), (0, None, [16, 64]), (2, None, [16, 32, 64]), (0, "Float64", []), (2, "Float32", [])],
)
def test_widths_that_must_share_a_float_mode_get_it_together(independence, lacking, widths):
    output = add_halves.emit(
        "spirv",
        features=["shaderFloat16", "shaderInt16", *(each for each in CONTROLS if not each.endswith(str(lacking)))],
        limits=dict.fromkeys(INDEPENDENCE.values(), independence),
    )
    assert widths_with(ExecutionMode.DenormPreserve, output) == widths
    assert widths_with(ExecutionMode.RoundingModeRTE, output) == widths


def code_for_this_device():
    from anylane.runtime.vulkan.gpu import Settings, current_gpu

    offers = current_gpu(Settings.from_environment()).offers
    limits = {name: offers.limits[name] for name in INDEPENDENCE.values()}
    return add_halves.emit("spirv", features=offers.features, limits=limits)


def test_amds_driver_is_asked_to_keep_denormals():
    need_device("vulkan")
    amd = {"VK_DRIVER_FILES": str(system_driver("radeon")), "RADV_FORCE_FAMILY": "navi21"}
    assert widths_with(ExecutionMode.DenormPreserve, in_fresh_process(code_for_this_device, **amd)) == [16, 64]
