"""Shot noise by photon transfer: how the variance of a pair's difference grows with the signal."""

from collections.abc import Sequence

import numpy as np

from isp_sdk.calibrate.captures import Floats, Mask, light_of
from isp_sdk.frame import Frame

_BINS = 16
_MOST_SAMPLES = 2_000_000
_LEVERAGE = 1.5  # the range of signals that it takes to tell read noise from shot noise


def shot_noise(
    frames: Sequence[Frame], expected: Floats, good: Mask, read_noise: float | None
) -> tuple[float, float] | None:
    """(shot, read) with white at 1, or None without two frames that differ."""
    if len(frames) < 2:
        return None
    chosen = np.flatnonzero(good)[:: 1 + good.size // _MOST_SAMPLES]
    first, second, signal = (
        values.ravel()[chosen].astype(np.float64)
        for values in (light_of(frames[0]), light_of(frames[1]), expected)
    )
    # The light or the exposure may have changed between the two.
    ratio = first.mean() / second.mean()
    squares = (first - ratio * second) ** 2 / (1 + ratio**2)
    if not squares.any():
        return None
    signal *= first.mean() / signal.mean() * (1 + ratio) / (1 + ratio**2)
    bins = np.array_split(np.argsort(signal), _BINS)
    levels, variances = (np.array([v[own].mean() for own in bins]) for v in (signal, squares))
    if read_noise is None:
        told_apart = levels[-1] > _LEVERAGE * levels[0] and variances.min() > 0
        floor = np.polyfit(levels, variances, 1, w=1 / variances)[1] if told_apart else 0
        read_noise = max(floor, 0) ** 0.5
    shot = max((variances.mean() - read_noise**2) / levels.mean(), 0)
    return float(f"{shot:.4g}"), float(f"{read_noise:.4g}")
