"""Estimates the contrast threshold: the change of log light that one event stands for."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from isp_sdk.filters.deblur.video import TIMES, SiteVideo

USUAL_THRESHOLD = 0.2
_TRIALS = (0.05, 0.1, 0.2, 0.3, 0.45, 0.7)
_FADE = 40  # pixels at a region's edge, where contrast comes and goes


def estimate_threshold(videos: Iterable[SiteVideo]) -> float:
    """Motion moves a scene's contrast about, but does not change how much of it there is.

    Too small a threshold leaves blur in, and the exposure's ends then have less contrast than its
    middle; too large a one gives them more. Fitting it to a motion instead would be ambiguous,
    since a smaller threshold looks much like a shorter path.
    """
    ends = np.square(TIMES - 0.5)
    ends -= ends.mean()
    excess = np.zeros(len(_TRIALS))
    for video in videos:
        (y, x), (height, width) = video.sites, video.shape
        weights = np.min([y, x, height - y, width - x], axis=0).clip(0, _FADE)
        mean = np.log(video.blurred).mean()
        for index, trial in enumerate(_TRIALS):
            light = replace(video, threshold=trial).log_light
            excess[index] += ends @ np.square(light - mean) @ weights / trial
    above = int(np.argmax(excess > 0))
    if not above:  # it never crosses 0 from below
        return USUAL_THRESHOLD
    pair = slice(above - 1, above + 1)
    # The events' own noise passes for contrast, which puts the crossing a tenth too low.
    return 1.1 * float(np.interp(0, excess[pair], _TRIALS[pair]))
