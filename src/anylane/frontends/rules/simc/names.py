"""The names in SimulationCraft's expressions that mean something else in each rule."""

from __future__ import annotations

_OWN_NAMES = """
    available_targets cast_delay cast_remains cast_time casting channel_remains channeling charges charges_fractional
    combo_break combo_strike cooldown cooldown_react cost cost_affordable crit_damage crit_pct_current current_ticks
    damage demonsurge_available duration enabled energize_amount execute_remains execute_time executing
    full_recharge_time gcd hit_damage in_flight in_flight_remains in_flight_to_target last_used max_charges miss_react
    multiplier new_tick_time persistent_multiplier pmultiplier ready recharge_time refreshable remains tick_damage
    tick_dmg tick_multiplier tick_time tick_time_remains ticking ticks ticks_added ticks_remain ticks_remain_fractional
    travel_time usable_in
"""
_OF_OWN_ACTION = frozenset(_OWN_NAMES.split())
RELATIVE_TRINKETS = ("this_trinket.", "other_trinket.")
_TRINKETS = {"trinket1": ("trinket.1.", "trinket.2."), "trinket2": ("trinket.2.", "trinket.1.")}
"""What those stand for in a rule that uses each slot."""

_RESOURCE_NAMES = "astral_power energy essence focus fury insanity maelstrom mana rage runic_power soul_shard"
_RESOURCES = frozenset(_RESOURCE_NAMES.split())


def is_of_own_action(name: str) -> bool:
    return name in _OF_OWN_ACTION or name.startswith(("use_buff.", *RELATIVE_TRINKETS))


def is_of_resource(name: str) -> bool:
    return name.partition(".")[0] in _RESOURCES


def field_name(name: str, action: str | None) -> str:
    """What a state calls a name that is written in a rule for this action."""
    for relative, absolute in zip(RELATIVE_TRINKETS, _TRINKETS.get(action or "", ()), strict=False):
        if name.startswith(relative):
            return absolute + name.removeprefix(relative)
    return f"action.{action}.{name}" if action and is_of_own_action(name) else name
