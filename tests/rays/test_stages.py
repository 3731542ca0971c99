"""Boxes, callable shaders, and queries in the stages that draw, against results that are worked out by hand."""

import struct

import numpy as np
import pytest
from support import FIXTURES, rays
from support.new_driver import pipeline_buffers
from support.rays import buffer, record, resources, shaders, zeros

import anylane as al


def boxes(count):
    """Boxes that are not opaque, all around the z axis from 2 to 8."""
    model = {"Name": "boxes", "AABBs": [{"AABBBuffer": "corners", "AABBCount": count, "Opaque": False}]}
    structures = {"BLAS": [model], "TLAS": [{"Name": "scene", "Instances": [{"BLAS": "boxes"}]}]}
    return buffer("corners", np.float32([[-1, -1, 2, 1, 1, 8]] * count)), structures


def shells(depth):
    corners, structures = boxes(1)
    stages = {"offer": "Intersection", "decide": "AnyHit", "bounce": "ClosestHit"}
    return {
        "Shaders": shaders(generate="RayGeneration", escape="Miss", **stages),
        "Buffers": [corners, zeros("paths", 3 * 24), zeros("reports", 3 * 4 * 8)],
        "AccelerationStructures": structures,
        "RayTracingPipelineConfig": {"MaxTraceRecursionDepth": depth},
        "HitGroups": [{"Name": "shells", "Type": "Procedural", **{stage: name for name, stage in stages.items()}}],
        "ShaderBindingTable": {
            "RayGen": record("generate"),
            "Miss": [record("escape")],
            "HitGroup": [record("shells")],
        },
        "DescriptorSets": resources(
            scene=("AccelerationStructure", 0), paths=("RWStructuredBuffer", 0), reports=("RWStructuredBuffer", 1)
        ),
        "DispatchParameters": {"DispatchGroupCount": [3, 1, 1]},
    }


@pytest.mark.parametrize(("depth", "shader"), [(0, "generate"), (1, "bounce")])
def test_rays_that_nest_too_deep(depth, shader, tracer, tmp_path):
    with pytest.raises(al.LaunchError, match=f"'{shader}' traces a ray past MaxTraceRecursionDepth"):
        rays.run(tracer, tmp_path, shells(depth), "shells")


def test_intersection_any_hit_and_a_second_ray(tracer, tmp_path):
    buffers = rays.run(tracer, tmp_path, shells(2), "shells")
    # The first ray accepts all three hits that come nearer, the second ignores one, and the third stops at it.
    assert list(struct.iter_unpack("3I3f", buffers["paths"])) == [
        (0, 543, 13, 3, 21, -3),
        (1, 543, 13, 3, 21, -3),
        (2, 54, 12, 4, 26, -4),
    ]
    reports = buffers["reports"].view(np.float32).reshape(3, 4, 2).tolist()
    assert reports[0] == [[1, 5], [0, 5], [1, 4], [1, 3]]
    assert reports[1] == [[1, 5], [0, 5], [0, 5], [1, 3]]
    assert reports[2] == [[1, 5], [0, 5], [0, 0], [0, 0]]


def test_callables_with_every_width_and_with_records(tracer, tmp_path):
    def constants(factor, tiny, step, last):
        return bytes(8) + struct.pack("feH8x4I", factor, tiny, step, 0, 0, 0, last)

    def picture(width, height):
        return {"Format": "Float32", "Channels": 4, "OutputProps": {"Width": width, "Height": height}}

    records = [record("change", constants(10, 0.25, 1000, 41)), record("change", constants(20, 2, 1, 7))]
    pipeline = {
        "Shaders": shaders(generate="RayGeneration", change="Callable", increment="Callable"),
        "Buffers": [
            zeros("words", 4 * 13 * 4),
            {"Name": "picture", "FillSize": 8 * 16, **picture(4, 2)},
            {"Name": "colours", "Data": list(range(1, 9)), **picture(2, 1)},
        ],
        "ShaderBindingTable": {"RayGen": record("generate"), "Callable": [*records, record("increment")]},
        "DescriptorSets": resources(
            words=("RWStructuredBuffer", 0), picture=("RWTexture2D", 1), colours=("Texture2D", 0)
        ),
        "DispatchParameters": {"DispatchGroupCount": [2, 1, 1]},
    }
    buffers = rays.run(tracer, tmp_path, pipeline, "calls")
    assert list(struct.iter_unpack("=IfidIQ5I", buffers["words"]))[:2] == [
        (464, 0.75, -15, -1e100, 1, 0x3_0000_0006, 10, 2, 3, 42, 77),
        # The second row of the constants lies past those of the root signature, so it reads as zero.
        (65001, 2.5, -15, -1e100, 1, 0x3_0000_0006, 1, 40, 3, 1, 77),
    ]
    assert buffers["picture"].reshape(2, 4, 4)[:, :2].tolist() == [[[0] * 4, [1] * 4], [[1, 2, 3, 4], [5, 6, 7, 8]]]


