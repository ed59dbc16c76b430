"""Computes regions of a frame through a chain of steps, on several threads."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.errors import CancelledError, ConfigError
from isp_sdk.core.frame import Frame
from isp_sdk.core.geometry import Rect
from isp_sdk.core.threads import available_threads
from isp_sdk.kernels.bands import Band, as_bands, band_height, cropped, cut, joined
from isp_sdk.kernels.progress import listener, report_progress
from isp_sdk.pipeline.step import Device, Step

Progress = Callable[[float], None]

SMALLEST_TILE = 256
# Beside a large picture, smaller tiles hold the peak memory down, though each pays for its halo.
_LARGE_FRAME, _LARGE_FRAME_TILE = 32_000_000, 1536
_REPORT_SECONDS = 0.1
_STRIP_ROWS = 128  # of the larger of a resampling step's input and output


def bounds_after(frame: Frame, steps: Sequence[Step]) -> Rect:
    return reduce(lambda bounds, step: step.bounds_from(bounds), steps, frame.bounds)


def compute(frame: Frame, steps: Sequence[Step], tile: Rect) -> NDArray[Any]:
    return copy_context().run(joined, stream(frame, steps, tile), tile.shape[0])


def stream(
    frame: Frame, steps: Sequence[Step], tile: Rect, report: Progress = lambda share: None
) -> Iterator[Band]:
    """Works back to the region that each step needs, then forward through the steps.

    A run of point steps takes one band at a time, so that it stays in cache through them all.
    """
    regions = [tile]
    for index, step in reversed(list(enumerate(steps))):
        regions.insert(0, step.region_for(regions[0], bounds_after(frame, steps[:index])))
    listener.set(report)
    # Bands gain a lone point step nothing, and the next step would have to join them.
    joins_at_once = not all(step.is_pointwise for step in steps[:2])
    bands = _read(frame, regions[0], whole=joins_at_once)
    if not (frame.domain.is_raw or (steps and steps[0].resample)):
        bands = (band.copy() for band in bands)  # steps may overwrite anything but raw codes

    # A wide halo is the best sign of a slow step.
    costs = np.cumsum([0] + [1 + step.halo**2 for step in steps]).tolist()
    for index, (step, (region, kept)) in enumerate(zip(steps, pairwise(regions), strict=True)):
        if step.is_pointwise:
            last = all(later.is_pointwise for later in steps[index:])
            bands = _band_by_band(step, cut(bands) if last else bands, region)
            continue
        if step.resample:
            bands = _resampled(step, bands, region, kept)
            continue
        whole, given = joined(bands, region.shape[0]), region.reduced(step.reduction)
        span = costs[index] / costs[-1], costs[index + 1] / costs[-1]
        listener.set(partial(_report_share, report, *span))
        report_progress(0)
        corner = kept.top - given.top, kept.left - given.left
        bands = cropped(_applied(step, whole, region), *kept.shape, *corner)
        del whole
    top = 0
    for band in bands:
        yield band
        top += len(band)
        report_progress(top / tile.shape[0])


def _read(frame: Frame, region: Rect, whole: bool) -> Iterator[Band]:
    step = region.shape[0] if whole else band_height(region.shape[1])
    for top in range(region.top, region.bottom, step):
        report_progress(0)
        yield frame.samples[
            region._replace(top=top, bottom=min(top + step, region.bottom)).slices()
        ]


def _applied(step: Step, samples: NDArray[Any], region: Rect) -> Iterator[Band]:
    return as_bands(step.apply(samples, region) if step.apply else samples)


def _band_by_band(step: Step, bands: Iterator[Band], region: Rect) -> Iterator[Band]:
    top = region.top
    for band in bands:
        yield from _applied(step, band, Rect(top, region.left, top + len(band), region.right))
        top += len(band)


def _resampled(step: Step, bands: Iterator[Band], region: Rect, kept: Rect) -> Iterator[Band]:
    """A strip at a time, holding only the input rows that this strip or a later one needs."""
    assert step.resample
    height = max(_STRIP_ROWS * kept.shape[0] // max(region.shape[0], kept.shape[0]), 8)
    tops = range(kept.top, kept.bottom, height if step.input_region else kept.shape[0])
    strips = [kept._replace(top=top, bottom=min(top + tops.step, kept.bottom)) for top in tops]
    needs = [step.region_for(strip, region) for strip in strips]
    still_needed = np.minimum.accumulate([need.top for need in needs[::-1]])[::-1]
    held, bottom = list[tuple[int, Band]](), region.top
    for strip, need, first in zip(strips, needs, still_needed, strict=True):
        while bottom < need.bottom:
            held.append((bottom, next(bands)))
            bottom += len(held[-1][1])
        held = [(top, band) for top, band in held if top + len(band) > first]
        columns = need.slices(region)[1]
        parts = [
            band[max(need.top - top, 0) : max(need.bottom - top, 0), columns] for top, band in held
        ]
        yield step.resample(np.concatenate(parts), need, strip)


def _report_share(report: Progress, start: float, stop: float, fraction: float) -> None:
    report(start + (stop - start) * fraction)


def split_into_tiles(area: Rect, bounds: Rect, steps: Sequence[Step], threads: int) -> list[Rect]:
    """Equal tiles, as few as keep every thread busy, since each pays for its halo.

    `bounds` are those of the steps' input.
    """
    if any(step.resample and not step.input_region for step in steps):
        return [area]  # each tile would take the whole input
    is_large = math.prod(bounds.shape) > _LARGE_FRAME
    largest, shrinkage = float(_LARGE_FRAME_TILE if is_large else Step.largest_tile), 1.0
    for step in steps:
        if step.resample:  # measured by what its whole result needs, since it may also cut
            result = step.bounds_from(bounds)
            factor = max(step.region_for(result, bounds).shape) / max(result.shape)
            shrinkage *= factor
        else:
            factor = step.reduction
        largest, bounds = min(largest, step.largest_tile) / factor, step.bounds_from(bounds)
    smallest = max(SMALLEST_TILE, 3 * sum(step.halo for step in steps)) / shrinkage
    largest, smallest = max(largest, 1), max(smallest, 1)
    counts = [math.ceil(size / largest) for size in area.shape]
    while (total := math.prod(counts)) % threads and total < 4 * threads:
        roomy = [axis for axis in (0, 1) if area.shape[axis] / (counts[axis] + 1) >= smallest]
        if not roomy:
            break
        # Wide tiles are better, as the kernels round their rows up to whole vectors.
        counts[max(roomy, key=lambda axis: area.shape[axis] / counts[axis] / (1 + axis))] += 1
    rows, columns = (
        np.linspace(area[axis], area[axis + 2], count + 1).astype(int).tolist()
        for axis, count in enumerate(counts)
    )
    return [
        Rect(top, left, bottom, right)
        for top, bottom in pairwise(rows)
        for left, right in pairwise(columns)
    ]


@dataclass(frozen=True)
class TilePool:
    """What one run works with."""

    threads: int
    cancel: threading.Event
    device: Device

    @staticmethod
    def of(
        threads: int | None = None, cancel: threading.Event | None = None, device: Device = "auto"
    ) -> "TilePool":
        if threads is not None and threads < 1:
            raise ConfigError("threads must be at least 1.")
        return TilePool(threads or available_threads(), cancel or threading.Event(), device)

    def work(
        self,
        frame: Frame,
        steps: Sequence[Step],
        tiles: Sequence[Rect],
        take: Callable[[Rect, Iterator[Band]], None],
        progress: Progress | None = None,
    ) -> None:
        """Hands each tile's bands to `take`. `progress` is called on the caller's own thread."""
        shares, abandoned = [0.0] * len(tiles), threading.Event()

        def report(index: int, share: float) -> None:
            if self.cancel.is_set() or abandoned.is_set():
                raise CancelledError(f"{frame.metadata.source}: cancelled.")
            shares[index] = max(share, shares[index])

        def do(index: int) -> None:
            take(tiles[index], stream(frame, steps, tiles[index], partial(report, index)))
            report(index, 1.0)

        with ThreadPoolExecutor(min(self.threads, len(tiles))) as executor:
            try:
                pending = {executor.submit(do, index) for index in range(len(tiles))}
                while pending:
                    finished, pending = wait(pending, _REPORT_SECONDS)
                    for future in finished:
                        future.result()
                    if progress:
                        progress(sum(shares) / len(tiles))
            finally:
                abandoned.set()
