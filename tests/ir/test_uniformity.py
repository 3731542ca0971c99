"""What the analysis calls uniform is so at run time."""

from collections import Counter

import numpy as np
import pytest
from support.random_programs import Features, random_program

from anylane.passes.analysis.uniformity import Spread, Uniformity
from anylane.runtime.check import interpreter


class _Watched(interpreter.Interpreter):
    """Checks the operands of each instruction, and which threads are at it, just before it runs."""

    def _step(self, inst, active, targets):
        if inst in self.instructions:
            batch = self._batch
            widths = {Spread.GROUP: batch.width, Spread.SUBGROUP: batch.subgroup_size}
            for arg in inst.args:
                spread = self.uniformity.of(arg)
                if spread in widths:
                    self._assert_agree(self._values[arg], active.mask, widths[spread], (inst, arg, spread))
                    self.claims[spread] += arg.inst is not None
            if (spread := self.uniformity.control(inst)) in widths:
                self._assert_agree(active.mask, batch.running, widths[spread], (inst, spread))
        return super()._step(inst, active, targets)

    def _assert_agree(self, values, among, width, claim):
        threads = np.flatnonzero(among)
        bits = np.broadcast_to(values, among.shape)[threads].view(f"u{values.itemsize}")
        group, local = np.divmod(threads, self._batch.width)
        neighbours = (np.diff(group) == 0) & (np.diff(local // width) == 0)
        assert not (neighbours & (bits[1:] != bits[:-1])).any(), claim


@pytest.mark.parametrize("seed", range(12))
def test_claims_hold(seed, monkeypatch):
    program = random_program(seed, Features(subgroup_sizes=(4, 32), divergent_barriers=True, statements=14))
    claims = Counter()
    facts = {
        "uniformity": Uniformity(program.module),
        "instructions": set(program.module.instructions),
        "claims": claims,
    }
    monkeypatch.setattr(interpreter, "Interpreter", type("Watched", (_Watched,), facts))
    program.results()
    assert claims[Spread.GROUP]
