"""Whether events are those of this frame: do they predict the blur that it has?

Let K be a motion's blur, B the frame, and E what the events add to B at each instant, carried
along the motion to mid-exposure and averaged. Then K(E) = B − K(Kᵀ(B)), whatever the scene. The
left side comes from the events and the right from the frame, so the two can be compared.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from isp_sdk.core.geometry import Rect
from isp_sdk.filters.deblur.layered_blur import LayeredBlur
from isp_sdk.filters.deblur.layers import Layers
from isp_sdk.filters.deblur.levels import Response
from isp_sdk.filters.deblur.maps import Floats, correlation, doubled, halved, local_mean, smooth
from isp_sdk.filters.deblur.sites import SiteEvents
from isp_sdk.filters.deblur.sweep import swept_shares
from isp_sdk.filters.deblur.trial import Outcome, try_sharpening
from isp_sdk.filters.deblur.video import SiteVideo

_CHANCE, _CONVINCING = 0.58, 0.78  # correlations of the two sides
_SWEPT = 0.48, 0.62  # the same for `swept_shares`
_USUAL_COVER, _LEAST_COVER = 0.85, 0.4  # of what moved, by the layers
_FLATTERY = 0.1  # what a few strong edges add to a correlation
_BEYOND_DOUBT = 0.88, 0.93
_DISPLACED = 0.05  # how much better another moment's events fit a few pixels away
_BEYOND_LATENCY = 0.17, 0.1  # the same, from more than slow pixels cause to what they may
_FARTHEST = 10  # pixels
_COARSEST = 6  # pixels. Wider changes are the light's, or the pixels' own drift
_INVERTED = -0.08  # `_likeness`. Events of the wrong polarity soften the frame's edges
_BLURRED, _SHARP = 0.42, 0.5  # about `_likeness`. A blurred frame lacks most of what events add
_DECIDED = 0.3, 0.8  # a half-trusted motion is more often wrong than half right
_CONFIRMED = 0.4, 0.6  # `Outcome.share`. Under a half, the frame is the better picture as it is
_TELLING = 0.1, 0.2  # `Outcome.reshaped`
_AHEAD, _RELIEVED = (0.08, 0.12), (0.04, 0.08)  # `Outcome.lead` and `relief`
_PROBES, _PROBE_SIDE = 3, 256


class Verdict(NamedTuple):
    trust: float | None
    """None if nothing moved."""
    flickers: bool


def probe_regions(events: SiteEvents) -> list[Rect]:
    """The few with the most events."""
    bounds = Rect(0, 0, *events.sites.shape)
    tops, lefts = (
        np.linspace(0, max(side - _PROBE_SIDE, 0), max(round(side / _PROBE_SIDE), 1), dtype=int)
        for side in bounds.shape
    )
    squares = (Rect(0, 0, _PROBE_SIDE, _PROBE_SIDE).moved(*at) for at in product(tops, lefts))
    return sorted((bounds.intersection(each) for each in squares), key=events.count)[-_PROBES:]


def verdict_on(
    events: SiteEvents, regions: Sequence[Rect], light_in: Callable[[Rect], Floats]
) -> Verdict:
    """On a whole stream, from a few regions of the frame's luminance."""
    videos = [SiteVideo(events, each, light_in(each), Response()) for each in regions]
    trusts = [Evidence(video).trust() for video in videos if video.moving.any()]
    flickers = any(video.flickers for video in videos)
    return Verdict(float(np.mean(trusts)) if trusts else None, flickers)


