"""From scene light to display values."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from isp_sdk.color.tone_curve import CONTRAST, SHOULDER, apply_tone
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.local_tone import apply_gains, brightness, gain_grid, needed_lift
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step

_INVISIBLE_LIFT = 0.005  # stops


class Tone(Stage):
    """Applies exposure, a tone curve and the sRGB transfer function, and clips to 0–1."""

    domains: ClassVar = {Domain.LINEAR_RGB: Domain.DISPLAY, Domain.CAMERA_RGB: Domain.DISPLAY}
    controls: ClassVar = {"exposure"}

    curve: Literal["standard", "none"] = Field(
        "standard", description="standard is a photographic S-curve; none is colorimetric."
    )
    exposure: float = Field(0, ge=-10, le=10, description="Stops, on top of BaselineExposure.")
    local: float = Field(
        0,
        ge=0,
        le=1,
        description="How far shadows are lifted and highlights held, by region, in a scene of high "
        "contrast; 1 lifts by up to 3 stops. It needs the standard curve.",
    )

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
        applied, apply_local = {"exposure": stops}, None
        if curved and self.local:
            applied["lift"], apply_local = _local_tone(source, self.local, float(gain), white)

        def apply(samples: Samples, region: Rect) -> Samples:
            out = np.ascontiguousarray(samples)
            if apply_local:
                apply_local(out, region)
            apply_tone(out.reshape(-1), gain, curved, shoulder)
            return out

        return Step(replace(metadata, baseline_exposure=0.0), apply, applied)


def _local_tone(
    source: Source, amount: float, gain: float, white: float
) -> tuple[float, Callable[[Samples, Rect], None] | None]:
    """The shadows' lift in stops, and what applies it. `gain` takes the samples' white to 1."""
    means, cells = source.statistics()
    scene, stops = brightness(means * gain), math.log2(white)
    lift = float(source.smoothed("lift", amount * needed_lift(scene, stops)))
    if lift < _INVISIBLE_LIFT:
        return lift, None
    grid = gain_grid(scene, stops, lift)

    def places(region: Rect, axis: int) -> Samples:
        captured = source.metadata.placement.captured(range(region[axis], region[axis + 2]), axis)
        share = ((cells.own(captured, axis) + 0.5) / scene.shape[axis]).clip(0, 1)
        return np.asarray(share * (grid.shape[axis] - 1), np.float32)

    def apply(pixels: Samples, region: Rect) -> None:
        line = np.empty_like(grid[0])
        apply_gains(pixels, grid, places(region, 0), places(region, 1), 1 / gain, line)

    return lift, apply
