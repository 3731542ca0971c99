"""The bytes of a scene, which the host builds and the lowered code walks. docs/ray-tracing.md describes them.

A scene is a binary tree of instances, and a binary tree of primitives for each model. Records start at rows of 16
bytes. A link is the row of a node, the row of a leaf with `LEAF` added, or 0 for nothing. So zeros are an empty scene.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from anylane.ir import F32, I32, Access, Builder, Value
from anylane.ir.sizes import WORD
from anylane.mathlib.terms import Term

MAGIC = b"ALSC"
ROW = 16
LEAF = 1 << 31

HEADER = np.dtype([("magic", "S4"), ("version", "<u4"), ("root", "<u4"), ("rows", "<u4"), ("spare", "<u4", 12)])
NODE = np.dtype([("bounds", "<f4", (2, 2, 3)), ("links", "<u4", 2), ("spare", "<u4", 2)])
"""The least and the greatest corner of each of two children."""
PRIMITIVE = np.dtype([("corners", "<f4", (3, 3)), ("opaque", "<u4"), ("primitive", "<u4"), ("geometry", "<u4")])
"""A box has no corners here: its node holds it."""
INSTANCE = np.dtype(
    [
        *[("to_object", "<f4", (3, 4)), ("root", "<u4"), ("flags", "<u4"), ("is_boxes", "<u4"), ("mask", "<u4")],
        *[("to_world", "<f4", (3, 4)), ("index", "<u4"), ("id", "<u4"), ("hit_group", "<u4"), ("spare", "<u4")],
    ]
)

SCENE_LEVELS, MODEL_LEVELS = 26, 38
"""The most nodes on a path from a root to a leaf. A walk keeps one link for each, so their sum is its whole stack."""

SCENE_SLACK, MODEL_SLACK = 2.0**-16, 2.0**-20
"""A box is grown by this part of its largest coordinate when it is built, and of the ray's origin when it is tested.

That covers the rounding in the tests of boxes and of triangles and, around an instance, in its transform too.
"""


def read(b: Builder, scene: Value, record: np.dtype[Any], row: Term, *names: str) -> list[Term]:
    """The numbers of some adjacent fields, in one load. Floats move as integers, since a link may look like a NaN."""
    assert record.fields
    types = [
        F32 if record[name].base.kind == "f" else I32 for name in names for _ in range(record[name].itemsize // WORD)
    ]
    words = b.load(scene, row.value, Access(ROW, record.fields[names[0]][1]), I32, len(types))
    return [Term(b, b.bitcast(word, type)) for word, type in zip(words, types, strict=True)]
