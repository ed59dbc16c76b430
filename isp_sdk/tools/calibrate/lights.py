"""Keeps one entry for each light in a profile."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from isp_sdk.core.capture import Triple
from isp_sdk.core.shading_by_light import coolness
from isp_sdk.sensor.illuminants import neutral_of
from isp_sdk.sensor.profile import Illuminant, LitShading, Profile, Table

_SAME_BALANCE, _OTHER_BALANCE = 0.04, 0.1
_SAME_MIREDS, _OTHER_MIREDS = 5, 60


def balance_shift(one: Illuminant, other: Illuminant) -> float:
    """The larger change of the red and the blue gain, as a natural logarithm."""
    return float(np.abs(np.log(neutral_of(one) / neutral_of(other))).max())


def contradiction(one: Illuminant, other: Illuminant) -> str | None:
    """How the temperatures stated for two lights belie their white balances, if they do."""
    if not (one.kelvin and other.kelvin):
        return None
    mireds, shift = 1e6 / one.kelvin - 1e6 / other.kelvin, balance_shift(one, other)
    if abs(mireds) < _SAME_MIREDS and shift > _OTHER_BALANCE:
        return f"both are given as {one.kelvin:g} K, yet gains are {np.expm1(shift):.0%} apart"
    if abs(mireds) < _OTHER_MIREDS:
        return None
    given = f"they are given as {one.kelvin:g} K and {other.kelvin:g} K"
    if shift < _SAME_BALANCE:
        return f"{given}, yet show one light"
    red, _, blue = neutral_of(one) / neutral_of(other)
    return f"{given}, yet the warmer is the bluer" if (red - blue) * mireds < 0 else None


def same_light(one: Illuminant, other: Illuminant) -> bool:
    if one.kelvin and other.kelvin and abs(1e6 / one.kelvin - 1e6 / other.kelvin) < _SAME_MIREDS:
        return True
    return balance_shift(one, other) < _SAME_BALANCE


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


def same_shading_light(one: LitShading, other: LitShading) -> bool:
    """Shading changes slowly with the light, so lights that are nearly alike share one."""
    return abs(coolness(one.white_balance) - coolness(other.white_balance)) < _OTHER_BALANCE


def with_shading(profile: Profile, new: LitShading) -> Profile:
    """It replaces that of the same light or of an unknown one, and any on another grid."""
    lights = [one for one in profile.lit_shadings if one.table.shape == new.table.shape]
    same = [n for n, one in enumerate(lights) if same_shading_light(one, new)]
    lights = [one for n, one in enumerate(lights) if n not in same]
    lights.insert(min(same, default=len(lights)), new)
    return with_shadings(profile, lights[0].table, lights[0].white_balance, lights[1:])


def with_shadings(
    profile: Profile,
    table: Table,
    white_balance: Triple | None = None,
    others: Sequence[LitShading] = (),
) -> Profile:
    """In place of all that it had."""
    return replace(
        profile,
        shading=table,
        shading_white_balance=white_balance,
        other_shading=tuple(others) or None,
    )
