"""A profile's black level and noise at any analogue gain, from the gains that it holds."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from isp_sdk.core.cfa import repeat_tile
from isp_sdk.core.fixed_pattern import FixedPattern
from isp_sdk.sensor.profile import AtGain, Profile, Table

_SAME_GAIN = 1.05  # a sensor's steps of gain are not the round numbers that people type


def same_gain(one: float, other: float) -> bool:
    return max(one, other) <= _SAME_GAIN * min(one, other)


def entries_of(profile: Profile) -> list[AtGain]:
    """From the lowest gain up. The profile's own keys are for gain 1, unless it names another."""
    own = AtGain(profile.analogue_gain or 1, *(getattr(profile, key) for key in AtGain._fields[1:]))
    return sorted([own, *(profile.other_gains or ())], key=lambda entry: entry.analogue_gain)


def knows_its_gain(profile: Profile) -> bool:
    return bool(profile.analogue_gain or profile.other_gains)


def has_noise_at(profile: Profile, gain: float | None) -> bool:
    """Whether its noise is stated for this very gain, and so outranks a capture's own."""
    if gain is None or not knows_its_gain(profile):
        return False
    return any(
        same_gain(entry.analogue_gain, gain) and entry.shot_noise is not None
        for entry in entries_of(profile)
    )


def at_gain(profile: Profile, gain: float | None) -> AtGain:
    """Interpolated. An unknown gain is taken as the profile's lowest.

    >>> at_gain(Profile(analogue_gain=1, shot_noise=0.001, read_noise=0.002), 4)[:4]
    (4, None, 0.004, 0.004)
    """
    entries = entries_of(profile)
    if not knows_its_gain(profile):
        return entries[0]
    gain = gain or entries[0].analogue_gain
    blacks = [(e.analogue_gain, e.black) for e in entries if e.black is not None]
    shots = [(e.analogue_gain, e.shot_noise) for e in entries if e.shot_noise is not None]
    reads = [(e.analogue_gain, e.read_noise) for e in entries if e.read_noise is not None]
    return AtGain(
        gain,
        _black(blacks, gain) if blacks else None,
        _shot_noise(shots, gain) if shots else None,
        _read_noise(reads, gain) if reads else None,
    )


def pattern_at(profile: Profile, gain: float | None) -> FixedPattern | None:
    """The nearest gain's. A part of it may not be amplified, so it is only ever scaled down."""
    entries = entries_of(profile)
    gain = gain if gain and knows_its_gain(profile) else entries[0].analogue_gain
    known = {gain / entry.analogue_gain: file for entry in entries if (file := entry.fixed_pattern)}
    if not known:
        return None
    ratio = min(known, key=lambda ratio: abs(math.log(ratio)))
    return replace(known[ratio].pattern, scale=min(ratio, 1))


def with_entries(profile: Profile, own: AtGain, others: Sequence[AtGain]) -> Profile:
    """`own` goes into the profile's own keys."""
    return replace(profile, **own._asdict(), other_gains=tuple(others) or None)


def _black(known: Sequence[tuple[float, Table]], gain: float) -> Table:
    gains, tiles = zip(*known, strict=True)
    height, width = np.lcm.reduce([tile.shape for tile in tiles])
    weights = [np.interp(gain, gains, own) for own in np.eye(len(gains))]
    return np.tensordot(weights, [repeat_tile(tile, height, width) for tile in tiles], axes=1)


def _shot_noise(known: Sequence[tuple[float, float]], gain: float) -> float:
    """It is one electron's share of white, and so in proportion to the gain."""
    gains, shots = np.transpose(known)
    return gain * float(np.interp(gain, gains, shots / gains))


def _read_noise(known: Sequence[tuple[float, float]], gain: float) -> float:
    """Its variance is a + b × gain²: one part arises after the amplifier, and one before it."""
    if len(known) == 1:  # the parts can't be told apart, so it grows half way, as in libcamera
        return known[0][1] * math.sqrt(gain / known[0][0])
    squares, variances = np.transpose(known) ** 2
    upper = int(np.clip(np.searchsorted(squares, gain**2), 1, len(known) - 1))
    slope = (variances[upper] - variances[upper - 1]) / (squares[upper] - squares[upper - 1])
    variance = variances[upper] + slope * (gain**2 - squares[upper])
    if not squares[0] <= gain**2 <= squares[-1]:
        end = 0 if gain**2 < squares[0] else -1
        variance = np.clip(
            variance, *sorted(variances[end] * np.array([1, gain**2 / squares[end]]))
        )
    return math.sqrt(variance)
