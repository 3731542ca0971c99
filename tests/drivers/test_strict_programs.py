"""Whole programs whose every step is strict: random ones, and shaders of each stage."""

from functools import partial

import pytest
from support import assert_valid_wgsl, fixture_path
from support.differential import Subject
from support.random_programs import Features
from support.spirv import assert_valid

import anylane as al
from anylane.api.program import stage_module
from anylane.backends import Target, spirv, wgsl
from anylane.ir import F32, PRECISE, Const, Rewriter
from anylane.mathlib.rounded import round_correctly
from anylane.passes.numbers.opaque_floats import Compiler, hide_floats


class Strict(Rewriter):
    def rewrite(self, inst):
        with self.b.flagged(PRECISE * bool(inst.op.evaluate)):
            return super().rewrite(inst)


def strict(module):
    return Strict(module).run()


@pytest.mark.parametrize("seed", range(8))
def test_the_passes_keep_a_programs_meaning(seed):
    hide = partial(hide_floats, compiler=Compiler(keeps_order=bool(seed % 2), is_read_by_people=not seed % 2))
    assert Subject(Features(statements=5), (strict, round_correctly, hide)).report(seed) is None


class WithStrictStep(Rewriter):
    """Adds a strict `x + 0` to each float that is written."""

    def rewrite(self, inst):
        if not inst.op.writes or inst.regions or not inst.args or inst.args[-1].type is not F32:
            return super().rewrite(inst)
        *rest, last = self.lookup(inst.args)
        with self.b.flagged(PRECISE):
            last = self.b.fadd(last, Const.of(F32, 0))
        return self.b.append(inst.op, (*rest, last), inst.types, inst.attr)


@pytest.mark.parametrize(
    "name",
    [
        *("graphics/extras/narrow", "graphics/extras/show_narrow", "stages/geometry/bars", "stages/mesh/cells"),
        *("stages/loops/hull", "stages/loops/domain", "rays/shells/bounce", "rays/shells/offer"),
    ],
)
def test_each_stage_has_something_to_make_an_unknown_zero_from(name):
    file, _, entry = name.rpartition("/")
    module = strict(WithStrictStep(stage_module(al.load(fixture_path(file))[entry])).run())
    code = spirv.emit(module, Target()).code
    assert b"zero" in code
    assert_valid(code, None)
    if module.interface.stage in ("vertex", "fragment"):
        assert_valid_wgsl(wgsl.emit(module, Target()).code)
