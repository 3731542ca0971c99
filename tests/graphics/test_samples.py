"""Multisampling: targets that keep every sample, and those that keep a mean."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.graphics import box, centres, engine, paint, picture

import anylane as al
from anylane.runtime.gpu.schedule import GpuSchedule

X, Y = centres()
SAMPLE_X = X[..., None] + np.array([-2, 6, -6, 2]) / 16
"""Of the standard pattern."""


@pytest.mark.parametrize("resident", [False, True])
def test_draws_compose_sample_by_sample(drawing_device, resident):
    arrays = np.zeros((8, 8, 4, 4), np.float16), np.ones((8, 8, 4), np.float32), picture()
    colour, depth, mean = (al.to_device(each, drawing_device) if resident else each for each in arrays)
    renderer, common = engine("placed", "flat", samples=4), {"depth": depth, "device": drawing_device}
    renderer.draw(paint(1), colour, vertices=box(0, 0, 2.5, 8, 0.25), **common)
    renderer.draw(paint(3), colour, vertices=box(0, 0, 5.25, 8, 0.5), resolve=mean, **common)
    expected = np.select([SAMPLE_X < 2.5, SAMPLE_X < 5.25], [1, 3])
    assert_array_equal(np.asarray(colour)[..., 0], expected)
    assert_array_equal(depth, np.select([SAMPLE_X < 2.5, SAMPLE_X < 5.25], [0.25, 0.5], 1))
    assert_array_equal(np.asarray(mean)[..., 0], expected.mean(2))

    engine("screen", "last_sample").draw({"samples": al.Texture(colour)}, mean, count=3, device=drawing_device)
    assert_array_equal(np.asarray(mean)[..., 0], expected[..., 3])


def test_no_texels_move_between_draws(drawing_device, monkeypatch):
    colour = al.zeros((8, 8, 4, 4), np.float16, drawing_device)
    renderer = engine("screen", "flat", samples=4, blend=al.Blend())
    renderer.draw(paint(1), colour, count=3, device=drawing_device)
    with monkeypatch.context() as patch:
        patch.setattr(GpuSchedule, "_transfer", lambda *_: pytest.fail("texels moved"))
        with al.record(drawing_device) as graph:
            renderer.draw(paint(2), colour, count=3, device=drawing_device)
        graph.run(times=3)
    assert_array_equal(colour, 7)


def test_each_sample_has_its_own_stencil_value(drawing_device):
    before = np.arange(256, dtype=np.uint8).reshape(8, 8, 4)
    stencil, renderer = before.copy(), engine("placed", samples=4, stencil=al.Stencil(pass_op="invert"))
    renderer.draw({}, [], vertices=box(0, 0, 2.5, 8), stencil=stencil, device=drawing_device)
    assert_array_equal(stencil, np.where(SAMPLE_X < 2.5, ~before, before))


@pytest.mark.parametrize("format", ["rgba8unorm", "bgra8unorm-srgb"])
def test_a_target_without_samples_keeps_what_is_not_covered(drawing_device, format):
    before = np.resize(np.arange(256, dtype=np.uint8), (16, 16, 4))
    after, depth = before.copy(), np.full((16, 16), 40000, np.uint16)
    renderer, target = engine("placed", "flat", samples=4), al.Texture(after, format)
    renderer.draw(paint(1), target, vertices=box(0, 0, 1.5, 1, 0, size=16), depth=depth, device=drawing_device)
    assert_array_equal(after[1:], before[1:])
    assert after[0, :3, 3].tolist() == [255, (255 + 7) // 2, 11]
    assert depth[0, :3].tolist() == [0, 0, 40000]


def test_integers_resolve_to_their_first_sample_even_with_nothing_drawn(drawing_device):
    samples, first = np.arange(-128, 128, dtype=np.int16).reshape(8, 8, 4, 1), np.zeros((8, 8), np.int16)
    engine("screen", "counted", samples=4).draw(paint(1), samples, count=0, resolve=first, device=drawing_device)
    assert_array_equal(first, samples[..., 0, 0])
