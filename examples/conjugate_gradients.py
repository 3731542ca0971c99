"""Solves Poisson's equation on a square by conjugate gradients, as one graph. No number leaves the device on the way.

Usage: python examples/conjugate_gradients.py [DEVICE]
"""

import sys
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

import anylane as al

GROUP_SIZE = 64
Floats: TypeAlias = al.Array[al.f32]


@al.kernel
def laplacian(p: al.Array[al.f32, 2], q: al.Array[al.f32, 2]) -> None:
    x, y = al.global_id(0), al.global_id(1)
    height, width = p.shape
    around = (p[y, x - 1] if x > 0 else 0) + (p[y, x + 1] if x + 1 < width else 0)
    around += (p[y - 1, x] if y > 0 else 0) + (p[y + 1, x] if y + 1 < height else 0)
    q[y, x] = 4 * p[y, x] - around


@al.kernel(group_size=GROUP_SIZE)
def dot(a: Floats, b: Floats, result: Floats) -> None:
    """One group adds in a fixed order, so that every device gives the same bits."""
    sums, own, total = al.shared(GROUP_SIZE, al.f32), al.local_id(0), al.f32(0)
    for i in range(own, len(a), GROUP_SIZE):
        total += a[i] * b[i]
    sums[own] = total
    al.barrier()
    if own == 0:
        for i in range(1, GROUP_SIZE):
            total += sums[i]
        result[0] = total


@al.function
def ratio(top: Floats, bottom: Floats) -> al.f32:
    """Once the residual is zero, further steps change nothing."""
    return top[0] / bottom[0] if bottom[0] > 0 else 0


@al.kernel
def descend(x: Floats, r: Floats, p: Floats, q: Floats, rr: Floats, pq: Floats) -> None:
    i, alpha = al.global_id(0), ratio(rr, pq)
    x[i] += alpha * p[i]
    r[i] -= alpha * q[i]


@al.kernel
def turn(p: Floats, r: Floats, rr: Floats, last_rr: Floats) -> None:
    i = al.global_id(0)
    p[i] = r[i] + ratio(rr, last_rr) * p[i]


def record_step(b: NDArray[np.float32], device: str) -> tuple[al.Graph, al.DeviceArray]:
    """One iteration, and the solution that it improves."""
    x, r, p, q = al.zeros((4, b.size), np.float32, device)
    rr, last_rr, pq = al.zeros((3, 1), np.float32, device)
    r[:] = p[:] = b.ravel()
    dot.launch([r, r, rr], groups=1, device=device)
    with al.record(device) as step:
        laplacian.launch([p.reshape(b.shape), q.reshape(b.shape)], threads=b.shape[::-1], device=device)
        dot.launch([p, q, pq], groups=1, device=device)
        descend.launch([x, r, p, q, rr, pq], threads=b.size, device=device)
        last_rr[:] = rr
        dot.launch([r, r, rr], groups=1, device=device)
        turn.launch([p, r, rr, last_rr], threads=b.size, device=device)
    return step, x.reshape(b.shape)


def solve(b: NDArray[np.float32], iterations: int, device: str = "cpu") -> NDArray[np.float32]:
    step, x = record_step(b, device)
    step.run(times=iterations)
    return x.numpy()


def main(device: str = "cpu") -> None:
    b = np.ones((32, 32), np.float32)
    x, back = solve(b, 60, device), np.zeros_like(b)
    laplacian.launch([x, back], threads=b.shape[::-1], device=device)
    print(f"The solution peaks at {x.max():.2f}, and no equation is off by more than {abs(back - b).max():.0e}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
