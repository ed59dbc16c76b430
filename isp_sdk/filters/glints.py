"""Gives red back to glints that fell between the red samples.

A demosaicer that sees a speck of light in green and blue alone takes its red from the surroundings,
so the speck comes out cyan. A reflection has the colour of the light, so its red has risen as well.
"""

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.frame import Samples
from isp_sdk.kernels.simd import helper, kernel

REACH = 3
"""The surroundings are the border of the square that reaches this many pixels each way."""
FAINTEST, BRIGHT = 0.12, 0.25
"""Shares of white, between which the correction fades in."""
SMOOTH, SPECK = 0.7, 0.4
"""The surroundings as a share of the pixel, between which it fades in too."""
BORDER_WEIGHT = 2.5
"""Of the border's mean. The corner of a bright object covers 7 of its 24 pixels."""


@helper
def _cyan(pixels: Samples, y: int, x: int) -> float:
    cyan: float = min(pixels[y, x, 1], pixels[y, x, 2])
    return cyan


@helper
def _ramp(value: float, start: float, end: float) -> float:
    return min(max((value - start) / (end - start), 0.0), 1.0)


@kernel
def whiten_glints(
    pixels: Samples, red_sites: NDArray[np.bool_], white: float, out: Samples
) -> None:
    """`out` starts as a copy of the balanced camera RGB, and `red_sites` is the pattern's tile.

    Pixels within `REACH` of the edge are left.
    """
    for y in range(REACH, pixels.shape[0] - REACH):
        for x in range(REACH, pixels.shape[1] - REACH):
            own = _cyan(pixels, y, x)
            if own <= FAINTEST * white:
                continue
            if min(_cyan(pixels, y, x - REACH), _cyan(pixels, y, x + REACH)) >= SMOOTH * own:
                continue  # as nearly every pixel does
            # A line shows at opposite points of the border. It crosses red samples, so it is right.
            line = total = tint = 0.0
            for step in range(-REACH, REACH):
                for down, across in ((-REACH, step), (step, REACH)):
                    here = _cyan(pixels, y + down, x + across)
                    opposite = _cyan(pixels, y - down, x - across)
                    line, total = max(line, min(here, opposite)), total + here + opposite
                    tint += here - pixels[y + down, x + across, 0]
                    tint += opposite - pixels[y - down, x - across, 0]
            surroundings = max(line, BORDER_WEIGHT * total / (8 * REACH))
            weight = _ramp(surroundings / own, SMOOTH, SPECK) * _ramp(own / white, FAINTEST, BRIGHT)
            # The speck is white, on top of whatever cyan the surroundings have.
            expected = min((pixels[y, x, 1] + pixels[y, x, 2]) / 2, 1.25 * own)
            expected -= max(tint / (8 * REACH), 0.0)
            missing = weight * max(expected - pixels[y, x, 0], 0.0)
            if red_sites[y % red_sites.shape[0], x % red_sites.shape[1]]:
                # Here red was measured, so the other two are too high.
                out[y, x, 1] -= missing
                out[y, x, 2] -= missing
            else:
                out[y, x, 0] += missing
