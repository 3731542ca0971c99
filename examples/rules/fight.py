"""Simulate a million fights in one kernel, and compare two versions of a rule list: python examples/rules/fight.py"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import anylane as al

SECONDS = 120


@al.function
def next_luck(luck: al.u32) -> al.u32:
    """Marsaglia's xorshift."""
    luck ^= luck << 13
    luck ^= luck >> 17
    return luck ^ luck << 5


@al.function
def fight(rules: al.Const[al.RuleList], luck: al.u32) -> al.f64:
    """The damage a second of one fight, at one action a second. Plain Python can call this too."""
    state = rules.new_state()
    while rules.precombat(state).action:
        pass  # Nothing that is cast before this fight has any effect on it.
    # A vector holds twice as many 32-bit numbers as doubles, and rules compare them as they are.
    energy, damage, opening = al.i32(100), al.i32(0), False
    bleed_ends = surge_ends = surge_ready = al.i32(0)
    for now in range(SECONDS):
        for name, value in (
            ("energy", energy),
            ("fight_remains", SECONDS - now),
            ("buff.opening.up", opening),
            ("buff.surge.up", surge_ends > now),
            ("cooldown.surge.remains", max(surge_ready - now, 0)),
            ("dot.bleed.remains", max(bleed_ends - now, 0)),
            ("action.surge.usable", surge_ready <= now),
            ("action.bleed.usable", energy >= 30),
            ("action.strike.usable", energy >= 40),
        ):
            if name in rules.fields:
                state[name] = value

        action, hit = rules.decide(state, now).action, 0
        if action == "surge":
            surge_ends, surge_ready = now + 8, now + 30
        if action == "bleed":
            bleed_ends, energy = now + 12, energy - 30
        if action == "riposte":
            hit, opening = 80, False
        if action == "strike":
            hit, energy = 100, energy - 40

        if bleed_ends > now:
            hit += 15
        damage += 2 * hit if surge_ends > now else hit
        energy, luck = min(energy + 12, 100), next_luck(luck)
        opening = opening or luck < 2**32 // 10
    return al.f64(damage) / SECONDS


@al.kernel
def fight_all(rules: al.Const[al.RuleList], seeds: al.Array[al.u32], results: al.Array[al.f64]) -> None:
    i = al.global_id(0)
    results[i] = fight(rules, seeds[i])


def seeds_for(fights: int) -> NDArray[np.uint32]:
    """They are fixed, so that every list meets the same luck."""
    return np.random.default_rng(0).integers(1, 2**32, fights, np.uint32)


def damage_per_second(rules: al.RuleList, fights: int, device: str = "cpu") -> NDArray[np.float64]:
    results = np.empty(fights)
    fight_all.launch([rules, seeds_for(fights), results], threads=fights, device=device)
    return results


def main(fights: int = 1_000_000) -> None:
    folder = Path(__file__).parent
    eager, patient = (
        damage_per_second(al.load_rules(folder / name), fights) for name in ("eager.simc", "patient.simc")
    )
    gain = patient - eager
    print(f"eager:   {eager.mean():.1f} damage a second\npatient: {patient.mean():.1f} damage a second")
    print(f"patience gains {gain.mean():.3f} ± {gain.std() / fights**0.5:.3f} over {fights:,} fights")


if __name__ == "__main__":
    main()
