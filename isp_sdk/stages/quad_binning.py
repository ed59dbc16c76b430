"""From quads to a Bayer mosaic of half the size, as these sensors do for video and in the dark."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import ClassVar, NamedTuple

import numpy as np

from isp_sdk.core.cfa import CFA, FAMILIES, repeat_tile
from isp_sdk.core.errors import InputError
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.core.layers import Layers
from isp_sdk.filters.borders import extend
from isp_sdk.filters.gains import multiply_lines
from isp_sdk.graph.operators import to_pixels
from isp_sdk.graph.pictures import filtered_blocks
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.stages.parameters import pattern_of


class _Quads(NamedTuple):
    cfa: CFA
    top: int
    """1 where the frame begins with half a quad, which is left out."""
    left: int
    shares: Samples
    """A square tile from the first whole quad: each sample's share of its quad's mean."""


class QuadBinning(Stage):
    """Makes one Bayer sample of each quad's measured samples, and states the lower noise."""

    domains: ClassVar = {Domain.MOSAIC: Domain.MOSAIC}
    keeps_statistics: ClassVar = True

    def _values(self, source: Source) -> _Quads:
        return _quads_of(pattern_of(source))

    def prepare(self, source: Source) -> Step:
        metadata = source.metadata
        cfa, top, left, shares = quads = self._values(source)

        def apply(samples: Samples, region: Rect) -> Samples:
            height, width = 2 * np.array(region.reduced(2).shape)
            below, right = np.subtract((top + height, left + width), region.shape).clip(0)
            if below or right:
                samples = extend(samples, cfa, cfa.shape, ((0, below), (0, right)))
            whole = np.ascontiguousarray(samples[top : top + height, left : left + width])
            lines = np.ascontiguousarray(repeat_tile(shares, len(shares), width))
            multiply_lines(whole, lines, 0, np.float32(np.inf))
            pairs = np.add(whole[::2], whole[1::2], out=whole[::2])
            return np.add(pairs[:, ::2], pairs[:, 1::2])

        # One noise stands for all quads, though those with an event pixel have a little more.
        variance, noise = 4 * float(np.mean(shares**2)), metadata.noise
        noise_left = variance, math.sqrt(variance)
        moved = Rect(0, 0, *source.shape).moved(top, left)
        after = replace(
            metadata,
            cfa=CFA.from_arrays(cfa.shifted(top, left).colours(4, 4)[::2, ::2]),
            events_filled=False,
            layers=Layers(),
            noise=noise and (noise[0] * noise_left[0], noise[1] * noise_left[1]),
            noise_left=noise_left,
            placement=metadata.placement.within(moved, source.shape),
        )
        return Step(
            after,
            apply,
            halo=max(top, left),
            alignment=len(shares),
            reduction=2,
            in_strips=True,
            refills_holes=True,
            values=quads,
        )

    def graph(self, source: GraphSource) -> GraphStep:
        cfa, top, left, shares = source.values(self._values)
        side, reach = len(shares), max(top, left)
        kernel = np.zeros((side // 2, side // 2, side + 2 * reach, side + 2 * reach))
        for (y, x), share in np.ndenumerate(shares):
            kernel[y // 2, x // 2, reach + top + y, reach + left + x] = share
        kernel = kernel.reshape(-1, 1, *kernel.shape[2:])
        blocks = filtered_blocks(source.samples, cfa, kernel, side, cfa.shape)
        height, width = Rect(0, 0, *source.samples.shape[2:]).reduced(2).shape
        return GraphStep(to_pixels(blocks, side // 2)[:, :, :height, :width])


@lru_cache(maxsize=16)
def _quads_of(cfa: CFA) -> _Quads:
    if (phase := cfa.phase_in(FAMILIES["quad"])) is None:
        raise InputError(
            f"its pattern is {cfa}, and only quads are binned. Use bayer.yaml or, if the sensor "
            "does have quads, state them, as in --cfa quad-rggb."
        )
    top, left, side = phase[0] % 2, phase[1] % 2, math.lcm(*cfa.shape)
    measured = ~cfa.shifted(top, left).holes(side, side).reshape(side // 2, 2, side // 2, 2)
    if not (counts := measured.sum(axis=(1, 3), keepdims=True)).all():
        raise InputError(f"its pattern {cfa} has a quad of event pixels alone. Use hybridevs.yaml.")
    return _Quads(cfa, top, left, np.array(measured / counts, np.float32).reshape(side, side))
