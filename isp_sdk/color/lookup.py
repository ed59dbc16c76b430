"""Looks colours up in 1D and 3D tables, in place.

`pixels` and `entries` are (count, 3). `domain` is (2, 3): each channel's input at the first entry
and at the last.

Reference: `tests/references/color/lookup.py`.
"""

import numpy as np

from isp_sdk.core.frame import Samples
from isp_sdk.kernels.simd import helper, kernel


@helper
def _locate(value: float, domain: Samples, channel: int, size: int) -> tuple[int, np.float32]:
    """The entry below a value, and how far it lies towards the next. The domain clips it."""
    share = (value - domain[0, channel]) / (domain[1, channel] - domain[0, channel])
    position = (min(share, np.float32(1)) if share > 0 else np.float32(0)) * np.float32(size - 1)
    below = min(int(position), size - 2)
    return below, position - np.float32(below)


@kernel
def through_curves(pixels: Samples, entries: Samples, size: int, domain: Samples) -> None:
    """Linear interpolation, in each channel's own curve."""
    for pixel in range(len(pixels)):
        for channel in range(3):
            below, fraction = _locate(pixels[pixel, channel], domain, channel, size)
            start = entries[below, channel]
            pixels[pixel, channel] = start + fraction * (entries[below + 1, channel] - start)


@kernel
def through_cube(pixels: Samples, entries: Samples, size: int, domain: Samples) -> None:
    """Tetrahedral interpolation, so greys use only grey entries. Red varies fastest in `entries`.

    The four corners lie on a path across the cell, which steps first along the axis with the
    largest fraction, and last along that with the smallest.
    """
    for pixel in range(len(pixels)):
        red, red_part = _locate(pixels[pixel, 0], domain, 0, size)
        green, green_part = _locate(pixels[pixel, 1], domain, 1, size)
        blue, blue_part = _locate(pixels[pixel, 2], domain, 2, size)
        most, least = max(red_part, green_part, blue_part), min(red_part, green_part, blue_part)
        middle = max(min(red_part, green_part), min(max(red_part, green_part), blue_part))
        first = 1 if red_part == most else size if green_part == most else size * size
        last = size * size if blue_part == least else size if green_part == least else 1
        start = (blue * size + green) * size + red
        end = start + (size + 1) * size + 1
        for channel in range(3):
            pixels[pixel, channel] = (
                (np.float32(1) - most) * entries[np.uintp(start), channel]
                + (most - middle) * entries[np.uintp(start + first), channel]
                + (middle - least) * entries[np.uintp(end - last), channel]
                + least * entries[np.uintp(end), channel]
            )
