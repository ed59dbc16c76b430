"""Triangular windows, under which every site of a pattern has its mean at the same place."""

import numpy as np

from isp_sdk.core.frame import Samples


def triangular_windows(size: int, pitch: int, period: int) -> Samples:
    """(size, windows), `pitch` pixels apart. Every `period`-th weight of one sums to 1.

    Under a box, a scene's gradient would show as a difference between the sites.

    >>> (np.arange(8)[1::2] @ triangular_windows(8, 4, 2)[1::2]).tolist()
    [3.5]
    """
    middles = np.arange(1, size // pitch) * pitch - 0.5
    heights = 1 - np.abs(np.arange(size)[:, None] - middles) / pitch
    return np.asarray(heights.clip(0) * period / pitch, np.float32)
