"""Writes ray tracing pipelines, runs them, and traces triangles in NumPy to compare with."""

import json
import pkgutil

import numpy as np

import anylane as al
from support import fixture_path, need_device
from support.new_driver import on_new_lavapipe, pipeline_buffers

# The structs of tests/fixtures/rays/hit.hlsli.
RAY = np.dtype(
    [("origin", "f4", 3), ("least", "f4"), ("direction", "f4", 3), ("greatest", "f4")]
    + [(name, "u4") for name in ("flags", "mask", "scene", "miss")]
)
HIT = np.dtype(
    [(name, "u4") for name in ("status", "flags", "instance", "id", "geometry", "primitive", "front", "offset")]
    + [("t", "f4"), ("least", "f4"), ("barycentrics", "f4", 2)]
    + [(name, "f4", 3) for name in ("world_origin", "world_direction", "object_origin", "object_direction")]
    + [("to_world", "f4", (3, 4)), ("to_object", "f4", (3, 4))]
)
FORCE_OPAQUE, FORCE_NON_OPAQUE, CULL_BACK, CULL_FRONT, CULL_OPAQUE = 0x1, 0x2, 0x10, 0x20, 0x40


def buffer(name, data, **more):
    return {"Name": name, "Format": "Hex8", "Data": list(np.ascontiguousarray(data).tobytes()), **more}


def zeros(name, size, **more):
    return {"Name": name, "Format": "Hex8", "FillSize": size, **more}


def resources(**kinds):
    """Each name has its kind and its register."""
    rows = [{"Name": name, "Kind": kind, "DirectXBinding": {"Register": at}} for name, (kind, at) in kinds.items()]
    return [{"Resources": rows}]


def shaders(**stages):
    return [{"Stage": stage, "Entry": entry} for entry, stage in stages.items()]


def record(name, data=b""):
    return {"ShaderName": name, "LocalRootData": list(bytes(data))}


def write(folder, pipeline):
    path = folder / "pipeline.yaml"
    path.write_text(json.dumps(pipeline, indent=1))
    return path


def run(tracer, folder, pipeline, *names):
    """The final buffers. A `tracer` is a device, or `native` for the Vulkan driver that traces rays itself."""
    files = write(folder, pipeline), [fixture_path(f"rays/{name}") for name in names]
    if tracer == "native":
        return pipeline_buffers(*files)
    result = al.run_pipeline(*files, need_device(tracer))
    assert not [each for each in result.findings if "'scenes' element" not in each.message]
    return result.buffers


def natively(name):
    """Call `module:function` with the device `vulkan`, on the driver that traces rays itself."""
    on_new_lavapipe(_call, name)


def _call(name):
    pkgutil.resolve_name(name)("vulkan")


def nearest_hit(ray, instances, models):
    """Among opaque triangles and even ones. `models` has a list of (triangles, opaque) for each BLAS."""
    hit = np.zeros((), HIT)
    hit["flags"], hit["least"], hit["t"] = ray["flags"], ray["least"], ray["greatest"]
    hit["world_origin"], hit["world_direction"] = ray["origin"], ray["direction"]
    for number, instance in enumerate(instances):
        if not ray["mask"] & instance["InstanceMask"]:
            continue
        to_world = np.vstack([np.reshape(instance["Transform"], (3, 4)), [0, 0, 0, 1]])
        to_object = np.linalg.inv(to_world)[:3]
        origin, direction = to_object @ [*ray["origin"], 1], to_object @ [*ray["direction"], 0]
        for geometry, (triangles, opaque) in enumerate(models[instance["BLAS"]]):
            opaque = (opaque or ray["flags"] & FORCE_OPAQUE) and not ray["flags"] & FORCE_NON_OPAQUE
            for primitive, (a, b, c) in enumerate(triangles):
                t, u, v = np.linalg.solve(np.transpose([-direction, b - a, c - a]), origin - a)
                front = (np.cross(b - a, c - a) @ direction < 0) != bool(instance["InstanceFlags"])
                culled = ray["flags"] & ((CULL_FRONT if front else CULL_BACK) | CULL_OPAQUE * bool(opaque))
                inside = min(u, v, 1 - u - v) > 0 and ray["least"] < t < hit["t"]
                if inside and not culled and (opaque or primitive % 2 == 0):
                    found = {
                        "status": 1,
                        "instance": number,
                        "id": instance["InstanceID"],
                        "offset": instance["InstanceContributionToHitGroupIndex"],
                        "geometry": geometry,
                        "primitive": primitive,
                        "front": front,
                        "t": t,
                        "barycentrics": (u, v),
                        "object_origin": origin,
                        "object_direction": direction,
                        "to_world": to_world[:3],
                        "to_object": to_object,
                    }
                    for field, value in found.items():
                        hit[field] = value
    return hit
