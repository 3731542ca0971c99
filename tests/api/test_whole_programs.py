"""The examples that are many passes in one graph, against NumPy."""

import numpy as np
from kernels.test_examples import example


def test_conjugate_gradients(place):
    b = np.random.default_rng(0).standard_normal((5, 7), np.float32)
    down, across = (2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1) for n in b.shape)
    matrix = np.kron(down, np.eye(7)) + np.kron(np.eye(5), across)
    solve = example("conjugate_gradients")["solve"]
    x = solve(b, 18, place)
    np.testing.assert_allclose(x.ravel(), np.linalg.solve(matrix, b.ravel()), atol=1e-3)
    assert x.tobytes() == solve(b, 18, "cpu").tobytes()
    assert not solve(np.zeros_like(b), 2, place).any()


def doubled(image, axis):
    edged = np.moveaxis(image, axis, 0)[[0, *range(image.shape[axis]), -1]]
    halves = 0.75 * edged[1:-1] + 0.25 * np.stack([edged[:-2], edged[2:]])
    return np.moveaxis(halves.swapaxes(0, 1).reshape(-1, *edged.shape[1:]), 0, axis)


def glow(image, levels):
    if levels == 1:
        return image
    smaller = image.reshape(len(image) // 2, 2, -1, 2, 3).mean(axis=(1, 3))
    return image + doubled(doubled(glow(smaller, levels - 1), 0), 1)


def test_bloom_of_frames_that_differ(place):
    bloom = example("bloom")
    effect = bloom["Bloom"](36, 20, place, levels=3)
    for scene in bloom["lamps"](36, 20, 0), bloom["lamps"](36, 20, 1), np.full((20, 36, 4), 0.5, np.float32):
        light = scene[..., :3] + 0.5 * glow(np.maximum(scene[..., :3] - 1, 0), 3)
        np.testing.assert_allclose(effect.apply(scene)[..., :3], 255 * light / (1 + light), atol=0.51)


def test_the_scripts_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    example("conjugate_gradients")["main"]()
    assert "peaks at 80.05" in capsys.readouterr().out
    example("bloom")["main"]()
    assert (tmp_path / "bloom.png").exists()
