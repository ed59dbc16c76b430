"""A half-size picture straight from the mosaic, for viewfinders."""

import math
from collections.abc import Iterator
from typing import ClassVar

from isp_sdk.core.cfa import MAX_PERIOD
from isp_sdk.core.errors import InputError
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.binning import binning_filter
from isp_sdk.filters.borders import Extended
from isp_sdk.kernels.bands import cropped
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step


class Binning(Stage):
    """Averages each 2×2 block, without its event pixels. Colours that it lacks come from nearby."""

    domains: ClassVar = {Domain.MOSAIC: Domain.CAMERA_RGB}
    needs: ClassVar = frozenset()
    keeps_statistics: ClassVar = True

    def prepare(self, source: Source) -> Step:
        cfa = source.metadata.cfa
        if cfa is None:
            raise InputError("the mosaic has no pattern. Give one with --cfa.")
        block = math.lcm(4, *cfa.shape)
        if block > MAX_PERIOD:
            raise InputError(f"its pattern {cfa} can't be binned. Use bayer.yaml.")
        averages = binning_filter(cfa, block)
        reach = averages.reach

        def apply(samples: Samples, region: Rect) -> Iterator[Samples]:
            margins = [(reach, reach + -size % block) for size in region.shape]
            padded = Extended.of(samples, cfa, (block, block), (margins[0], margins[1]))
            bands = (
                band.reshape(len(band), -1, 3) for band in averages.bands(padded, encode=False)
            )
            return cropped(bands, *region.reduced(2).shape)

        metadata = source.metadata
        return Step(metadata, apply, halo=reach, alignment=block, largest_tile=1024, reduction=2)
