"""The buffers that stand for a stage's ports. A row of one is the whole port: its vertices, rows and columns."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from math import prod

from anylane.ir import Interface, Kind, Port, Resource, Slot
from anylane.ir.sizes import WORD
from anylane.passes.graphics.ports import extent

GROUP_SIZE = (64, 1, 1)
"""For a stage that has no groups of its own."""


def words_in(port: Port) -> int:
    return prod(extent(port))


def with_port_buffers(
    stage: Interface, inputs: Sequence[Port], outputs: Sequence[Port], required: Collection[Port]
) -> Interface:
    buffers = [_buffer("in", number, port, optional=port not in required) for number, port in enumerate(inputs)]
    buffers += [_buffer("out", number, port, optional=True) for number, port in enumerate(outputs)]
    return replace(stage, stage="compute", resources=(*stage.resources, *buffers), inputs=(), outputs=())


def _buffer(side: str, number: int, port: Port, optional: bool) -> Resource:
    name, size, dtypes = f"{side}.{port.name}", WORD * words_in(port), (port.dtype,)
    return Resource(name, Kind.BUFFER, Slot(side, number), side == "out", optional=optional, size=size, dtypes=dtypes)
