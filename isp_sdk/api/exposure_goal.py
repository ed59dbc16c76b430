"""Which exposure to head for, from frames whose own is in doubt and whose light may not last.

Exposures are in stops: log2 of time × gain.
"""

import math
from collections import deque
from itertools import groupby
from typing import NamedTuple

import numpy as np

STARTS_AT, RESTS_AT = 0.08, 0.02
"""Stops from the goal. Between them, noise moves nothing."""

_MISCOUNT = 2  # frames by which a sensor may obey earlier or later than its app says
_LONGEST_WAIT = 12  # frames; by then a request is obeyed as far as it ever will be
_LASTING = 4  # frames that make a change real: one more than a passer-by takes
_GLIDING = 0.04  # stops from one frame to the next
_SHORTEST_GLIDE, _LONGEST_GLIDE = 5, 8  # frames one way in a slow beat; a longer one is a fade
_SHRINKING = 0.75  # of a step: the largest correction to it that one frame may ask for
_FADE = 0.25  # stops by which one frame may carry a step further
_NEW_LIGHT = 3  # stops; the frames before such a step say nothing about those after it
_CERTAIN, _AVERAGED = 0.1, 0.7  # stops of doubt: for a frame to be judged alone, and among others
_SWINGS = 4  # from side to side among the averaged frames, which show that the light flickers
_FEWEST_AVERAGED, _MOST_AVERAGED = 8, 48  # frames


class Span(NamedTuple):
    low: float
    high: float

    def nearest(self, value: float) -> float:
        return min(max(value, self.low), self.high)


class Control:
    """The sensor's time or its gain, each of which takes effect after a delay of its own."""

    def __init__(self) -> None:
        self._stated: deque[float] = deque(maxlen=_MISCOUNT + 1)
        self._requests: deque[float] = deque(maxlen=_LONGEST_WAIT)

    def possible(self, stated: float) -> Span:
        """What a frame may really have had: what it or the last few state, or what is under way."""
        self._stated.append(stops := math.log2(stated))
        requests = self._requests
        if not requests:
            requests.append(stops)
        obeyed = min(requests, key=lambda request: abs(request - stops))
        while requests[0] != obeyed:
            requests.popleft()
        # By their difference, as a sensor rounds what it is asked for.
        values = [*self._stated, *(stops + request - obeyed for request in requests)]
        return Span(min(values), max(values))

    def ask(self, value: float) -> None:
        self._requests.append(math.log2(value))


