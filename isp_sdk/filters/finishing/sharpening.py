"""An unsharp mask on brightness, and how much of it a picture needs.

Reference: `tests/references/filters/finishing/sharpening.py`.
"""

import cv2
import numpy as np

from isp_sdk.core.frame import Samples
from isp_sdk.kernels.simd import kernel

LUMA = 0.2126, 0.7152, 0.0722
OVERSHOOT = 0.25  # how much is kept of what goes past the neighbours' range
EDGE_SPAN, EDGE_CONTRAST, FEWEST_EDGES = 7, 0.08, 50
SOFT, SHARP = 0.2, 0.32  # an edge's steepness


def luma_of(pixels: Samples) -> Samples:
    return np.asarray(
        LUMA[0] * pixels[..., 0] + LUMA[1] * pixels[..., 1] + LUMA[2] * pixels[..., 2]
    )


def needed_amount(luma: Samples) -> float:
    """1 for soft edges and 0 for sharp ones, by the share of an edge that one pixel climbs."""
    steepness = []
    for lines in (luma, np.ascontiguousarray(luma.T)):
        span = np.ones((1, EDGE_SPAN), np.uint8)
        contrast = cv2.morphologyEx(lines, cv2.MORPH_GRADIENT, span)
        step = cv2.dilate(np.abs(np.diff(lines, prepend=lines[:, :1])), span[:, :3])
        edges = contrast > EDGE_CONTRAST
        steepness.append(step[edges] / contrast[edges])
    found = np.concatenate(steepness)
    if found.size < FEWEST_EDGES:
        return 0.0
    return float(np.interp(np.median(found), (SOFT, SHARP), (1, 0)))


@kernel
def unsharp(
    luma: Samples,
    taps: Samples,
    amount: np.float32,
    threshold: np.float32,
    lines: Samples,
    pixels: Samples,
) -> None:
    """Sharpens display `pixels` in place, by adding the same change to all three channels.

    `luma` has a margin of half the blur's `taps`, and `lines` is room for two of its lines. The
    blur is not OpenCV's, whose rounding depends on where in a tile a pixel lies.
    """
    reach, width, zero, one = len(taps) // 2, pixels.shape[1], np.float32(0), np.float32(1)
    down, blurred = lines[0], lines[1]
    change = blurred  # which it replaces, pixel by pixel
    for y in range(len(pixels)):
        for x in range(len(down)):
            down[x], blurred[x] = 0, 0
        for tap in range(len(taps)):
            line, weight = luma[y + tap], taps[tap]
            for x in range(len(down)):
                down[x] += weight * line[x]
        for tap in range(len(taps)):
            line, weight = down[tap:], taps[tap]
            for x in range(width):
                blurred[x] += weight * line[x]
        above, below = luma[y + reach - 1][reach:], luma[y + reach + 1][reach:]
        line = luma[y + reach][reach - 1 :]
        for x in range(width):
            own = line[x + 1]
            detail = own - blurred[x]
            # Coring: the detail loses `threshold`, so that faint noise is not sharpened.
            wanted = own + amount * (detail - min(max(detail, -threshold), threshold))
            # Halos are overshoot past the four neighbours.
            low = min(own, line[x], line[x + 2], above[x], below[x])
            high = max(own, line[x], line[x + 2], above[x], below[x])
            held = min(max(wanted, low), high)
            change[x] = held + np.float32(OVERSHOOT) * (wanted - held) - own
        for x in range(width):
            for channel in range(3):
                pixels[y, x, channel] = min(max(pixels[y, x, channel] + change[x], zero), one)
