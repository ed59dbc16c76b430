"""A half-size picture straight from the mosaic, for viewfinders."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import ClassVar

import numpy as np

from isp_sdk.bands import cropped
from isp_sdk.cfa import CFA, MAX_PERIOD
from isp_sdk.errors import InputError
from isp_sdk.frame import Domain, Frame
from isp_sdk.geometry import Rect
from isp_sdk.metadata import Metadata
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.recognise import recognise
from isp_sdk.runtime.borders import Extended
from isp_sdk.runtime.packed.filters import BlockFilter


class Binning(Stage):
    """Averages each 2×2 block, without its event pixels. Colours that it lacks come from nearby."""

    domains: ClassVar = {Domain.MOSAIC: Domain.CAMERA_RGB}

    def inspect(self, frame: Frame) -> Metadata:
        return recognise(frame)

    def prepare(self, source: Source) -> Step:
        cfa = source.metadata.cfa
        if cfa is None:
            raise InputError("the mosaic has no pattern. Give one with --cfa.")
        block = math.lcm(4, *cfa.shape)
        if block > MAX_PERIOD:
            raise InputError(f"its pattern {cfa} can't be binned. Use bayer.yaml.")
        averages = _averages(cfa, block)
        reach = averages.reach

        def apply(samples: Samples, region: Rect) -> Iterator[Samples]:
            margins = [(reach, reach + -size % block) for size in region.shape]
            padded = Extended.of(samples, cfa, (block, block), (margins[0], margins[1]))
            bands = (
                band.reshape(len(band), -1, 3) for band in averages.bands(padded, encode=False)
            )
            return cropped(bands, *region.reduced(2).shape)

        metadata = replace(source.metadata, cfa=None)
        return Step(metadata, apply, halo=reach, alignment=block, largest_tile=1024, reduction=2)


@lru_cache(maxsize=16)
def _averages(cfa: CFA, block: int) -> BlockFilter:
    """Each colour is the mean of its samples in the nearest 2×2 blocks that have any."""
    reach = block  # every colour lies within a period
    side, shifted = block + 2 * reach, cfa.shifted(-reach, -reach)
    colours = np.where(shifted.holes(side, side), -1, shifted.colours(side, side).astype(int))
    rows, columns = (np.indices((side, side)) - reach) // 2
    weights = np.zeros((block // 2, block // 2, 3, side, side))
    for y, x, colour in np.ndindex(weights.shape[:3]):
        distances = np.where(colours == colour, (rows - y) ** 2 + (columns - x) ** 2, np.inf)
        nearest = distances == distances.min()
        weights[y, x, colour] = nearest / nearest.sum()
    used = np.argwhere(weights.any(axis=(0, 1, 2)))
    unused = int(min(used.min(), side - 1 - used.max()))
    weights = weights[..., unused : side - unused, unused : side - unused]
    return BlockFilter.of(weights.reshape(block // 2, -1, *weights.shape[3:]), (block, block))