class Goal:
    """Takes each frame's aim: a span that holds the exposure which would have been right for it.

    The goal moves only as far as into such a span. So doubt about a frame delays a step, and never
    makes one overshoot.
    """

    def __init__(self, start: float) -> None:
        self.stops = start
        self.agrees = False
        """Whether the last frame was of a known exposure, and asked for no other goal."""
        self._recent: deque[Span] = deque(maxlen=_LONGEST_GLIDE + 1)
        self._aims: deque[float] = deque(maxlen=_MOST_AVERAGED)
        self._since_step = 0  # of those
        self._glides: deque[float] = deque(maxlen=3 * _LONGEST_GLIDE)
        self._last_aim = math.nan
        self._beat: deque[float] = deque(maxlen=2 * _LONGEST_GLIDE)  # aims since a real change
        self._last_step = 0.0  # until a frame has confirmed it
        self._trust = math.inf  # the largest correction that one frame may make to it

    def follow(self, aim: Span) -> None:
        self._recent.append(aim)
        doubt = aim.high - aim.low
        own = (aim.low + aim.high) / 2 if doubt < _AVERAGED else math.nan
        if doubt < _AVERAGED:
            self._aims.append(own)
            self._beat.append(own)
            self._since_step += 1
        if not math.isnan(glide := own - self._last_aim):
            self._glides.append(math.copysign(abs(glide) > _GLIDING, glide))
        elif doubt < _AVERAGED:
            self._glides.append(0)  # what came between is not known
        self._last_aim = own
        middle, flicker, swings = self._flicker()
        gap = aim.nearest(self.stops) - self.stops
        self.agrees = doubt < _CERTAIN and abs(gap) < STARTS_AT + flicker

        lasting = self._lasting()
        offsets = np.array([each.nearest(middle) - middle for each in self._recent])[-lasting:]
        shared = max(offsets.min(), -offsets.max())  # by all of them, on one side
        noise = flicker + (RESTS_AT if doubt < _CERTAIN else STARTS_AT)
        # A step from a blown or dark frame was a guess, so one frame is enough to correct it.
        if noise < abs(gap) < self._trust or (swings < 2 and self._fades(gap)):
            # A frame in doubt may have shown only a part of the error, so up to a stop stays open.
            self._step(gap, in_doubt=min(doubt, self._trust, 1))
        elif len(offsets) == lasting and shared > STARTS_AT + flicker:
            change = np.clip(offsets.mean(), -shared - flicker, shared + flicker)
            self._step(middle + change - self.stops)
            self._beat.clear()
        elif doubt < _CERTAIN:
            self._last_step = self._trust = 0
            if self._since_step >= _FEWEST_AVERAGED:
                average = self._midway() if lasting > _LASTING else self._average(flicker)
                self.stops = average if abs(average - self.stops) > STARTS_AT else self.stops

    def _lasting(self) -> int:
        """Where the light glides to and fro, a real change must outlast a trough of that."""
        runs = [(way, len(list(run))) for way, run in groupby(self._glides)]
        longest = max((length for way, length in runs if way), default=0)
        up, down = self._glides.count(1), self._glides.count(-1)
        beats = up and down and 2 * (up + down) > len(self._glides)
        return longest + 1 if beats and _SHORTEST_GLIDE <= longest <= _LONGEST_GLIDE else _LASTING

    def _fades(self, gap: float) -> bool:
        """Whether the light goes on a little the way that it went."""
        last = self._last_step
        return abs(last) < 1 and gap * last > 0 and RESTS_AT < abs(gap) < _FADE

    def _step(self, stops: float, in_doubt: float = 0) -> None:
        """Corrections must shrink, or flicker could keep them going."""
        self._trust = max(_SHRINKING * max(abs(stops), in_doubt), 2 * STARTS_AT)
        self._last_step, self._since_step = float(stops), 0
        self.stops += self._last_step
        self._recent.clear()
        if abs(stops) > _NEW_LIGHT:
            self._aims.clear()

    def _flicker(self) -> tuple[float, float, int]:
        """What the aims swing about, how far, and how often. A lone change is no flicker."""
        if len(self._aims) <= _LASTING:
            return self.stops, 0, 0
        aims = np.array(self._aims)
        low, high = np.quantile(aims, (0.1, 0.9)).tolist()
        middle, reach = (low + high) / 2, 0.65 * (high - low)
        sides = np.sign(aims - middle)[np.abs(aims - middle) > reach / 3]
        swings = int(np.count_nonzero(np.diff(sides)))
        if swings >= _SWINGS and abs(self.stops - middle) < 1.5 * reach:
            return middle, reach, swings
        # The range may be a real change's. A swing of 16 frames reaches 4 times its usual step.
        return self.stops, min(reach, 4 * float(np.median(np.abs(np.diff(aims))))), swings

    def _midway(self) -> float:
        """The aim for the light between crest and trough, which a part of a beat can't tilt."""
        lights = np.exp2(np.negative(self._beat))
        return -math.log2((lights.min() + lights.max()) / 2)

    def _average(self, flicker: float) -> float:
        """The aim for the mean light since the last step, with little say for a flash."""
        aims = np.array(self._aims)[-self._since_step :]
        middle = np.median(aims)
        offsets = (aims - middle).clip(-2 * flicker, 2 * flicker)
        taper = np.hanning(len(aims) + 2)[1:-1]  # so that a part of a swing does not tilt the mean
        return float(middle - np.log2(np.average(2**-offsets, weights=taper)))
