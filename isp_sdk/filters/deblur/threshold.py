"""Estimates the contrast threshold: the change of log light that one event stands for."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from isp_sdk.filters.deblur.scatter import Floats
from isp_sdk.filters.deblur.video import TIMES, SiteVideo

USUAL_THRESHOLD = 0.2
_TRIALS = (0.05, 0.1, 0.2, 0.3, 0.45, 0.7)
_SPREAD = 0.25  # of sensors' thresholds, as a share of the usual one
_BLOCK = 64
_FADE = 40  # pixels at a region's edge, where contrast comes and goes


def estimate_threshold(videos: Iterable[SiteVideo]) -> float:
    """Motion moves a scene's contrast about, but does not change how much of it there is.

    Too small a threshold leaves blur in, and the exposure's ends then have less contrast than its
    middle; too large a one gives them more. Fitting it to a motion instead would be ambiguous,
    since a smaller threshold looks much like a shorter path.
    """
    blocks = np.hstack([_excess_contrast(video) for video in videos])
    excess = blocks.sum(axis=1)
    above = int(np.argmax(excess > 0))
    if not above:  # it never crosses 0 from below
        return USUAL_THRESHOLD
    pair, step = slice(above - 1, above + 1), _TRIALS[above] - _TRIALS[above - 1]
    rise = excess[above] - excess[above - 1]
    share = -excess[above - 1] / rise
    found = _TRIALS[above - 1] + share * step
    # With little motion the blocks disagree, and the usual threshold is the better guess.
    error = np.linalg.norm([1 - share, share] @ blocks[pair]) * step / rise / USUAL_THRESHOLD
    trust = 1 / (1 + (error / _SPREAD) ** 2)
    # The events' own noise passes for contrast, which puts the crossing a tenth too low.
    return float(USUAL_THRESHOLD * (1.1 * found / USUAL_THRESHOLD) ** trust)


def _excess_contrast(video: SiteVideo) -> Floats:
    """Trials × blocks: log light's variance at the exposure's ends, less that in its middle."""
    ends = np.square(TIMES - 0.5)
    ends -= ends.mean()
    (y, x), (height, width) = video.sites, video.shape
    weights = np.min([y, x, height - y, width - x], axis=0).clip(0, _FADE)
    blocks = y // _BLOCK * (width // _BLOCK + 1) + x // _BLOCK
    mean, sums = np.log(video.blurred).mean(), []
    for trial in _TRIALS:
        light = replace(video, threshold=trial).log_light
        sums.append(np.bincount(blocks, ends @ np.square(light - mean) * weights / trial))
    return np.array(sums)
