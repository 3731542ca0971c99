"""What vertex and fragment shaders declare, and what their layouts and notes tell a host."""

import pytest
from support import FIXTURES
from support.graphics import shaders
from support.spirv import BEYOND_WGSL, assert_valid, capabilities, decorations, operands

import anylane as al
from anylane.backends.spirv.grammar import BuiltIn, Decoration, ExecutionMode, Opcode


def write(program, **target):
    output = program.emit("spirv", **target)
    assert_valid(output.code, target.get("arch", "vulkan1.1"))
    return output


def names_in(output):
    """Those of its built-ins, execution modes and decorations."""
    decorated = operands(output, Opcode.Decorate)
    return (
        {BuiltIn(rest[0]).name for _, decoration, *rest in decorated if decoration == Decoration.BuiltIn}
        | {ExecutionMode(mode).name for _, mode, *_ in operands(output, Opcode.ExecutionMode)}
        | {Decoration(each).name for each in decorations(output)}
    )


@pytest.mark.parametrize(
    ("entry", "declared", "feature"),
    [
        ("ordered", {"PixelInterlockOrderedEXT", "Coherent"}, "fragmentShaderPixelInterlock"),
        ("ordered_samples", {"SampleInterlockOrderedEXT", "SampleId"}, "fragmentShaderSampleInterlock"),
        ("counting", {"PointSize"}, "vertexPipelineStoresAndAtomics"),
        ("counting_too", {"FragCoord"}, "fragmentStoresAndAtomics"),
        ("waving", {"VertexIndex"}, "VK_SUBGROUP_FEATURE_ARITHMETIC_BIT"),
        ("viewed", {"ViewIndex", "Flat"}, "multiview"),
        ("routed", {"Layer", "ViewportIndex"}, "VK_EXT_shader_viewport_index_layer"),
        ("routes", {"Layer", "ViewportIndex"}, "multiViewport"),
        ("stencilled", {"FragStencilRefEXT", "StencilRefReplacingEXT"}, "VK_EXT_shader_stencil_export"),
        ("weighted", {"BaryCoordKHR", "BaryCoordNoPerspKHR", "PerVertexKHR", "Centroid"}, "fragmentShaderBarycentric"),
        ("coarsening", {"PrimitiveShadingRateKHR"}, "primitiveFragmentShadingRate"),
        ("coarseness", {"ShadingRateKHR"}, "pipelineFragmentShadingRate"),
        ("inner", {"FullyCoveredEXT"}, "fullyCoveredFragmentShaderInputVariable"),
        ("clamped", {"FragCoord"}, "shaderResourceMinLod"),
    ],
)
def test_a_feature_is_listed_and_refused_by_name_where_it_lacks(entry, declared, feature):
    output = write(BEYOND_WGSL[entry], arch="vulkan1.3")
    assert declared <= names_in(output)
    assert feature in output.layout.features
    with pytest.raises(al.UnsupportedError, match=feature):
        BEYOND_WGSL[entry].emit("spirv", features=set(output.layout.features) - {feature})


@pytest.mark.parametrize(
    ("library", "entry", "declared"),
    [
        ("varyings", "steady", {"Invariant"}),
        ("pixels", "deeper", {"DepthReplacing", "DepthGreater"}),
        ("pixels", "nearer", {"DepthReplacing", "DepthLess"}),
        ("pixels", "early", {"EarlyFragmentTests"}),
    ],
)
def test_promises_that_a_picture_does_not_show(library, entry, declared):
    assert declared <= names_in(write(shaders(library)[entry]))
    assert not declared & names_in(write(shaders("pixels")["screen"]))


def test_quad_operations_are_vulkans_own():
    for program in (shaders("pixels")["quads"], BEYOND_WGSL["quad_lanes"]):
        assert {"GroupNonUniformQuad", "GroupNonUniformShuffle"} & capabilities(write(program)) == {
            "GroupNonUniformQuad"
        }


def test_the_host_supplies_the_bases_that_a_target_lacks():
    program = shaders("varyings")["ids"]
    assert write(program).layout.parameters == ()
    assert [each.kind for each in write(program, features=()).layout.parameters] == ["base_vertex", "base_instance"]


def test_differences_are_in_the_notes():
    assert any("negative height" in note for note in write(shaders("pixels")["screen"]).notes)


def test_ports_count_against_the_limits():
    with pytest.raises(al.UnsupportedError, match="maxFragmentOutputAttachments to be 4"):
        shaders("pixels")["targets"].emit("spirv", limits={"maxFragmentOutputAttachments": 2})


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("graphics/*.dxil")), ids=lambda path: path.stem)
def test_real_shaders_give_valid_code(path):
    for name, program in al.load(path).items():
        if name not in ("computed_offsets", "covered"):
            write(program)
