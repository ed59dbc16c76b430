"""A half-size picture straight from the mosaic, for viewfinders."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from isp_sdk.core.cfa import CFA, MAX_PERIOD
from isp_sdk.core.errors import InputError
from isp_sdk.core.frame import Domain
from isp_sdk.core.framing import Shape
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata
from isp_sdk.filters.borders import Extended
from isp_sdk.filters.demosaicing.block_filter import BlockFilter
from isp_sdk.filters.demosaicing.wiener import MAX_REACH
from isp_sdk.filters.geometry.binning import binning_filter, sharp_filter, take_roots, undo_roots
from isp_sdk.graph.operators import at_least, to_pixels
from isp_sdk.graph.pictures import block_kernel, filtered_blocks
from isp_sdk.graph.tensor import Tensor
from isp_sdk.kernels.bands import cropped
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.stages.parameters import pattern_of

_GREY = 0.18
_LEAST_FOOT = 0.004
# The sharp filter is made for a noise variance that is a power of 4, so that a stream whose gains
# drift needs only a few. These span any real sensor.
_VARIANCE_POWERS = np.arange(-8, -2)


class Binning(Stage):
    """Gives one RGB pixel for each 2×2 block, without its event pixels."""

    domains: ClassVar = {Domain.MOSAIC: Domain.CAMERA_RGB}
    keeps_statistics: ClassVar = True

    method: Literal["average", "sharp"] = Field(
        "average",
        description="average takes each colour from the nearest blocks that have it; "
        "sharp is a least-squares filter, and does best after white_balance.",
    )

    def _values(self, source: Source) -> tuple[CFA, int]:
        """The pattern, and the side of the block that one set of filters covers."""
        cfa = pattern_of(source)
        if (block := math.lcm(4, *cfa.shape)) > MAX_PERIOD:
            raise InputError(f"its pattern {cfa} can't be binned. Use bayer.yaml.")
        return cfa, block

    def prepare(self, source: Source) -> Step:
        metadata = source.metadata
        cfa, block = values = self._values(source)
        if self.method == "sharp":
            noise = np.multiply(metadata.average_noise or (0, 0), sum(metadata.gains) / 3)
            foot, variance = _foot_and_variance(noise[0], noise[1], metadata)
            power = round(math.log(np.clip(variance, *4.0 ** _VARIANCE_POWERS[[0, -1]]), 4))
            bank, tile = sharp_filter(cfa, block, not metadata.rendered, 4.0**power), 2048
        else:
            bank, tile, foot = binning_filter(cfa, block), 1024, None

        def apply(samples: Samples, region: Rect) -> Iterator[Samples]:
            if foot is None:
                return _filtered(samples, cfa, bank, bank.block)
            roots = np.ascontiguousarray(samples)
            take_roots(roots.reshape(-1), np.float32(foot))
            return _filtered(roots, cfa, bank, cfa.shape, np.float32(foot))

        return Step(
            metadata,
            apply,
            {},
            bank.reach,
            block,
            tile,
            reduction=2,
            refills_holes=True,
            values=values,
        )

    def graph(self, source: GraphSource) -> GraphStep:
        (cfa, block), mosaic = source.values(self._values), source.samples
        if self.method == "sharp":
            blocks = _sharp_blocks(source, cfa, block)
        else:
            blocks = filtered_blocks(mosaic, cfa, block_kernel(binning_filter(cfa, block)), block)
        height, width = Rect(0, 0, *mosaic.shape[2:]).reduced(2).shape
        return GraphStep(to_pixels(blocks, block // 2)[:, :, :height, :width], halo=MAX_REACH)


def _foot_and_variance(shot: Any, read: Any, metadata: Metadata) -> tuple[Any, Any]:
    """What is added before the roots are taken, and their noise at grey: numbers or tensors."""
    gain = 2**metadata.hdr_stops  # to an ordinary exposure, which has an HDR capture's subject
    shot, read = shot * gain, read * gain
    foot = _LEAST_FOOT + 3 * shot + 6 * read
    return foot / gain, (shot * _GREY + read**2) / (4 * (_GREY + foot))


def _sharp_blocks(source: GraphSource, cfa: CFA, block: int) -> Tensor:
    """An accelerator's filters are constants, so each noise's is run, and one result is kept."""
    metadata, count = source.metadata, len(_VARIANCE_POWERS)
    raised = np.array(replace(metadata, noise=metadata.noise_left).average_noise)
    gain = (source.gains.reshape(1, 3) @ np.full((3, 1), 1 / 3)).reshape(1)
    own = np.divide(metadata.noise or (0, 0), metadata.noise_left)
    noise = source.graph.control("noise", own) * raised * gain
    foot, variance = _foot_and_variance(noise[:1], noise[1:], metadata)
    passed = at_least(variance / 4.0 ** (_VARIANCE_POWERS[:-1] + 0.5), 1).reshape(1, -1)
    chosen = passed @ np.diff(np.eye(count), axis=0) + np.eye(count)[0]

    banks = (sharp_filter(cfa, block, not metadata.rendered, 4.0**n) for n in _VARIANCE_POWERS)
    kernel = np.concatenate([block_kernel(bank) for bank in banks])
    each = filtered_blocks((source.samples + foot).clip(0) ** 0.5, cfa, kernel, block, cfa.shape)
    weighted = each.reshape(count, -1, *each.shape[2:]) * (chosen * count).reshape(-1, 1, 1, 1)
    light: Tensor = weighted.mean(0).clip(0) ** 2 - foot
    return light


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
