"""Automatic exposure: from a frame's statistics to what the sensor is asked for next."""

import math
from numbers import Real
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from isp_sdk.api.exposure_goal import RESTS_AT, STARTS_AT, Control, Goal, Span
from isp_sdk.api.metering import Reading, meter, metering_weights
from isp_sdk.api.statistics import FrameStatistics
from isp_sdk.core.arguments import check_type, wrong_argument
from isp_sdk.core.errors import ConfigError
from isp_sdk.core.shot import ANALOGUE_GAINS, EXPOSURE_TIMES

_EASED_STOPS, _EASING = 0.25, 0.6  # a small change, and the share of it that a frame leaves

_MODEST_RISE = (0.05, 3.0)  # stops
_LARGEST_RISE = 7  # stops; shadows that have risen more were lost in noise
_MUCH_BLOWN = 0.1  # of the metered area
_LARGEST_COMPENSATION = 8
_LARGEST_DIGITAL_GAIN = 256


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
    - `speed`: the share of a change that one frame makes, above 0 and up to 1. Video wants less.
    - `digital_gain`: the largest factor that is made up in the picture, once time and analogue
      gain are used up. Give `exposure` to `Stream.process` with the next frame.
    - `locked`: while it is true, the last request is repeated.

    >>> import numpy as np
    >>> from isp_sdk import Frame, Pipeline, stages
    >>> dim = Frame.from_array(np.full((16, 16, 3), 0.02), exposure_time=0.01, analogue_gain=1)
    >>> stream = Pipeline([stages.BlackLevel()]).stream(dim)
    >>> control = AutoExposure(exposure_time=(1e-4, 1 / 30), analogue_gain=(1, 16), flicker=50)
    >>> "{:.3f} s at gain {:.1f}".format(*control.update(stream.statistics))
    '0.030 s at gain 2.7'
    """

    def __init__(
        self,
        exposure_time: tuple[float, float],
        analogue_gain: tuple[float, float],
        *,
        metering: str | ArrayLike = "centre",
        compensation: float = 0.0,
        flicker: float | None = None,
        speed: float = 1.0,
        digital_gain: float = 1.0,
        locked: bool = False,
    ) -> None:
        self._times = _limits("exposure_time", exposure_time, EXPOSURE_TIMES, "seconds")
        self._gains = _limits("analogue_gain", analogue_gain, ANALOGUE_GAINS, "factors")
        self.metering, self.compensation, self.flicker = metering, compensation, flicker
        self.speed, self.digital_gain, self.locked = speed, digital_gain, locked
        self._check_settings()
        metering_weights(metering, (1, 1))
        self._time, self._gain = Control(), Control()
        self._goal: Goal | None = None
        self._request: SensorExposure | None = None
        self._right_shadows = math.inf  # where the scene's lie when it is rightly exposed
        self._converged, self._digital_stops = False, 0.0

    @property
    def exposure(self) -> float:
        """The digital gain that is due, in stops, for `Stream.process` and `Pipeline.run`."""
        return self._digital_stops

    @property
    def converged(self) -> bool:
        """Whether the last frame was exposed as well as the limits allow: the time for a still."""
        return self._converged

    def update(self, statistics: FrameStatistics) -> SensorExposure:
        """The named tuple (exposure_time, analogue_gain) to ask for, from `stream.statistics`.

        Call it for every frame. Each must state the exposure that it had, as nearly as the app
        knows: the sensor may have obeyed up to two frames earlier or later.
        """
        check_type("statistics", statistics, FrameStatistics, "stream.statistics")
        self._check_settings()
        time, gain = self._exposure_of(statistics)
        least, most = (math.log2(math.prod(self._divided(end))) for end in (0, math.inf))
        limits = Span(least, most + math.log2(self.digital_gain))
        stops = self._stops_off(meter(statistics, self.metering, self.compensation))
        possible = zip(self._time.possible(time), self._gain.possible(gain), strict=True)
        goal = self._goal = self._goal or Goal(limits.nearest(math.log2(time * gain)))
        goal.follow(Span(*(limits.nearest(sum(ends) + stops) for ends in possible)))

        request = self._request or SensorExposure(
            _clamp(time, *self._times), _clamp(gain, *self._gains)
        )
        gap = goal.stops - math.log2(math.prod(request)) - self._digital_stops
        self._converged = goal.agrees and abs(gap) < STARTS_AT
        if not self.locked:
            wanted = limits.nearest(goal.stops - self._left_of(gap))
            request, self._digital_stops = self._divided(2**wanted), max(wanted - most, 0.0)
        self._request = request
        self._time.ask(request.exposure_time)
        self._gain.ask(request.analogue_gain)
        return request

    def _left_of(self, gap: float) -> float:
        """The stops of a change that this frame leaves for later ones."""
        left = gap * max(1 - self.speed, _EASING if abs(gap) < _EASED_STOPS else 0)
        return left if abs(left) > RESTS_AT else 0

    def _stops_off(self, reading: Reading) -> float:
        """The meter guesses at clipped light. If only the light has changed, the shadows know.

        So their rise is undone first, which spares the dip that a high guess would give.
        """
        stops, rise = reading.stops, reading.shadows - self._right_shadows
        if reading.blown > _MUCH_BLOWN and reading.shadows < 0 and 1 < rise < _LARGEST_RISE:
            stops = -rise
        elif _MODEST_RISE[0] < rise < _MODEST_RISE[1]:
            stops = max(stops, -rise)
        if -STARTS_AT < stops < _MODEST_RISE[1]:
            self._right_shadows = reading.shadows + max(stops, 0)
        return stops

    def _exposure_of(self, statistics: FrameStatistics) -> SensorExposure:
        """A frame need not state what can't change."""
        values = []
        for name, (low, high) in (("exposure_time", self._times), ("analogue_gain", self._gains)):
            if (value := getattr(statistics, name)) is None and low != high:
                raise ConfigError(
                    f"The frame does not state its {name}. Give the value that the sensor used "
                    "for it to Frame.from_array, Sensor.frame or read."
                )
            values.append(value or low)
        return SensorExposure(*values)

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
        speed: Any = self.speed
        if not (isinstance(speed, Real) and 0 < float(speed) <= 1):
            raise wrong_argument("speed", speed, "a share above 0 and up to 1")
        digital: Any = self.digital_gain
        if not (isinstance(digital, Real) and 1 <= float(digital) <= _LARGEST_DIGITAL_GAIN):
            raise wrong_argument("digital_gain", digital, f"a factor, 1 to {_LARGEST_DIGITAL_GAIN}")
        if self.locked not in (True, False):
            raise wrong_argument("locked", self.locked, "True or False")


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
