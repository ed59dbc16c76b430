"""What `demosaic` does with a burst's other frames, and with a stream's past."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata
from isp_sdk.filters.demosaicing.linear import fill_linearly
from isp_sdk.filters.gains import multiply_lines
from isp_sdk.filters.merging.alignment import BLOCK, Motion, binned, grey_of
from isp_sdk.filters.merging.burst import foot_for, rough_picture
from isp_sdk.filters.merging.merge import HALO, INTERPOLATED, CellNoise, Merge, cells_of
from isp_sdk.filters.merging.merged import Merged
from isp_sdk.filters.merging.survey import Comparison, View, compare
from isp_sdk.kernels.bands import as_bands, cropped
from isp_sdk.network.denoising import FAINT_NOISE, Noise
from isp_sdk.pipeline.stage import Samples, Source, Step
from isp_sdk.stages.noise import FoundNoise, estimated_noise
from isp_sdk.stages.parameters import pattern_of

_LARGEST_TILE = 1536  # a merge holds about 60 bytes a pixel
_FAINTEST = FoundNoise(1e-6, 1e-5, "none")  # taken for frames that show no noise at all
_MOST_OVER_ONE_FRAME = 1.5  # differences also hold whatever moved, so one frame bounds them
_REFINED_AFTER = 4  # other frames. It widens the halo by half
_FRAMES_WORTH = 0.3  # what a handheld frame usually adds to `Merged.frames`


class Demosaicer(NamedTuple):
    """A step for one frame, and what it does with a merged mosaic."""

    step: Step
    of_merged: Callable[[Samples, Rect, Merged], Iterator[Samples]] | None = None
    """Where it lowers the noise place by place."""
    takes_pixels: bool = False
    """Whether it has learned to use `Merged.pixels`."""

    def bands(self, merge: Merge, region: Rect) -> Iterator[Samples]:
        """The picture of all that has been merged."""
        mosaic, frames = merge.mosaic()
        if self.of_merged and self.takes_pixels:
            return self.of_merged(mosaic, region, merge.merged(frames))
        if self.of_merged:
            no_pixels = np.empty((*mosaic.shape, 0), np.float32)
            return self.of_merged(mosaic, region, Merged(no_pixels, frames))
        assert self.step.apply
        return as_bands(self.step.apply(mosaic, region))


class _Other(NamedTuple):
    source: Source
    motion: Motion
    gain: float
    noise: FoundNoise


class Burst:
    """The other frames, aligned and judged. Those of no use are left out, with a note."""

    def __init__(self, source: Source, noise: FoundNoise | None, is_given: bool) -> None:
        """`noise` is the reference's. Unless it `is_given`, each frame may state its own."""
        self._source, self._others = source, list[_Other]()
        cfa, metadata, others = pattern_of(source), source.metadata, source.others()
        view = _view_of(source, metadata.gains)
        bound, estimates, flaws = noise or estimated_noise(source), [], dict[str, list[str]]()
        for number, other in enumerate(others, 1):
            seen = compare(view, _view_of(other, metadata.gains))
            own = noise or _from_differences(seen, cfa, metadata, bound)
            if flaw := seen.flaw(cfa, *_in_grey(own, metadata)):
                name = other.metadata.source
                is_named = name not in (metadata.source, Metadata().source)
                flaws.setdefault(flaw, []).append(name if is_named else f"frame {number}")
                continue
            if noise and not is_given and other.metadata.noise:
                own = FoundNoise(*other.metadata.noise, noise.origin)
            estimates.append(own[:2])
            shot, read = _in_grey(own, metadata)
            gain = max(seen.gain, 1)
            motion = seen.alignment.motion(cfa, shot * gain, read * gain)
            self._others.append(_Other(other, motion, seen.gain, own))
        self.noise = noise or bound
        if not noise and estimates:
            shot, read = np.median(estimates, axis=0).tolist()
            self.noise = FoundNoise(shot, read, "frames' differences")
            self._others = [other._replace(noise=self.noise) for other in self._others]
        self.notes = [
            f"left out of the burst as {flaw}: {', '.join(names)}." for flaw, names in flaws.items()
        ]

    def step(self, demosaicer: Callable[[float], Demosaicer]) -> Step:
        """`demosaicer` is for a mosaic of so many frames' worth."""
        alone, count = demosaicer(1), len(self._others)
        step = replace(alone.step, applied={**alone.step.applied, "frames": 1 + count})
        for note in self.notes:
            step = replace(step, metadata=step.metadata.noting(note))
        if not count:
            return step
        merged = demosaicer(1 + _FRAMES_WORTH * count)
        alignment = math.lcm(BLOCK, step.alignment, merged.step.alignment)
        first_halo = HALO if merged.takes_pixels else step.halo
        first_halo += -first_halo % alignment
        bounds = Rect(0, 0, *self._source.shape)

        def apply(samples: Samples, region: Rect) -> Iterator[Samples]:
            edges = zip(region.grown(-first_halo), region, bounds, strict=True)
            sound = Rect(*(own if own == outermost else inner for inner, own, outermost in edges))
            merge = self._started(samples, region, sound, alone)
            for number, (other, motion, gain, noise) in enumerate(self._others):
                merge.add_frame(other.read, motion, gain, _by_cell(noise, other.metadata, sound))
                if number == _REFINED_AFTER - 1 < count - 1 and not merged.takes_pixels:
                    merge.refine()
                self._source.progress((1 + number) / (2 + count))
            bands = merged.bands(merge, sound)
            return _within(bands if merged.takes_pixels else merge.corrected(bands), sound, region)

        halo = first_halo + merged.step.halo + HALO * 3 // 2
        return _merging(step, apply, halo, alignment)

    def _started(self, samples: Samples, region: Rect, sound: Rect, alone: Demosaicer) -> Merge:
        """From the reference's own picture, which is sound only away from the region's edge."""
        source, (down, across) = self._source, sound.slices(region)
        filled = _with_holes_filled(samples.copy(), source, self.noise, region, alone.step)
        merge = _merge_of(filled[down, across], source, self.noise, sound)
        if alone.takes_pixels:
            noise = Noise.of(*self.noise[:2], source.metadata)
            local = pattern_of(source).shifted(region.top, region.left)
            merge.start_from([rough_picture(filled, local, *noise[:2])[down, across]], INTERPOLATED)
        else:
            assert alone.step.apply
            bands = as_bands(alone.step.apply(samples, region))
            merge.start_from(cropped(bands, *sound.shape, down.start, across.start))
        return merge


