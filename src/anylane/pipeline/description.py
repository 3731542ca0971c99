"""A whole pipeline file, read and checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from anylane import Sampler
from anylane.api.files import PathLike, file_label, read_file
from anylane.api.graphics.topology import ORDER, can_draw
from anylane.errors import UnsupportedError
from anylane.ir import Size
from anylane.passes.rays.table import Table
from anylane.pipeline import tracing
from anylane.pipeline.buffers import Buffer, check_total_size, read_buffer
from anylane.pipeline.document import Node, Record, by_name, parse
from anylane.pipeline.drawing import Drawing, read_drawing
from anylane.pipeline.resources import VIEWS, Binding, read_binding, read_sampler
from anylane.pipeline.results import Expectation, read_expectation
from anylane.pipeline.scenes import Scenes, read_scenes

_SHADER_KEYS = ("Stage", "Entry", "DispatchSize")
"""`DispatchSize` is where older files of the format have the groups."""
_KEYS = (
    *("Shaders", "Buffers", "Samplers", "DescriptorSets"),
    *("Bindings", "StencilState", "DispatchParameters", "RuntimeSettings", "Results"),
    *("AccelerationStructures", *tracing.KEYS),
)
_UNSUPPORTED_KEYS = {"PushConstants": "Vulkan's push constants"}
_STAGES = {"Pixel" if stage == "fragment" else stage.title(): stage for stage in ("compute", *ORDER)} | tracing.STAGES
_ROOT_PARAMETERS = {name: name for name in ("Constant", "DescriptorTable", "RootDescriptor")}


@dataclass(frozen=True)
class Shader:
    stage: str
    entry: Node


@dataclass(frozen=True)
class Pipeline:
    file: str
    shaders: list[Shader]
    buffers: dict[str, Buffer]
    bindings: list[Binding]
    root_parameters: list[Binding | None]
    """In the order of the shader's root signature. None stands for a descriptor table."""
    groups: Size
    drawing: Drawing | None
    trace: Table | None
    expectations: list[Expectation]


def read_pipeline(path: PathLike) -> Pipeline:
    root = parse(read_file(path), file_label(path))
    record = root.record((*_KEYS, *_UNSUPPORTED_KEYS))
    for key, feature in _UNSUPPORTED_KEYS.items():
        if key in record:
            raise UnsupportedError(f"{record[key].place}: {key} is for {feature}; remove it")
    shaders = [_read_shader(node) for node in record["Shaders"].items()]
    stages = [shader.stage for shader in shaders]
    trace = tracing.read_trace(record, [(shader.stage, shader.entry.text()) for shader in shaders])
    draws = trace is None and stages != ["compute"]
    if draws and ("compute" in stages or not can_draw(sorted(stages, key=ORDER.index))):
        raise record["Shaders"].error(
            "a pipeline has one Compute shader, or a Vertex and a Pixel shader with any Hull, Domain and Geometry "
            "shaders, or a Mesh and a Pixel shader with any Amplification shader"
        )
    for key in () if draws else ("Bindings", "StencilState"):
        if key in record:
            raise record[key].error(f"{key} is for drawing, and this pipeline does not draw; remove it")
    count = _read_vertex_count(record, "vertex" in stages)
    check_total_size(record.items("Buffers"))
    buffers = by_name(record.items("Buffers"), _named_buffer)
    samplers = by_name(record.items("Samplers"), read_sampler)
    scenes = read_scenes(record, buffers)
    resources = (
        node for each in record.items("DescriptorSets") for node in each.record(["Resources"]).items("Resources")
    )
    mesh_groups = _read_groups(record) if "mesh" in stages else None
    return Pipeline(
        file=root.file,
        shaders=shaders,
        buffers=buffers,
        bindings=[read_binding(node, buffers, samplers, scenes) for node in resources],
        root_parameters=[_read_root_parameter(node, buffers, samplers, scenes) for node in _root_parameters(record)],
        groups=_read_groups(record),
        drawing=read_drawing(record, buffers, mesh_groups, count) if draws else None,
        trace=trace,
        expectations=[read_expectation(node, buffers) for node in record.items("Results")],
    )


def _read_shader(node: Node) -> Shader:
    record = node.record(_SHADER_KEYS)
    return Shader(record["Stage"].choice(_STAGES), record["Entry"])


def _named_buffer(node: Node) -> tuple[str, Buffer]:
    buffer = read_buffer(node)
    return buffer.name, buffer


def _root_parameters(record: Record) -> list[Node]:
    if "RuntimeSettings" not in record:
        return []
    return record["RuntimeSettings"].record(["DirectX"])["DirectX"].record(["RootParameters"]).items("RootParameters")


def _read_root_parameter(
    node: Node, buffers: Mapping[str, Buffer], samplers: Mapping[str, Sampler], scenes: Mapping[str, Scenes]
) -> Binding | None:
    record = node.record(("Kind", "Name", "Resource"))
    match record["Kind"].choice(_ROOT_PARAMETERS):
        case "Constant":
            return Binding(node, record["Name"].choice(buffers, "buffer"), VIEWS["ConstantBuffer"])
        case "RootDescriptor":
            return read_binding(record["Resource"], buffers, samplers, scenes, in_root=True)
    return None


def _dispatch_parameter(record: Record, key: str) -> Node | None:
    node = record.fields.get("DispatchParameters")
    return node and node.record(("DispatchGroupCount", "VertexCount")).fields.get(key)


def _read_vertex_count(record: Record, has_vertices: bool) -> int | None:
    node = _dispatch_parameter(record, "VertexCount")
    if node and not has_vertices:
        raise node.error("VertexCount is for a Vertex shader, and Shaders has none; give DispatchGroupCount")
    return node.integer() if node else None


def _read_groups(record: Record) -> Size:
    shaders = [node.record(_SHADER_KEYS) for node in record["Shaders"].items()]
    given = [shader["DispatchSize"] for shader in shaders if "DispatchSize" in shader]
    given += filter(None, [_dispatch_parameter(record, "DispatchGroupCount")])
    if not given:
        return 1, 1, 1
    if len(given) > 1:
        raise given[0].error("the groups are given twice; keep only DispatchGroupCount")
    node = given[0]
    counts = [item.integer() for item in node.items()]
    if len(counts) != 3:
        raise node.error(f"{node.key} takes three counts, as in [4, 1, 1], not {len(counts)}")
    x, y, z = counts
    return x, y, z
