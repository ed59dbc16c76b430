"""Keeps tiny reflections white."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from isp_sdk.core.frame import Domain
from isp_sdk.core.framing import Placement
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.glints import REACH, whiten_glints
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step


class Glints(Stage):
    """Whitens specks of light that demosaicing left cyan. Put it straight after `demosaic`."""

    domains: ClassVar = {Domain.CAMERA_RGB: Domain.CAMERA_RGB}
    keeps_statistics: ClassVar = True

    enabled: bool = Field(
        True, description="false keeps cyan lights of up to 3 pixels as they are."
    )

    def prepare(self, source: Source) -> Step:
        metadata, cfa = source.metadata, source.metadata.captured_cfa
        if not (self.enabled and cfa and metadata.placement == Placement()):
            return Step(metadata)

        def resample(samples: Samples, region: Rect, wanted: Rect) -> Samples:
            local, out = cfa.shifted(region.top, region.left), samples.copy()
            red_sites = (local.colours(*cfa.shape) == 0) & ~local.holes(*cfa.shape)
            whiten_glints(np.ascontiguousarray(samples), red_sites, metadata.scale, out)
            return out[wanted.slices(region)]

        # As a resampling that moves no pixel, it takes strips. A halo would take the whole tile.
        return Step(
            replace(metadata, placement=Placement()),
            resample=resample,
            input_region=lambda wanted: wanted.grown(REACH),
        )
