"""The `Bindings` of a pipeline that draws: its vertices, its topology and its render target."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import anylane as al
from anylane.ir import Size
from anylane.ir.ports import COLUMNS
from anylane.pipeline.buffers import FORMATS, Buffer
from anylane.pipeline.document import Node, Record
from anylane.pipeline.frame import KEYS as _FRAME_KEYS, Frame, read_frame

_KEYS = ("VertexBuffer", "VertexAttributes", "Topology", "PatchControlPoints")
_TARGET_KEYS = ("RenderTarget", *_FRAME_KEYS)
_TOPOLOGIES = {
    "PointList": "point-list",
    "LineList": "line-list",
    "LineStrip": "line-strip",
    "TriangleList": "triangle-list",
    "TriangleStrip": "triangle-strip",
    "PatchList": "patch-list",
}


@dataclass(frozen=True)
class Drawing:
    attributes: dict[str, NDArray[Any]]
    """Views of the vertex buffer, by semantic."""
    count: int | None
    topology: str | None
    target: Buffer
    pixels: NDArray[Any]
    """A view of the target's data, as height, width and channels."""
    frame: Frame
    patch_points: Node | None = None
    groups: Size | None = None
    """Those of a pipeline with a mesh shader, which has no vertices."""

    def run(self, programs: Sequence[al.Program], args: Sequence[Mapping[Any, object]], device: str) -> None:
        """The format fixes the rest: a cleared target, a depth test, and fronts that wind counter-clockwise."""
        samples, viewports, scissors, stencil, stencil_value = self.frame
        fixed: dict[str, Any] = {"front_face": "ccw", "depth_compare": "less-equal"}
        renderer = al.Renderer(*programs, topology=self.topology, samples=samples, stencil=stencil, **fixed)
        self._check_patches(programs)
        self.pixels[...] = 0
        size = self.pixels.shape[:2]
        renderer.draw(
            args,
            self.pixels,
            vertices=self._vertices_for(programs[0]) or None,
            count=self.count,
            groups=self.groups,
            depth=np.ones(size, np.float32),
            stencil=np.full(size, stencil_value, np.uint8) if stencil else None,
            viewport=viewports or None,
            scissor=scissors or None,
            device=device,
        )

    def _vertices_for(self, program: al.Program) -> dict[str, NDArray[Any]]:
        """A file may have attributes that the shader lacks."""
        inputs = {row.name for port in program.interface.inputs for row in port.single_rows}
        return {
            name: each for name, each in self.attributes.items() if inputs & {name, name.upper(), f"{name.upper()}0"}
        }

    def _check_patches(self, programs: Sequence[al.Program]) -> None:
        hull = next((program.interface.primitives for program in programs if program.stage == "hull"), None)
        if (node := self.patch_points) and (hull is None or node.integer() != hull.vertices_in):
            found = f"takes patches of {hull.vertices_in}; give that" if hull else "is missing; add one"
            raise node.error(f"PatchControlPoints is {node.integer()}, but the hull shader {found}")


def read_drawing(pipeline: Record, buffers: Mapping[str, Buffer], groups: Size | None, count: int | None) -> Drawing:
    """`groups` is given if the pipeline has a mesh shader, and `count` if it says how many vertices to draw."""
    record = pipeline["Bindings"].record((*_KEYS, *_TARGET_KEYS) if groups is None else _TARGET_KEYS)
    target = record["RenderTarget"].choice(buffers, "buffer")
    output = target, _pixels(target), read_frame(record, pipeline.fields.get("StencilState"))
    if groups is not None:
        return Drawing({}, None, None, *output, groups=groups)
    attributes: dict[str, NDArray[Any]] = {}
    if count is None or record.items("VertexAttributes"):
        held, attributes = _read_vertices(record, record["VertexBuffer"].choice(buffers, "buffer"))
        count = held if count is None else count
    topology = record["Topology"].choice(_TOPOLOGIES) if "Topology" in record else None
    return Drawing(attributes, count, topology, *output, record.fields.get("PatchControlPoints"))


def _pixels(target: Buffer) -> NDArray[Any]:
    if target.extent is None:
        raise target.node.error(f"{target.name} is the render target, so it needs OutputProps with Width and Height")
    height, width = target.extent.height, target.extent.width
    if target.data.size != (size := height * width * target.channels):
        raise target.node.error(
            f"{target.name} has {target.data.size} values, but its OutputProps and Channels call for {size}"
        )
    return target.data.reshape(height, width, target.channels)


def _read_vertices(record: Record, buffer: Buffer) -> tuple[int, dict[str, NDArray[Any]]]:
    """Without a `Stride`, a vertex ends with its last attribute."""
    fields: dict[str, tuple[Node, np.dtype[Any], int, int]] = {}
    for node in record.items("VertexAttributes"):
        attribute = node.record(("Name", "Format", "Channels", "Offset"))
        name, dtype = attribute["Name"].text(), attribute["Format"].choice(FORMATS).dtype
        if name in fields:
            raise node.error(f"two VertexAttributes are named {name!r}; rename one")
        start = attribute.integer("Offset", 0)
        fields[name] = node, dtype, start, start + dtype.itemsize * attribute.integer("Channels", 1, 1, COLUMNS)
    data = buffer.data[0].view(np.uint8)
    stride = buffer.stride or max((end for *_, end in fields.values()), default=0)
    if not stride or len(data) % stride:
        raise buffer.node.error(
            f"{buffer.name} has {len(data)} bytes, which are no whole vertices of {stride}; set Stride"
        )
    rows = data.reshape(-1, stride)
    for name, (node, _, _, end) in fields.items():
        if end > stride:
            raise node.error(f"{name} ends at byte {end}, but a vertex of {buffer.name} has {stride}; raise its Stride")
    return len(rows), {name: rows[:, start:end].view(dtype) for name, (_, dtype, start, end) in fields.items()}
