"""Arranges boxes in a binary tree of bounded height.

This is Meister and Bittner's "Parallel Locally-Ordered Clustering" (2018), which suits NumPy: with the boxes in Morton
order, each round joins every two that are each other's best partner nearby. A round here always removes a fixed share
of the boxes, so all but the sort takes linear time.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

_REACH = 8
"""How far along the order a box looks for a partner."""
_TAG_BITS = (2 * _REACH - 1).bit_length()
_TAG = (1 << _TAG_BITS) - 1
_NEVER = np.iinfo(np.uint32).max
_LEAST_SHARE = 32
_BLOCK = 1 << 14
"""So many boxes are compared at a time, which keeps the temporaries in the cache."""
_MORTON_BITS = 21
_SPREADS = (
    (32, 0x1F00000000FFFF),
    (16, 0x1F0000FF0000FF),
    (8, 0x100F00F00F00F00F),
    (4, 0x10C30C30C30C30C3),
    (2, 0x1249249249249249),
)


class Tree(NamedTuple):
    order: Indices
    """The box that each leaf is."""
    children: NDArray[np.int32]
    """Two for each node: a node's number, or the complement of a leaf's. The root is last."""
    bounds: Floats
    """Those of the children, as (nodes, 2, 6)."""


def arrange(boxes: Floats, most_levels: int) -> Tree:
    """`boxes` is (6, n): the least x, y and z, then the greatest. A lone box is both children of the root."""
    order = _morton_order(boxes)
    boxes, count = boxes.take(order, axis=1), len(order)
    names, heights = ~np.arange(count, dtype=np.int32), np.zeros(count, np.uint8)
    if count == 1:
        return Tree(order, np.full((1, 2), ~0, np.int32), np.tile(boxes.T, (1, 2, 1)))
    children, bounds, made = np.empty((count - 1, 2), np.int32), np.empty((count - 1, 2, 6), np.float32), 0
    while (count := len(names)) > 1:
        # Pairing neighbours from here on would add this many levels, so a box that has no more to spare must wait.
        left, right = _best_pairs(boxes, heights + (count - 1).bit_length() >= most_levels)
        if len(left) * _LEAST_SHARE < count:
            left, right = np.arange(0, count - 1, 2), np.arange(1, count, 2)
        new = slice(made, made := made + len(left))
        first, second = boxes.take(left, axis=1), boxes.take(right, axis=1)
        children[new, 0], children[new, 1], bounds[new, 0], bounds[new, 1] = (
            names[left],
            names[right],
            first.T,
            second.T,
        )
        boxes[:3, left], boxes[3:, left] = np.minimum(first[:3], second[:3]), np.maximum(first[3:], second[3:])
        names[left], heights[left] = np.arange(new.start, new.stop), np.maximum(heights[left], heights[right]) + 1
        kept = np.delete(np.arange(count), right)
        boxes, names, heights = boxes.take(kept, axis=1), names[kept], heights[kept]
    return Tree(order, children, bounds)


def _morton_order(boxes: Floats) -> Indices:
    centres = boxes[:3].astype(np.float64) + boxes[3:]
    centres -= centres.min(axis=1, keepdims=True)
    cells = (centres * ((2**_MORTON_BITS - 1) / (centres.max() or 1))).astype(np.uint64)
    for shift, mask in _SPREADS:
        cells |= cells << np.uint64(shift)
        cells &= np.uint64(mask)
    return np.argsort(cells[0] << np.uint64(2) | cells[1] << np.uint64(1) | cells[2], kind="stable")


def _best_pairs(boxes: Floats, waits: NDArray[np.bool_]) -> tuple[Indices, Indices]:
    """The boxes that have the least area with each other.

    A pair's key is that area, with its gap and a parity in the lowest bits. No box is in two pairs with one key, so a
    box's least key says who its partner is, and equal boxes pair off rather than wait in a chain.
    """
    count = len(waits)
    best, places = np.full(count, _NEVER, np.uint32), np.arange(count, dtype=np.uint32)
    barred = waits * np.uint32(_NEVER)
    for start in range(0, count, _BLOCK):
        for gap in range(1, min(_REACH + 1, count - start)):
            one = slice(start, min(start + _BLOCK, count - gap))
            other = slice(one.start + gap, one.stop + gap)
            with np.errstate(all="ignore"):
                x, y, z = np.maximum(boxes[3:, one], boxes[3:, other]) - np.minimum(boxes[:3, one], boxes[:3, other])
                keys = (x * (y + z) + y * z).view(np.uint32)
            keys = keys >> _TAG_BITS << _TAG_BITS | 2 * (gap - 1) | places[one] // gap & 1 | barred[one] | barred[other]
            np.minimum(best[one], keys, out=best[one])
            np.minimum(best[other], keys, out=best[other])
    gaps = (best & _TAG) // 2 + 1
    left = np.flatnonzero((best != _NEVER) & (places // gaps & 1 == best & 1))
    left = left[best[left + gaps[left]] == best[left]]
    return left, left + gaps[left]
