"""Automatic exposure: from a frame's statistics to what the sensor is asked for next."""

import math
from numbers import Real
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from isp_sdk.api.metering import meter, metering_weights
from isp_sdk.api.statistics import FrameStatistics
from isp_sdk.core.arguments import check_type, wrong_argument
from isp_sdk.core.errors import ConfigError
from isp_sdk.core.shot import ANALOGUE_GAINS, EXPOSURE_TIMES

_EASED_STOPS, _EASING = 0.3, 0.6  # the end of a change, and the share of it that a frame leaves
_STARTS_AT, _RESTS_AT = 0.08, 0.02  # stops from the aim; between them, noise moves nothing

_MODEST_RISE = (0.05, 3.0)  # stops
_LARGEST_COMPENSATION = 8


class SensorExposure(NamedTuple):
    """What to ask the sensor for."""

    exposure_time: float
    """In seconds."""
    analogue_gain: float
    """As a factor."""


class AutoExposure:
    """Chooses each frame's exposure, for a sensor that obeys any number of frames late.

    `exposure_time` (seconds) and `analogue_gain` (a factor) are the (low, high) that it may ask
    for. Time is used up before gain. The keywords are attributes too, and may change at any time:

    - `metering`: `centre`, `average`, `spot`, or a 2-D array of weights over the stored frame.
    - `compensation`: in stops; positive is brighter.
    - `flicker`: the mains frequency, 50 or 60 Hz, to keep to whole periods of the lamps' flicker.

    >>> import numpy as np
    >>> from isp_sdk import Frame, Pipeline, stages
    >>> dim = Frame.from_array(np.full((16, 16, 3), 0.02), exposure_time=0.01, analogue_gain=1)
    >>> stream = Pipeline([stages.BlackLevel()]).stream(dim)
    >>> control = AutoExposure(exposure_time=(1e-4, 1 / 30), analogue_gain=(1, 16), flicker=50)
    >>> "{:.3f} s at gain {:.1f}".format(*control.update(stream.statistics))
    '0.030 s at gain 2.2'
    """

    def __init__(
        self,
        exposure_time: tuple[float, float],
        analogue_gain: tuple[float, float],
        *,
        metering: str | ArrayLike = "centre",
        compensation: float = 0.0,
        flicker: float | None = None,
    ) -> None:
        self._times = _limits("exposure_time", exposure_time, EXPOSURE_TIMES, "seconds")
        self._gains = _limits("analogue_gain", analogue_gain, ANALOGUE_GAINS, "factors")
        self.metering, self.compensation, self.flicker = metering, compensation, flicker
        self._check_settings()
        metering_weights(metering, (1, 1))
        self._asked: float | None = None  # log2 of time × gain
        self._resting = True
        self._at_rest: tuple[float, float] | None = None  # a right frame's exposure and shadows

    def update(self, statistics: FrameStatistics) -> SensorExposure:
        """The named tuple (exposure_time, analogue_gain) to ask for, from `stream.statistics`.

        Each frame must state the exposure that it really had. That, and not the last request, is
        what the frame is judged by, so a frame from before a change does not repeat the change.
        """
        check_type("statistics", statistics, FrameStatistics, "stream.statistics")
        self._check_settings()
        had = math.log2(self._exposure_of(statistics))
        least, most = (math.log2(t * g) for t, g in zip(self._times, self._gains, strict=True))
        shadows, stops = meter(statistics, self.metering, self.compensation)
        aim = _clamp(had + max(stops, self._furthest_down(had, shadows)), least, most)
        asked = _clamp(had, least, most) if self._asked is None else self._asked
        gap = aim - asked
        self._resting = abs(gap) < (_STARTS_AT if self._resting else _RESTS_AT)
        if aim in (least, most):
            asked = aim
        elif not self._resting:
            asked = aim - _clamp(_EASING * gap, -_EASED_STOPS, _EASED_STOPS)
        if abs(aim - had) < _STARTS_AT:
            self._at_rest = had, shadows
        self._asked = asked
        return self._divided(2**asked)

    def _furthest_down(self, had: float, shadows: float) -> float:
        """Highlights that a little more light has just clipped are not far past white.

        So the rise is undone first, which spares the dip that the meter's guess at them would give.
        """
        if self._at_rest and had > self._at_rest[0] - _MODEST_RISE[1]:
            rise = shadows - self._at_rest[1]
            if _MODEST_RISE[0] < rise < _MODEST_RISE[1]:
                return -rise
        return -math.inf

    def _exposure_of(self, statistics: FrameStatistics) -> float:
        """A frame need not state what can't change."""
        product = 1.0
        for name, (low, high) in (("exposure_time", self._times), ("analogue_gain", self._gains)):
            if (value := getattr(statistics, name)) is None and low != high:
                raise ConfigError(
                    f"The frame does not state its {name}. Give the value that the sensor used "
                    "for it to Frame.from_array, Sensor.frame or read."
                )
            product *= value or low
        return product

    def _divided(self, exposure: float) -> SensorExposure:
        time = _clamp(exposure / self._gains[0], *self._times)
        if self.flicker:
            rate = 2 * self.flicker  # a lamp peaks twice in each cycle
            whole = math.floor(time * rate + 1e-9) / rate
            time = min(whole, self._times[1]) if whole >= self._times[0] else time
        return SensorExposure(float(time), _clamp(exposure / time, *self._gains))

    def _check_settings(self) -> None:
        stops: Any = self.compensation
        if not (isinstance(stops, Real) and abs(float(stops)) <= _LARGEST_COMPENSATION):
            most = _LARGEST_COMPENSATION
            raise wrong_argument("compensation", stops, f"stops, from -{most} to {most}")
        if self.flicker not in (None, 50, 60):
            raise wrong_argument("flicker", self.flicker, "the mains' 50 or 60 Hz, or None")


def _limits(name: str, given: Any, allowed: tuple[float, float], unit: str) -> tuple[float, float]:
    try:
        low, high = given
        if allowed[0] <= low <= high <= allowed[1]:
            return float(low), float(high)
    except (TypeError, ValueError):
        pass
    raise wrong_argument(name, given, f"(low, high) as {unit}, {allowed[0]:g} to {allowed[1]:g}")


def _clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