@pytest.mark.parametrize(
    ("callee", "fault"),
    [("change", "'change' uses more of a payload than its caller gave"), ("again", "'again' nests callable shaders")],
)
def test_a_call_that_would_overrun_memory(callee, fault, tracer, tmp_path):
    pipeline = {
        "Shaders": shaders(lend="RayGeneration", **{callee: "Callable"}),
        "ShaderBindingTable": {"RayGen": record("lend"), "Callable": [record(callee)]},
    }
    with pytest.raises(al.LaunchError, match=fault):
        rays.run(tracer, tmp_path, pipeline, "minimum")


def test_a_call_past_the_table_changes_nothing(tracer, tmp_path):
    pipeline = {
        "Shaders": shaders(generate="RayGeneration"),
        "Buffers": [zeros("results", 64)],
        "ShaderBindingTable": {"RayGen": record("generate")},
        "DescriptorSets": resources(results=("RWStructuredBuffer", 0)),
    }
    results = rays.run(tracer, tmp_path, pipeline, "minimum")["results"].view(np.float32)
    assert results.tolist() == [1, 2, 3, -4, 5, -6, 7, 8, 9, 10, 1, 0, 11, 12, 13, 14]


@pytest.mark.parametrize(
    ("caller", "callee", "expected"),
    [
        ("generate", "change", [3, 1, 2, -8, 10, -12, 7, 8, 9, 10.5, 0, 1, 11, 13, 12, 14]),
        ("orient", "turn", [1, 2, 5, 8, 3, 6, 9, 4, 7, 10, -11, -12, -13, -14, -15, -16]),
    ],
)
def test_payloads_of_minimum_precision_and_with_matrices(caller, callee, expected, tracer, tmp_path):
    pipeline = {
        "Shaders": shaders(**{caller: "RayGeneration", callee: "Callable"}),
        "Buffers": [zeros("results", 64)],
        "ShaderBindingTable": {"RayGen": record(caller), "Callable": [record(callee)]},
        "DescriptorSets": resources(results=("RWStructuredBuffer", 0)),
    }
    results = rays.run(tracer, tmp_path, pipeline, "minimum")["results"].view(np.float32)
    assert results.tolist() == expected


def test_queries_of_boxes_from_the_heap(tracer, tmp_path):
    corners, structures = boxes(3)
    bound = resources(results=("RWStructuredBuffer", 0))
    bound[0]["Resources"].append({"Name": "scene", "Kind": "AccelerationStructure", "HeapIndex": 3})
    pipeline = {
        "Shaders": shaders(main="Compute"),
        "Buffers": [corners, zeros("results", 24)],
        "AccelerationStructures": structures,
        "DescriptorSets": bound,
    }
    results = rays.run(tracer, tmp_path, pipeline, "boxes")["results"].view(np.float32)
    assert results.reshape(2, 3).tolist() == [[2, 4.5, 3], [0, 100, 1]]


@pytest.mark.parametrize("tracer", ["native", "webgpu"])
def test_queries_in_a_vertex_and_a_pixel_shader(tracer, tmp_path):
    model = {"Name": "wedge", "Triangles": [{"VertexBuffer": "wedge", "VertexCount": 3}]}
    pipeline = {
        "Shaders": [{"Stage": stage, "Entry": "main"} for stage in ("Vertex", "Pixel")],
        "Buffers": [
            buffer("wedge", np.float32([[0, 0, 2], [4.5, 0, 2], [0, 4.5, 2]])),
            buffer("corners", np.float32([[-1, -1], [3, -1], [-1, 3]])),
            zeros("target", 16 * 16, Format="Float32", Channels=4, OutputProps={"Width": 4, "Height": 4}),
        ],
        "AccelerationStructures": {"BLAS": [model], "TLAS": [{"Name": "scene", "Instances": [{"BLAS": "wedge"}]}]},
        "DescriptorSets": resources(scene=("AccelerationStructure", 0)),
        "Bindings": {
            "VertexBuffer": "corners",
            "VertexAttributes": [{"Name": "POSITION", "Format": "Float32", "Channels": 2}],
            "RenderTarget": "target",
        },
    }
    target = rays.run(tracer, tmp_path, pipeline, "shadow_vertex", "shadow_pixel")["target"].reshape(4, 4, 4)
    y, x = np.mgrid[:4, :4]
    np.testing.assert_array_equal(target[..., 0], x + y <= 3)
    np.testing.assert_allclose(target[..., 1], 2, rtol=1e-6)


def test_the_example():
    folder = FIXTURES.parent.parent / "examples" / "rays"
    depths = pipeline_buffers(folder / "depth.yaml", [folder / "depth.dxil"])["Depths"]
    np.testing.assert_allclose(depths, [2, 2, 5, -1], rtol=1e-6)
