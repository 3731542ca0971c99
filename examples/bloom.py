"""Bloom: five Direct3D shaders over a chain of mip levels, recorded once. Only the tiles that are bright are extracted.

Usage: python examples/bloom.py [DEVICE]
"""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import anylane as al

SHADERS = al.load(Path(__file__).with_name("bloom.dxil"))
TILE = 8


class Bloom:
    def __init__(self, width: int, height: int, device: str, levels: int = 6) -> None:
        chain = [np.zeros((max(height >> n, 1), max(width >> n, 1), 4), np.float32) for n in range(levels)]
        self._scene = al.to_device(al.Texture(chain[0]), device)
        self._picture = al.to_device(al.Texture(chain[0].astype(np.uint8)), device)
        glow = al.to_device(al.Texture(chain), device)
        across, down = -(-width // TILE), -(-height // TILE)
        groups = al.zeros(3, np.uint32, device)
        table = al.Arguments(
            Settings={"threshold": 1, "strength": 0.5},
            scene=self._scene,
            smooth=al.Sampler(filter="linear"),
            tiles=al.zeros((across * down, 2), np.uint32, device),
            groups=groups,
        )

        def fill(target: al.Texture, shader: str, source: al.Texture) -> None:
            arguments = al.Arguments(table, source=source, target=target)
            SHADERS[shader].launch(arguments, threads=target.levels[0].shape[1::-1], device=device)

        steps = list(pairwise(map(glow.level, range(levels))))
        with al.record(device) as self._frame:
            groups[:] = 0, 1, 1
            glow.levels[0][:] = 0
            SHADERS["find"].launch(table, threads=(across, down), device=device)
            SHADERS["extract"].launch(al.Arguments(table, target=glow.level(0)), groups=groups, device=device)
            for larger, smaller in steps:
                fill(smaller, "shrink", larger)
            for larger, smaller in reversed(steps):
                fill(larger, "spread", smaller)
            fill(self._picture, "compose", glow.level(0))

    def apply(self, scene: NDArray[np.float32]) -> NDArray[np.uint8]:
        self._scene.levels[0][:] = scene
        self._frame.run()
        return self._picture.numpy()


def lamps(width: int, height: int, seed: int) -> NDArray[np.float32]:
    generator = np.random.default_rng(seed)
    scene = np.full((height, width, 4), 0.02, np.float32)
    for x, y in generator.integers((width, height), size=(width // 16, 2)):
        scene[y : y + 4, x : x + 4] = generator.uniform(0, 8, 4) ** 3
    return scene


def main(device: str = "cpu") -> None:
    Image.fromarray(Bloom(640, 384, device).apply(lamps(640, 384, seed=0))).save("bloom.png")
    print("Saved bloom.png.")


if __name__ == "__main__":
    main(*sys.argv[1:])
