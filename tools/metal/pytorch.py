"""Launches of PyTorch's kernels that take argument buffers or recurse."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from metal.graphics import Case
from metal.launch import Array, Out, exact, integers, longs, normal
from metal.translation import library

_ERROR_BYTES = 15364
_MOST_TENSORS = 32


def _index(name: str, output: Array, input: Array, indices: list[Array], table: Array, device: str) -> None:
    """Along the first two axes of `table`, with rows of its third. The other array has a row for each index."""
    count, width, errors = len(indices[0]), table.shape[2], np.zeros(_ERROR_BYTES, np.uint8)
    in_table, in_rows = longs(table.itemsize, 0), longs(table.itemsize, width * table.itemsize)
    strides = (in_table, in_rows) if table is output else (in_rows, in_table)
    shapes = [longs(width, count), *strides, longs(0, 8), longs(*table.shape[:2]), longs(*table.strides[:2])]
    args = [output, input, indices, *shapes, [2, len(indices), count * width, 0], errors]
    library("torch")[name].launch(args, threads=count * width, device=device)
    assert not errors.any(), "the kernel reported an index out of range"


def _index_select(dtype: type, device: str) -> Iterator[Out]:
    table, indices = integers(5, 7, 3, dtype=dtype), [longs(4, -1, 0, 2, 2), longs(6, 0, -7, 3, 3)]
    out = Out(table[tuple(indices)], dtype)
    _index(f"index_select_{8 * table.itemsize}bit", out.array, table, indices, table, device)
    yield out


def _index_put(accumulates: bool, device: str) -> Iterator[Out]:
    indices, values = [longs(4, -2, 0, 4 * accumulates), longs(6, 0, -6, 6)], normal(4, 3)
    expected = np.full((5, 7, 3), 77, np.float32)
    if accumulates:
        np.add.at(expected, (indices[0], indices[1]), values)
    else:
        expected[tuple(indices)] = values
    out, name = Out(expected), "index_put_accumulate_float" if accumulates else "index_put_32bit"
    table, rows = (each if accumulates else each.view(np.int32) for each in (out.array, values))
    _index(name, table, rows, indices, table, device)
    yield out


def _adam(device: str) -> Iterator[Out]:
    rate, beta1, beta2, decay, epsilon, sizes = 0.1, 0.9, 0.999, 0.01, 1e-8, [300, 7, 65]
    tensors: dict[str, list[Array]] = {"params": [], "grads": [], "exp_avgs": [], "exp_avg_sqs": [], "state_steps": []}
    outs = []
    for step, size in enumerate(sizes, 1):
        weights, grads, mean, spread = (normal(size, seed=seed) for seed in range(4))
        decayed = exact(grads) + decay * exact(weights)
        first = beta1 * exact(mean) + (1 - beta1) * decayed
        second = beta2 * exact(spread) ** 2 + (1 - beta2) * decayed**2
        moved = weights - rate * first / (1 - beta1**step) / (np.sqrt(second / (1 - beta2**step)) + epsilon)
        for name, before, after in (
            ("params", weights, moved),
            ("exp_avgs", mean, first),
            ("exp_avg_sqs", spread**2, second),
        ):
            outs.append(Out(after))
            outs[-1].array[:] = before
            tensors[name].append(outs[-1].array)
        tensors["grads"].append(grads)
        tensors["state_steps"].append(np.full(1, step, np.float32))
    places = {"numels": sizes, "threadgroup_to_tensor": range(len(sizes)), "threadgroup_to_chunk": []}
    metadata = {name: [*each, *[0] * _MOST_TENSORS][:_MOST_TENSORS] for name, each in places.items()}
    args = [tensors, metadata, rate, beta1, beta2, decay, epsilon, 0, None, None]
    library("torch")["fused_adam_float_float"].launch(args, groups=len(sizes), group_size=64, device=device)
    yield from outs


def _log_gamma(device: str) -> Iterator[Out]:
    x = np.array([-7.5, -2.25, -0.5, 1e-3, 0.5, 1, 2.5, 7, 11.9, 12.5, 30], np.float32)
    out = Out(np.array([math.lgamma(each) for each in x.tolist()]), tolerance=1e-6)
    library("torch")["lgamma_dense_float_float"].launch([out.array, x, len(x)], threads=len(x), device=device)
    yield out


LAUNCHES: dict[str, Case] = {
    "index_select_8bit": partial(_index_select, np.int8),
    "index_select_32bit": partial(_index_select, np.int32),
    "index_put_32bit": partial(_index_put, False),
    "index_put_accumulate_float": partial(_index_put, True),
    "fused_adam_float_float": _adam,
    "lgamma_dense_float_float": _log_gamma,
}
