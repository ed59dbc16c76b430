"""What `demosaic` does with the frames of a bracket that have other exposures than the first."""

import math
from collections.abc import Callable
from dataclasses import replace

from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata
from isp_sdk.filters.merging.alignment import BLOCK
from isp_sdk.filters.merging.bracket import Bracket, needed_for
from isp_sdk.filters.merging.cells import CellNoise
from isp_sdk.filters.merging.merge import HALO
from isp_sdk.kernels.bands import as_bands, cropped, joined
from isp_sdk.pipeline.stage import Samples, Source, Step
from isp_sdk.stages.burst_frames import BurstFrames, noise_by_cell
from isp_sdk.stages.noise import FoundNoise
from isp_sdk.stages.parameters import pattern_of

_LARGEST_TILE = 1280  # a bracket holds about 90 bytes a pixel
_FAR_REACHING = 2  # frames, after which a tile's edge has no say in the weights that can be seen


def with_bracket(
    step: Step, source: Source, frames: BurstFrames, alone: Callable[[Source, FoundNoise], Step]
) -> Step:
    """`step` gives the reference's picture, and `alone` the step for any other frame.

    The result is on the scale of the darkest frame.
    """
    others = [(other, alone(other.source, other.noise)) for other in frames.bracketed]
    bounds, cfa, metadata = Rect(0, 0, *source.shape), pattern_of(source), source.metadata
    darkest = max(1, frames.bracketed[0].gain)

    def apply(samples: Samples, region: Rect) -> Samples:
        shot, read = noise_by_cell(frames.noise, metadata, region)
        noise = CellNoise(shot / frames.worth, read / math.sqrt(frames.worth))
        picture = _developed(step, samples, region, region)
        bracket = Bracket(picture, cfa, noise, _white(metadata), region, bounds)
        for (other, motion, gain, found), own in others:
            area = needed_for(region, motion).held_within(bounds)
            needed = own.region_for(area, bounds)
            picture = _developed(own, other.read(needed), needed, area)
            noise = noise_by_cell(found, other.metadata, region)
            bracket.add(picture, area, motion, gain, noise, _white(other.metadata))
        return bracket.pixels(1 / darkest)

    after, noise = step.metadata, step.metadata.noise
    after = replace(
        after,
        hdr_stops=after.hdr_stops + frames.stops,
        noise=noise and (noise[0] / darkest, noise[1] / darkest),
        noise_floor=after.noise_floor / 2**frames.stops,
    )
    applied = {"frames": step.applied["frames"] + len(others), "stops": after.hdr_stops}
    return replace(
        step,
        metadata=after,
        apply=apply,
        applied={**step.applied, **applied},
        halo=step.halo + HALO * min(len(others), _FAR_REACHING),
        alignment=math.lcm(BLOCK, step.alignment),
        largest_tile=min(step.largest_tile, _LARGEST_TILE),
        on_cuda=False,
    )


def _developed(step: Step, samples: Samples, region: Rect, wanted: Rect) -> Samples:
    assert step.apply
    bands, (down, across) = as_bands(step.apply(samples, region)), wanted.slices(region)
    return joined(cropped(bands, *wanted.shape, down.start, across.start), wanted.shape[0])


def _white(metadata: Metadata) -> float:
    """Where its first colour clips, or `white_balance` has clipped them all."""
    return min(metadata.gains) * metadata.scale
