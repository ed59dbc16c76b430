"""Simulates event pixels, with the flaws that Hu, Liu and Delbruck describe for v2e (2021)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Fired = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]
"""Some events' microseconds, sites and signs."""

DARK = 0.01
"""An event pixel's own current, as a share of white."""
_DIM = 0.07  # of white: below it, a pixel gets little slower or noisier


@dataclass(frozen=True)
class EventPixel:
    latency_us: float = 0
    """The photoreceptor's time constant at white. In the dark it is 15 times as long."""
    refractory_us: float = 0
    """After an event the pixel is blind for so long, and what changes meanwhile is lost."""
    darker_threshold: float = 1
    """As a share of that for brighter."""
    leak_hz: float = 0
    """Of the brighter events that come as the stored level leaks away."""
    shot_hz: float = 0
    """Of the events that shot noise fires in the dark."""

    def events(
        self,
        lights: Sequence[NDArray[Any]],
        times: NDArray[Any],
        thresholds: NDArray[Any],
        random: np.random.Generator,
    ) -> list[Fired]:
        """`lights` holds what each site sees at each of the `times`, in microseconds."""
        fired, slowed = [], np.log(lights[0] + DARK)
        before = slowed / thresholds
        reference, wakes = before.copy(), np.full(len(before), -np.inf)
        for (start, end), light in zip(pairwise(times), lights[1:], strict=True):
            dimness, seconds = _DIM / (light + _DIM), (end - start) / 1e6
            latency = self.latency_us * dimness * (1 + _DIM) / _DIM
            log_light = np.log(light + DARK)
            slowed = log_light + (slowed - log_light) * latency / (latency + end - start)
            level = slowed / thresholds + self.leak_hz * (end - times[0]) / 1e6
            slope = (level - before) / (end - start)
            while True:
                waking = np.flatnonzero((start < wakes) & (wakes <= end))
                reference[waking] = level[waking] - slope[waking] * (end - wakes[waking])
                wakes[waking] = -np.inf
                steps = np.where(level > reference, 1, -self.darker_threshold)
                if not len(
                    due := np.flatnonzero(((level - reference) / steps >= 1) & (wakes < start))
                ):
                    break
                reference[due] += steps[due]
                time = end - (level - reference)[due] / slope[due]
                fired.append((time, due, np.sign(steps[due])))
                wakes[due] = time + self.refractory_us if self.refractory_us else -np.inf
            if self.shot_hz:
                due = np.flatnonzero(random.random(len(level)) < self.shot_hz * seconds * dimness)
                fired.append(
                    (random.uniform(start, end, len(due)), due, random.choice([-1, 1], len(due)))
                )
            before = level
        return fired


IDEAL_PIXEL = EventPixel()
REAL_PIXEL = EventPixel(
    latency_us=400, refractory_us=200, darker_threshold=0.8, leak_hz=0.5, shot_hz=5
)
