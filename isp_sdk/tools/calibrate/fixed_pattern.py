"""Each pixel's, row's and column's offset in dark frames, and its growth with exposure time."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.fixed_pattern import FixedPattern
from isp_sdk.core.frame import Frame
from isp_sdk.tools.calibrate.captures import Floats, Mask, codes_of

_LONGER = 1.5  # a ratio of exposure times. Over less, growth is lost in the noise
_CHANCE_SIGMAS = 5
_NEGLIGIBLE = 0.01  # of a frame's variance


class Measured(NamedTuple):
    pattern: FixedPattern | None
    deviations: dict[str, float]
    """In codes, of the parts that stand out from the noise, at the longest exposure."""


def measure_pattern(frames: Sequence[Frame], black: Floats, good: Mask, scale: float) -> Measured:
    """A line through each pixel's codes above `black`. `scale` is the full range of codes.

    What is subtracted brings its own frames' noise into every picture, so each part is shrunk
    towards 0 as far as it is in doubt (Wiener's rule), and one that is all noise is left out.
    """
    times = np.array([frame.metadata.exposure_time or np.nan for frame in frames])
    seconds: tuple[float, ...] = (float(times.mean()),) if np.isfinite(times).all() else ()
    design = np.ones((len(frames), 1))
    if len(frames) > 2 and times.max() >= _LONGER * times.min():
        seconds, share = (float(times.min()), float(times.max())), times - times.min()
        design = np.column_stack([1 - share / share.max(), share / share.max()])

    def above_black(frame: Frame) -> Floats:
        return (codes_of(frame) - black) * good

    maps = np.zeros((design.shape[1], *good.shape), np.float32)
    for frame, weights in zip(frames, np.linalg.pinv(design).T.astype(np.float32), strict=True):
        maps += weights[:, None, None] * above_black(frame)
    scatter, freedom = dict[str, float](), len(frames) - len(maps)
    for frame, weights in zip(frames, design.astype(np.float32), strict=True):
        for name, part in _parts(above_black(frame) - np.tensordot(weights, maps, 1), good).items():
            scatter[name] = scatter.get(name, 0) + float(np.mean(np.square(part))) / freedom

    parts, deviations = _parts(maps, good), {}
    # Black is the level at the shortest exposure, and dark current raises it.
    level = parts.pop("level")
    kept, least = np.zeros_like(maps) + (level - level[0]), _NEGLIGIBLE * scatter["pixels"]
    for name, part in parts.items():
        noise = scatter[name] * np.linalg.inv(design.T @ design)
        if deviation := _add_shrunk(part, noise, least, kept):
            deviations[name] = deviation
    if not deviations and np.ptp(level) ** 2 <= least:
        return Measured(None, {})
    return Measured(FixedPattern(kept * good / np.float32(scale), seconds), deviations)


def joined(new: FixedPattern, earlier: FixedPattern, rise: Floats) -> FixedPattern:
    """Patterns from separate steps give the growth too. Black has risen by `rise` since."""
    if new.grows or not (new.seconds and earlier.seconds):
        return new
    ratios = np.abs(np.log(np.divide(earlier.seconds, new.seconds[0])))
    if ratios[farthest := int(ratios.argmax())] < math.log(_LONGER):
        return new
    ends = {earlier.seconds[farthest]: earlier.maps[farthest] - rise, new.seconds[0]: new.maps[0]}
    seconds = tuple(sorted(ends))
    return replace(new, maps=np.array([ends[time] for time in seconds]), seconds=seconds)


def _parts(maps: Floats, good: Mask) -> dict[str, Floats]:
    """They add up to the maps, at the good pixels."""
    parts = {}
    for name, axes in (("level", (-2, -1)), ("rows", -1), ("columns", -2)):
        count = good.sum(axes, keepdims=True).clip(1).astype(np.float32)
        parts[name] = maps.sum(axes, np.float64, keepdims=True).astype(np.float32) / count
        maps = (maps - parts[name]) * good
    return parts | {"pixels": maps}


def _add_shrunk(part: Floats, noise: NDArray[Any], least: float, out: Floats) -> float:
    """Gives the deviation of what is fixed in the part's last map; 0 if it is left out."""
    values = part.reshape(len(part), -1)
    seen = (values @ values.T).astype(np.float64) / values.shape[1]
    chance = _CHANCE_SIGMAS * math.sqrt(2 / values.shape[1]) * np.trace(seen)
    variances, axes = np.linalg.eigh(seen - noise)
    if variances.max() <= max(min(chance, np.trace(seen) / 2), least):
        return 0
    fixed = axes * variances.clip(0) @ axes.T
    out += np.tensordot((fixed @ np.linalg.pinv(fixed + noise)).astype(np.float32), part, 1)
    return math.sqrt(max(fixed[-1, -1], 0))
