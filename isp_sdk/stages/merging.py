"""What `demosaic` does with a burst's other frames, and with a stream's past."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from isp_sdk.core.geometry import Rect
from isp_sdk.filters.demosaicing.linear import fill_linearly
from isp_sdk.filters.merging.alignment import BLOCK
from isp_sdk.filters.merging.cells import CELL
from isp_sdk.filters.merging.merge import HALO, Merge
from isp_sdk.filters.merging.survey import View, compare
from isp_sdk.kernels.bands import as_bands, cropped
from isp_sdk.network.denoising import GainsAt, Noise
from isp_sdk.pipeline.stage import Samples, Source, Step
from isp_sdk.stages.burst_frames import BurstFrames, in_grey, noise_by_cell, view_of
from isp_sdk.stages.noise import FoundNoise
from isp_sdk.stages.parameters import pattern_of

_LARGEST_TILE = 1408  # a merge holds about 55 bytes a pixel
_LARGEST_IN_STREAM = 2048  # it holds no raw frames, and 1080p is one tile
_REFINED_AFTER = 4  # other frames. It widens the halo by half


class Demosaicer(NamedTuple):
    """A step for one frame, and what it does with a merged mosaic."""

    step: Step
    of_merged: Callable[[Samples, Rect, GainsAt], Iterator[Samples]] | None = None
    """Where it lowers the noise place by place, by the number of frames there."""

    def bands(self, merge: Merge, region: Rect) -> Iterator[Samples]:
        """The picture of all that has been merged."""
        mosaic, frames = merge.mosaic()
        if self.of_merged:
            return self.of_merged(
                mosaic, region, lambda rows, columns: frames[np.ix_(rows // CELL, columns // CELL)]
            )
        assert self.step.apply
        return as_bands(self.step.apply(mosaic, region))


def with_burst(
    source: Source,
    frames: BurstFrames,
    demosaicer: Callable[[float], Demosaicer],
    draft: Callable[[], Demosaicer] | None = None,
) -> Step:
    """Merges the frames that are alike. `demosaicer` is for a mosaic of so many frames' worth.

    A quicker `draft` may give the picture that the merge starts from.
    """
    alone, count = demosaicer(1), len(frames.alike)
    step = replace(alone.step, applied={**alone.step.applied, "frames": 1 + count})
    for note in frames.notes:
        step = replace(step, metadata=step.metadata.noting(note))
    if not count:
        return step
    merged = demosaicer(frames.worth)
    first = (draft() if draft else alone).step
    alignment = math.lcm(BLOCK, merged.step.alignment, first.alignment)
    first_halo = first.halo + -first.halo % alignment
    bounds = Rect(0, 0, *source.shape)

    def apply(samples: Samples, region: Rect) -> Iterator[Samples]:
        edges = zip(region.grown(-first_halo), region, bounds, strict=True)
        sound = Rect(*(own if own == outermost else inner for inner, own, outermost in edges))
        filled = _with_holes_filled(samples, source, frames.noise, region, step)
        merge = _started(filled, source, frames.noise, region, sound, first)
        for number, (other, motion, gain, noise) in enumerate(frames.alike):
            read = partial(other.read, repaired=False)
            merge.add_frame(read, motion, gain, noise_by_cell(noise, other.metadata, sound))
            if number == _REFINED_AFTER - 1 < count - 1:
                merge.refine()
            source.progress((1 + number) / (2 + count))
        bands = merge.corrected(merged.bands(merge, sound), falls_back=not draft)
        return _within(bands, sound, region)

    halo = first_halo + merged.step.halo + HALO * 3 // 2
    return _merging(step, apply, halo, alignment, _LARGEST_TILE)


def _started(
    filled: Samples, source: Source, noise: FoundNoise, region: Rect, sound: Rect, first: Step
) -> Merge:
    """From the reference's own picture, which is sound only away from the region's edge."""
    down, across = sound.slices(region)
    merge = _merge_of(filled[down, across].copy(), source, noise, sound)
    assert first.apply
    bands = as_bands(first.apply(filled, region))
    merge.start_from(cropped(bands, *sound.shape, down.start, across.start))
    return merge


def over_time(source: Source, noise: FoundNoise, demosaicer: Demosaicer) -> Step:
    """Merges each frame of a stream with the running mean of those before it."""
    memory = source.memory
    assert memory
    step, metadata, past, cfa = demosaicer.step, source.metadata, memory.last, pattern_of(source)
    # The greys keep one balance, so that their ratio is the exposure's alone.
    balance = past.get("balance", np.array(metadata.gains))
    view = view_of(source, balance)
    seen, greys_noise = None, in_grey(noise, metadata)
    if past:
        seen = compare(view, View.of(np.array(past["grey"]), past["white"]))
        if seen.flaw(cfa, *greys_noise) not in (None, "blurred"):
            seen = None
    motion = seen and seen.alignment.motion(cfa, *greys_noise)
    kept: Mapping[str, Any] = {"balance": balance, "gains": metadata.gains, "white": view.white}
    for name, value in {**kept, "grey": view.pyramid[0]}.items():
        memory.keep(name, value)

    def apply(samples: Samples, region: Rect) -> Iterator[Samples]:
        filled = _with_holes_filled(
            samples if seen else samples.copy(), source, noise, region, step
        )
        merge = _merge_of(filled, source, noise, region)
        if seen and motion:
            gains = seen.gain * np.divide(metadata.gains, past["gains"])
            merge.start_from_past(past, motion, gains.tolist())
            bands = list(merge.corrected(demosaicer.bands(merge, region)))
        else:
            assert step.apply
            bands = [band.copy() for band in as_bands(step.apply(samples, region))]
            merge.start_from(bands)
        for name, plane in merge.remembered().items():
            memory.keep(name, plane, region)
        return iter(bands)

    step = replace(step, applied={**step.applied, "continues": seen is not None})
    return _merging(
        step, apply, step.halo + HALO, math.lcm(BLOCK, step.alignment), _LARGEST_IN_STREAM
    )


def _merging(
    step: Step,
    apply: Callable[[Samples, Rect], Iterator[Samples]],
    halo: int,
    alignment: int,
    largest: int,
) -> Step:
    largest = min(step.largest_tile, largest)
    return replace(
        step, apply=apply, halo=halo, alignment=alignment, largest_tile=largest, on_cuda=False
    )


def _with_holes_filled(
    samples: Samples, source: Source, noise: FoundNoise, region: Rect, step: Step
) -> Samples:
    """In place, where the step would have done that itself."""
    local = pattern_of(source).shifted(region.top, region.left)
    if local.events and step.refills_holes:
        shot, read, *_ = Noise.of(*noise[:2], source.metadata)
        # The fill works on the gamma curve, so noise below black is lifted onto it.
        samples += (foot := np.float32(2.5 * read.max() + 1.2 * shot.max()))
        fill_linearly(samples, local)
        samples -= foot
    return samples


def _merge_of(samples: Samples, source: Source, noise: FoundNoise, region: Rect) -> Merge:
    by_cell = noise_by_cell(noise, source.metadata, region)
    return Merge(samples, pattern_of(source), by_cell, region, Rect(0, 0, *source.shape))


def _within(bands: Iterator[Samples], part: Rect, region: Rect) -> Iterator[Samples]:
    """The bands of a part, with black around them where the region has its halo."""
    top, left, bottom, right = np.abs(np.subtract(part, region)).tolist()
    black = np.zeros((max(top, bottom), region.shape[1], 3), np.float32)
    yield from [black[:top]] * bool(top)
    for band in bands:
        yield np.pad(band, ((0, 0), (left, right), (0, 0))) if left or right else band
    yield from [black[:bottom]] * bool(bottom)
