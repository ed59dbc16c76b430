"""Keeps one entry for each light in a profile."""

from dataclasses import replace

import numpy as np

from isp_sdk.io.sensor.illuminants import neutral_of
from isp_sdk.io.sensor.profile import Illuminant, Profile

_SAME_BALANCE = 0.04
_SAME_MIREDS = 5


def same_light(one: Illuminant, other: Illuminant) -> bool:
    if one.kelvin and other.kelvin and abs(1e6 / one.kelvin - 1e6 / other.kelvin) < _SAME_MIREDS:
        return True
    return bool(np.abs(np.log(neutral_of(one) / neutral_of(other))).max() < _SAME_BALANCE)


def with_light(profile: Profile, light: Illuminant) -> Profile:
    """It replaces the same light, and any entry too incomplete to be interpolated."""
    kept = []
    for other in profile.color or ():
        if other.gains and other.matrix is not None and not same_light(light, other):
            kept.append(other)
        elif other.gains and same_light(light, other):
            light = light._replace(kelvin=light.kelvin or other.kelvin)
    warm_first = sorted([*kept, light], key=lambda one: neutral_of(one)[2] / neutral_of(one)[0])
    return replace(profile, color=tuple(warm_first))
