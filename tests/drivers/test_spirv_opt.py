"""Our SPIR-V means the same after `spirv-opt -O`, which most builds of Vulkan assets run."""

import numpy as np
import pytest
from support.differential import DEVICES
from support.edge_values import ARITHMETIC, edge_combinations, typings
from support.ir import buffer, differences, make_module, run

from anylane.ir import F32, F64, I1, I8, I16, I32, I64, Access, Builder, Const

SAMPLES = 4


@pytest.mark.parametrize("seed", range(3))
def test_a_random_program(seed, optimised):
    assert DEVICES["vulkan"].report(seed) is None


def known_only_to_an_optimiser(b, arrays, types):
    """Constants, which have been through a loop that runs once."""
    constants = [Const.from_array(type, each) for array, type in zip(arrays, types, strict=True) for each in array]
    return b.loop(constants, lambda *values: b.break_(*values))


@pytest.mark.parametrize("type", [I8, I16, I32, I64], ids=str)
def test_each_op_on_integers_is_folded_as_it_is_run(type, optimised):
    b, out, cases, generator = Builder(), buffer("out"), [], np.random.default_rng(0)
    for op in ARITHMETIC:
        for operands, result in typings(op, tuple({type, I1, I32, F32, F64})):
            if type not in (*operands, result):
                continue
            edges = edge_combinations(operands)
            picks = generator.integers(len(edges[0]), size=SAMPLES)
            values = known_only_to_an_optimiser(b, [each[picks] for each in edges], operands)
            for n in range(SAMPLES):
                (value,) = b.append(op, values[n::SAMPLES], (result,))
                b.store(out, len(cases), Access(8), b.zext(value, I8) if result is I1 else value)
                cases.append(f"{op} of {[each[picks[n]] for each in edges]} to {result}")
    module, results = make_module(b, [out]), np.zeros((2, len(cases)), np.uint64)
    for device, row in zip(("vulkan", "check"), results, strict=True):
        run(module, {"out": row}, threads=1, device=device)
    assert [cases[n] for n in differences(*results)] == []
