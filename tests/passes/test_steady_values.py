"""Loops stop carrying what never changes, and give the same results."""

import numpy as np
from support.ir import as_module, run

from anylane.ir import ops
from anylane.passes.cleanup.steady_values import remove_steady_values


def test_one_steady_value_settles_another():
    module = remove_steady_values(
        as_module("""
        buffer @out u0 writable
        entry @main {
          %i = builtin global_id.x
          %sum, %seven = loop %total = 0, %started = 1, %step = %i, %n = 0 {
            %done = eq %n, 3
            if %done {
              break %total, 7
            }
            %fresh = eq %started, 0
            %next_step = select %fresh, 100, %step
            %next_total = add %total, %next_step
            %next_n = add %n, 1
            continue %next_total, 1, %next_step, %next_n
          }
          %result = add %sum, %seven
          store @out[%i * 4], %result
          return
        }""")
    )
    (loop,) = (inst for inst in module.instructions if inst.op is ops.LOOP)
    assert (len(loop.args), len(loop.results)) == (2, 1)
    run(module, {"out": (out := np.zeros(64, np.uint32))})
    np.testing.assert_array_equal(out, 3 * np.arange(64) + 7)
