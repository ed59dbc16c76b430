"""Rebuilds the colours that clipped, from those that did not."""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata
from isp_sdk.filters.highlights import ROUNDS, rebuild_mosaic, rebuild_pixels
from isp_sdk.filters.linear import block_shape
from isp_sdk.filters.wiener import MAX_REACH
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step


class Highlights(Stage):
    """Recovers what clipped in only some colours. It follows `white_balance` with `clip: false`."""

    domains: ClassVar = {Domain.MOSAIC: Domain.MOSAIC, Domain.CAMERA_RGB: Domain.CAMERA_RGB}
    keeps_statistics: ClassVar = True

    headroom: float = Field(
        1,
        ge=0,
        le=4,
        description="Stops above white that the standard tone curve makes room for, "
        "as far as the white balance left any.",
    )

    def for_dng(self) -> Stage:
        """Blown samples must stay at the white level, so none is lowered."""
        return self.model_copy(update={"headroom": 0})

    def prepare(self, source: Source) -> Step:
        metadata, cfa = source.metadata, source.metadata.cfa
        limits = clipping_limits(metadata)
        # The samples go down by as much as BaselineExposure goes up, and tone's white with it.
        stops = min(self.headroom, math.log2(max(metadata.gains)))

        def apply(samples: Samples, region: Rect) -> Samples:
            out = np.ascontiguousarray(samples)
            if cfa:
                rebuild_mosaic(out, cfa.shifted(region.top, region.left), limits)
            else:
                rebuild_pixels(out.reshape(-1, 3), limits)
            return np.multiply(out, 2**-stops, out=out)

        return Step(
            replace(
                metadata,
                baseline_exposure=metadata.baseline_exposure + stops,
                linear_limit=1.0,
                scale=metadata.scale * 2**-stops,
            ),
            apply,
            applied={"headroom": stops},
            halo=ROUNDS * MAX_REACH if cfa else 0,
            alignment=math.lcm(*block_shape(cfa)) if cfa else 1,
        )


def clipping_limits(metadata: Metadata) -> Samples:
    """For red, green and blue, the balanced value above which the sensor can't be trusted."""
    return np.multiply(metadata.gains, metadata.scale * metadata.linear_limit, dtype=np.float32)
