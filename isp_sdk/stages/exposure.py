"""How bright the picture is to be."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step

_GREY = 0.18
_UNBLOWN_SHARE = 0.99
_LARGEST_LIFT = 4.0


class Exposure(Stage):
    """Brightens or darkens. On a mosaic it leaves the gain to `tone`, so nothing clips early."""

    domains: ClassVar = {d: d for d in (Domain.MOSAIC, Domain.CAMERA_RGB, Domain.LINEAR_RGB)}
    keeps_statistics: ClassVar = True

    stops: Literal["auto"] | Annotated[float, Field(ge=-10, le=10)] = Field(
        0.0,
        description="On top of BaselineExposure; auto lifts a dark frame's median towards 18% "
        "grey, by at most 4 stops, and stops before 1% of it would be white.",
    )

    def for_burst(self, applied: Mapping[str, Any]) -> Stage:
        """The first frame is metered for all, or a bracket would be evened out."""
        return self.model_copy(update={"stops": applied["stops"]})

    def prepare(self, source: Source) -> Step:
        metadata = source.metadata
        stops = _metered(source) if self.stops == "auto" else self.stops
        if self.stops != "auto":
            asked = metadata.exposure_compensation + stops
            metadata = replace(metadata, exposure_compensation=asked)
        if source.domain.is_mosaic:
            baseline = metadata.baseline_exposure + stops
            return Step(replace(metadata, baseline_exposure=baseline), applied={"stops": stops})

        def apply(samples: Samples, region: Rect) -> Samples:
            samples *= 2.0**stops
            return samples

        after = replace(metadata, scale=metadata.scale * 2.0**stops)
        return Step(after, apply if stops else None, {"stops": stops})

    def graph(self, source: GraphSource) -> GraphStep:
        if self.stops == "auto":
            note = "needs the whole frame to meter it, so the graph takes its `exposure` input."
            return GraphStep(source.samples, note=note)
        return GraphStep(source.samples * (1 if source.domain.is_mosaic else 2.0**self.stops))


def _metered(source: Source) -> float:
    """Goes by green, which carries most of the brightness and needs no white balance."""
    light = source.statistics().means * 2**source.metadata.baseline_exposure
    middle, top = np.maximum([np.median(light[..., 1]), np.quantile(light, _UNBLOWN_SHARE)], 1e-6)
    stops = np.log2(min(_GREY / middle, 1 / top)).clip(0, _LARGEST_LIFT)
    return float(source.smoothed("stops", stops))