class Evidence:
    """A region's layers, and the two sides as maps. Something must have moved in it."""

    def __init__(self, video: SiteVideo) -> None:
        self.video, self.layers = video, Layers(video)
        self.blur = blur = LayeredBlur(self.layers)
        self._whole = whole = blur.reverse(np.ones_like(video.blurred))
        self._unblurred = video.blurred - blur(
            blur.reverse(video.blurred) / (whole + np.float32(1e-6))
        )
        # The identity needs both the path and its reverse to lie within the layers.
        self._known = known = np.minimum(halved(blur.covered), halved(blur(whole))) > 0.9
        height, width = video.region.shape
        known[height // 2 :] = known[:, width // 2 :] = False
        self._weights = known / smooth(halved(video.blurred), 2)
        self.seen = self._banded(smooth(self._unblurred, 1))

    def predicted(self, video: SiteVideo) -> Floats:
        """The events' side, from this video or from the same one under another response."""
        samples = video.samples
        added = np.exp(samples.changes)
        added -= 1
        added *= np.exp(samples.base)[:, None]
        samples = samples._replace(base=np.zeros_like(samples.base), changes=added)
        sums, _ = self.layers.gathered(
            samples, np.zeros(video.shape, np.float32), 0.0, video.enough
        )
        carried = doubled(local_mean(halved(sums), 0.35))
        return self._banded(self.blur(carried * (1 - self.layers.still)))

    @cached_property
    def agreement(self) -> float:
        """The sides' correlation, with no part counting too much, and less if few are covered.

        A fast object hides much of what it passes, so a close fit of the rest counts as well.
        """
        moving = self.video.moving
        sides = self._own, self.seen
        one, other = (np.tanh(side / (1.5 * np.abs(side[moving]).mean() + 1e-9)) for side in sides)
        covered = np.count_nonzero(self._weights[moving]) / np.count_nonzero(moving)
        return max(
            correlation(one, other) * min(covered / _USUAL_COVER, 1),
            (correlation(*sides) - _FLATTERY) * min(covered / _LEAST_COVER, 1),
        )

    @cached_property
    def _own(self) -> Floats:
        return self.predicted(self.video)

    def trust(self) -> float:
        """From 0, for events that would spoil the frame, to 1 for those that explain it."""
        trust = _ramp(self.agreement, *_BEYOND_DOUBT)
        if trust < 1:
            trust = max(trust, _ramp(self._explained(), *_DECIDED))
        if not (trust and (outcome := self._tried())):
            return trust
        trust *= _ramp(outcome.share, *_CONFIRMED) * _ramp(outcome.reshaped, *_TELLING)
        return trust * (1 - _ramp(outcome.lead, *_AHEAD) * _ramp(outcome.relief, *_RELIEVED))

    def _tried(self) -> Outcome | None:
        """A frame is most like the picture of mid-exposure, so the trial is held there."""
        own = self if self.video.time == 0.5 else Evidence(self.video.at(0.5))
        return try_sharpening(own.layers, own.blur, own._whole, own._known)

    def _explained(self) -> float:
        """Along the motions or by the sweep. Both take a sharp frame for one with a short blur."""
        if (likeness := self._likeness()) < _INVERTED:
            return 0.0
        # The frame's side, had the frame yet to be blurred.
        if_sharp = self._banded(smooth(self.blur(self._unblurred), 1))
        as_blurred, as_sharp = (correlation(self._own, side) for side in (self.seen, if_sharp))
        blurred = _ramp(likeness + as_sharp - as_blurred, _SHARP, _BLURRED)
        in_place, aside = swept_shares(self.video)
        by_sweep = _ramp(in_place, *_SWEPT) * _ramp(aside - in_place, _DISPLACED, 0)
        by_sweep *= _ramp(likeness, 0, -_INVERTED)  # the sweep fits either polarity
        by_motion = self._by_motion(as_blurred) * _ramp(aside - in_place, *_BEYOND_LATENCY)
        return max(by_motion, by_sweep) * blurred

    def _by_motion(self, in_place: float) -> float:
        products = cv2.matchTemplate(np.pad(self.seen, _FARTHEST // 2), self._own, cv2.TM_CCORR)
        aside = products.max() / (np.linalg.norm(self._own) * np.linalg.norm(self.seen) + 1e-9)
        return _ramp(self.agreement, _CHANCE, _CONVINCING) * _ramp(aside - in_place, _DISPLACED, 0)

    def _banded(self, side: Floats) -> Floats:
        side = halved(side) * self._weights
        return side - smooth(side, _COARSEST / 2)

    def _likeness(self) -> float:
        """The correlation of the frame's detail with what the events add in mid-exposure."""
        video = self.video
        added, light = video.samples.changes @ -video.towards_ends, np.log(halved(video.blurred))
        detail = video.at_sites((light - smooth(light, _COARSEST / 2)) * video.activity)
        return correlation(added, detail)


def _ramp(value: float, none: float, full: float) -> float:
    return float(np.clip((value - none) / (full - none), 0, 1))
