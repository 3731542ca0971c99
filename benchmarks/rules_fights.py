"""Compares the fights of examples/rules/fight.py, in one kernel, with the same simulation written for Numba.

    python benchmarks/rules_fights.py

Both run on one thread and are timed by its CPU time. Numba gets the rules of patient.simc written into the fight, and
runs the fights one at a time, and then side by side so that they vectorise. Every fight must give the same result.
"""

import os
import runpy
import sys
from pathlib import Path
from time import process_time

import numba
import numpy as np

import anylane as al

EXAMPLES = Path(__file__).parent.parent / "examples" / "rules"
FIGHTS, ROUNDS, SECONDS, BLOCK = 1_000_000, 5, 120, 256
i32, u32 = np.int32, np.uint32


@numba.njit(inline="always")
def second(now, energy, damage, opening, bleed_ends, surge_ends, surge_ready, luck):
    """Without a branch and in 32 bits, so that LLVM can vectorise a loop over fights."""
    left, wait, bleeding = i32(SECONDS - now), i32(surge_ready - now), i32(bleed_ends - now)
    burst, saving = surge_ends > now, (wait < 8) & (energy < 90)
    surge = ~burst & (wait <= 0) & ((energy >= 80) | (left < 10))
    may_bleed = (energy >= 30) & (burst & ~opening & (bleeding < 1) | ~burst & (bleeding < 2) & (left > 6))
    bleed = ~surge & may_bleed
    riposte = ~surge & ~bleed & opening & (burst | (wait > 3))
    strike = ~surge & ~bleed & ~riposte & (energy >= 40) & (burst | ~saving & (energy >= 60) | (left < 5))

    surge_ends = i32(now + 8) if surge else surge_ends
    surge_ready = i32(now + 30) if surge else surge_ready
    bleed_ends = i32(now + 12) if bleed else bleed_ends
    hit = i32(100 * strike + 80 * riposte + 15 * (bleed_ends > now))
    damage = i32(damage + (2 * hit if surge_ends > now else hit))
    energy = min(i32(energy - 40 * strike - 30 * bleed + 12), i32(100))
    luck = u32(luck ^ u32(luck << 13))
    luck = u32(luck ^ luck >> 17)
    luck = u32(luck ^ u32(luck << 5))
    return energy, damage, opening & ~riposte | (luck < u32(2**32 // 10)), bleed_ends, surge_ends, surge_ready, luck


@numba.njit
def one_by_one(seeds, results):
    for i in range(len(seeds)):
        fight = i32(100), i32(0), False, i32(0), i32(0), i32(0), seeds[i]
        for now in range(SECONDS):
            fight = second(i32(now), fight[0], fight[1], fight[2], fight[3], fight[4], fight[5], fight[6])
        results[i] = fight[1] / SECONDS


@numba.njit
def side_by_side(seeds, results):
    """Blocks of fights that fit the first cache, a second at a time."""
    for start in range(0, len(seeds), BLOCK):
        luck = seeds[start : start + BLOCK].copy()
        n = len(luck)
        energy, damage, opening = np.full(n, 100, i32), np.zeros(n, i32), np.zeros(n, np.bool_)
        bleed, surge, ready = np.zeros(n, i32), np.zeros(n, i32), np.zeros(n, i32)
        for now in range(SECONDS):
            for i in range(n):
                energy[i], damage[i], opening[i], bleed[i], surge[i], ready[i], luck[i] = second(
                    i32(now), energy[i], damage[i], opening[i], bleed[i], surge[i], ready[i], luck[i]
                )
        results[start : start + n] = damage / SECONDS


def measure():
    """The seconds of the kernel, of Numba one fight at a time, and of Numba side by side."""
    example, rules = runpy.run_path(str(EXAMPLES / "fight.py")), al.load_rules(EXAMPLES / "patient.simc")

    def kernel(seeds, results):
        example["fight_all"].launch([rules, seeds, results], threads=len(seeds))

    contenders = kernel, one_by_one, side_by_side
    seeds, results, times = example["seeds_for"](FIGHTS), np.zeros((3, FIGHTS)), np.zeros((1 + ROUNDS, 3))
    for taken in times:
        for which, contender in enumerate(contenders):
            started = process_time()
            contender(seeds, results[which])
            taken[which] = process_time() - started
    if not (results == results[0]).all():
        sys.exit("the answers differ")
    return times[1:].min(axis=0)


def main():
    ours, *theirs = measure()
    for form, seconds in zip(("one at a time", "side by side"), theirs, strict=True):
        print(
            f"| a million fights on one core, {form} in Numba, s | {ours:.3g} | {seconds:.3g} | {seconds / ours:.2f} |"
        )


if __name__ == "__main__":
    os.environ["ANYLANE_NUM_THREADS"] = "1"
    main()
