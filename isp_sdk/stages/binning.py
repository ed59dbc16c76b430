"""A half-size picture straight from the mosaic, for viewfinders."""

import math
from collections.abc import Iterator
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from isp_sdk.core.cfa import CFA, MAX_PERIOD
from isp_sdk.core.errors import InputError
from isp_sdk.core.frame import Domain
from isp_sdk.core.framing import Shape
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata
from isp_sdk.filters.binning import binning_filter, sharp_filter, take_roots, undo_roots
from isp_sdk.filters.block_filter import BlockFilter
from isp_sdk.filters.borders import Extended
from isp_sdk.kernels.bands import cropped
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step

_GREY = 0.18
_LEAST_FOOT, _LEAST_VARIANCE = 0.004, 4.0**-8


class Binning(Stage):
    """Gives one RGB pixel for each 2×2 block, without its event pixels."""

    domains: ClassVar = {Domain.MOSAIC: Domain.CAMERA_RGB}
    needs: ClassVar = frozenset()
    keeps_statistics: ClassVar = True

    method: Literal["average", "sharp"] = Field(
        "average",
        description="average takes each colour from the nearest blocks that have it; "
        "sharp is a least-squares filter, and does best after white_balance.",
    )

    def prepare(self, source: Source) -> Step:
        metadata, cfa = source.metadata, source.metadata.cfa
        if cfa is None:
            raise InputError("the mosaic has no pattern. Give one with --cfa.")
        block = math.lcm(4, *cfa.shape)
        if block > MAX_PERIOD:
            raise InputError(f"its pattern {cfa} can't be binned. Use bayer.yaml.")
        if self.method == "sharp":
            return _sharp_step(metadata, cfa, block)
        bank = binning_filter(cfa, block)

        def apply(samples: Samples, region: Rect) -> Iterator[Samples]:
            return _filtered(samples, cfa, bank, bank.block)

        return Step(
            metadata, apply, halo=bank.reach, alignment=block, largest_tile=1024, reduction=2
        )


def _sharp_step(metadata: Metadata, cfa: CFA, block: int) -> Step:
    gain = sum(metadata.gains) / 3
    shot, read = (gain * part for part in metadata.average_noise or (0, 0))
    foot = np.float32(_LEAST_FOOT + 3 * shot + 6 * read)
    variance = max((shot * _GREY + read**2) / (4 * (_GREY + float(foot))), _LEAST_VARIANCE)
    # In steps of 4, so that a stream whose gains drift needs only a few filters.
    bank = sharp_filter(cfa, block, not metadata.rendered, 4.0 ** round(math.log(variance, 4)))

    def apply(samples: Samples, region: Rect) -> Iterator[Samples]:
        roots = np.ascontiguousarray(samples)
        take_roots(roots.reshape(-1), foot)
        return _filtered(roots, cfa, bank, cfa.shape, foot)

    return Step(metadata, apply, halo=bank.reach, alignment=block, largest_tile=2048, reduction=2)


def _filtered(
    mosaic: Samples, cfa: CFA, bank: BlockFilter, border: Shape, foot: np.float32 | None = None
) -> Iterator[Samples]:
    """Bands of RGB. `border` rows and columns repeat past each edge.

    With a `foot`, the mosaic holds roots, and the result is linear again.
    """
    height, width = mosaic.shape
    vertical, horizontal = ((bank.reach, bank.reach + -n % bank.block[0]) for n in (height, width))
    padded = Extended.of(mosaic, cfa, border, (vertical, horizontal))

    def bands() -> Iterator[Samples]:
        for band in bank.bands(padded, encode=False):
            if foot is not None:
                undo_roots(band.reshape(-1), foot)
            yield band.reshape(len(band), -1, 3)

    return cropped(bands(), *Rect(0, 0, height, width).reduced(2).shape)
