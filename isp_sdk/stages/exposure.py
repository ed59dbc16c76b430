"""How bright the picture is to be."""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step

_GREY = 0.18
_UNBLOWN_SHARE = 0.99
_LARGEST_LIFT = 4.0
_SMOOTHING = 0.85  # in a stream, how much of the last frame's stops auto keeps


class Exposure(Stage):
    """Brightens or darkens. On a mosaic it leaves the gain to `tone`, so nothing clips early."""

    domains: ClassVar = {d: d for d in (Domain.MOSAIC, Domain.CAMERA_RGB, Domain.LINEAR_RGB)}

    stops: Literal["auto"] | Annotated[float, Field(ge=-10, le=10)] = Field(
        0.0,
        description="On top of BaselineExposure; auto lifts a dark frame's median towards 18% "
        "grey, by at most 4 stops, and stops before 1% of it would be white.",
    )

    def prepare(self, source: Source) -> Step:
        metadata = source.metadata
        stops = _metered(source) if self.stops == "auto" else self.stops
        if source.domain.is_mosaic:
            baseline = metadata.baseline_exposure + stops
            return Step(replace(metadata, baseline_exposure=baseline), applied={"stops": stops})

        def apply(samples: Samples, region: Rect) -> Samples:
            samples *= 2.0**stops
            return samples

        return Step(metadata, apply if stops else None, {"stops": stops})


def _metered(source: Source) -> float:
    """Goes by green, which carries most of the brightness and needs no white balance."""
    light, cfa = source.overview() * 2**source.metadata.baseline_exposure, source.metadata.cfa
    if cfa:
        measured = ~cfa.holes(*light.shape)
        green, light = light[measured & (cfa.colours(*light.shape) == 1)], light[measured]
    else:
        green = light[..., 1]
    if not green.size:
        return 0.0
    middle, top = np.maximum([np.median(green), np.quantile(light, _UNBLOWN_SHARE)], 1e-6)
    stops = float(np.log2(min(_GREY / middle, 1 / top)).clip(0, _LARGEST_LIFT))
    return stops + _SMOOTHING * (float(source.previous.get("stops", stops)) - stops)
