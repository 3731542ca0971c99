"""The `AccelerationStructures` of a pipeline: models of triangles or boxes, and scenes of their instances."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from anylane import Boxes, Instance, Scene, Triangles
from anylane.errors import LaunchError
from anylane.ir.rays import MATRIX_COLUMNS, MATRIX_ROWS
from anylane.pipeline.buffers import Buffer
from anylane.pipeline.document import Node, Record, by_name

_TRIANGLE_KEYS = (
    *("VertexBuffer", "VertexFormat", "VertexStride", "VertexCount"),
    *("IndexBuffer", "IndexFormat", "IndexCount", "Transform", "Opaque"),
)
_BOX_KEYS = ("AABBBuffer", "AABBCount", "AABBStride", "Opaque")
_OFFSET = "InstanceContributionToHitGroupIndex"
_INSTANCE_KEYS = ("BLAS", "Transform", "InstanceID", "InstanceMask", _OFFSET, "InstanceFlags")

_VERTEX_FORMATS = {
    f"{channels}{bits}Float": np.dtype((f"<f{bits // 8}", len(channels)))
    for channels in ("RGB", "RG", "RGBA")
    for bits in (32, 16)
}
_INDEX_FORMATS: dict[str, np.dtype[Any]] = {"Uint32": np.dtype("<u4"), "Uint16": np.dtype("<u2")}
_BOX = np.dtype(("<f4", (2, 3)))
_FLAGS: dict[str, dict[str, bool]] = {
    "None": {},
    "TriangleCullDisable": {"two_sided": True},
    "TriangleFrontCounterclockwise": {"counterclockwise": True},
    "ForceOpaque": {"opaque": True},
    "ForceNonOpaque": {"opaque": False},
}
_AXES = 3
_MOST = (1 << 24) - 1
"""Of primitives in a geometry, and of an instance's numbers."""

T = TypeVar("T")
_Model = Sequence[Triangles] | Sequence[Boxes]


class Scenes(NamedTuple):
    """One entry of `TLAS`, which may be an array."""

    data: list[Scene]


def read_scenes(pipeline: Record, buffers: Mapping[str, Buffer]) -> dict[str, Scenes]:
    if "AccelerationStructures" not in pipeline:
        return {}
    record = pipeline["AccelerationStructures"].record(("BLAS", "TLAS"))
    models = by_name(record.items("BLAS"), partial(_read_model, buffers))
    return by_name(record.items("TLAS"), partial(_read_top_level, models))


def _read_model(buffers: Mapping[str, Buffer], node: Node) -> tuple[str, _Model]:
    record = node.record(("Name", "Triangles", "AABBs"))
    triangles = [_read_triangles(each.record(_TRIANGLE_KEYS), buffers) for each in record.items("Triangles")]
    boxes = [_read_boxes(each.record(_BOX_KEYS), buffers) for each in record.items("AABBs")]
    if bool(triangles) == bool(boxes):
        raise node.error("a BLAS has either Triangles or AABBs; for both, give a TLAS an instance of each")
    return record["Name"].text(), triangles or boxes


def _rows(record: Record, prefix: str, dtype: np.dtype[Any], buffers: Mapping[str, Buffer]) -> NDArray[Any]:
    """What the keys `Buffer`, `Count` and `Stride` with this prefix describe."""
    buffer, count = record[f"{prefix}Buffer"].choice(buffers, "buffer"), record[f"{prefix}Count"].integer(1, _MOST)
    data, stride = buffer.data[0].view(np.uint8), record.integer(f"{prefix}Stride", dtype.itemsize, dtype.itemsize)
    if (needed := (count - 1) * stride + dtype.itemsize) > len(data):
        raise record[f"{prefix}Count"].error(
            f"{prefix}Count calls for {needed} bytes, and {buffer.name} has {len(data)}"
        )
    rows: NDArray[Any] = np.ndarray(count, [("row", dtype)], data, strides=stride)["row"]
    return rows


def _is_opaque(record: Record) -> bool:
    return "Opaque" not in record or record["Opaque"].truth()


def _read_triangles(record: Record, buffers: Mapping[str, Buffer]) -> Triangles:
    given = _rows(record, "Vertex", record.choice("VertexFormat", _VERTEX_FORMATS, "RGB32Float"), buffers)[:, :_AXES]
    points = np.zeros((len(given), _AXES), np.float32)
    points[:, : given.shape[1]] = given
    if "Transform" in record:
        transform = _read_transform(record).astype(np.float64)
        with np.errstate(all="ignore"):
            points = (points @ transform[:, :_AXES].T + transform[:, _AXES]).astype(np.float32)
    if "IndexBuffer" in record:
        indices = _rows(record, "Index", record.choice("IndexFormat", _INDEX_FORMATS, "Uint32"), buffers)
        if indices.max() >= len(points):
            raise record["IndexBuffer"].error(f"the index {indices.max()} is past the {len(points)} of VertexCount")
        points = points[indices]
    return _made(record.node, lambda: Triangles(points, opaque=_is_opaque(record)))


def _read_boxes(record: Record, buffers: Mapping[str, Buffer]) -> Boxes:
    return _made(record["AABBBuffer"], partial(Boxes, _rows(record, "AABB", _BOX, buffers), _is_opaque(record)))


def _made(node: Node, make: Callable[[], T]) -> T:
    try:
        return make()
    except LaunchError as error:
        raise node.error(str(error)) from None


def _read_transform(record: Record) -> NDArray[np.float32]:
    if "Transform" not in record:
        return np.eye(MATRIX_ROWS, MATRIX_COLUMNS, dtype=np.float32)
    with np.errstate(over="ignore"):
        numbers = np.array([each.real() for each in record["Transform"].items()], np.float32)
    if numbers.size != MATRIX_ROWS * MATRIX_COLUMNS or not np.isfinite(numbers).all():
        raise record["Transform"].error("Transform takes 12 finite numbers: three rows of four")
    return numbers.reshape(MATRIX_ROWS, MATRIX_COLUMNS)


def _read_top_level(models: Mapping[str, _Model], node: Node) -> tuple[str, Scenes]:
    record = node.record(("Name", "ArraySize", "Instances"))
    size = record.integer("ArraySize", 1, 1)
    lists = record["Instances"].items() if size > 1 else [record["Instances"]]
    if len(lists) != size:
        raise node.error(f"ArraySize is {size}, so Instances takes {size} lists, not {len(lists)}")
    scenes = [Scene([_read_instance(each.record(_INSTANCE_KEYS), models) for each in one.items()]) for one in lists]
    return record["Name"].text(), Scenes(scenes)


def _read_instance(record: Record, models: Mapping[str, _Model]) -> Instance:
    flags = {pair for each in record.items("InstanceFlags") for pair in each.choice(_FLAGS, "instance flag").items()}
    if len(dict(flags)) < len(flags):
        raise record["InstanceFlags"].error("ForceOpaque and ForceNonOpaque exclude each other; remove one")
    model, transform = record["BLAS"].choice(models, "BLAS"), _read_transform(record)
    id, hit_group = (record.integer(key, 0, 0, _MOST) for key in ("InstanceID", _OFFSET))
    make = partial(
        Instance, model, transform, id, record.integer("InstanceMask", 0xFF, 0, 0xFF), hit_group, **dict(flags)
    )
    return _made(record.node, make)
