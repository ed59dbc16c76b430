"""From scene light to display values."""

from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.frame import Domain
from isp_sdk.geometry import Rect
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.simd import helper, kernel

_CONTRAST = 1.25
_SHOULDER = 0.36  # with that contrast, lifts 18% grey by 0.6 stops
_TABLE_STEPS = 4096


class Tone(Stage):
    """Applies exposure, a tone curve and the sRGB transfer function, and clips to 0–1."""

    domains: ClassVar = {Domain.LINEAR_RGB: Domain.DISPLAY, Domain.CAMERA_RGB: Domain.DISPLAY}

    curve: Literal["standard", "none"] = Field(
        "standard", description="standard is a photographic S-curve; none is colorimetric."
    )
    exposure: float = Field(0, ge=-10, le=10, description="Stops, on top of BaselineExposure.")

    def prepare(self, source: Source) -> Step:
        baseline = source.metadata.baseline_exposure
        stops = baseline + self.exposure
        # The curve reaches display white where the sensor clips, so no highlight is cut off.
        white = 2 ** max(stops, baseline)
        table = _standard_curve(white) if self.curve == "standard" else None
        gain = np.float32(2**stops / (1 if table is None else white))

        def apply(samples: Samples, region: Rect) -> Samples:
            out = np.ascontiguousarray(samples)
            if gain != 1:
                out *= gain
            srgb_encode(out.clip(0, 1, out=out), out=out)
            if table is not None:
                _apply_keeping_hue(out.reshape(-1, 3), table)
            return out

        return Step(replace(source.metadata, baseline_exposure=0.0), apply, {"exposure": stops})


def _standard_curve(white: float) -> Samples:
    """Display values at even steps of the encoded input, whose 1 is `white`, and one spare."""
    share = (
        srgb_decode(np.linspace(0, 1, _TABLE_STEPS + 1, dtype=np.float32)).clip(0, 1) ** _CONTRAST
    )
    light = share * white**_CONTRAST
    return srgb_encode(np.append(light / (light + _SHOULDER * (1 - share)), 1)).clip(0, 1)


@helper
def _look_up(table: Samples, value: np.float32) -> np.float32:
    position = (
        value * np.float32(_TABLE_STEPS)
        if 0 < value <= 1
        else np.float32(_TABLE_STEPS * (value > 1))
    )
    step = np.uintp(np.int32(position))
    below = table[step]
    return np.float32(below + (position - np.float32(step)) * (table[step + np.uintp(1)] - below))


@kernel
def _apply_keeping_hue(pixels: Samples, table: Samples) -> None:
    """Curves the largest and the smallest channel, and keeps the third in its place."""
    for pixel in range(len(pixels)):
        red, green, blue = pixels[pixel, 0], pixels[pixel, 1], pixels[pixel, 2]
        low, high = min(red, green, blue), max(red, green, blue)
        new_low = _look_up(table, low)
        slope = (_look_up(table, high) - new_low) / max(high - low, np.float32(1e-12))
        for channel in range(3):
            pixels[pixel, channel] = min(
                new_low + (pixels[pixel, channel] - low) * slope, np.float32(1)
            )