def over_time(source: Source, noise: FoundNoise, demosaicer: Demosaicer) -> Step:
    """Merges each frame of a stream with the running mean of those before it."""
    memory = source.memory
    assert memory
    step, metadata, past, cfa = demosaicer.step, source.metadata, memory.last, pattern_of(source)
    # The greys keep one balance, so that their ratio is the exposure's alone.
    balance = past.get("balance", np.array(metadata.gains))
    view = _view_of(source, balance)
    seen, in_grey = None, _in_grey(noise, metadata)
    if past:
        seen = compare(view, View.of(np.array(past["grey"]), past["white"]))
        if seen.flaw(cfa, *in_grey) not in (None, "blurred"):
            seen = None
    motion = seen and seen.alignment.motion(cfa, *in_grey)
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
            developed = demosaicer.bands(merge, region)
            bands = list(merge.corrected(developed, corrects=not demosaicer.takes_pixels))
        else:
            assert step.apply
            bands = [band.copy() for band in as_bands(step.apply(samples, region))]
            merge.start_from(bands)
        for name, plane in merge.remembered().items():
            memory.keep(name, plane, region)
        return iter(bands)

    step = replace(step, applied={**step.applied, "continues": seen is not None})
    return _merging(step, apply, step.halo + HALO, math.lcm(BLOCK, step.alignment))


