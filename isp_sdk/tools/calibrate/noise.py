"""Measures noise, and how it grows with the signal."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA
from isp_sdk.core.frame import Frame
from isp_sdk.tools.calibrate.captures import Floats, Mask, light_of

_BINS = 16
_MOST_SAMPLES = 2_000_000
_LEVERAGE = 1.5  # the range of signals that it takes to tell read noise from shot noise


class Neighbours(NamedTuple):
    """Pairs of pixels one tile apart in a row, as flat indices.

    Their difference holds the noise, and none of the colour, the falloff or a lamp's flicker.
    """

    left: NDArray[np.intp]
    right: NDArray[np.intp]

    @classmethod
    def among(cls, good: Mask, cfa: CFA) -> "Neighbours":
        period = cfa.shape[1]
        both = np.zeros_like(good)
        both[:, :-period] = good[:, :-period] & good[:, period:]
        left = np.flatnonzero(both)[:: 1 + good.size // _MOST_SAMPLES | 1]  # odd: meets every site
        return cls(left, left + period)

    def differences(self, values: Floats) -> Floats:
        """Scaled to the variance of one pixel."""
        return np.asarray((values.take(self.left) - values.take(self.right)) / math.sqrt(2))


def robust_deviation(values: Floats) -> float:
    """Without the outliers. A median deviation would be 0 where noise is under one code."""
    bound = 5 * np.percentile(np.abs(values), 90)
    return float(values[np.abs(values) <= bound].std(dtype=np.float64))


def shot_noise(
    frames: Sequence[Frame], expected: Floats, pairs: Neighbours, read_noise: float | None
) -> tuple[float, float] | None:
    """(shot, read) with white at 1, by photon transfer; None without two frames that differ."""
    if len(frames) < 2:
        return None
    first, second = light_of(frames[0]), light_of(frames[1])
    level, second_level = (float(light.take(pairs.left).mean()) for light in (first, second))
    # The lamp's brightness or the exposure may have changed between the two.
    ratio = level / second_level
    squares = pairs.differences(first - ratio * second).astype(np.float64) ** 2 / (1 + ratio**2)
    if not squares.any():
        return None
    signal = expected.take(pairs.left).astype(np.float64)
    signal *= level / signal.mean() * (1 + ratio) / (1 + ratio**2)
    bins = np.array_split(np.argsort(signal), _BINS)
    levels, variances = (np.array([v[own].mean() for own in bins]) for v in (signal, squares))
    if read_noise is None:
        told_apart = levels[-1] > _LEVERAGE * levels[0] and variances.min() > 0
        floor = np.polyfit(levels, variances, 1, w=1 / variances)[1] if told_apart else 0
        read_noise = max(floor, 0) ** 0.5
    shot = max((variances.mean() - read_noise**2) / levels.mean(), 0)
    return float(f"{shot:.4g}"), float(f"{read_noise:.4g}")
