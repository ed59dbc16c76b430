"""Keeps one entry for each analogue gain in a profile."""

from isp_sdk.sensor.by_gain import entries_of, knows_its_gain, same_gain, with_entries
from isp_sdk.sensor.profile import AtGain, Profile


def turned_to(profile: Profile, gain: float, notes: list[str]) -> Profile:
    """With this gain's entry in the profile's own keys, where a step reads and writes it."""
    entries = [entry for entry in entries_of(profile) if _holds_values(entry)]
    same = next((entry for entry in entries if same_gain(entry.analogue_gain, gain)), None)
    if entries and not (same or knows_its_gain(profile)):
        notes.append("the profile's earlier black and noise are taken to be for gain 1.")
    return with_entries(profile, same or AtGain(gain), [one for one in entries if one is not same])


def lowest_gain_first(profile: Profile) -> Profile:
    """As a profile is stored, since its own keys serve captures of unknown gain."""
    if not profile.other_gains:
        return profile
    lowest, *others = filter(_holds_values, entries_of(profile))
    return with_entries(profile, lowest, others)


def is_at_lowest_gain(profile: Profile) -> bool:
    own = profile.analogue_gain or 1
    return all(own < entry.analogue_gain for entry in profile.other_gains or ())


def _holds_values(entry: AtGain) -> bool:
    return any(value is not None for value in entry[1:])