def _merging(
    step: Step, apply: Callable[[Samples, Rect], Iterator[Samples]], halo: int, alignment: int
) -> Step:
    largest = min(step.largest_tile, _LARGEST_TILE)
    return replace(
        step, apply=apply, halo=halo, alignment=alignment, largest_tile=largest, on_cuda=False
    )


def _view_of(source: Source, balance: Any) -> View:
    """From before the repairs, which alignment can do without, and before any binning."""
    frame = source.measured()
    mosaic, then, cfa = np.ascontiguousarray(frame.samples), frame.metadata, frame.metadata.cfa
    assert cfa
    whites = np.multiply(balance, source.metadata.scale)
    gains = (whites / np.multiply(then.gains, then.scale)).astype(np.float32)
    lines = np.ascontiguousarray(gains[cfa.colours(cfa.shape[0], mosaic.shape[1])])
    multiply_lines(mosaic, lines, 0, white := np.float32(whites.min()))
    if cfa.events:
        fill_linearly(mosaic, cfa)
    grey = grey_of(mosaic, cfa)
    return View.of(grey if mosaic.shape == source.shape else binned(grey, source.shape), white)


def _grey_gains(metadata: Metadata) -> tuple[float, float]:
    """What the gains have multiplied the shot and read noise of a grey's samples by."""
    gains = np.multiply(metadata.gains, metadata.scale)[[0, 1, 1, 2]]
    return float(gains.mean()), float(np.mean(gains**2) ** 0.5)


def _in_grey(noise: FoundNoise, metadata: Metadata) -> tuple[float, float]:
    shot, read = _grey_gains(metadata)
    return noise.shot * shot, noise.read * read


def _from_differences(
    seen: Comparison, cfa: CFA, metadata: Metadata, bound: FoundNoise
) -> FoundNoise:
    if (estimate := seen.noise(cfa)) is None:
        return bound
    shot, read = np.divide(estimate, _grey_gains(metadata)).tolist()
    found = FoundNoise(shot, read, bound.origin)
    most = max(_MOST_OVER_ONE_FRAME * bound.deviation, FAINT_NOISE)
    return found if found.deviation <= most else bound


def _by_cell(noise: FoundNoise, metadata: Metadata, region: Rect) -> CellNoise:
    floored = max(noise.shot, _FAINTEST.shot), max(noise.read, _FAINTEST.read)
    shot, read, shading, _ = Noise.of(*floored, metadata)
    gains = shading(*cells_of(region)) if shading else 1
    return CellNoise.of(shot * gains, read * gains)


def _with_holes_filled(
    samples: Samples, source: Source, noise: FoundNoise, region: Rect, step: Step
) -> Samples:
    """In place, where the step would have done that itself."""
    local = pattern_of(source).shifted(region.top, region.left)
    if local.events and step.refills_holes:
        samples += (foot := foot_for(*Noise.of(*noise[:2], source.metadata)[:2]))
        fill_linearly(samples, local)
        samples -= foot
    return samples


def _merge_of(samples: Samples, source: Source, noise: FoundNoise, region: Rect) -> Merge:
    by_cell = _by_cell(noise, source.metadata, region)
    return Merge(samples, pattern_of(source), by_cell, region, Rect(0, 0, *source.shape))


def _within(bands: Iterator[Samples], part: Rect, region: Rect) -> Iterator[Samples]:
    """The bands of a part, with black around them where the region has its halo."""
    top, left, bottom, right = np.abs(np.subtract(part, region)).tolist()
    black = np.zeros((max(top, bottom), region.shape[1], 3), np.float32)
    yield from [black[:top]] * bool(top)
    for band in bands:
        yield np.pad(band, ((0, 0), (left, right), (0, 0))) if left or right else band
    yield from [black[:bottom]] * bool(bottom)
