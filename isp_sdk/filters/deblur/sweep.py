"""A test of events that needs no tracking, for things that spin, bend or move in many ways.

If points pass a pixel at a steady velocity v, its light changes from the exposure's start to its
end by −v·∇B, where B is the blurred frame. The events give that change. So near any place, some v
must turn the frame's gradient into it.
"""

import math

import cv2
import numpy as np

from isp_sdk.filters.deblur.maps import Floats, halved, smooth
from isp_sdk.filters.deblur.video import SiteVideo

_GRAIN, _WINDOW = 0.7, 3  # pixels of a map
_SHIFTS = (0, 0), (0, 2), (2, 0), (0, -2), (-2, 0)


def swept_shares(video: SiteVideo) -> tuple[float, float]:
    """How much of the events' net change the frame's gradient explains: about 0.3 by chance.

    The second is the most that it explains with the events a few pixels to any side.
    """
    samples, frame = video.samples, halved(video.blurred)
    net = (np.exp(samples.changes[:, -2]) - np.exp(samples.changes[:, 0])) * np.exp(samples.base)
    weights = video.activity / smooth(frame, 2)
    change = smooth(video.halved(net, 0.6 * video.pitch), _GRAIN) * weights
    frame = smooth(frame, math.hypot(_GRAIN, 0.3 * video.pitch))
    x, y = (cv2.Sobel(frame, -1, order, 1 - order, ksize=1) * weights for order in (1, 0))
    xx, xy, yy = (smooth(product, _WINDOW) for product in (x * x, x * y, y * y))
    ridge = 0.01 * (xx + yy) + 1e-9  # an edge tells only one part of v
    xx, yy = xx + ridge, yy + ridge

    def share_of(change: Floats) -> float:
        by_x, by_y, total = (smooth(change * each, _WINDOW) for each in (x, y, change))
        explained = (yy * by_x**2 - 2 * xy * by_x * by_y + xx * by_y**2) / (xx * yy - xy * xy)
        size = np.sqrt(total + 1e-9)
        return float((explained / size).sum() / size.sum())

    own, *shifted = (share_of(np.roll(change, shift, (0, 1))) for shift in _SHIFTS)
    return own, max(shifted)
