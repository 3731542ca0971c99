"""The samples, viewports and stencil test of a pipeline that draws."""

from __future__ import annotations

from typing import NamedTuple

import anylane as al
from anylane.pipeline.document import Node, Record
from anylane.pipeline.resources import COMPARISONS

KEYS = ("SampleCount", "Viewports", "Scissors")

_SAMPLE_COUNTS = {str(1 << power): 1 << power for power in range(7)}
_RECTANGLE = ("X", "Y", "Width", "Height")
_MOST_VIEWPORTS = 16
_FURTHEST = 2**15 - 1
"""Direct3D's bound on a viewport."""


class Frame(NamedTuple):
    samples: int
    viewports: list[al.Viewport]
    scissors: list[tuple[int, int, int, int]]
    stencil: al.Stencil | None
    stencil_value: int
    """What the stencil starts as."""


def read_frame(bindings: Record, stencil: Node | None) -> Frame:
    viewports, scissors = bindings.items("Viewports"), bindings.items("Scissors")
    if len(viewports) != len(scissors) or len(viewports) > _MOST_VIEWPORTS:
        raise bindings.node.error(
            f"there are {len(viewports)} Viewports and {len(scissors)} Scissors; "
            f"give as many of each, and at most {_MOST_VIEWPORTS}"
        )
    return Frame(
        bindings.choice("SampleCount", _SAMPLE_COUNTS, "1"),
        [_read_viewport(each) for each in viewports],
        [_read_scissor(each.record(_RECTANGLE)) for each in scissors],
        *(_read_stencil(stencil) if stencil else (None, 0)),
    )


def _read_viewport(node: Node) -> al.Viewport:
    record = node.record((*_RECTANGLE, "MinDepth", "MaxDepth"))
    x, y, width, height = record.real("X", 0), record.real("Y", 0), record["Width"].real(), record["Height"].real()
    if not all(side > 0 and -_FURTHEST <= start <= _FURTHEST - side for start, side in ((x, width), (y, height))):
        raise node.error(f"a viewport has a Width and a Height above 0, and lies within {_FURTHEST} of the origin")
    near, far = record.real("MinDepth", 0), record.real("MaxDepth", 1)
    if not 0 <= near <= far <= 1:
        raise node.error(f"MinDepth and MaxDepth go from 0 to 1, in that order, not from {near:g} to {far:g}")
    return al.Viewport(x, y, width, height, near, far)


def _read_scissor(record: Record) -> tuple[int, int, int, int]:
    x, y = (record.integer(key, 0, 0, _FURTHEST) for key in ("X", "Y"))
    return x, y, record["Width"].integer(1, _FURTHEST), record["Height"].integer(1, _FURTHEST)


def _read_stencil(node: Node) -> tuple[al.Stencil | None, int]:
    record = node.record(("Enabled", "ClearValue", "ComparisonOp"))
    test = al.Stencil(record.choice("ComparisonOp", COMPARISONS, "Equal"))
    is_enabled = "Enabled" in record and record["Enabled"].truth()
    return test if is_enabled else None, record.integer("ClearValue", 0, 0, 0xFF)
