"""Rebuilds the colours that clipped, from those that did not.

A sample's `limit` is the level at which it clipped, after every gain that it has had.
"""

from typing import Literal

import cv2
import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.core.frame import Samples
from isp_sdk.filters.demosaicing.linear import linear_estimate
from isp_sdk.filters.demosaicing.wiener import MAX_REACH
from isp_sdk.kernels.simd import helper, kernel

Method = Literal["clipped", "green", "roll_off"]

TRUSTED, CLIPPED = 0.92, 0.98
"""Shares of a limit. Sensors flatten out just before their white level."""
ROUNDS = 2  # the second sees the other colours better, once the clipped ones have detail again
_FAINT = 0.3  # of its limit, under which green's gradual weight is too small to matter
QUAD_BLUR = np.array([1, 2, 2, 2, 1], np.float32) / 8
HALO = ROUNDS * (MAX_REACH + len(QUAD_BLUR) // 2)


def rebuild_mosaic(
    mosaic: Samples, cfa: CFA, own_limits: Samples, limits: Samples, method: Method
) -> None:
    """In place, before demosaicing would spread the wrong colour along every twig in a white sky.

    `own_limits` is H × W, for the samples, and `limits` is H × W × 3, for each colour there.
    """
    colors = cfa.colours(*mosaic.shape)
    from_share = np.array([TRUSTED, TRUSTED if method == "clipped" else _FAINT, TRUSTED], "f4")
    suspects = (mosaic > from_share[colors] * own_limits) & ~cfa.holes(*mosaic.shape)
    stored, limits = mosaic[suspects], limits[suspects]
    own = np.arange(len(stored)), colors[suspects]
    limits[own] = own_limits[suspects]
    for _ in range(ROUNDS if stored.size else 0):
        estimate = linear_estimate(mosaic, cfa, camera=True)
        if method == "clipped":
            pixels = estimate[suspects]
        else:
            # Its colour differences step from quad to quad, which would show in a glow.
            smooth = cv2.sepFilter2D(estimate, -1, QUAD_BLUR, QUAD_BLUR)[suspects]
            pixels = smooth + (mosaic[suspects] - smooth[own])[:, None]
        pixels[own] = stored
        rebuild_pixels(pixels, limits, method)
        mosaic[suspects] = pixels[own]


def rebuild_pixels(pixels: Samples, limits: Samples, method: Method) -> None:
    """In place; both are (count, 3). A pixel with no colour past the lowest limit is unchanged.

    `clipped` changes only a colour that is near its own limit. `green` raises green gradually, and
    whitens what is wholly blown. `roll_off` does both gradually, so that a glow shows no ring.

    >>> blown = np.float32([[2, 1, 1.5]])
    >>> rebuild_pixels(blown, blown.copy(), "clipped")
    >>> blown.tolist()
    [[2.0, 2.0, 2.0]]
    """
    _rebuild(pixels, limits, method != "clipped", method == "roll_off")


@helper
def _doubt(share: float) -> float:
    return min(max((share - TRUSTED) / (CLIPPED - TRUSTED), 0.0), 1.0)


@helper
def _weight(share: float, gradual: bool) -> float:
    """The gradual one is an eighth at a stop under clipping. A steeper rise shows as a ring."""
    return min(max(share / CLIPPED, 0.0), 1.0) ** 3 if gradual else _doubt(share)


@kernel
def _rebuild(pixels: Samples, limits: Samples, gradual_green: bool, roll_off: bool) -> None:
    for index in range(len(pixels)):
        red, green, blue = pixels[index, 0], pixels[index, 1], pixels[index, 2]
        red_limit, green_limit, blue_limit = limits[index, 0], limits[index, 1], limits[index, 2]
        peak = max(red, green, blue)
        excess = peak - min(red_limit, green_limit, blue_limit)
        if not excess > 0:
            continue
        # How nearly it reads as a white of this brightness would, once the sensor has clipped.
        # Ahead of a roll-off, only what is wholly blown counts as white.
        top = np.float32(np.inf) if gradual_green and not roll_off else peak
        whiteness = min(
            red / min(red_limit, top), green / min(green_limit, top), blue / min(blue_limit, top)
        )
        # Its share of the way to white. It goes straight there, which keeps the hue.
        spread = max(peak - min(red, green, green_limit, blue), 1e-9)
        share = min(_weight(whiteness, roll_off) * excess / spread, 1.0)
        # Green clips first, and in sky, flame and lamplight it lies between the other two.
        shortfall = max(np.sqrt(max(red, 0.0) * max(blue, 0.0)) - max(green, green_limit), 0.0)
        rebuilt = np.float32(green + _weight(green / green_limit, gradual_green) * shortfall)
        for color, value in enumerate((red, rebuilt, blue)):
            freedom = 1.0 if roll_off else _doubt(pixels[index, color] / limits[index, color])
            pixels[index, color] = value + freedom * share * (peak - value)
