"""The `HitGroups`, the `RayTracingPipelineConfig` and the `ShaderBindingTable` of a pipeline that traces rays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from anylane import HitGroup, Program, RayPipeline
from anylane.ir import rays
from anylane.passes.rays import table as launch
from anylane.pipeline.document import Node, Record, by_name

KEYS = ("HitGroups", "RayTracingPipelineConfig", "ShaderBindingTable")
STAGES = {stage.title().replace("_", ""): stage for stage in rays.STAGES}

_IN_HIT_GROUPS = ("ClosestHit", "AnyHit", "Intersection")
_IS_PROCEDURAL = {"Triangles": False, "Procedural": True}
_CONFIG_KEYS = ("MaxTraceRecursionDepth", "MaxPayloadSizeInBytes", "MaxAttributeSizeInBytes", "PipelineFlags")
_SKIPS = {0: None, rays.RayFlag.SKIP_TRIANGLES: "triangles", rays.RayFlag.SKIP_BOXES: "boxes"}

_Groups = Mapping[str, tuple[int, ...]]


def read_trace(pipeline: Record, shaders: Sequence[tuple[str, str]]) -> launch.Table | None:
    """`shaders` has the stage and the name of each. None if they do not trace rays."""
    traced = {stage in rays.STAGES for stage, _ in shaders}
    if True not in traced:
        for key in KEYS:
            if key in pipeline:
                raise pipeline[key].error(f"{key} is for ray tracing shaders, and Shaders has none; remove it")
        return None
    if False in traced:
        raise pipeline["Shaders"].error("ray tracing shaders cannot share a pipeline with others; remove those")
    of_stage = {
        key: {name: (place,) for place, (its, name) in enumerate(shaders) if its == stage}
        for key, stage in STAGES.items()
    }
    groups = by_name(pipeline.items("HitGroups"), partial(_read_hit_group, of_stage))
    table = pipeline["ShaderBindingTable"].record(("RayGen", "Miss", "HitGroup", "Callable"))
    key = "RayTracingPipelineConfig"
    config = pipeline[key].record(_CONFIG_KEYS) if key in pipeline else Record(pipeline.node, {})
    if (flags := config.integer("PipelineFlags", 0)) not in _SKIPS:
        raise config["PipelineFlags"].error("PipelineFlags is 0x100 to skip triangles, or 0x200 to skip boxes")
    return launch.Table(
        _read_record(table["RayGen"], of_stage["RayGeneration"], "RayGeneration shader"),
        [_read_record(node, of_stage["Miss"], "Miss shader") for node in table.items("Miss")],
        [_read_record(node, groups, "hit group") for node in table.items("HitGroup")],
        [_read_record(node, of_stage["Callable"], "Callable shader") for node in table.items("Callable")],
        config.integer("MaxTraceRecursionDepth", 1, 0, launch.DEEPEST),
        flags,
    )


def ray_pipeline(table: launch.Table, programs: Sequence[Program]) -> RayPipeline:
    def shader(record: launch.Record) -> tuple[Program, bytes]:
        return programs[record.shaders[0]], record.data

    def group(record: launch.Record) -> tuple[HitGroup, bytes]:
        return HitGroup(**{programs[place].stage: programs[place] for place in record.shaders}), record.data

    tables = [*map(shader, table.misses)], [*map(group, table.hit_groups)], [*map(shader, table.callables)]
    return RayPipeline(shader(table.generation), *tables, max_depth=table.max_depth, skip=_SKIPS[table.flags])


def _read_hit_group(of_stage: Mapping[str, _Groups], node: Node) -> tuple[str, tuple[int, ...]]:
    record = node.record(("Name", "Type", *_IN_HIT_GROUPS))
    if record.choice("Type", _IS_PROCEDURAL, "Triangles") != ("Intersection" in record):
        raise node.error("a hit group has an Intersection shader if its Type is Procedural, and only then")
    named = [record[key].choice(of_stage[key], f"{key} shader") for key in _IN_HIT_GROUPS if key in record]
    return record["Name"].text(), tuple(place for (place,) in named)


def _read_record(node: Node, groups: _Groups, what: str) -> launch.Record:
    record = node.record(("ShaderName", "LocalRootData"))
    data = bytes(each.integer(0, 0xFF) for each in record.items("LocalRootData"))
    return launch.Record(record["ShaderName"].choice(groups, what), data)
