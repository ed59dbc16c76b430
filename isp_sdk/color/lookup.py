"""Looks colours up in 1D and 3D tables."""

import numpy as np

from isp_sdk.core.frame import Samples
from isp_sdk.kernels.simd import helper, kernel


@helper
def _place(value: float, domain: Samples, channel: int, size: int) -> tuple[int, np.float32]:
    """The entry below a value, and the way from it to the next. Past the domain, its edge holds."""
    share = (value - domain[0, channel]) / (domain[1, channel] - domain[0, channel])
    position = (min(share, np.float32(1)) if share > 0 else np.float32(0)) * np.float32(size - 1)
    below = min(int(position), size - 2)
    return below, position - np.float32(below)


@kernel
def through_curves(pixels: Samples, entries: Samples, size: int, domain: Samples) -> None:
    for pixel in range(len(pixels)):
        for channel in range(3):
            below, way = _place(pixels[pixel, channel], domain, channel, size)
            start = entries[below, channel]
            pixels[pixel, channel] = start + way * (entries[below + 1, channel] - start)


@kernel
def through_cube(pixels: Samples, entries: Samples, size: int, domain: Samples) -> None:
    """Crosses a cell one axis at a time, the longest way first, so greys use only grey entries."""
    for pixel in range(len(pixels)):
        red, red_way = _place(pixels[pixel, 0], domain, 0, size)
        green, green_way = _place(pixels[pixel, 1], domain, 1, size)
        blue, blue_way = _place(pixels[pixel, 2], domain, 2, size)
        most, least = max(red_way, green_way, blue_way), min(red_way, green_way, blue_way)
        middle = max(min(red_way, green_way), min(max(red_way, green_way), blue_way))
        first = 1 if red_way == most else size if green_way == most else size * size
        last = size * size if blue_way == least else size if green_way == least else 1
        start = (blue * size + green) * size + red
        end = start + (size + 1) * size + 1
        for channel in range(3):
            pixels[pixel, channel] = (
                (np.float32(1) - most) * entries[np.uintp(start), channel]
                + (most - middle) * entries[np.uintp(start + first), channel]
                + (middle - least) * entries[np.uintp(end - last), channel]
                + least * entries[np.uintp(end), channel]
            )
