"""An event pixel's log light through the exposure, from its events. Lanes are instants.

Reference: `tests/references/filters/deblur/levels.py`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.filters.deblur.maps import Floats
from isp_sdk.kernels import simd
from isp_sdk.kernels.simd import LANES, Vector, floats, helper, kernel, load, store

_OVERSHOOT = 0.4  # steps past its last event that a level goes, on average, before it rests
_TURN = 0.7  # and before it turns back
_NEXT_TICK = 1.5  # ticks: an event sooner than this came on the very next
_TURNING_BACK = 1.7
_LARGEST_CHANGE = 6.0  # in log light: more than lies between black and white
_THRESHOLD_ERROR, _STEP_ERROR = 0.18, 0.4  # as shares of the threshold
_TIMING_ERROR = 0.01  # of the exposure
_INSTANT = np.float32(1e-5)  # keeps two events of one microsecond apart


class Response(NamedTuple):
    """How the event pixels answer the light. Times are shares of the exposure."""

    threshold: float = 0.2
    """The change of log light that an event stands for."""
    imbalance: float = 0.0
    """The share by which that is larger for brighter, and smaller for darker."""
    latency: float = 0.0
    """In the dark. Light makes a pixel quicker."""
    refractory: float = 0.0
    """How long a pixel is blind after an event."""


@helper
def _between(value: Vector, low: float, high: float) -> Vector:
    return simd.minimum(simd.maximum(value, low), high)


@helper
def _level(
    events: Floats, first: Any, end: Any, times: Vector, imbalance: Any, blind: Any
) -> Vector:
    """In steps. It is exact at each event, and runs on to the next, or turns if they differ."""
    level, one = floats(0.0), np.float32(1)
    last, sign, before = one, np.float32(0), one
    for event in range(first, end):
        now, coming = abs(events[event]), np.copysign(one, events[event])
        gap = now - last + _INSTANT
        after = abs(events[event + 1]) - now + _INSTANT if event + 1 < end else gap
        share = _between((times - last) * (one / gap), 0.0, 1.0)
        # Light that stood still and then changed fast did most of this step at that end.
        late = np.sqrt(min(before, gap) / min(after, gap))
        share = share / (share + (1.0 - share) * late)
        # What changed while the pixel was blind is lost, and likely went on at the same pace.
        step = (coming + imbalance) * gap / max(gap - blind, np.float32(0.5) * gap)
        turn = (sign - coming) * abs(sign) * np.float32(2 * _TURN)
        level = level + share * ((1.0 - share) * turn + step)
        last, sign, before = now, coming, gap
    since = simd.maximum(times - last, 0.0)
    return level + since / (since + np.float32(0.4) * before) * (sign * np.float32(_OVERSHOOT))


@helper
def _lag(events: Floats, first: Any, end: Any, times: Vector, tick: Any) -> Vector:
    """How far the light is ahead of a site that can fire only once a tick, in steps.

    Through a fast change the site fires on every tick until it has caught up. The lag is greatest
    in the middle of such a run, and larger if the light turns back before the run is over. The
    formula follows the mean lag in simulated shake.
    """
    lag, soon = floats(0.0), np.float32(_NEXT_TICK) * tick
    while first < end:
        last = first
        # The signed times of unlike events lie over 2 apart.
        while last + 1 < end and abs(events[last + 1] - events[last]) < soon:
            last += 1
        turns = (last + 1 < end) & (abs(events[min(last + 1, end - 1)] + events[last]) < soon)
        size = np.copysign(np.float32(_TURNING_BACK if turns else 1), events[first])
        for event in range(first, last + 1):
            rise, fall = event - first + 0.7, last - event + 0.45
            near = simd.maximum(1.0 - simd.magnitude(times - abs(events[event])) * (1 / tick), 0.0)
            lag = lag + near * (size * (2 * rise * fall / (rise + fall) - 0.548))
        first = last + 1
    return lag


@kernel
def fill_levels(
    pixels: NDArray[np.intp],
    starts: NDArray[Any],
    events: Floats,
    times: Floats,
    response: Response,
    tick_share: float,
    levels: Floats,
    lags: Floats,
) -> None:
    """Sites × instants, in steps. `times` has a row for each site, or one for all."""
    imbalance, blind, tick = (
        np.float32(response.imbalance),
        np.float32(response.refractory),
        np.float32(tick_share),
    )
    for site in range(len(pixels)):
        first, end = np.intp(starts[pixels[site]]), np.intp(starts[pixels[site] + 1])
        for lane in range(0, levels.shape[1], LANES):
            own = load(times, (min(site, len(times) - 1), lane)) + 1.0
            lag = _lag(events, first, end if tick else first, own, tick)
            store(levels, (site, lane), _level(events, first, end, own, imbalance, blind) + lag)
            store(lags, (site, lane), simd.magnitude(lag))


@kernel
def integrate(
    levels: Floats, lags: Floats, wanted: int, threshold: float, row: Floats, spans: Floats
) -> None:
    """The double integral, in place: the log of the light over its mean, and its variance.

    The last instant is an extra one, near the `wanted`. `row` is room for two more than there are.
    `spans` gets each site's range, in steps.
    """
    count = levels.shape[1] - 1
    for site in range(len(levels)):
        total, highest, lowest = floats(0.0), floats(-np.inf), floats(np.inf)
        for lane in range(0, count, LANES):
            changes = _between(
                load(levels, (site, lane)) * threshold, -_LARGEST_CHANGE, _LARGEST_CHANGE
            )
            highest, lowest = simd.maximum(highest, changes), simd.minimum(lowest, changes)
            store(row, (lane + 1,), changes)
            light = simd.exp(changes)
            store(levels, (site, lane), light)
            total = total + light
        spans[site] = (simd.lane_max(highest) + simd.lane_max(0.0 - lowest)) / threshold
        mean = simd.log(floats((simd.lane_sum(total) - levels[site, count]) / count))
        extra, row[0], row[count + 1] = row[count + 1], row[1], row[count]
        for lane in range(0, count, LANES):
            changes = load(row, (lane + 1,)) - mean
            # Errors come from each site's own threshold, its timing, the steps and the lag.
            own = changes * _THRESHOLD_ERROR
            timing = (load(row, (lane + 2,)) - load(row, (lane,))) * (_TIMING_ERROR * count / 2)
            steps = (load(lags, (site, lane)) + _STEP_ERROR**2) * (threshold * threshold)
            store(levels, (site, lane), changes)
            store(lags, (site, lane), own * own + timing * timing + steps)
        levels[site, count] += extra - row[count]
        lags[site, count] = lags[site, wanted]
