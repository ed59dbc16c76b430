"""The tone curve, from scene light to display values."""

from typing import Any

import numpy as np

from isp_sdk.color.transfer import encoded
from isp_sdk.core.frame import Samples
from isp_sdk.kernels.simd import LANES, Vector, helper, kernel, maximum, minimum, square_root
from isp_sdk.kernels.spans import load_rgb, store_rgb

CONTRAST = 1.25
SHOULDER = 0.36  # with that contrast, lifts 18% grey by 0.6 stops


@helper
def _clipped(value: Vector) -> Vector:
    return minimum(maximum(value, 0.0), 1.0)


@helper
def _standard_curve(light: Vector, shoulder: np.float32) -> Vector:
    share = light * square_root(square_root(light))  # to the power of the contrast
    return encoded(share / (share + (1.0 - share) * shoulder))


@kernel
def apply_tone(pixels: Samples, gain: np.float32, curved: bool, shoulder: np.float32) -> None:
    """The curve takes the largest and the smallest channel, and the third keeps its place."""
    for start in range(0, len(pixels), 3 * LANES):
        red, green, blue = load_rgb(pixels, start)
        red, green, blue = _clipped(red * gain), _clipped(green * gain), _clipped(blue * gain)
        darkest, lightest = minimum(minimum(red, green), blue), maximum(maximum(red, green), blue)
        red, green, blue = encoded(red), encoded(green), encoded(blue)
        if curved:
            low, high = minimum(minimum(red, green), blue), maximum(maximum(red, green), blue)
            floor = _standard_curve(darkest, shoulder)
            slope = (_standard_curve(lightest, shoulder) - floor) / maximum(high - low, 1e-12)
            red, green = (red - low) * slope + floor, (green - low) * slope + floor
            blue = (blue - low) * slope + floor
        store_rgb(pixels, start, minimum(red, 1.0), minimum(green, 1.0), minimum(blue, 1.0))


def lost_to_shoulder(pixels: Samples, gain: float, shoulder: float | None) -> Samples:
    """H × W: how many times brighter each pixel would be if the curve went on in proportion.

    It does so from where it is brightest for its light. None is for no curve, which only clips.

    >>> lost_to_shoulder(np.float32([[[0.1] * 3, [1] * 3]]), 1, SHOULDER).round(1).tolist()
    [[1.0, 1.5]]
    """
    light = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2]) * gain
    if shoulder is None:
        return np.asarray(light.clip(1))

    def light_over_shown(light: Any) -> Any:
        share = np.minimum(light, 1) ** CONTRAST
        return light * (1 + (1 / share - 1) * shoulder)

    knee = min((CONTRAST - 1) * shoulder / max(1 - shoulder, 1e-6), 1) ** (1 / CONTRAST)
    return np.asarray(light_over_shown(light.clip(knee)) / float(light_over_shown(knee)))
