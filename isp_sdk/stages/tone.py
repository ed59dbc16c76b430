"""From scene light to display values."""

from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from isp_sdk.color.transfer import encoded
from isp_sdk.frame import Domain
from isp_sdk.geometry import Rect
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.simd import LANES, Vector, helper, kernel, maximum, minimum, square_root
from isp_sdk.spans import load_rgb, store_rgb

_CONTRAST = 1.25
_SHOULDER = 0.36  # with that contrast, lifts 18% grey by 0.6 stops


class Tone(Stage):
    """Applies exposure, a tone curve and the sRGB transfer function, and clips to 0–1."""

    domains: ClassVar = {Domain.LINEAR_RGB: Domain.DISPLAY, Domain.CAMERA_RGB: Domain.DISPLAY}

    curve: Literal["standard", "none"] = Field(
        "standard", description="standard is a photographic S-curve; none is colorimetric."
    )
    exposure: float = Field(0, ge=-10, le=10, description="Stops, on top of BaselineExposure.")

    def prepare(self, source: Source) -> Step:
        metadata, baseline = source.metadata, source.metadata.baseline_exposure
        stops = baseline + self.exposure
        # The curve reaches display white where the sensor clips, so no highlight is cut off.
        white = 2 ** max(stops, baseline)
        curved = self.curve == "standard"
        if curved and metadata.output_referred:
            curved, metadata = False, metadata.noting("it has a tone curve already, and gets none.")
        gain = np.float32(2**stops / (white if curved else 1))
        shoulder = np.float32(_SHOULDER / white**_CONTRAST)

        def apply(samples: Samples, region: Rect) -> Samples:
            out = np.ascontiguousarray(samples)
            _finish(out.reshape(-1), gain, curved, shoulder)
            return out

        return Step(replace(metadata, baseline_exposure=0.0), apply, {"exposure": stops})


@helper
def _clipped(value: Vector) -> Vector:
    return minimum(maximum(value, 0.0), 1.0)


@helper
def _standard_curve(light: Vector, shoulder: np.float32) -> Vector:
    share = light * square_root(square_root(light))  # to the power of the contrast
    return encoded(share / (share + (1.0 - share) * shoulder))


@kernel
def _finish(pixels: Samples, gain: np.float32, curved: bool, shoulder: np.float32) -> None:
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
