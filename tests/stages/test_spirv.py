"""The SPIR-V of each stage: valid, with what it needs in its layout, and fit to link though translated apart."""

import json

import numpy as np
import pytest
import validators
from click.testing import CliRunner
from support import fixture_path, need_device
from support.stages import draw, shader

import anylane as al
from anylane.cli import main
from anylane.ir.text import parse_module
from anylane.ir.verify import verify

FEATURES = {
    "geometry": "geometryShader",
    "hull": "tessellationShader",
    "domain": "tessellationShader",
    "mesh": "meshShader",
    "amplification": "taskShader",
}
NAMES = [
    f"{file}/{entry}"
    for file in ("geometry", "streams", "tessellation", "mesh")
    for entry, program in al.load(fixture_path(f"stages/{file}")).items()
    if program.stage in FEATURES and entry != "of_patches"
]


def assert_valid(output):
    assert validators.spirv_errors(output.code) == []


@pytest.mark.parametrize("name", NAMES)
def test_each_stage_is_valid_and_names_its_feature(name):
    program = shader(name)
    output, feature = program.emit("spirv"), FEATURES[program.stage]
    assert_valid(output)
    assert feature in output.layout.features
    with pytest.raises(al.UnsupportedError, match=feature):
        program.emit("spirv", features=set(output.layout.features) - {feature})
    module = parse_module(program.emit("ir").code)
    verify(module)
    assert module.interface == program.interface


def test_the_layout_has_the_size_of_a_patch():
    primitives = json.loads(shader("tessellation/rectangle").emit("spirv").layout.to_json())["primitives"]
    assert (primitives["vertices_in"], primitives["vertices_out"], primitives["domain"]) == (2, 4, "quad")


def test_streams_need_a_feature_unless_only_the_first_is_wanted():
    assert "geometryStreams" in shader("streams/main").emit("spirv").layout.features
    fitted = shader("streams/main").emit("spirv", feeds=shader("geometry/paint"))
    assert_valid(fitted)
    assert "geometryStreams" not in fitted.layout.features


def test_vulkan_has_no_geometry_shader_for_patches():
    with pytest.raises(al.UnsupportedError, match="cannot take a patch"):
        shader("geometry/of_patches").emit("spirv")


def test_stages_that_are_translated_apart_link(monkeypatch):
    need_device("vulkan")
    monkeypatch.setattr("anylane.api.graphics.renderer.link", lambda producer, consumer: producer)
    names = [f"tessellation/{name}" for name in ("points", "rectangle", "across", "paint")]
    args = {"Detail": {"factor": 2}, "seen": np.zeros((25, 4), np.float32)}
    picture, _ = draw(names, args, (1, 1), vertices={"PLACE": [[-1.0, 1], [1, -1]], "WEIGHT": [1.0, 5]})
    np.testing.assert_allclose(picture[0, 0], [10, 5, 0, 1], rtol=1e-6)
    names = ["geometry/corners", "geometry/bars", "geometry/paint"]
    picture, _ = draw(names, {}, (1, 8), vertices={"POSITION": [0.0], "COLOR": [[1.0, 2, 3, 4]]})
    np.testing.assert_allclose(picture[0, 0], [1, 2, 3, 4], rtol=1e-6)


def test_a_pixel_shader_learns_what_is_per_primitive_from_its_mesh_shader():
    mesh, pixel = shader("mesh/cells"), shader("mesh/paint")
    outputs = mesh.emit("spirv", feeds=pixel), pixel.emit("spirv", fed_by=mesh)
    written, read = (
        {port.name: (port.location, port.component, port.rate) for port in ports if port.system is None}
        for ports in (outputs[0].layout.outputs, outputs[1].layout.inputs)
    )
    assert written == read == {"ALONG0": (1, 0, None), "NUMBER0": (2, 0, "primitive")}
    for output in outputs:
        assert_valid(output)
    assert any("fed_by" in note for note in mesh.emit("spirv").notes)
    with pytest.raises(al.LaunchError, match="mesh shader cannot come straight before a hull"):
        mesh.emit("spirv", feeds=shader("tessellation/rectangle"))


def test_the_command_line_has_both_forms():
    def compiled(*options):
        result = CliRunner().invoke(main, ["compile", str(fixture_path("stages/mesh")), "-o", "-", *options])
        assert result.exit_code == 0, result.output
        return result.stdout_bytes

    mesh, pixel = shader("mesh/cells"), shader("mesh/paint")
    assert compiled("--to=spirv", "--entry=paint", "--fed-by=cells") == pixel.emit("spirv", fed_by=mesh).code
    assert compiled("--to=wgsl", "--entry=cells", "--as-compute").decode() == mesh.as_compute().emit("wgsl").code
