"""From scene light to display values."""

from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from isp_sdk.color.tone_curve import CONTRAST, SHOULDER, apply_tone
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step


class Tone(Stage):
    """Applies exposure, a tone curve and the sRGB transfer function, and clips to 0–1."""

    domains: ClassVar = {Domain.LINEAR_RGB: Domain.DISPLAY, Domain.CAMERA_RGB: Domain.DISPLAY}
    controls: ClassVar = {"exposure"}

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
        shoulder = np.float32(SHOULDER / white**CONTRAST)

        def apply(samples: Samples, region: Rect) -> Samples:
            out = np.ascontiguousarray(samples)
            apply_tone(out.reshape(-1), gain, curved, shoulder)
            return out

        return Step(replace(metadata, baseline_exposure=0.0), apply, {"exposure": stops})
